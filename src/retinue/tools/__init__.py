"""The tools that a child works with."""
