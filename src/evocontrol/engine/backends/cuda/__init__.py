"""The closed loop on an NVIDIA GPU: one episode a thread."""
