"""A PID as text, in each form that a reader might have to type it into."""

from __future__ import annotations

from collections.abc import Mapping

from evocontrol.controllers.diagram.block import listed
from evocontrol.controllers.diagram.filters import derivative_filter
from evocontrol.controllers.diagram.pid import Gains, ideal_form, tracking
from evocontrol.controllers.pid.loops import Loop
from evocontrol.controllers.text import signed_sum
from evocontrol.model.interface import Input, Interface


def describe_loops(loops: Mapping[Loop, Gains], interface: Interface) -> str:
    inputs = {entry.name: entry for entry in interface.inputs}
    shares = {name: tracking([g for loop, g in loops.items() if loop.input == name], interface.dt) for name in inputs}
    parts = [_one_loop(loop, g, inputs[loop.input], interface.dt, shares[loop.input]) for loop, g in loops.items()]
    if len({loop.input for loop in loops}) < len(loops):
        parts.append("Loops on the same input add up, and share one integral.")
    return "\n".join(parts)


def _one_loop(loop: Loop, gains: Gains, entry: Input, dt: float, share: float) -> str:
    kp, ki, kd, tf, b = map(float, gains)
    weighted = bool(loop.setpoint) and b != 1
    reading = f"-{loop.feature}" if loop.is_error else loop.feature
    law = f"kp ({'b ' * weighted}r - y) + ki/s (r - y)" + " - kd s/(tf s + 1) y" * bool(kd)
    parallel = {"kp": kp, "ki": ki, **({"kd": kd, "tf": tf} if kd else {}), **({"b": b} if weighted else {})}
    lines = [
        f"{loop.input} = {law}, with {f'y = {reading} and ' * (reading != 'y')}r = {loop.setpoint or 0}",
        f"  parallel form: {listed(**parallel)}",
    ]
    if kp:
        lines.append(f"  ideal form:    {ideal_form(gains)}")
    increment = [(ki * dt, "e[k]"), *([(-kp * (1 - b), "(r[k] - r[k-1])")] if weighted else [])]
    lines += [
        f"  every {dt:g} s, with e = r - y:",
        f"    i[k] = {signed_sum([(1, 'i[k-1]'), *increment]).removeprefix('1 ')}",
    ]
    if kd:
        pole, slope = derivative_filter(kd, tf, dt)
        lines.append(f"    d[k] = {signed_sum([(pole, 'd[k-1]'), (-slope, '(y[k] - y[k-1])')])}")
    lines.append(f"    u[k] = {kp:.6g} e[k] + i[k]" + " + d[k]" * bool(kd))
    if (entry.low, entry.high, entry.rate) != (None, None, None):
        limits = ["[{:g}, {:g}]".format(*entry.bounds)] + ([f"{entry.rate:g} a second"] if entry.rate else [])
        lines.append(f"    then i[k] += {share:.6g} (v[k] - u[k]), where v is u limited to {' and '.join(limits)}")
    return "\n".join(lines)
