"""The Python half of the Pi extension. Start with `bridge.py`."""
