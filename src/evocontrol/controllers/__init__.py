"""The families of control laws, and the finished controller."""
