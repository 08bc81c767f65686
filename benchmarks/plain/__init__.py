"""Problems as a newcomer states them: the physics and the wish, with no features, symmetry, shaping or family."""
