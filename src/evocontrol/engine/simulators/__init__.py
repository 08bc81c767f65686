"""Simulators stepped in Python, in worker processes."""
