"""JavaScript that starts agents. Start with `program.py`."""
