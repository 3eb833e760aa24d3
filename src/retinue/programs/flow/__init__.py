"""A flow: units are implemented in parallel, then validated, reviewed and fast-forwarded in order."""
