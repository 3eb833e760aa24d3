"""Admission, scheduling, runs and recovery. Programs and faces use these; the engine knows none of them."""
