"""The sampled loop near its equilibrium: where that is, its frequency response, stability and margins."""
