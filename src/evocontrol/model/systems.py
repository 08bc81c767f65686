"""Reads a system of python-control or SciPy, in any of their forms."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evocontrol.errors import InputError, positive
from evocontrol.model.realisation import Matrices, checked, realise


@dataclass(frozen=True)
class System:
    """Both functions take (t, x, u, params), with arrays and a dict. `dt` is 0 if continuous, and True if unstated."""

    update: Callable[..., Any]
    output: Callable[..., Any]
    states: list[str]
    inputs: list[str]
    outputs: list[str]
    dt: Any
    name: str = "system"
    params: dict[str, Any] = field(default_factory=dict)
    matrices: Matrices | None = None


def read(given: Any) -> System:
    if isinstance(given, tuple | list):
        try:
            return linear(*_of_tuple(given))
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(
                "A system as a tuple must be (numerator, denominator), (zeros, poles, gain) or (A, B, C, D), "
                "with the sample time after them if it is discrete."
            ) from None
    packages = {kind.__module__.partition(".")[0] for kind in type(given).__mro__}
    if "control" in packages and (hasattr(given, "updfcn") or hasattr(given, "num")):
        return _of_python_control(given)
    if "scipy" in packages and hasattr(given, "to_ss"):
        return linear(_of_scipy(given), given.dt or 0)
    raise InputError(
        "Expected a transfer function, state-space system or nlsys of python-control, or an lti or dlti of SciPy, "
        f"but got {type(given).__name__}."
    )


def _of_tuple(given: Sequence[Any]) -> tuple[Matrices, Any]:
    """The matrices and the sample time, from the forms that SciPy's functions take and return."""
    if len(given) == 2:
        return _of_polynomials(given[0], given[1], 0), 0
    if len(given) == 3:
        first, second, last = given
        if _are_polynomials(first, second, last):
            return _of_polynomials(first, second, last), _sample_time(last)
        return _of_roots(first, second, last, 0), 0
    if len(given) == 4:
        zeros, poles, gain, dt = given
        # Four numbers are a first-order (A, B, C, D).
        are_roots = max(np.ndim(zeros), np.ndim(poles)) == 1 and np.ndim(gain) == np.ndim(dt) == 0
        if are_roots and (dt or np.size(zeros) != 1 or np.size(poles) != 1):
            return _of_roots(zeros, poles, gain, dt), _sample_time(dt)
        return _matrices(*given), 0
    A, B, C, D, dt = given
    return _matrices(A, B, C, D), _sample_time(dt)


def _are_polynomials(first: Any, second: Any, last: Any) -> bool:
    """Whether three items are (numerator, denominator, dt) rather than (zeros, poles, gain), as SciPy has both."""
    if np.ndim(first) == 2 or last is True or last is None:  # cont2discrete gives a numerator for each output
        return True
    is_complex = np.iscomplexobj(first) or np.iscomplexobj(second)
    if is_complex or not np.size(first) or float(last) < 0 or (np.asarray(second, float) <= 0).all():
        return False
    raise InputError(
        "These three items could be (zeros, poles, gain) or (numerator, denominator, dt). Say which, with "
        "scipy.signal.ZerosPolesGain(zeros, poles, gain) or scipy.signal.dlti(numerator, denominator, dt=dt)."
    )


def _sample_time(dt: Any) -> Any:
    return dt if dt is True else positive(0 if dt is None else dt, "The system's sample time", or_zero=True)


def _of_polynomials(numerators: Any, denominator: Any, dt: Any) -> Matrices:
    """One input, and a numerator for each output."""
    rows = np.atleast_2d(numerators)
    if rows.ndim > 2 or np.ndim(denominator) > 1:
        raise InputError("Give a matrix of transfer functions as control.tf(numerators, denominators).")
    return realise([[row] for row in rows], [[denominator]] * len(rows), bool(dt))


