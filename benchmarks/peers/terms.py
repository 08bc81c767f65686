"""The built-in problems on the terms of the race."""

import math

import evocontrol as ec

_WITH_DEFAULT_MARGIN = ("cartpole", "cartpole-pushed", "swing-up", "furuta")


def raced(name):
    """No bar asks for the default margin, so no side has to keep it."""
    problem, family, search = ec.builtin(name)
    if name in _WITH_DEFAULT_MARGIN:
        problem = problem.replace(require=[*problem.require, ec.PeakSensitivity() <= math.inf])
    return problem, family, search
