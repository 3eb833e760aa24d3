"""The command line. It translates arguments into library calls, and results into text."""
