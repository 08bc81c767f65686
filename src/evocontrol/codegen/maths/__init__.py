"""Inline, branch-free elementary functions on values of any width. docs/accuracy.md states their errors."""
