"""Reading what the store holds about runs, and learning when it changes. Nothing here starts or recovers a run."""