def _of_roots(zeros: Any, poles: Any, gain: Any, dt: Any) -> Matrices:
    # SciPy has a row of zeros, and a gain, for each output.
    rows = np.atleast_2d(zeros)
    numerators = [
        k * np.atleast_1d(np.poly(row)) for k, row in zip(np.broadcast_to(gain, len(rows)), rows, strict=True)
    ]
    return _of_polynomials(numerators, np.poly(np.atleast_1d(poles)), dt)


def _of_scipy(given: Any) -> Matrices:
    if hasattr(given, "A"):
        return _matrices(given.A, given.B, given.C, given.D)
    if hasattr(given, "num"):
        return _of_polynomials(given.num, given.den, given.dt)
    return _of_roots(given.zeros, given.poles, given.gain, given.dt)


def _of_python_control(given: Any) -> System:
    labels: dict[str, Any] = {"inputs": _names(given.input_labels, "u"), "outputs": _names(given.output_labels, "y")}
    name = "system" if re.match(r"sys\[", given.name) else given.name
    if hasattr(given, "num"):
        return replace(linear(realise(given.num, given.den, bool(given.dt)), given.dt or 0), name=name, **labels)
    states = _names(given.state_labels, "x")
    if hasattr(given, "A"):
        system = linear(_matrices(given.A, given.B, given.C, given.D), given.dt or 0)
        return replace(system, name=name, states=states or system.states, **labels)
    if not (given.nstates and given.ninputs) or hasattr(given, "syslist"):
        raise InputError(
            f"The nonlinear system {given.name!r} must be one nlsys that declares its states and inputs. "
            "For an interconnection, write its equations in one function."
        )
    output = given.outfcn or (lambda t, x, u, params: x)
    outputs = labels["outputs"] if given.outfcn or len(states) == 1 or labels["outputs"][:1] != ["y0"] else states
    if not outputs:
        raise InputError(f"The nonlinear system {given.name!r} must declare its outputs, as in nlsys(..., outputs=1).")
    return System(given.updfcn, output, states, labels["inputs"], outputs, given.dt or 0, name, dict(given.params))


def _names(labels: Sequence[str], letter: str) -> list[str]:
    """A lone input is `u` and a lone output `y`. Other labels become identifiers: u[0] is u0."""
    if len(labels) == 1 and letter != "x":
        return [letter]
    names = [re.sub(r"\W", "_", re.sub(r"[][]", "", label)) for label in labels]
    return names if len(set(names)) == len(names) else [f"{letter}{n}" for n in range(len(names))]


def _matrices(A: Any, B: Any, C: Any, D: Any) -> Matrices:
    A, B, C, D = map(np.atleast_2d, checked(A, B, C, D))
    if not A.size:
        return Matrices(np.zeros((0, 0)), np.zeros((0, D.shape[1])), np.zeros((len(D), 0)), D)
    B = B.T if len(B) != len(A) else B
    if not A.shape[0] == A.shape[1] == len(B) == C.shape[1]:
        raise InputError(f"The shapes of A, B and C do not fit: {A.shape}, {B.shape} and {C.shape}.")
    return Matrices(A, B, C, np.broadcast_to(D, (len(C), B.shape[1])))


def linear(matrices: Matrices, dt: Any) -> System:
    A, B, C, D = matrices
    if not len(A):
        # A pure gain has no state, and a plant needs one. This one stays at zero.
        matrices = A, B, C, D = Matrices(-np.eye(1) * (not dt), np.zeros((1, D.shape[1])), np.zeros((len(D), 1)), D)
    sizes = zip((len(A), *D.shape[::-1]), "xuy", strict=True)
    states, inputs, outputs = (_names([f"{letter}{n}" for n in range(size)], letter) for size, letter in sizes)
    return System(
        lambda t, x, u, p: A @ x + B @ u,
        lambda t, x, u, p: C @ x + D @ u,
        states,
        inputs,
        outputs,
        dt,
        matrices=matrices,
    )
