"""Where agents write, and how their work lands. Everything here blocks, so the engine calls it on threads."""
