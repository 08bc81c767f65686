"""Controllers as C, Python and structured text."""
