"""The problems by name."""

from importlib import import_module

MODULES = ["suite", "mechanics", "vehicles", "flight", "process", "power", "thermal", "biomedical"]


def problems(set_aside=False):
    """The functions that make the open problems, or else those that were set aside. Each has a `reference`."""
    modules = [import_module(f"benchmarks.plain.{name}") for name in (["set_aside"] if set_aside else MODULES)]
    return {name: make for module in modules for name, make in vars(module).items() if hasattr(make, "reference")}
