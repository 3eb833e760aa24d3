"""Where things are, what the operator has set, and which of a project's files may be believed."""
