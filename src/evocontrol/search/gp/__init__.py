"""Genetic programming: a search for the form of a formula and for its constants."""

from evocontrol.search.gp.searcher import GP, GPSearcher

__all__ = ["GP", "GPSearcher"]
