"""What the user states: plants, hardware, distributions, metrics and problems."""
