"""Integrators, and the choice of one, of its step and of its precision for a plant."""
