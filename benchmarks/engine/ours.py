"""The jobs as a user of evocontrol would write them."""

import numpy as np

import evocontrol as ec
from benchmarks.engine.physics import STEPS


def rollouts(job, genes, starts):
    """The problem, and a function that evaluates every candidate from every start."""
    names = [f"x{n}" for n in range(len(job.starts))]

    def dynamics(t, x, u, p):
        rates = job.rates(np, x, u.force)
        return rates if job.rk4_steps else [value + job.dt * rate for value, rate in zip(x, rates, strict=True)]

    plant = ec.Plant(
        dynamics,
        discrete=not job.rk4_steps,
        states=names,
        inputs={"force": ec.Actuator(limit=job.limit)},
        sensors={name: ec.Sensor(noise=size) for name, size in zip(names, job.noise, strict=False)} or None,
    )
    problem = ec.Problem(
        plant,
        dt=job.dt,
        duration=STEPS * job.dt,
        minimize=ec.Integral(lambda s: job.cost(s.x)),
        fail=job.fails and (lambda s: job.fails(s.x)),
        cases=[dict(zip(names, start, strict=True)) for start in starts],
        substeps=job.rk4_steps or None,
        rank="cost",  # with `substeps`, the cost is summed at the samples, as JAX sums it
    )
    family = ec.MLP(8) if job.gains is None else ec.Linear()
    return problem, lambda **options: ec.evaluate(problem, family, genes, **options)
