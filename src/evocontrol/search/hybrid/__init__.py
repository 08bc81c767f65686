"""Evolution and gradients in one search."""

from evocontrol.search.hybrid.searcher import EXPLORING, Hybrid

__all__ = ["EXPLORING", "Hybrid"]
