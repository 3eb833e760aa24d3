"""Teams: agents that start others, send each other mail, and share goals and a todo graph."""
