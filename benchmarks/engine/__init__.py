"""The engine beside JAX, on jobs that are written once for both."""
