"""What a GPU thread runs. Each program takes one array of 8-byte arguments, as the CPU kernel does."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from evocontrol.codegen.ir import Array, Code, Value
from evocontrol.codegen.maths.basic import at_least, at_most
from evocontrol.engine.blocks.base import Block
from evocontrol.engine.closed_loop import ClosedLoop
from evocontrol.engine.episode import Episode
from evocontrol.engine.kernel import burst_length
from evocontrol.engine.noise import noise_keys
from evocontrol.model.metrics import Outcome

THREAD = "thread_number"  # a function that whoever loads a program must supply
ENDINGS = 5  # the first rows of totals: those of `Endings`, then the steps
SUMMARY = "total", "spread", "least", "most"  # the rows that follow for each metric


def _begin(real: str, pointers: Sequence[str], counts: Sequence[str]) -> tuple[Code, dict[str, Value], Value]:
    code = Code(real, lanes=1, on_stack=True)
    given = code.parameter("ptr")
    kinds = dict.fromkeys(pointers, "ptr") | dict.fromkeys(counts, "i64")
    job = {name: Array(given, kind)[index] for index, (name, kind) in enumerate(kinds.items())}
    code.declarations.add(f"declare i64 @{THREAD}()")
    return code, job, code.effect("i64", False, f"call i64 @{THREAD}()")


def episode_program(loop: ClosedLoop, block: Block, real: str) -> Code:
    """Thread i × scenarios + j runs candidate i in its scenario j. The rows come as reals."""
    pointers = "rows", "table", "metrics", "steps", "outcomes"
    code, job, slot = _begin(real, pointers, ("candidates", "scenarios", "stride", "horizon"))
    episodes, width = job["candidates"] * job["scenarios"], len(loop.varying)
    with code.when(slot < episodes):
        candidate = slot // job["scenarios"]
        own = Array(job["rows"], real).address(candidate * block.width)
        own.steady = True
        source = Array(job["table"], "double").after(
            (candidate * job["stride"] + slot % job["scenarios"]) * (width + 1)
        )
        scenario, keys = code.array(width), code.array(2, "i32")
        for index in range(width):
            scenario[index] = source[index]
        keys[0], keys[1] = noise_keys(source[width])
        row = Array(own, real, wide=not block.shared, steady=True)
        episode = Episode(code, loop, block, row, scenario.as_steady(), keys.as_steady(), together=False)
        with code.lifting():
            episode.start(code.constant(1, "i1"), job["horizon"])
            with code.loop() as leave_if:
                # In bursts like the CPU's, so that a divergence is noticed at the same step.
                with code.count(_burst(episode, job["horizon"])):
                    episode.step()
                episode.check()
                leave_if(~episode.progress.running)
        metrics, steps, outcome = episode.results()
        for index, value in enumerate(metrics):
            Array(job["metrics"], "double")[episodes * index + slot] = value
        Array(job["steps"], "i32")[slot], Array(job["outcomes"], "i8")[slot] = steps, outcome
    return code


def _burst(episode: Episode, horizon: Value) -> Value | int:
    if episode.loop.ends_early:
        return burst_length(episode.loop)
    return episode.code.intrinsic("smin", horizon - episode.progress.clock.to("i64"), burst_length(episode.loop))


def totals_program(metrics: int) -> Code:
    """Thread i reduces candidate i's episodes, in order, to its column of totals."""
    pointers = "metrics", "steps", "outcomes", "totals"
    code, job, candidate = _begin("double", pointers, ("candidates", "scenarios", "random_count", "horizon"))
    count, each = job["candidates"], job["scenarios"]
    random_count, horizon = job["random_count"].to("double"), job["horizon"].to("double")

    def total(
        term: Callable[..., Value], terms: Value = each, fold: Callable[..., Value] = Value.__add__, first: float = 0.0
    ) -> Value:
        result = code.variable(wide=False)
        result.set(first)
        with code.count(terms) as index:
            result.set(fold(result.get(), term(index)))
        return result.get()

    with code.when(candidate < count):
        steps, outcomes = (
            Array(job[k], kind).after(candidate * each) for k, kind in (("steps", "i32"), ("outcomes", "i8"))
        )
        timeouts, failures, divergences = (
            total(lambda j, test=test: test(outcomes[j]).to("double")) / each.to("double")
            for test in (
                lambda outcome: outcome.equals(int(Outcome.TIMEOUT)),
                lambda outcome: outcome >= int(Outcome.FAILURE),
                lambda outcome: outcome.equals(int(Outcome.DIVERGED)),
            )
        )
        lost = total(lambda j: code.select(outcomes[j] >= int(Outcome.FAILURE), horizon + 1 - steps[j].to("double"), 0))
        rows = [
            lost / (horizon * each.to("double")),
            timeouts,
            failures,
            divergences,
            total(lambda j: steps[j].to("double")),
        ]
        for index in range(metrics):
            values = Array(job["metrics"], "double").after((count * index + candidate) * each)
            summed = total(values.__getitem__, job["random_count"])
            mean = summed / random_count
            squares = total(
                lambda j, values=values, mean=mean: (values[j] - mean) * (values[j] - mean), job["random_count"]
            )
            least = total(values.__getitem__, fold=at_most, first=math.inf)
            most = total(values.__getitem__, fold=at_least, first=-math.inf)
            found = summed, code.intrinsic("sqrt", squares / random_count), least, most
            rows += [code.select(divergences > 0, math.nan, value) for value in found]
        for index, value in enumerate(rows):
            Array(job["totals"], "double")[count * index + candidate] = value
    return code
