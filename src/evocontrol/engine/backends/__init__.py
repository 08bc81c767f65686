"""Where jobs run: on this machine's cores, on a cluster or on a GPU."""
