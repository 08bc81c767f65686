"""The built-in problems, each written on the public API."""
