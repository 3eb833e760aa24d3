"""The Python face. The command line is built on it too."""
