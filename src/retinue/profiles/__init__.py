"""Profiles, skills and project instructions: the Markdown that shapes an agent."""
