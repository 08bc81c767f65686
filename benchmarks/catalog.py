"""The benchmarks, in the order in which they run."""

MODULES = {
    "peers": "benchmarks.peers.main",
    "sizes": "benchmarks.sizes.main",
}
