"""Every measured figure in the docs comes from here. `python -m benchmarks --help` says how to run them.

A benchmark is a module, listed in catalog.py, whose `tables(quick)` yields `Table`s.
"""
