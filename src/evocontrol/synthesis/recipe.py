"""From a few choices, such as LQR weights, to all the genes of a regulator.

Every choice gives a loop that is stable on the nominal plant, or nearly so. That makes the choices far easier to search
than the gains. Weights are powers of ten, and apply to states, inputs and readings that are each in their own size.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.genes import Gene
from evocontrol.controllers.regulators.base import Designed, Matrix, Plan, Regulator
from evocontrol.errors import InputError
from evocontrol.linear.riccati import solve_dare, solve_each
from evocontrol.model.features import plain_interface
from evocontrol.reading.angles import turning
from evocontrol.reading.probe import noise_sizes
from evocontrol.reading.symmetry import mirror
from evocontrol.search.space import Space
from evocontrol.synthesis.model import DesignModel, Sampled, size_of

_MOST_WEIGHTS = 16  # beyond this many states or readings, they share one
_FLOOR = 1e-10  # of the weights, so that every mode counts
_FADING = 20  # a hand-over's offset fades in this part of the duration
_NEGLIGIBLE = 1e-7  # the share of its row below which a gain is only rounding
_NEGLIGIBLE_STEP = 1e-4  # of a signal's size
_PROBES = 8  # random choices that show which gains are always 0

Choices = dict[str, np.ndarray]  # by group: candidates × the group's genes


def rows_of(matrix: np.ndarray) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))


def group(names: Sequence[str], low: float, high: float, most: int = _MOST_WEIGHTS) -> list[tuple[str, float, float]]:
    return [(name, low, high) for name in names] if len(names) <= most else [("all", low, high)]


def optimal_gain(a: np.ndarray, b: np.ndarray, q: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The K of u = −K x that minimises the sum of x'qx + u'ru, and the P that gives that sum as x'Px."""
    cost = solve_dare(a, b, q, r)
    return solve_each(r + b.mT @ cost @ b, b.mT @ cost @ a), cost


def diagonal(values: np.ndarray) -> np.ndarray:
    return np.asarray(values[..., None] * np.eye(values.shape[-1]))


@dataclass(frozen=True, eq=False)
class Scaled:
    """One node's model with every signal in its own size, and the loads apart from the other states."""

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    held: np.ndarray
    load_pushes: np.ndarray
    load_readings: np.ndarray
    load_held: np.ndarray
    load_turns: np.ndarray


