"""Python functions turned into graphs, and graphs evaluated on plain numbers."""
