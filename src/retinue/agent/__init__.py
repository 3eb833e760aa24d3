"""One agent at work. Start with `loop.py`."""