class Recipe(ABC):
    """Without extras it gives the textbook's law: no setpoint is shaped, no reach limited, and no angle wrapped."""

    family: ClassVar[type[Designed]]

    def __init__(self, model: DesignModel, has_extras: bool = True) -> None:
        self.model, self.problem, self.has_extras = model, model.problem, has_extras
        self.periods = turning(self.problem) if has_extras else {}
        self.interface, self.middle = plain_interface(model.problem.interface), model.nodes[model.middle]
        self.is_load = self.middle.is_load
        self.reading_sizes, self.held_sizes = (size_of(rows, model.sizes) for rows in (self.middle.c, self.middle.held))
        self.own = self.middle.states[: self.middle.own]

    @abstractmethod
    def own_groups(self) -> dict[str, list[tuple[str, float, float]]]: ...

    @abstractmethod
    def node_gains(self, node: Scaled, choices: Choices, tilt: np.ndarray) -> dict[str, np.ndarray]:
        """K, N and any L in natural units; and for every setpoint, its `response` and V for signals in their sizes."""

    @abstractmethod
    def plan(self, shared: dict[str, Any]) -> Plan:
        """With every gain, given the fields that all plans have."""

    @property
    @abstractmethod
    def held_rows(self) -> np.ndarray:
        """Setpoints × signals: the weights that give each signal with a setpoint."""

    def _bound(self, plan: Plan) -> Regulator:
        form = self.family(plan).bind(self.interface)
        assert isinstance(form, Regulator)
        return form

    def constants(self, choices: Choices) -> np.ndarray:
        return np.empty((len(choices["cost"]), 0))

    @cached_property
    def steps(self) -> dict[str, float]:
        """The setpoints that get shaped, each with the size of its step."""
        if not self.has_extras:
            return {}
        sizes = zip(
            self.interface.setpoints, self.model.operation.setpoint_steps.tolist(), self.held_sizes, strict=True
        )
        return {name: step for name, step, usual in sizes if step > _NEGLIGIBLE_STEP * usual and self.can_shape(name)}

    def can_shape(self, setpoint: str) -> bool:
        return True

    @cached_property
    def far(self) -> dict[str, float]:
        """The signals that get a reach, each with how far from the target it starts."""
        return self.model.far_starts(*self.state_sums()) if self.has_extras else {}

    @property
    def is_trimmed(self) -> bool:
        """Where no setpoint or symmetry fixes the operating point, a cheaper one may lie beside that of the design."""
        return self.has_extras and not self.interface.setpoints and not mirror(self.problem)

    @abstractmethod
    def state_sums(self) -> tuple[Sequence[str], np.ndarray]:
        """Those of the signals that are sums of the plant's states, with their weights."""

    @cached_property
    def groups(self) -> dict[str, list[tuple[str, float, float]]]:
        setpoints, inputs, shaped = self.interface.setpoints, self.interface.input_names, list(self.steps)
        usual = -2.0 if setpoints else 0.0
        return {
            "cost": [("all", -2.5, 6.5)],
            "tilt": [("schedule", -1.0, 1.0)] * (len(self.model.nodes) > 1),
            "held": group(setpoints, -1.5, 1.5) * (len(setpoints) > 1),
            "state": group(self.own, usual - 2.5, usual + 2.5),
            "input": group(inputs, -1.0, 1.0) * (len(inputs) > 1),
            "weight": group(shaped, 0.3, 1.3, 99),
            "lag": group(shaped, -2.5, -1.0, 99),
            "reach": group(shaped, -2.5, -0.3, 99),
            "lead": group(shaped, -2.2, -0.5, 99),
            "ahead": group(shaped, 0.4, 1.2, 99),
            "far": group(list(self.far), -1.3, 0.3, 99),
            **self.own_groups(),
        }

    @cached_property
    def choices(self) -> list[Gene]:
        return [
            Gene(f"{key} {n}", low, high, bounded=False) for key, own in self.groups.items() for n, low, high in own
        ]

    def _grouped(self, rows: np.ndarray) -> Choices:
        ends = np.cumsum([len(own) for own in self.groups.values()])
        parts = zip(self.groups, np.split(rows, ends[:-1], axis=1), strict=True)
        return {key: part if part.size else np.zeros((len(rows), 1)) for key, part in parts}

    def scaled(self, node: Sampled) -> Scaled:
        sizes, loads = self.model.sizes, self.is_load
        a, b = node.a * sizes / sizes[:, None], node.b * self.model.input_sizes / sizes[:, None]
        c, held = node.c * sizes / self.reading_sizes[:, None], node.held * sizes / self.held_sizes[:, None]
        c = c * ~self.model.is_schedule[:, None]
        return Scaled(
            a[np.ix_(~loads, ~loads)],
            b[~loads],
            c[:, ~loads],
            held[:, ~loads],
            a[np.ix_(~loads, loads)],
            c[:, loads],
            held[:, loads],
            a[np.ix_(loads, loads)],
        )

    @cached_property
    def _scaled_nodes(self) -> list[Scaled]:
        return [self.scaled(node) for node in self.model.nodes]

    @cached_property
    def noise(self) -> np.ndarray:
        """Of each reading, in its size and relative to the worst."""
        noise = np.maximum(noise_sizes(self.problem), np.array(self.problem.resolutions) / math.sqrt(12))
        noise = noise / self.reading_sizes
        worst = noise[~self.model.operation.is_outside].max(initial=0)
        return np.clip(noise / worst, 0.01, 1) if worst else np.ones(len(noise))

    @cached_property
    def drifts(self) -> np.ndarray:
        own = self.model.operation.drifts[self.model.kept]
        return np.r_[own, np.zeros((~self.is_load).sum() - len(own), bool)]

    def weights(self, node: Scaled, choices: Choices, tilt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Q and R."""
        overall, own = 10 ** (choices["cost"] + tilt), np.arange(len(self.own))
        q = node.held.T @ ((overall * 10 ** choices["held"])[..., None] * node.held)
        q[:, own, own] += overall * 10 ** choices["state"] * ~self.drifts[own]
        q += _FLOOR * np.abs(q).max(axis=(1, 2), keepdims=True) * np.eye(len(node.a))
        return q, diagonal(10 ** choices["input"] * np.ones(node.b.shape[1]))

    def rests(self, node: Scaled, q: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states and inputs that hold a unit of each setpoint, and then of each load, at the least cost."""
        (n, m), tracked = node.b.shape, len(node.held)
        still = np.hstack([node.a - np.eye(n), node.b, np.zeros((n, tracked)), -node.load_pushes])[~self.drifts]
        still = still / np.maximum(np.abs(still[:, : n + m]).max(axis=1, keepdims=True), 1e-300)
        held = np.hstack([node.held, np.zeros((tracked, m)), np.eye(tracked), -node.load_held])
        matrix, wanted = np.split(np.vstack([1e3 * still, held]), [n + m], axis=1)  # a compromise is still a rest
        found = np.linalg.pinv(matrix, 1e-12) @ wanted
        _, effects, directions = np.linalg.svd(matrix)
        free = directions[(effects > 1e-12 * effects.max(initial=0)).sum() :].T
        cost = free[:n].T @ q, free[n:].T @ r
        best = solve_each(cost[0] @ free[:n] + cost[1] @ free[n:], cost[0] @ found[:n] + cost[1] @ found[n:])
        found = found - free @ best
        return found[:, :n], found[:, n:]

    def response_steps(self, node: Scaled, gain: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The loop's mean response time to each setpoint."""
        size, tracked = len(node.a), len(node.held)
        slow = solve_each(np.eye(size) - node.a + node.b @ gain + 1e-12 * np.eye(size), states[..., :tracked])
        return np.asarray(np.abs(np.einsum("tx,sxt->st", node.held, slow)))

    def coasting(self, node: Scaled, steps: np.ndarray, states: np.ndarray) -> np.ndarray:
        """How far each signal's present speed carries it in so many steps. By states, then loads."""
        size, tracked = len(node.a), len(node.held)
        held = np.hstack([node.held, node.load_held])
        off_rest = np.eye(size, held.shape[1]) - states @ np.vstack([held, np.eye(held.shape[1])[size:]])
        off_rest[..., size:] += states[..., :tracked] @ node.load_held
        return np.asarray(steps[..., None] * (node.held @ (node.a - np.eye(size)) @ off_rest))

    def _tables(self, rows: np.ndarray) -> np.ndarray:
        """Every entry of every matrix, and the further genes."""
        choices, count = self._grouped(rows), len(self.model.nodes)
        shaped = [self.interface.setpoints.index(name) for name in self.steps]
        nodes = []
        for place, node in zip(np.arange(count) - count // 2, self._scaled_nodes, strict=True):
            gains = self.node_gains(node, choices, place * choices["tilt"])
            gains["V"] = (gains["V"] * self.held_sizes[:, None] / self.signal_sizes())[:, shaped] * choices["ahead"][
                ..., None
            ]
            nodes.append(gains)
        keys = self._whole.entries
        parts = [np.stack([gains[key] for gains in nodes], axis=1).reshape(len(rows), -1) for key in keys]
        steps, duration = np.array(list(self.steps.values())), self.problem.duration
        # Limits are chosen as the time that a step takes at that speed or acceleration, whatever the loop's gains.
        response = nodes[count // 2]["response"][:, shaped] / self.problem.steps
        shaping = [
            choices["weight"],
            duration * 10 ** choices["lag"],
            steps * response / 10 ** choices["reach"],
            steps * (response / 10 ** choices["lead"]) ** 2,
        ]
        return np.hstack(
            [
                *parts,
                np.stack(shaping, axis=2).reshape(len(rows), -1) if shaped else rows[:, :0],
                np.array([*self.far.values()]) * 10 ** choices["far"],
                self.constants(choices),
                np.zeros((len(rows), len(self.interface.inputs) * self.is_trimmed)),
            ]
        )

    @cached_property
    def _whole(self) -> Regulator:
        plants, setpoints = self.model.plants, self.interface.setpoints
        shared = {
            **{name: rows_of(getattr(plants, name)) for name in ("inputs", "readings", "setpoints")},
            "fade": math.exp(-_FADING / self.problem.steps),
            "schedule": self.model.operation.schedule,
            "periods": self.periods,
            "far": tuple(self.far),
            "is_trimmed": self.is_trimmed,
            "shaped": {name: tuple(self.held_rows[setpoints.index(name)].tolist()) for name in self.steps},
        }
        return self._bound(self.plan(shared))

    @abstractmethod
    def signal_sizes(self) -> np.ndarray: ...

    @cached_property
    def form(self) -> Regulator:
        """Without the gains that are 0 whatever the choices, as those between two axes that do not touch."""
        whole, space = self._whole, Space(self.choices)
        with np.errstate(all="ignore"):
            tried = self._tables(space.unscale(np.random.default_rng(0).uniform(0.3, 0.7, (_PROBES, space.size))))
        if not len(tried := tried[np.isfinite(tried).all(axis=1)]):
            raise InputError("the linearised plant has a mode that no input steadies, or that no sensor sees")
        largest, absent = dict(zip(whole.gene_names, np.abs(tried).max(axis=0), strict=True)), []
        for key, table in whole.entries.items():
            if (names := np.array(table)).size:
                columns = {"N": self.held_sizes, "L": self.reading_sizes}.get(key, self.signal_sizes())
                sizes = np.vectorize(largest.get)(names) * columns
                absent += names[sizes <= _NEGLIGIBLE * sizes.max(axis=(0, 2), keepdims=True)].tolist()
        if len(absent) == len(whole.gene_names):
            raise InputError("no input moves the linearised plant")
        return self._bound(replace(whole.plan, absent=tuple(absent)))

    def genes(self, rows: np.ndarray) -> np.ndarray:
        """For each row of choices; NaN where they give no design."""
        with np.errstate(all="ignore"):
            return np.asarray(self._tables(rows)[:, self.form.is_gene])
