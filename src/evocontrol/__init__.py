"""Evolve feedback controllers: describe a plant, say what you want of it, and get a checked controller."""

import lazy_loader

__version__ = "0.3.0"

# The public names stand in __init__.pyi. Each is imported when first used, which keeps start-up short.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
