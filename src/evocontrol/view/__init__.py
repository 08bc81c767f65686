"""Plots, pages and windows."""
