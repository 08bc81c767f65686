"""Judging a controller, and fitting a model to a log."""
