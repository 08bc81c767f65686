"""Results that do not depend on how episodes are laid out, and lanes that do not affect each other."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import evocontrol as ec
from evocontrol.codegen.jit import optimised
from evocontrol.codegen.processor import Processor
from evocontrol.engine import evaluate
from evocontrol.engine.backends import layouts
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.kernel import Kernel, Layout
from evocontrol.model import scenarios


def pendulum(**ending):
    """Uses noise, a drawn fractional delay, pulses and a moving setpoint, and swings far enough to need reduction."""
    plant = ec.Plant(
        lambda t, x, u, p: [x.rate, p.gravity * np.sin(x.angle) + (u.torque + p.kick) / p.inertia],
        states={"angle": ec.Normal(0, 0.5), "rate": 0.0},
        inputs={"torque": ec.Actuator(limit=8, rate=200, delay=ec.Uniform(0, 0.05), noise=0.1)},
        sensors={"angle": ec.Sensor(noise=0.01, resolution=0.002), "rate": ec.Sensor(noise=ec.Uniform(-0.1, 0.1))},
        params={"gravity": 9.0, "inertia": ec.LogUniform(0.5, 1), "kick": ec.Pulses(ec.Normal(), 0.5, 0.1)},
    )
    setpoints = {"angle": ec.Step(ec.Uniform(-0.2, 0.2), at=0.6)}
    return ec.Problem(plant, dt=0.02, duration=1.5, setpoints=setpoints, minimize=ec.IAE("angle"), **ending)


ENDLESS = pendulum()
ENDING = pendulum(fail=lambda s: abs(s.y.angle) > 2, succeed=lambda s: (s.t > 0.3) & (abs(s.x.angle) < 0.01))


def random_genes(problem, family, count):
    return np.random.default_rng(0).normal(0, 5, (count, len(ec.gene_names(problem, family))))


def assert_same(first, second):
    for name in ("cost", "steps", "outcome"):
        assert np.array_equal(getattr(first, name), getattr(second, name)), name


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("problem", [ENDLESS, ENDING], ids=["endless", "ending"])
def test_lanes_and_threads_change_no_bit(problem, precision, monkeypatch):
    genes = random_genes(problem, ec.Linear(), 96)
    expected = ec.evaluate(problem, ec.Linear(), genes, 37, precision=precision, lanes=1, threads=1)
    assert len(np.unique(expected.outcome)) == (3 if problem is ENDING else 1)
    for lanes, threads in ((4, 3), (32, 2)):
        assert_same(
            ec.evaluate(problem, ec.Linear(), genes, 37, precision=precision, lanes=lanes, threads=threads), expected
        )
    monkeypatch.setattr(layouts, "_WORTH_OWN_KERNEL", 0)  # lanes now share a scenario, where they can
    assert_same(ec.evaluate(problem, ec.Linear(), genes, 37, precision=precision, lanes=8), expected)


def test_a_looped_network_scores_the_same_in_every_layout_and_as_a_finished_controller():
    family = ec.MLP((10, 7), recurrent=True)
    genes = random_genes(ENDING, family, 5) / 10
    shared = ec.evaluate(ENDING, family, genes, 20, precision="float64")
    mixed = ec.evaluate(ENDING, family, genes, 2, precision="float64")
    assert np.array_equal(shared.cost[:, :2], mixed.cost)
    run = ec.simulate(ENDING, family.bind(ENDING.traced.interface).controller(genes[3]))
    assert (run.cost, run.steps) == (pytest.approx(shared.cost[3, 0], rel=1e-9), shared.steps[3, 0])


def test_many_scenarios_are_run_in_slices_that_change_nothing(monkeypatch):
    genes = random_genes(ENDING, ec.Linear(), 2)
    whole = ec.evaluate(ENDING, ec.Linear(), genes, 5000)
    monkeypatch.setattr(evaluate, "_SLICE", 700)
    assert_same(ec.evaluate(ENDING, ec.Linear(), genes, 5000), whole)


@pytest.mark.parametrize("ending", [{}, {"succeed": lambda s: abs(s.x.x) < 1e-3}], ids=["endless", "ending"])
def test_a_candidate_that_diverges_costs_infinity_and_harms_no_other(ending):
    plant = ec.Plant(lambda t, x, u, p: [x.x**3 + u.u], states={"x": ec.Uniform(0.9, 1)}, inputs=["u"])
    problem = ec.Problem(plant, dt=0.01, duration=3, minimize=ec.Duration(), **ending)
    genes = np.linspace(-9, -3, 40)[:, None]
    alone = ec.evaluate(problem, ec.Linear(), genes)
    genes[[3, 17, 30]] = [[5], [np.nan], [np.inf]]
    mixed = ec.evaluate(problem, ec.Linear(), genes)
    bad = ~(genes[:, 0] < 0)
    assert np.isposinf(mixed.cost[bad]).all()
    assert (mixed.outcome[bad] == ec.Outcome.DIVERGED).all()
    assert (mixed.steps[bad] < 100).all()
    assert np.array_equal(mixed.cost[~bad], alone.cost[~bad])
    assert np.isfinite(alone.cost).all()


def test_a_limit_does_not_hide_a_command_that_is_not_a_number():
    plant = ec.Plant(lambda t, x, u, p: [1 if u.u > 0 else -1], states=["x"], inputs={"u": ec.Actuator(limit=1)})
    problem = ec.Problem(plant, dt=0.1, duration=1, minimize=ec.IAE("x"))
    law = ec.Law(lambda f, g, m: [np.sqrt(g.k)], genes={"k": (-1, 1)})
    assert ec.evaluate(problem, law, [[-1], [1]]).outcome.tolist() == [[ec.Outcome.DIVERGED], [ec.Outcome.TIMEOUT]]


def test_the_processor_still_handles_subnormal_numbers_after_a_run():
    ec.evaluate(ENDLESS, ec.Linear(), random_genes(ENDLESS, ec.Linear(), 1), threads=1)
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(
    ("target", "register"),
    [
        (Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"), "zmm"),
        (Processor("x86_64-pc-windows-msvc", "haswell", "+avx2"), "ymm"),
        (Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), ".4s"),
    ],
    ids=["avx512", "avx2", "arm"],
)
@pytest.mark.parametrize("unoptimised", [False, True])
def test_the_whole_kernel_is_vector_code_with_no_library_call(target, register, unoptimised):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    problem = ENDING.traced
    loop = closed_loop(problem, scenarios.draw(problem, 4, np.random.default_rng(0)))
    block = pack(ec.Linear().bind(problem.interface), np.zeros((1, 4)), 4).block
    kernel = Kernel(
        loop, block, Layout("float", target.register_bits // (32 if unoptimised else 16), "nothing"), target
    )
    module, machine = optimised(kernel.code.module("kernel"), target, unoptimised)
    assembly = machine.emit_assembly(module)
    assert register in assembly
    probes = assembly.count("__chkstk") * unoptimised  # Windows has a large stack frame touched page by page
    assert len(re.findall(r"^\s+(callq?|blr?)\s", assembly, re.MULTILINE)) == probes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"genes": np.zeros((3, 2))}, r"shape \(N, 4\), for angle, rate"),
        ({"family": ec.Linear}, r"ec.Linear\(\)"),
        ({"family": ec.Network()}, "no fixed list of genes"),
        ({"scenarios": 0}, "scenarios must be at least 1"),
        ({"scenarios": [{"inertai": 1}]}, "Did you mean 'inertia'"),
        ({"scenarios": [{"torque.delay": -1}]}, "torque.delay"),
        ({"scenarios": 10**9}, "at most 200,000,000"),
        ({"precision": "half"}, "float32, float64"),
        ({"lanes": 12}, "power of two"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ec.InputError, match=message):
        ec.evaluate(**{"problem": ENDLESS, "family": ec.Linear(), "genes": np.zeros((3, 4)), **arguments})
