"""How time and memory grow up to the limits, and what happens past them."""

from benchmarks.sizes.growth import growth
from benchmarks.sizes.jobs import JOBS, QUICK
from benchmarks.sizes.refusals import refusals, stated


def tables(quick):
    limits = stated()
    yield refusals(dict(list(limits.items())[:2]) if quick else limits)
    yield growth(QUICK if quick else JOBS)
