"""Agents on other machines, over Temporal. The owner schedules, records and lands; a worker runs loops and commands."""
