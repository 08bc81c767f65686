"""Where a nonlinear law holds its plant, and with what memory.

A linear law has the same Jacobian everywhere. Any other must be linearised where the loop comes to rest, which is the
target only if the law leaves no offset. The plant's equilibria near the target form a flat, so the unknowns are the
place on that flat and the law's memory, however many states the plant has.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from evocontrol.linear.clocks import run_clocks
from evocontrol.linear.faults import LoopFault
from evocontrol.linear.law import Laws
from evocontrol.linear.newton import Scales, finite_or_zero, solve
from evocontrol.linear.operating import can_hold
from evocontrol.linear.plant import LinearPlant
from evocontrol.linear.rest import Rest
from evocontrol.linear.running import SteppedLaws
from evocontrol.linear.target import Target

_ROUNDS = 8  # of running the clocks, solving for the rest, and linearising the plant again there
_ITERATIONS = 25  # Newton steps towards the loop's rest
_MOST_REWINDS = 2  # times that idle memory is set back, and the rest is sought anew
_STILL = 1e-6  # a relative change that counts as none
_ROUNDING = 10  # times the solver's usual tolerance, since a law's Jacobian is only found by differences
_NEARLY_STILL = 1e-3  # a move on the flat that leaves about its square to be done on the true equilibria
_HOPELESS = 0.5  # of an input's span: how far beyond its limit a rest on the flat is not worth refining
_WORTH_SORTING = 16  # loops, from which those that are alike are solved for only once
_SAME_DIGITS = 11  # in which two flats must agree, since each carries its own rounding
_FAR = 1e3  # times a memory's size
# Values to try for an integral that starts in saturation. They lie close enough to hit a narrow range, as 270 to 330.
_REWINDS = np.outer([1, -1], np.geomspace(1e-4, 1e7, 267)).ravel()


class _Flat(NamedTuple):
    """The tangent space of the plant's equilibria at a point. Each array has a last axis for its directions."""

    points: np.ndarray
    readings: np.ndarray
    drift: np.ndarray  # how the readings change in a step if states run on; before the moves, a column for the point

    @classmethod
    def at(cls, rest: Rest, points: np.ndarray, quantities: np.ndarray) -> _Flat:
        plant, n = rest.plant, rest.plant.states
        jacobians = plant.jacobians(points, quantities)
        moves = rest.free_moves(jacobians[:, :n])
        rates = np.concatenate([plant.outputs(points, quantities)[:, :n, None], jacobians[:, :n] @ moves], axis=2)
        step = 1.0 if plant.problem.discrete else plant.problem.dt
        return cls(moves, jacobians[:, n:] @ moves, jacobians[:, n:, :n] @ rest.running_on(rates) * step)

    def take(self, rows: np.ndarray) -> _Flat:
        return _Flat(*(part[rows] for part in self))


