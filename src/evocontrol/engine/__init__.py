"""Closed-loop simulation, compiled to vector code."""
