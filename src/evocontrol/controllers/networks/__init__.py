"""Networks whose shape is data: what NEAT grows."""
