"""Fixed point: a law in 32-bit integers, which is judged and written as C from one program."""
