"""Judging a controller on scenarios that it never met, and putting the verdict into words."""
