"""What the peer scripts that use Numba share: its settings, and episodes run in vector lanes on every core."""

import os
from concurrent.futures import ThreadPoolExecutor

from benchmarks.peers.search import np

import numba  # isort: skip (after `search`, which hides SciPy)

LANES, CORES = 32, os.cpu_count()
f = np.float32  # a bare constant would widen the arithmetic to float64, and halve the lanes
# parallel=True takes a second longer to compile than threads that release the GIL.
_SETTINGS = {"fastmath": {"contract", "arcp", "nsz", "reassoc"}, "error_model": "numpy", "no_cfunc_wrapper": True}
compiled = numba.njit(nogil=True, **_SETTINGS)
inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, **_SETTINGS)
_pool = ThreadPoolExecutor(CORES)


def in_lanes(kernel, fields, genes, scenarios, *arguments):
    """Each field at the end, as candidates × scenarios, after `kernel(blocks, *arguments)`.

    A block is a record of one candidate's genes and a row of `LANES` values for each field, which starts at the
    scenarios' value or at 0. Its fixed layout lets LLVM turn a loop over the lanes into vector instructions.
    """
    layout = [("genes", "f4", genes.shape[1:]), *((name, "f4", (LANES,)) for name in (*scenarios, *fields))]
    blocks = np.zeros((len(genes), len(next(iter(scenarios.values()))) // LANES), np.dtype(layout, align=True))
    blocks["genes"] = genes[:, None]
    for name, values in scenarios.items():
        blocks[name] = values.reshape(-1, LANES)
    list(_pool.map(lambda part: kernel(part, *arguments), np.array_split(blocks.ravel(), CORES)))
    return {name: blocks[name].reshape(len(genes), -1) for name in (*scenarios, *fields)}


@inlined
def tanh(x):
    """Lambert's continued fraction, within 1e-4. A loop that calls the maths library is not vectorised."""
    x = min(max(x, f(-4.97)), f(4.97))
    s = x * x
    above = x * (f(135135) + s * (f(17325) + s * (f(378) + s)))
    return above / (f(135135) + s * (f(62370) + s * (f(3150) + s * f(28))))


@inlined
def wrapped(angle):
    return angle - f(2 * np.pi) * np.floor(angle * f(0.5 / np.pi) + f(0.5))


@inlined
def sin_cos(angle):
    """From Taylor's series for half the angle, within 1e-4 up to a little beyond ±π."""
    s = angle * angle * f(0.25)
    sin = angle * (f(1 / 2) + s * (f(-1 / 12) + s * (f(1 / 240) + s * (f(-1 / 10080) + s * f(1 / 725760)))))
    cos = f(1) + s * (f(-1 / 2) + s * (f(1 / 24) + s * (f(-1 / 720) + s * f(1 / 40320))))
    return f(2) * sin * cos, f(1) - f(2) * sin * sin
