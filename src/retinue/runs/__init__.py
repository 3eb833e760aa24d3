"""The live runs of one process: admitting, resuming, scheduling, steering and stopping them."""
