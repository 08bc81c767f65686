"""The `b` of a diagram's function, and the tracing of that function into a netlist."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from msgspec.structs import replace

from evocontrol.controllers.diagram.block import MAX_EVERY, DiagramBlock
from evocontrol.controllers.diagram.filters import Delay, Derivative, LeadLag, Lowpass, Notch
from evocontrol.controllers.diagram.netlist import MAX_BLOCKS, Netlist, all_slots
from evocontrol.controllers.diagram.pid import ANTI_WINDUP, TERMS, Pid
from evocontrol.controllers.diagram.static import Gain, LookupTable, Perceptron, Point
from evocontrol.controllers.genes import Gene, stated_gene
from evocontrol.errors import InputError, brief, finite, positive, unknown_name, whole
from evocontrol.model.hardware import limit_bounds
from evocontrol.model.interface import Interface
from evocontrol.model.names import function_name, one_for_each
from evocontrol.trace.arrays import holds_signal
from evocontrol.trace.graph import Graph
from evocontrol.trace.named import Named
from evocontrol.trace.signal import is_scalar
from evocontrol.trace.tracer import call, trace

_OPTIONS = ("every", "limit", "schedule", "like")
Setting = float | str | Gene  # of a parameter: its fixed value, the gene that it shares, or its range


class Declared:
    """What a diagram's function declares. It must be the same each time that the function is run."""

    # Tracing undoes what a function writes to the dicts that it can reach. It does not look into slots.
    __slots__ = ("blocks", "previous", "runs", "settings")

    def __init__(self) -> None:
        self.blocks: dict[str, DiagramBlock] = {}
        self.settings: dict[str, Setting] = {}  # by the parameter's full name
        self.previous: list[str] = []
        self.runs: set[tuple[str, ...]] = set()

    def agrees_with(self, names: Sequence[str]) -> bool:
        """Whether a run that has just ended declared the same blocks as all before it."""
        self.runs.add(tuple(names))
        return len(self.runs) == 1


