"""Each test of results runs twice: on a GPU where there is one, and with the GPU's program compiled for this CPU."""

import ctypes
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import llvmlite.binding as llvm
import numpy as np
import pytest

import evocontrol as ec
from evocontrol.codegen import jit
from evocontrol.engine.backends.cuda import driver, runner
from evocontrol.engine.backends.cuda.driver import Memory
from evocontrol.engine.backends.cuda.programs import THREAD, episode_program, totals_program
from evocontrol.engine.backends.cuda.ptx import ptx
from evocontrol.engine.blocks.packing import pack
from evocontrol.engine.closed_loop import closed_loop
from evocontrol.engine.dispatch import Options
from evocontrol.engine.scores import score
from evocontrol.model import scenarios
from evocontrol.run.automatic import default_search
from evocontrol.run.survey import PlantSurvey

PLANT = ec.Plant(
    lambda t, x, u, p: [x.rate, 9 * np.sin(x.angle) + u.torque + p.kick],
    states={"angle": ec.Normal(0, 0.5), "rate": 0.0},
    inputs={"torque": ec.Actuator(limit=8, delay=ec.Uniform(0, 0.05), noise=0.1)},
    sensors={"angle": ec.Sensor(noise=0.01, resolution=0.002), "rate": ec.Sensor()},
    params={"kick": ec.Pulses(ec.Normal(), 0.5, 0.1)},
)
ENDLESS = ec.Problem(PLANT, dt=0.02, duration=1.5, setpoints={"angle": 0.1}, minimize=ec.IAE("angle") + ec.Effort())
ENDING = ENDLESS.replace(fail=lambda s: abs(s.x.angle) > 2, require=[ec.Peak("rate") <= 1, ec.Effort().mean() <= 0.1])
FAMILIES = [ec.Linear(), ec.MLP((9, 7), recurrent=True), ec.Network(recurrent=True), ec.Formula()]


class HostDriver:
    """Stands in for the GPU's driver: memory is this process's, and threads run one after another."""

    def most_local_bytes(self):
        return 2**19

    def allocate(self, size):
        return self.upload(np.full(size + 1, 0xAB, np.uint8))

    def upload(self, array):
        memory = Memory(0)
        memory.array = np.array(array, order="C")
        memory.address = jit.address_of(memory.array)
        return memory

    def download(self, memory, shape, kind):
        return np.frombuffer(memory.array, kind, int(np.prod(shape))).reshape(shape).copy()

    def load(self, code):
        counter = f"@now = global i64 0\ndefine i64 @{THREAD}() {{\n%n = load i64, ptr @now\nret i64 %n\n}}"
        text = code.module("kernel").replace(f"declare i64 @{THREAD}()", counter)
        engine = llvm.create_mcjit_compiler(*jit.optimised(text, jit.host()))
        engine.finalize_object()

        def launch(threads, arguments):
            now = ctypes.c_int64.from_address(engine.get_global_value_address("now"))
            function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("kernel"))
            for now.value in range(threads + 3):
                function(arguments.address)

        return launch


@pytest.fixture(params=["emulated", "hardware"])
def gpu(request, monkeypatch):
    if request.param == "emulated":
        emulated = runner.Gpu(HostDriver())
        monkeypatch.setattr(runner, "gpu", lambda: emulated)
    try:
        return runner.gpu()
    except ec.InputError as error:
        pytest.skip(str(error))


def first_batch(problem, family, episodes):
    survey = PlantSurvey(problem)
    form = family.bind(problem.interface, survey)
    return pack(form, default_search(family, None).start(form.space(survey)).ask()[:12], episodes)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
@pytest.mark.parametrize(("problem", "precision"), [(ENDING, "float32"), (ENDLESS, "float64")], ids=["32", "64"])
def test_episodes_and_totals_are_the_cpus(gpu, problem, precision, family):
    problem = problem.traced
    batch, drawn = first_batch(problem, family, 20), scenarios.draw(problem, 20, np.random.default_rng(0))
    if family == ec.Linear():
        batch.rows[3] = np.nan
    here, there = (
        replace(score(problem, batch, drawn, Options(precision, runner=each), random_count=15), cautious=True)
        for each in (None, gpu)
    )
    np.testing.assert_allclose(there.rank_keys, here.rank_keys, rtol=1e-12)
    assert not {"metrics", "steps", "outcome"} & vars(there.episodes).keys()  # they have not left the device
    for name in ("metrics", "steps", "outcome"):
        assert np.array_equal(getattr(here.episodes, name), getattr(there.episodes, name), equal_nan=True), name


