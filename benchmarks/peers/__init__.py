"""Each built-in problem solved by a pycma script, and raced against `evocontrol evolve`."""
