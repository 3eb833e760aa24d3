"""Where a task works. There is one module for each kind of workspace."""