def test_a_run_on_the_device_finds_the_same_controller(gpu):
    here, there = (ec.evolve(ENDING, generations=4, device=device) for device in ("cpu", "cuda"))
    assert there.controller == here.controller


@pytest.mark.parametrize("family", [*FAMILIES, None], ids=lambda family: family.name if family else "totals")
def test_the_ptx_assembles_and_fixes_its_rounding(family, tmp_path):
    problem = ENDING.traced
    loop = closed_loop(problem, scenarios.draw(problem, 20, np.random.default_rng(0)))
    text = ptx(episode_program(loop, first_batch(problem, family, 20).block, "float") if family else totals_program(2))
    # Without a rounding mode, the driver may fuse or approximate, and results would differ from the CPU's.
    assert not re.findall(r"\b(?:add|sub|mul|div|sqrt|rcp|fma)(?!\.rn)(?:\.\w+)*\.f(?:32|64)\b|\bcall\b", text)
    if not shutil.which("ptxas"):
        pytest.skip("ptxas is not installed")
    (tmp_path / "kernel.ptx").write_text(text)
    subprocess.run(["ptxas", "-arch=sm_90", "kernel.ptx", "-o", "kernel.cubin"], cwd=tmp_path, check=True)


def card(monkeypatch, free, multiprocessors, threads_each, reserved=1024):
    """The real `Driver`, over bindings that answer as NVIDIA documents: a status, and then the results."""
    api = SimpleNamespace(
        CUresult=SimpleNamespace(CUDA_SUCCESS=0, CUDA_ERROR_OUT_OF_MEMORY=2),
        CUlimit=SimpleNamespace(CU_LIMIT_STACK_SIZE=0),
        CUdevice_attribute=SimpleNamespace(
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT=16, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR=39
        ),
        cuInit=lambda flags: (0,),
        cuDeviceGet=lambda ordinal: (0, "device"),
        cuDevicePrimaryCtxRetain=lambda device: (0, "context"),
        cuCtxSetCurrent=lambda context: (0,),
        cuDeviceGetAttribute=lambda kind, device: (0, {16: multiprocessors, 39: threads_each}[kind]),
        cuCtxGetLimit=lambda limit: (0, reserved),
        cuMemGetInfo=lambda: (0, free, 2 * free),
        cuMemAlloc=lambda size: (2, 0),
    )
    monkeypatch.setattr(driver, "extra", lambda *_: api)
    return driver.Driver()


def test_a_threads_memory_is_its_share_of_the_cards(monkeypatch):
    assert card(monkeypatch, 3 * 2**30, 32, 1536).most_local_bytes() == 64 * 2**10
    assert card(monkeypatch, 80 * 2**30, 32, 1024).most_local_bytes() == 512 * 2**10
    assert card(monkeypatch, 2**20, 32, 1024, reserved=50_000).most_local_bytes() == 50_000
    with pytest.raises(ec.InputError, match="out of memory"):
        card(monkeypatch, 2**20, 32, 1024).allocate(2**30)


def test_a_delay_that_fits_one_card_is_refused_on_a_smaller(monkeypatch):
    plant = ec.Plant(lambda t, x, u, p: [u.u - x.x], states={"x": 1.0}, inputs={"u": ec.Actuator(delay=20)})
    problem = ec.Problem(plant, dt=0.001, duration=21, minimize=ec.IAE("x"))

    def cost(free):
        emulated = runner.Gpu(HostDriver())
        emulated.driver.most_local_bytes = card(monkeypatch, free, 32, 1536).most_local_bytes
        monkeypatch.setattr(runner, "gpu", lambda: emulated)
        return ec.evaluate(problem, ec.Linear(), [[0.0]], scenarios=1, device="cuda", precision="float32").cost

    assert cost(24 * 2**30) == pytest.approx(1, rel=0.01)
    with pytest.raises(ec.InputError, match="this GPU has 64 KB for a thread"):
        cost(3 * 2**30)


def test_without_a_gpu_the_error_says_so(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = subprocess.run(
        [sys.executable, "-m", "evocontrol", "evolve", "arm", "--device", "cuda"], capture_output=True
    )
    assert done.returncode == 2
    assert re.fullmatch(rb"Error: (There is no NVIDIA GPU|This needs the extra).*\n", done.stderr)