class Blocks:
    """Each method declares a block under a name of its own, and returns its output.

    A parameter is a gene, `NAME.PARAMETER`, unless it is given: a number fixes it, a pair or a distribution is its
    range, and a text such as `"roll.kp"` shares that gene. With a schedule, a list has one of those for each point.
    Every block also takes:

    - `every=n`: it runs on each nth step, and holds its output in between;
    - `limit=`: a bound on its output, as a number (±) or a pair;
    - `schedule=(signal, points)`: each of its genes becomes a table over that signal;
    - `like="NAME"`: it shares all the genes of that earlier block.
    """

    def __init__(self, declared: Declared, outputs: Sequence[Any], previous: Sequence[Any]) -> None:
        self._declared, self._outputs, self._previous = declared, outputs, previous
        self.signals: dict[str, list[Any]] = {}

    def pid(
        self,
        name: str,
        setpoint: Any,
        reading: Any,
        terms: str = "pid",
        n: float | None = None,
        anti_windup: str = ANTI_WINDUP[0],
        **options: Any,
    ) -> Any:
        """kp (b r − y) + ki/s (r − y) − kd s / (tf s + 1) y, with anti-windup. `n` ties the filter: tf = Td / n.

        `terms` is "p", "i", "pi", "pd" or "pid". The weight `b` is a gene only where `setpoint` comes of the
        problem's setpoints alone; elsewhere it is 1, unless it is given. With `anti_windup="clamping"` the integral
        stands still in saturation, where by default it follows what is delivered.
        """
        terms = "".join(sorted(terms.lower(), key="pid".find)) if isinstance(terms, str) else terms
        if terms not in TERMS:
            raise InputError(f"terms must be one of {', '.join(map(repr, TERMS))}, but is {brief(terms)}.")
        ratio = None if n is None else positive(n, "The filter's ratio n")
        settings = {"terms": terms, "n": ratio, "weighted": ("pi" in terms,), "anti_windup": str(anti_windup)}
        return self._add(Pid, name, [setpoint, reading], options, **settings)

    def gain(self, name: str, signal: Any, **options: Any) -> Any:
        """k times the signal."""
        return self._add(Gain, name, [signal], options)

    def derivative(self, name: str, signal: Any, **options: Any) -> Any:
        """s / (tf s + 1)."""
        return self._add(Derivative, name, [signal], options)

    def lowpass(self, name: str, signal: Any, **options: Any) -> Any:
        """1 / (tau s + 1)."""
        return self._add(Lowpass, name, [signal], options)

    def lead_lag(self, name: str, signal: Any, **options: Any) -> Any:
        """k (lead s + 1) / (lag s + 1)."""
        return self._add(LeadLag, name, [signal], options)

    def notch(self, name: str, signal: Any, **options: Any) -> Any:
        """Leaves the share `depth` of a sine at `hz`. Its width is about 2 `damping` times that frequency."""
        return self._add(Notch, name, [signal], options)

    def delay(self, name: str, signal: Any, seconds: Any = None, **options: Any) -> Any:
        """The signal as it was so many `seconds` ago. Give a number, or a range to evolve it in."""
        return self._add(Delay, name, [signal], {**options, "seconds": seconds}, longest=0.0)

    def table(self, name: str, signal: Any, points: Iterable[float], **options: Any) -> Any:
        """A `value` for each of the `points`: linear between them, and level beyond the ends."""
        if "schedule" in options:
            raise InputError("A table is a schedule already, so it takes no schedule=.")
        return self._add(LookupTable, name, [], {**options, "schedule": (signal, points)})

    def mlp(self, name: str, signals: Any, hidden: int = 4, **options: Any) -> Any:
        """A network with one layer of `hidden` tanh neurons, and one output."""
        signals = [signals] if is_scalar(signals) or not isinstance(signals, Iterable) else list(signals)
        return self._add(Perceptron, name, signals, options, signals=len(signals), hidden=whole(hidden, "hidden"))

    def point(self, name: str, signal: Any, **options: Any) -> Any:
        """The signal itself, under a name at which margins can be taken."""
        return self._add(Point, name, [signal], options)

    def previous(self, name: str) -> Any:
        """A block's output at the step before, even a later block's; or an input, as its actuator limited it."""
        known = self._declared.previous
        if not isinstance(name, str):
            raise InputError(f"previous() takes the name of a block or an input, but got {brief(name)}.")
        if name not in known and len(known) == MAX_BLOCKS:
            raise InputError(f"A diagram may read at most {MAX_BLOCKS} previous values.")
        known += [name] * (name not in known)
        return self._previous[known.index(name)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise unknown_name("block", name, [own for own in vars(Blocks) if not own.startswith("_")])

    def _add(
        self, kind: type[DiagramBlock], name: str, ports: list[Any], options: dict[str, Any], **settings: Any
    ) -> Any:
        declared = self._declared
        if not (isinstance(name, str) and name and name.isprintable() and not set(name) & set(".[]")):
            raise InputError(f"A block's first argument must be its name, without . [ or ], but is {brief(name)}.")
        if name in self.signals:
            raise InputError(f"Two blocks are named {name!r}. Give each its own name; like= shares their genes.")
        if name not in declared.blocks and len(declared.blocks) == MAX_BLOCKS:
            raise InputError(f"A diagram may have at most {MAX_BLOCKS} blocks.")
        if holds_signal([value for key, value in options.items() if key != "schedule"]):
            raise InputError(
                f"The settings of {name!r} must be known before it runs, so none can be a signal. "
                "Use schedule=(signal, points), or multiply its input or output."
            )
        axis, points = _schedule(options.get("schedule"))
        if wrong := [signal for signal in [*ports, *axis] if not is_scalar(signal)]:
            raise InputError(f"Each signal of {name!r} must be one number, such as a feature, not {brief(wrong[0])}.")
        bounds = limit_bounds(options.get("limit"), repr(name))
        low, high = (float(end) if math.isfinite(end) else None for end in bounds)
        every = whole(options.get("every", 1), f"every= of {name!r}", most=MAX_EVERY)
        block = kind(name=name, every=every, limit=(low, high), points=points, **settings)
        own = self._settings(block, options)
        if declared.blocks.setdefault(name, block) != block or any(
            declared.settings.setdefault(key, setting) != setting for key, setting in own.items()
        ):
            raise InputError(f"Block {name!r} has other settings on another branch. Declare it once, outside the if.")
        self.signals[name] = [*ports, *axis]
        return self._outputs[list(declared.blocks).index(name)]

    def _settings(self, block: DiagramBlock, options: Mapping[str, Any]) -> dict[str, Setting]:
        parameters, found = block.parameter_names(), dict[str, Setting]()
        if unknown := [key for key in options if key not in (*parameters, *_OPTIONS)]:
            raise unknown_name(f"setting of {block.name!r}:", unknown[0], (*parameters, *_OPTIONS))
        if (other := options.get("like")) is not None:
            if not isinstance(other, str) or other not in self.signals:
                raise unknown_name("earlier block in like=", other, self.signals)
            shared = set(self._declared.blocks[other].parameter_names()) & set(parameters)
            if self._declared.blocks[other].kind != block.kind:
                raise InputError(f"{block.name!r} is a {block.kind}, so it cannot be like {other!r}.")
            found = {block.full_name(parameter): f"{other}.{parameter}" for parameter in shared}
        given = {block.full_name(key): options[key] for key in parameters if options.get(key) is not None}
        for name, value in given.items():
            if not (block.points and isinstance(value, list | np.ndarray)):
                found[name] = setting(name, value)
            elif np.shape(np.array(value, object))[:1] == (len(block.points),):
                found |= {slot: setting(slot, own) for slot, own in zip(block.slots(name), value, strict=True)}
            else:
                raise InputError(
                    f"{name} is scheduled on {len(block.points)} points, so a list must have a value for each, "
                    f"but is {brief(value)}. Write a range as a tuple."
                )
        return found


def setting(name: str, given: Any) -> Setting:
    if isinstance(given, str):
        return given
    return finite(given, name) if isinstance(given, Real) else stated_gene(name, given)


def _schedule(schedule: Any) -> tuple[list[Any], tuple[float, ...]]:
    if schedule is None:
        return [], ()
    try:
        axis, points = schedule
        found = tuple(finite(point, "A point") for point in points)
    except (TypeError, ValueError):
        found = ()
    if not found:
        raise InputError("A schedule is a signal and a list of numbers, as in schedule=(f.speed, [10, 20, 30]).")
    return [axis], found


def run_function(fn: Callable[..., Any], interface: Interface, declared: Declared, *given: Sequence[Any]) -> list[Any]:
    """From the features, the blocks' outputs and previous values, to each block's signals and the commands."""
    features, outputs, previous = given

    @functools.wraps(fn)
    def with_blocks(f: Named, outputs: Sequence[Any], previous: Sequence[Any]) -> Any:
        blocks = Blocks(declared, outputs, previous)
        commands = fn(f, blocks)
        if not declared.agrees_with(list(blocks.signals)):
            raise InputError("A block is declared on only one side of an if. Declare it first, and choose afterwards.")
        return commands, list(blocks.signals.values())

    commands, signals = call(with_blocks, Named("feature", interface.features, features), outputs, previous)
    commands = one_for_each(commands, interface.input_names, fn, "input", "Return a command for each.")
    return [*(signal for own in signals for signal in own), *commands]


def trace_diagram(
    fn: Callable[..., Any], interface: Interface, settings: Mapping[str, Setting]
) -> tuple[Netlist, list[Gene]]:
    """The netlist, and the ranges that were stated. These `settings` go before those in the function."""
    declared, rng, sizes = Declared(), np.random.default_rng(0), (len(interface.features), MAX_BLOCKS, MAX_BLOCKS)
    point = tuple(rng.normal(size=size).tolist() for size in sizes)
    roomy = trace(functools.partial(run_function, fn, interface, declared), *sizes, check=[point])

    def wiring(features: list[Any], *given: list[Any]) -> list[Any]:
        return roomy(features, *([*values, *[0.0] * (MAX_BLOCKS - len(values))] for values in given))

    if unknown := [name for name in declared.previous if name not in (*declared.blocks, *interface.input_names)]:
        valid = [*declared.blocks, *interface.input_names]
        raise unknown_name(f"block or input in previous(), in {function_name(fn)}:", unknown[0], valid)
    graph = trace(wiring, sizes[0], len(declared.blocks), len(declared.previous))
    own = {name: each for name, each in declared.settings.items() if name.partition("[")[0] not in settings}
    return _resolved(list(declared.blocks.values()), graph, tuple(declared.previous), {**own, **settings}, interface)


def _resolved(
    blocks: list[Any], wiring: Graph, previous: tuple[str, ...], settings: dict[str, Setting], interface: Interface
) -> tuple[Netlist, list[Gene]]:
    """With each slot fixed or given its gene, and with what those decide of the blocks."""
    wholes = {slot: slot.partition("[")[0] for block in blocks for slot in all_slots(block)}
    if unknown := [name for name in settings if name not in wholes and name not in wholes.values()]:
        raise unknown_name("gene", unknown[0], dict.fromkeys(wholes.values()))
    netlist = Netlist(tuple(blocks), wiring, {slot: slot for slot in wholes}, previous)
    if unused := netlist.unused():
        raise InputError(f"Nothing that the block {unused[-1]!r} gives reaches an input. Use its output, or remove it.")
    for block, sinks in zip(blocks, netlist.sinks, strict=True):
        if isinstance(block, Pid) and not _is_reference(netlist, interface, sinks[0]):
            settings.setdefault(f"{block.name}.b", 1.0)

    def source(slot: str, passed: tuple[str, ...] = ()) -> float | Gene | str:
        """Its fixed value, its gene with a range, or only its gene's name."""
        own = settings.get(slot, settings.get(wholes[slot]))
        if not isinstance(own, str):
            return slot if own is None else stated_gene(slot, own) if isinstance(own, Gene) else own
        at_same_point = own + slot.removeprefix(wholes[slot])
        if (other := at_same_point if at_same_point in wholes else own) not in wholes:
            raise unknown_name(f"gene for {wholes[slot]} to share:", own, wholes)
        if other in (*passed, slot):
            raise InputError(f"{slot} shares its gene with itself. Leave one of those that share it unset.")
        return source(other, (*passed, slot))

    sources = {slot: source(slot) for slot in wholes}
    blocks = [_fitted(block, sources) for block in blocks]
    kept = {slot: sources[slot] for block in blocks for slot in all_slots(block)}
    slots = {slot: own.name if isinstance(own, Gene) else own for slot, own in kept.items()}
    stated = {own.name: own for own in kept.values() if isinstance(own, Gene)}
    return Netlist(tuple(blocks), wiring, slots, previous), list(stated.values())


def _is_reference(netlist: Netlist, interface: Interface, sink: int) -> bool:
    """Whether a signal comes of the problem's setpoints, and of no reading."""
    features, graph = sorted(netlist.features_behind([sink])), interface.featurize
    return any(graph.used(1, features)) and not any(graph.used(0, features))


def _fitted(block: Any, sources: Mapping[str, Setting]) -> Any:
    """A PID whose weight is 1 needs no memory of its setpoint. A delay needs as much memory as it may take."""
    if isinstance(block, Pid) and block.weighted[0]:
        return replace(block, weighted=(any(sources[slot] != 1.0 for slot in block.slots("b")),))
    if not isinstance(block, Delay):
        return block
    times = [sources[slot] for slot in block.slots("seconds")]
    if any(isinstance(time, str) for time in times):
        raise InputError(f"Delay {block.name!r} needs its seconds: a number, or a range (low, high) to evolve it in.")
    return replace(block, longest=max(0.0, *(time.high if isinstance(time, Gene) else float(time) for time in times)))
