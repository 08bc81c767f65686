"""The equilibrium that a problem aims at.

A plant may have many: upright and hanging, or a whole line of them. They are sought from a spread of guesses on the
nominal plant, and the target is the one where the problem's own conditions and metrics would best like it to stay.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from evocontrol.engine.scores import Scores
from evocontrol.linear.equations import Equations, equations, on_arrays
from evocontrol.linear.reduction import LARGE
from evocontrol.linear.rest import Rest
from evocontrol.model.metrics import Outcome
from evocontrol.model.scenarios import nominal
from evocontrol.model.traced import TracedProblem

_GUESSES = 24  # random points from which equilibria are sought
_SAMPLED = 16  # of the scenarios without an equilibrium, which are tried first to see whether more effort pays
_MOST_CHORD_STEPS = 40  # Newton steps that reuse the nominal plant's Jacobian
_PROBED = np.geomspace(1e-3, 1e3, 13)  # how far a state is moved from the target, in its own sizes
_MOVES = np.geomspace(1e-4, 3, 12)  # of a state in a compass search, in its own sizes
_MOST_MOVES = 40  # of that search
_ENDLESS = 1e9  # times its own size, by which a state moves only if there is no best place for it
_NO_HOLD = 1e-8  # the share of their effect elsewhere that inputs have at a point where they have none
_BEYOND_LIMITS = 2  # the place of that key among a resting place's
_MOMENTS = 12  # steps of an episode at which a resting place is judged


@dataclass(frozen=True, eq=False)
class Target:
    plant: Equations
    quantities: np.ndarray  # of the nominal plant
    point: np.ndarray
    rest: Rest  # the strictest kind that the nominal plant has
    guesses: np.ndarray  # for a scenario whose equilibrium is not found from `point`
    is_wanted: bool  # whether the problem asks for rest there, and not for a race or a swing
    floats: bool  # whether the controller decides among equilibria at which the plant differs

    def equilibria(self, quantities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point for each row of quantities, and whether it is an equilibrium. Its inputs keep within their range
        where the plant leaves that choice."""
        rest: Rest | None = self.rest
        points, found = np.empty((len(quantities), len(self.point))), np.zeros(len(quantities), bool)
        while rest is not None:
            points[~found], found[~found] = self._within_range(rest, quantities[~found])
            rest = None if found.all() else rest.looser
        return points, found

    def _within_range(self, rest: Rest, quantities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        plant = self.plant
        guess = self._approached(quantities) if plant.states >= LARGE and rest is self.rest else self.point
        points, found = self._sought(rest, guess, quantities)
        beyond = np.flatnonzero(found & (plant.beyond_range(points[:, plant.states :]) > 0).any(axis=(1, 2)))
        if len(beyond):
            others, fits = self._sought(replace(rest, within_range=True), points[beyond], quantities[beyond])
            points[beyond[fits]] = others[fits]
        return points, found

    @cached_property
    def _inverse_jacobian(self) -> np.ndarray:
        weights, sizes = self.rest.scales
        scaled = self.plant.residual_jacobians(self.point, self.quantities) * weights[:, None] * sizes
        return np.asarray(sizes[:, None] * np.linalg.pinv(scaled, 1e-10) * weights)

    def _approached(self, quantities: np.ndarray) -> np.ndarray:
        """By Newton steps that all take the nominal plant's Jacobian, which spares a large plant their elimination."""
        points, weights = np.tile(self.point, (len(quantities), 1)), self.rest.scales.weights
        errors, rows = self.plant.equilibrium_residual(points, quantities), np.arange(len(points))
        with np.errstate(all="ignore"):
            for _ in range(_MOST_CHORD_STEPS):
                tried = points[rows] - errors @ self._inverse_jacobian.T
                before, errors = (
                    np.linalg.norm(errors * weights, axis=1),
                    self.plant.equilibrium_residual(tried, quantities[rows]),
                )
                after = np.linalg.norm(errors * weights, axis=1)
                points[rows[after < before]] = tried[after < before]
                goes_on = (after < 0.7 * before) & (after > 1e-10)
                if not len(rows := rows[goes_on]):
                    break
                errors = errors[goes_on]
        return points

    def _sought(self, rest: Rest, guess: np.ndarray, quantities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, found = rest.nearest(guess, quantities)
        if self.plant.jacobians.are_constant:
            return points, found
        if not found.all():  # a long step may land where a clip in the model leaves no slope, so go by stages
            near, lost = self.point, ~found
            for share in (0.4, 0.75, 1.0):
                near, found[lost] = rest.nearest(near, self.quantities + share * (quantities[lost] - self.quantities))
            points[lost] = near
        if not found.all():
            points[~found] = self.point
            # Trying every guess is expensive. Where that helps none of a sample, the others have no equilibrium either.
            sample, others = np.split(np.random.default_rng(0).permutation(np.flatnonzero(~found)), [_SAMPLED])
            points[sample], found[sample] = self._nearest_from_guesses(rest, quantities[sample])
            if len(others) and found[sample].any():
                points[others], found[others] = self._nearest_from_guesses(rest, quantities[others])
        return points, found

    def _nearest_from_guesses(self, rest: Rest, quantities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        others, good = rest.nearest(self.guesses, quantities[:, None])
        distance = np.linalg.norm((others - self.point) / np.where(rest.scales.sizes, rest.scales.sizes, 1), axis=-1)
        nearest, found = (
            others[np.arange(len(others)), np.where(good, distance, np.inf).argmin(axis=1)],
            np.asarray(good.any(axis=1)),
        )
        return np.where(found[:, None], nearest, self.point), found


@lru_cache(maxsize=32)
def target(problem: TracedProblem) -> Target | None:
    """The equilibrium that the problem asks for.

    None if the nominal plant is never at rest while it does its task, unless it is linear and so the same everywhere.
    """
    plant, values = equations(problem), {**nominal(problem), **(problem.cases[0] if problem.cases else {})}
    quantities = np.array([*(values[name] for name in problem.quantities), problem.steps - 1])
    guesses = _guesses(plant, quantities)
    if plant.is_switched:
        return None
    rest: Rest | None
    rest = strictest = Rest.strict(plant, plant.residual_jacobians(guesses, quantities))
    while rest is not None:
        points, found = rest.nearest(guesses, quantities)
        if found.any():
            point, is_wanted = _preferred(rest, points[found], guesses[3:], quantities)
            return Target(plant, quantities, point, rest, guesses, is_wanted, _floats(rest, point, quantities))
        rest = rest.looser
    if plant.jacobians.are_constant:
        return Target(plant, quantities, guesses[0], strictest, guesses, bool(problem.interface.setpoints), False)
    # A plant that can rest, but not on its setpoints, has a target that is out of reach. One that meets them while
    # it uses something up, as a battery does, or while its shaft turns, has no target to be judged at.
    points, found = strictest.anywhere.nearest(guesses, quantities)
    if found.any() and not strictest.for_a_while.nearest(guesses, quantities)[1].any():
        return Target(plant, quantities, points[found][0], strictest, guesses, True, False)
    return None


def _guesses(plant: Equations, quantities: np.ndarray) -> np.ndarray:
    """The likeliest first: with setpoints the start, and without them the origin."""
    inputs, rng = plant.problem.interface.inputs, np.random.default_rng(0)
    state, held = quantities[: plant.states], [entry.start for entry in inputs]
    middle = [sum(entry.bounds) / 2 if entry.is_bounded else entry.start for entry in inputs]
    origin, start, halfway = (np.concatenate(parts) for parts in ((0 * state, held), (state, held), (state, middle)))
    reach = np.concatenate(
        [
            np.where(np.abs(state) > 4, np.abs(state) / 2, 4.0),
            [np.ptp(entry.bounds) / 2 if entry.is_bounded else abs(entry.start) or 1.0 for entry in inputs],
        ]
    )
    spread = rng.uniform(-1, 1, (_GUESSES, len(reach)))
    spread[::2, plant.states :] = 0
    spread = spread[np.argsort(np.linalg.norm(spread, axis=1))]
    likely = [start, halfway, origin] if plant.problem.interface.setpoints else [origin, start, halfway]
    return np.vstack([*likely, halfway + spread * reach])


def _preferred(rest: Rest, points: np.ndarray, others: np.ndarray, quantities: np.ndarray) -> tuple[np.ndarray, bool]:
    """The equilibrium that the specs score best, and whether they prefer it to most states that are not at rest."""
    plant, problem = rest.plant, rest.plant.problem
    point = points[_first_of_best(_resting_keys(plant, points, quantities))]
    if problem.interface.setpoints:
        return point, True
    # On a line of equilibria, such as a cart's positions, the specs alone say where the plant is to stop.
    start, point = point, _descended(plant, point, quantities, rest)
    if (np.abs(point) > _ENDLESS * (np.abs(start) + 1)).any():  # ever further is ever better, as in a race
        return start, False
    point = _across_a_barrier(rest, point, quantities)
    own, *elsewhere = np.delete(_resting_keys(plant, np.vstack([point, others]), quantities), _BEYOND_LIMITS, axis=1)
    differences = np.where(np.isclose(elsewhere, own, 1e-6, 1e-12), 0, elsewhere - own)
    verdicts = differences[np.arange(len(elsewhere)), (differences != 0).argmax(axis=1)]
    if (verdicts > 0).sum() <= 3 * (verdicts < 0).sum() or own[:2].any():
        return point, False
    if plant.beyond_range(point[None, plant.states :]).max() > 0:
        return point, False
    # Where the inputs have lost their hold, as on an epidemic that has died out, there is no loop to judge.
    if _input_effects(plant, point, quantities).max() < _NO_HOLD * _input_effects(plant, others, quantities).max():
        return point, False
    # What runs on must not matter to the specs. A car that is to go round a circle is not at rest on a tangent.
    if rest.drifts is not None:
        run = plant.outputs(point, quantities)[: plant.states] * problem.duration
        if _first_of_best(_resting_keys(plant, np.vstack([point + np.pad(run, (0, plant.inputs)), point]), quantities)):
            return point, False
    # Nor is it wanted if the specs rule it out, and would let the plant be elsewhere, as on a swing that is to go on.
    if violation := own[2]:
        moving = _resting_keys(plant, np.vstack([_descended(plant, point, quantities), others]), quantities)
        if (moving[~moving[:, :2].any(axis=1), -2] < violation / 2).any():
            return point, False
    return point, not problem.scoring.can_succeed or _is_a_stop(plant, point, quantities)


def _input_effects(plant: Equations, points: np.ndarray, quantities: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(np.nan_to_num(plant.jacobians(points, quantities)[..., plant.states :])))


def _across_a_barrier(rest: Rest, point: np.ndarray, quantities: np.ndarray) -> np.ndarray:
    """A better equilibrium, if one lies beyond a stretch that the actuators are too weak to hold the plant on."""
    plant = rest.plant
    if plant.jacobians.are_constant:
        return point
    other, found = replace(rest, within_range=True).nearest(_descended(plant, point, quantities), quantities)
    if not found or (np.abs(other) > _ENDLESS * (np.abs(point) + 1)).any():
        return point
    both = np.vstack([point, _descended(plant, other, quantities, rest)])
    return np.asarray(both[_first_of_best(_resting_keys(plant, both, quantities))])


def _resting_keys(plant: Equations, points: np.ndarray, quantities: np.ndarray) -> np.ndarray:
    """Points × (failure, timeout, inputs beyond their range, violation, cost) of a plant that stood there."""
    scores = _staying(plant, points, quantities)
    keys = np.nan_to_num(np.column_stack([scores.shortfalls, scores.cost]), posinf=1e300, neginf=-1e300)
    return np.insert(keys, _BEYOND_LIMITS, plant.beyond_range(points[:, plant.states :]).max(axis=(1, 2)) > 0, axis=1)


def _first_of_best(keys: np.ndarray) -> int:
    """An earlier row is kept unless a later one is clearly better."""
    best = np.arange(len(keys))
    for level in keys.T:
        least, most = level[best].min(), level[best].max()
        best = best[level[best] <= least + 1e-3 * abs(least) + 1e-6 * min(most - least, 1e3) + 1e-12]
    return int(best[0])


def _descended(plant: Equations, start: np.ndarray, quantities: np.ndarray, rest: Rest | None = None) -> np.ndarray:
    """The best place near `start`, by a compass search; among the equilibria, if `rest` is given."""
    if plant.states >= LARGE:
        return start
    point, directions = start, np.eye(plant.states, len(start))
    for _ in range(_MOST_MOVES):
        tried = point + np.multiply.outer(np.outer([-1, 1], _MOVES), directions * (np.abs(point) + 1))
        tried = tried.reshape(-1, len(start))
        if rest:
            tried, found = rest.nearest(tried, quantities)
            tried = tried[found & (np.abs(tried - point) > 1e-7 * (np.abs(point) + 1)).any(axis=1)]
        keys = _resting_keys(plant, np.vstack([point, tried]), quantities) if len(tried) else np.zeros((1, 1))
        best = np.lexsort(keys.T[::-1])[0]
        if not _first_of_best(keys[[0, best]]):
            break
        point = tried[best - 1]
    return point


def _is_a_stop(plant: Equations, point: np.ndarray, quantities: np.ndarray) -> bool:
    """Whether `succeed` asks the plant to stop at this point. A finishing line, the ground or a gate does not.

    To stop is to keep each state that `succeed` reads within bounds on both sides, and the rate of one of them too.
    """
    state, scoring = point[: plant.states], plant.problem.scoring
    moves = np.multiply.outer(np.outer([-1, 1], _PROBED), np.diag(np.abs(state) + 1))  # sides × distances × states²
    first, last = (_snapshot(plant, quantities, step, state + moves) for step in (0, plant.problem.steps - 1))
    succeeds = on_arrays(scoring.update, *last, on_arrays(scoring.begin, *first))[..., -1] != 0
    is_read = ~succeeds.all(axis=(0, 1))
    moved_by_others = plant.moved_by[is_read][:, np.flatnonzero(~is_read)].any(axis=1)
    return not (succeeds.all(axis=1).any(axis=0) & is_read).any() and not moved_by_others.all()


def _snapshot(plant: Equations, quantities: np.ndarray, step: float, states: np.ndarray) -> tuple[np.ndarray, ...]:
    """What scoring sees of a plant that stands at these states, with idle inputs."""
    problem = plant.problem
    held, draws = np.array([entry.start for entry in problem.interface.inputs]), np.full(problem.situation[2], 0.5)
    given = np.array([step, (step + 1) * problem.dt]), quantities[:-1], draws, states, held
    return (*given, on_arrays(problem.sensing, *given))


def _staying(plant: Equations, points: np.ndarray, quantities: np.ndarray) -> Scores:
    """How episodes would score that stood at these states, with idle inputs."""
    problem, scoring = plant.problem, plant.problem.scoring
    states = points[:, : plant.states]
    # Step responses are measured from the true start.
    first = np.broadcast_to(quantities[: plant.states], states.shape) if problem.interface.setpoints else states
    accumulators, outcome = on_arrays(scoring.begin, *_snapshot(plant, quantities, 0, first)), np.zeros(len(points))
    for step in problem.spread_steps(_MOMENTS):
        results = on_arrays(scoring.update, *_snapshot(plant, quantities, step, states), accumulators)
        accumulators = results[:, :-2]
        ended = np.where(results[:, -2], Outcome.FAILURE.value, np.where(results[:, -1], Outcome.SUCCESS.value, 0))
        outcome = np.where(outcome, outcome, ended)
    steps = np.full(len(points), problem.steps)
    metrics = on_arrays(scoring.finish, accumulators, np.column_stack([steps, outcome]))
    values = [
        np.ones((len(points), 1)) if isinstance(m.source, str) else metrics[:, [m.source]] for m in scoring.measures
    ]
    return Scores.of(problem, values, steps[:, None], outcome[:, None])


def _floats(rest: Rest, point: np.ndarray, quantities: np.ndarray) -> bool:
    plant = rest.plant
    if plant.jacobians.are_constant or len(plant.problem.interface.setpoints) >= plant.inputs:
        return False
    nudges = np.random.default_rng(0).uniform(-0.05, 0.05, (4, len(point))) * (np.abs(point) + 0.1)
    near, found = rest.nearest(point + nudges * (rest.scales.sizes > 0), quantities)
    here, there = plant.jacobians(point, quantities), plant.jacobians(near[found], quantities)
    return bool((np.abs(there - here) > 1e-5 * np.abs(here).max(axis=1, keepdims=True)).any())
