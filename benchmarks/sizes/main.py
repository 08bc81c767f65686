"""How time and memory grow up to the limits, and what happens past them."""

from benchmarks.sizes.growth import growth
from benchmarks.sizes.jobs import JOBS, STATES
from benchmarks.sizes.refusals import refusals, stated


def tables(quick):
    limits = stated()
    yield refusals(dict(list(limits.items())[:2]) if quick else limits)
    yield growth([job for job in JOBS if job.axis is STATES or not quick], quick)
