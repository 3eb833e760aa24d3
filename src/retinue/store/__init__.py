"""One SQLite file for each user: the only channel between processes, and the only place with SQL."""
