"""Compiled code that follows loops' Nyquist curves, one loop in each lane. One kernel serves loops of any size."""
