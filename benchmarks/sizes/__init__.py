"""How time and memory grow with the size of a job, and how quickly one past a limit is refused."""
