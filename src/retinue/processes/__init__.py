"""Subprocesses that are bounded in time and output, and that never outlive their task."""
