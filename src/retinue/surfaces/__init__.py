"""The tool sets that models call. Each is a schema, a translation into library calls, and wording."""
