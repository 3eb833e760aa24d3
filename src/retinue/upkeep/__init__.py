"""Work on runs that have settled: recovering from a crash, applying and undoing, and cleaning up."""
