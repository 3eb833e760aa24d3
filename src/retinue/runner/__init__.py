"""Taking one task from its start to its end: the agent works, and its work is checked and delivered."""
