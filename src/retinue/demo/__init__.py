"""The demo: a sample project, and what the scripted model does in it."""
