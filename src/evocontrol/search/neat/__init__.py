"""NEAT (Stanley and Miikkulainen 2002), breeding whole batches in NumPy."""

from evocontrol.search.neat.settings import NEAT

__all__ = ["NEAT"]
