"""Reading a test log, as users save it, into evenly spaced numbers."""