class Settled:
    """Each law on each scenario, numbered as `SteppedLaws` does. A loop that has no rest is left at its target."""

    def __init__(self, laws: Laws, target: Target, plant: LinearPlant, quantities: np.ndarray) -> None:
        self._target, self._quantities, equations = target, quantities, target.plant
        self._rest = target.rest.drifting if plant.setpoints.size else target.rest
        self._input_sizes, self._setpoints = self._rest.scales.sizes[equations.states :], plant.setpoints
        at_start = equations.outputs(np.hstack([quantities[:, : equations.states], plant.inputs]), quantities)
        moves = finite_or_zero(np.abs(at_start[:, equations.states :] - plant.readings).max(axis=0))
        # A reading that starts at rest shows no size of its own. Where the others are all tiny, it probably is too.
        unmoved = min(moves.max(), 1.0) if (moves > 1e-12).any() else 1.0
        self.law = law = SteppedLaws(laws, plant.setpoints, np.where(moves > 1e-12, moves, unmoved))

        loops = np.arange(len(laws) * len(quantities))
        self._row, equilibria = loops % len(quantities), np.hstack([plant.state, plant.inputs])
        self._flat = _Flat.at(self._rest, equilibria, quantities)
        self._first_points = equilibria[self._row]
        self._first_given = np.hstack([plant.readings[self._row], law.first_memory(loops, plant.readings[self._row])])
        self.points, self.given = self._first_points.copy(), self._first_given.copy()
        self.reached, self.period = np.zeros((len(loops), law.memory_size), bool), np.ones(len(loops), int)

        self._has_room = has_room = can_hold(target, plant.inputs, plant.found)[self._row]
        rests = self._seek(loops) & ~self._is_saturated(loops, 0.0)
        is_limited = np.zeros(len(loops), bool)
        if bypassed := laws.without_own_limits():
            self._free_law, self._can_tell_limits = (
                SteppedLaws(bypassed[0], plant.setpoints, law.reading_sizes),
                bypassed[1],
            )
            if len(doubtful := loops[has_room & (~rests | self._is_limited(loops, rests))]):
                rests[doubtful] = self._seek_past_limits(doubtful, rests[doubtful])
                is_limited[doubtful] = self._is_limited(doubtful, rests[doubtful])
        self._back_to_target(loops[~rests])
        self.period[~rests] = 1
        taps = len(laws.taps)  # no reading reaches what is injected there, but its derivatives are wanted
        self.reached[:, law.memory_size - 2 * taps : law.memory_size - taps] = True
        self.jacobians = self._jacobians(loops)  # over a period
        self.fault = np.select(
            [~rests, has_room & self._is_flat(loops, is_limited)], [LoopFault.RESTLESS, LoopFault.FLAT], LoopFault.NONE
        )

    def jacobians_by_step(self, loops: np.ndarray) -> np.ndarray:
        """For loops of one period: loops × its steps × matrices."""
        law, ones, path = self.law, np.ones(len(loops), int), [self.given[loops, None]]
        if (period := self.period[loops[0]]) == 1:
            return self.jacobians[loops, None]
        for _ in range(period - 1):
            memory = law.run(loops, path[-1], ones)[..., law.inputs :]
            path.append(np.concatenate([path[0][..., : law.readings], memory], axis=2))
        return law.jacobians(loops, np.hstack(path), self.reached[loops], ones)

    def _jacobians(self, loops: np.ndarray) -> np.ndarray:
        firsts, kinds = self._alike(loops)
        some = loops[firsts]
        return self.law.jacobians(some, self.given[some, None], self.reached[some], self.period[some])[kinds, 0]

    def _alike(self, loops: np.ndarray, *more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of the first loop of each kind, and each loop's kind. Many params leave the rest where it is."""
        if len(loops) < _WORTH_SORTING:
            return np.arange(len(loops)), np.arange(len(loops))
        own = self.law.law_of(loops), self._setpoints[self._row[loops]], self.period[loops], self.reached[loops]
        keys = np.hstack([each.reshape(len(loops), -1) for each in (*own, self.given[loops], *more)]) + 0.0
        _, firsts, kinds = np.unique(keys.view(f"V{keys[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
        return firsts, kinds

    def _is_saturated(self, loops: np.ndarray, share: float) -> np.ndarray:
        """Whether the rest lies beyond a limit. That is the law's fault only if the target leaves room."""
        beyond = self._rest.plant.beyond_range(self.points[loops, -self.law.inputs :]).max(axis=(1, 2))
        return np.asarray(self._has_room[loops] & (beyond > share))

    def _back_to_target(self, loops: np.ndarray) -> None:
        self.points[loops], self.given[loops] = self._first_points[loops], self._first_given[loops]

    def _is_limited(self, loops: np.ndarray, rests: np.ndarray) -> np.ndarray:
        """Whether each rests with one of the law's own limits reached.

        Rectifiers and gates are limits too. So a law that has no memory, or holds the very target, counts only if its
        commands have no slope there.
        """
        found, law = np.zeros(len(loops), bool), self.law
        if self._can_tell_limits and rests.any():
            some, given = loops[rests], self.given[loops[rests], None]
            own, free = (each.run(some, given, self.period[some]) for each in (law, self._free_law))
            found[rests] = ~np.isclose(own, free, rtol=_STILL, atol=0).all(axis=(1, 2))
        at_target = np.isclose(self.points[loops], self._first_points[loops], _STILL, _STILL**2).all(axis=1)
        if (may_be_a_gate := found & (at_target | (not law.memory_size))).any():
            jacobians = self._jacobians(loops[may_be_a_gate])
            found[may_be_a_gate] = ~jacobians[:, : law.inputs, : law.readings].any(axis=(1, 2))
        return found

    def _seek_past_limits(self, loops: np.ndarray, rested: np.ndarray) -> np.ndarray:
        """Begin again where the law would rest without its limits. A rest at which none is reached goes before any
        that was found already. Returns which loops rest."""
        law, tables = self.law, (self.points, self.given, self.reached, self.period)
        before = [table[loops] for table in tables]
        self._back_to_target(loops)
        rests = np.ones(len(loops), bool)
        for each in (self._free_law, law):
            self.law = each
            self.reached[loops], self.period[loops] = False, 1
            rests[rests] = self._seek(loops[rests])[loops[rests]]
        rests &= ~self._is_saturated(loops, 0.0)
        rests &= ~(rested & self._is_limited(loops, rests))
        for table, values in zip(tables, before, strict=True):
            table[loops[~rests]] = values[~rests]
        return rests | rested

    def _seek(self, left: np.ndarray) -> np.ndarray:
        """Returns which of all the loops have come to rest."""
        law, count = self.law, len(self.points)
        rests, in_step, rewinds = np.zeros(count, bool), np.zeros(count, bool), np.zeros(count, int)
        for done in range(_ROUNDS):
            if law.memory_size and len(unsure := left[~in_step[left]]):
                clocks = run_clocks(law, unsure, self.given[unsure], self._target.plant.problem, again=done > 0)
                # Clocks that go on ticking are never at rest. It is enough that the rest leaves their period alone.
                in_step[unsure] = clocks.ticking & (clocks.period == self.period[unsure]) & (done > 0)
                self.given[unsure, law.readings :], self.reached[unsure], self.period[unsure] = clocks[:3]
                left = left[self.period[left] > 0]
            if not len(left):
                break
            flat = self._flat.take(self._row[left])
            if self._target.floats and done:
                flat = _Flat.at(self._rest, self.points[left], self._quantities[self._row[left]])
            found, distances, idle = self._solve(left, flat)
            moved = distances > _STILL
            is_final = in_step[left] | self._clocks_rest(left)
            found &= ~(is_final & self._is_saturated(left, _HOPELESS))
            if self._target.floats and (found & moved).any():
                found[found & moved] = self._onto_equilibria(left[found & moved])
                is_final &= distances < _NEARLY_STILL
            if (stalled := self._depends_on(left, idle)).any():
                self._rewind(left[stalled], idle[stalled])
                rewinds[left[stalled]] += 1
            rests[left] = found & is_final & ~stalled
            left = left[np.where(stalled, rewinds[left] <= _MOST_REWINDS, found & ~is_final)]
        return rests

    def _solve(self, loops: np.ndarray, flat: _Flat) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Move each loop to its rest on the flat. Returns which have one, how far they moved, and `_idle` memory."""
        sizes, readings = self._rest.scales.sizes[:, None], self.law.reading_sizes[:, None]
        moves = flat.points / np.where(sizes > 0, sizes, 1.0), flat.readings / readings, flat.drift / readings
        firsts, kinds = self._alike(loops, self.points[loops], *(each.round(_SAME_DIGITS) for each in moves))
        found, distances, idle = self._solve_each(loops[firsts], flat.take(firsts))
        for table in (self.given, self.points):
            table[loops] = table[loops[firsts[kinds]]]
        return found[kinds], distances[kinds], idle[kinds]

    def _solve_each(self, loops: np.ndarray, flat: _Flat) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        law, given, period = self.law, self.given[loops], self.period[loops]
        inputs, readings, size, free = law.inputs, law.readings, law.memory_size, flat.points.shape[2]
        first = finite_or_zero(self._jacobians(loops)) if size or flat.drift.any() else None
        idle = self.reached[loops] if first is None else self.reached[loops] & _idle(first, given, law)
        sought = self.reached[loops] & ~idle

        # The unknowns are the moves on the flat and the changes of the memory. They shift what the law is given.
        shifts = np.zeros((len(loops), readings + size, free + size))
        shifts[:, :readings, :free], shifts[:, readings:, free:] = flat.readings, np.eye(size) * sought[:, None]
        # At rest, its results are a weighted sum of 1 and the unknowns: the plant's inputs, and the same memory.
        wanted = np.zeros((len(loops), inputs + size, 1 + free + size))
        wanted[..., 0] = np.hstack([self.points[loops, -inputs:], given[:, readings:] * sought])
        wanted[:, :inputs, 1 : 1 + free], wanted[:, inputs:, 1 + free :] = flat.points[:, -inputs:], np.eye(size)
        counts, weights = (
            np.hstack([np.ones((len(loops), inputs), bool), sought]),
            [1 / self._input_sizes, np.ones(size)],
        )
        if first is not None and flat.drift.any():  # memory may run on with the readings, but no command may
            of_memory, of_commands = _running_on(first, sought, flat.drift * period[:, None, None])
            wanted[:, inputs:, : 1 + free] += of_memory
            wanted = np.hstack([wanted, np.pad(of_commands, ((0, 0), (0, 0), (0, size)))])
            weights.append(1 / self._input_sizes)

        def shifted(unknowns: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return np.asarray(given[rows, None] + (shifts[rows] @ unknowns[..., None]).mT)

        def residual(unknowns: np.ndarray, rows: np.ndarray) -> np.ndarray:
            errors = -wanted[rows, :, 0] - (wanted[rows, :, 1:] @ unknowns[..., None])[..., 0]
            results = law.run(loops[rows], shifted(unknowns, rows), period[rows])[:, 0]
            errors[:, : inputs + size] += np.where(counts[rows], results, 0.0)
            return np.asarray(errors)

        def jacobians(unknowns: np.ndarray, rows: np.ndarray) -> np.ndarray:
            of_law = law.jacobians(loops[rows], shifted(unknowns, rows), sought[rows], period[rows])[:, 0]
            matrices = -wanted[rows, :, 1:]
            matrices[:, : inputs + size] += np.where(counts[rows, :, None], of_law, 0.0) @ shifts[rows]
            return np.asarray(matrices)

        scales, every = Scales(np.concatenate(weights), np.ones(free + size)), np.arange(len(loops))
        magnitudes = _ROUNDING * (1 + np.abs(wanted[..., 0] * scales.weights).max(axis=1))
        unknowns, found = solve(
            residual, jacobians, np.zeros((len(loops), free + size)), scales, _ITERATIONS, least=magnitudes
        )
        unknowns[~found] = 0.0
        self.given[loops] = shifted(unknowns, every)[:, 0]
        self.points[loops] += (flat.points @ unknowns[:, :free, None])[..., 0]
        return found, np.abs(unknowns[:, :free]).max(axis=1, initial=0), idle

    def _clocks_rest(self, loops: np.ndarray) -> np.ndarray:
        """Whether a period leaves the clocks as they were. A thermostat's latch, for one, flips at its own rest."""
        law, given, reached = self.law, self.given[loops], self.reached[loops]
        if reached.all():
            return np.ones(len(loops), bool)
        before, after = given[:, law.readings :], law.run(loops, given[:, None], self.period[loops])[:, 0, law.inputs :]
        return np.asarray((reached | np.isclose(after, before, rtol=_STILL, atol=0)).all(axis=1))

    def _onto_equilibria(self, loops: np.ndarray) -> np.ndarray:
        """From the flat to the plant's true equilibria, which curve away from it. Returns for which that worked."""
        plant, quantities = self._rest.plant, self._quantities[self._row[loops]]
        self.points[loops], found = self._rest.anywhere.nearest(self.points[loops], quantities)
        self.given[loops, : self.law.readings] = plant.outputs(self.points[loops], quantities)[:, plant.states :]
        return found

    def _commands(self, loops: np.ndarray, given: np.ndarray) -> np.ndarray:
        """The law's commands, run for long enough that each of its parts has acted."""
        return self.law.run(loops, given, 2 * self.period[loops] + self.law.memory_size)[..., : self.law.inputs]

    def _depends_on(self, loops: np.ndarray, idle: np.ndarray) -> np.ndarray:
        """Whether idle memory would matter at other values: an integral in saturation, or a gain that adapts."""
        depends, chosen = np.zeros(len(loops), bool), idle.any(axis=1)
        if chosen.any():
            law, given = self.law, self.given[loops[chosen]]
            far = np.hstack([np.zeros((len(given), law.readings)), idle[chosen]]) * _FAR * (1 + np.abs(given))
            beside = np.concatenate([1e-3 * law.reading_sizes, np.zeros(law.memory_size)])
            commands = self._commands(loops[chosen], (given + beside)[:, None] + far[:, None] * [[0], [1], [-1]])
            depends[chosen] = (commands != commands[:, :1]).any(axis=(1, 2))
        return depends

    def _rewind(self, loops: np.ndarray, idle: np.ndarray) -> None:
        """Begin again at the target, with each idle integral where it best gives the inputs that hold that."""
        law, readings = self.law, self.law.readings
        self.points[loops] = self._first_points[loops]
        self.given[loops, :readings] = self._first_given[loops, :readings]
        for element in np.flatnonzero(idle.any(axis=0)):
            chosen = loops[idle[:, element]]
            tried = np.repeat(self.given[chosen, None], len(_REWINDS), axis=1)
            tried[..., readings + element] = _REWINDS
            misses = (
                law.run(chosen, tried, self.period[chosen])[..., : law.inputs]
                - self.points[chosen, None, -law.inputs :]
            )
            best = np.nan_to_num(np.abs(misses / self._input_sizes).sum(axis=2), nan=np.inf).argmin(axis=1)
            self.given[chosen, readings + element] = _REWINDS[best]

    def _is_flat(self, loops: np.ndarray, is_limited: np.ndarray) -> np.ndarray:
        """Whether the law has no slope at its rest, and yet responds further out: a dead zone, rounding or a limit."""
        law = self.law
        acting = np.hstack([np.ones((len(loops), law.inputs), bool), _acting(self.jacobians, law.readings, law.inputs)])
        is_flat = ~((self.jacobians[..., : law.readings] != 0) & acting[..., None]).any(axis=(1, 2))
        if is_flat.any():
            moves = np.eye(law.readings, law.readings + law.memory_size) * law.reading_sizes[:, None]
            commands = self._commands(
                loops[is_flat], self.given[is_flat, None] + np.vstack([0 * moves[:1], moves, -moves])
            )
            is_flat[is_flat] = (commands != commands[:, :1]).any(axis=(1, 2)) | is_limited[is_flat]
        return np.asarray(is_flat)


def _acting(jacobians: np.ndarray, readings: int, inputs: int) -> np.ndarray:
    """Loops × memory: whether it has a path of nonzero derivatives to the commands."""
    links = jacobians[:, :, readings:] != 0
    acting = links[:, :inputs].any(axis=1)
    while (more := acting | (links[:, inputs:] & acting[..., None]).any(axis=1)).sum() > acting.sum():
        acting = more
    return np.asarray(acting)


def _idle(jacobians: np.ndarray, given: np.ndarray, law: SteppedLaws) -> np.ndarray:
    """Memory that adds something up and does not act, such as an integral whose gain is 0. It need not rest."""
    readings, inputs = law.readings, law.inputs
    own = np.diagonal(jacobians[:, inputs:, readings:], axis1=1, axis2=2)
    rounding = (
        1e-15 * (np.abs(jacobians[:, inputs:]) @ np.abs(given)[..., None])[..., 0] / law.nudges(given)[:, readings:]
    )
    return np.asarray((np.abs(own - 1) < _STILL + rounding) & ~_acting(jacobians, readings, inputs))


def _running_on(jacobians: np.ndarray, sought: np.ndarray, drift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For readings that change by each column of `drift` in a period, how memory and commands then change.

    A law may well take a speed from an angle that runs on. Its memory of the angle must then run on too.
    """
    readings, size = drift.shape[1], sought.shape[1]
    inputs = jacobians.shape[1] - size
    counts = np.hstack([np.ones((len(jacobians), inputs), bool), sought])[..., None]
    pushes = jacobians[..., :readings] @ drift * counts
    by_memory = (jacobians[..., readings:] - np.eye(inputs + size, size, -inputs)) * counts * sought[:, None]
    of_memory = -np.linalg.pinv(by_memory, _STILL) @ pushes
    of_commands = (pushes + by_memory @ of_memory)[:, :inputs]
    is_rounding = np.abs(of_commands) <= _STILL * (np.abs(jacobians[:, :inputs, :readings]) @ np.abs(drift))
    return of_memory, np.where(is_rounding, 0.0, of_commands)
