"""Evolve feedback controllers."""
