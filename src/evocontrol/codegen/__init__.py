"""From graphs to machine code: an IR builder, vector maths, the emitter and the JIT. It knows nothing of plants."""
