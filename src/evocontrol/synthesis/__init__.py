"""LQR and LQG design on the linearised plant, for a whole population of weights at once."""
