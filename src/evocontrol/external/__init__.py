"""Simulators that are stepped in Python, and problems handed out as Gymnasium environments."""
