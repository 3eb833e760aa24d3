"""Runs whose body starts other runs. Attempts at one task are in `runner/attempts.py`."""
