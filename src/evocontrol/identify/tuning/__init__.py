"""What `tune` adds to the fitting engine: standard plants, their uncertainty, and the problem to evolve on."""
