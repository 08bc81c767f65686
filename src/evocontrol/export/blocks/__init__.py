"""Source that reads like a diagram: block by block, with named gains, and slow blocks only when they are due."""
