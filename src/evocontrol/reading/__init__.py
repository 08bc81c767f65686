"""What an expert would see in a plant, read from its graphs: angles, symmetry, loads and what to schedule on."""
