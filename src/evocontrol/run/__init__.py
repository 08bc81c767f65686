"""The evolution loop, its result and its folder."""
