"""Controllers as C and as Python."""
