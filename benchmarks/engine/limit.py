"""The processor's limit for a job: the multiplications in its step, against the most that a core can do."""

import ctypes
from collections import Counter

import casadi
import llvmlite.binding as llvm

from benchmarks.engine import tuned_jax
from benchmarks.table import Table
from benchmarks.timing import cpu_seconds
from evocontrol.codegen.jit import host, optimised
from evocontrol.codegen.maths.coefficients import TANH_DENOMINATOR, TANH_NUMERATOR

LANES = host().register_bits // 32
CHAINS = 12  # of multiply-adds: enough to hide their latency, and few enough to stay in registers
TANH = len(TANH_NUMERATOR) + len(TANH_DENOMINATOR) - 1  # multiplications; the denominator is monic
NETWORK = 4 * 8 + 8 + 9 * TANH
LOOP = """
define void @spin(i64 %turns, ptr %data) {{
entry:
  %k = load volatile {kind}, ptr %data, align 1
  {loads}
  br label %loop
loop:
  %turn = phi i64 [0, %entry], [%next, %loop]
  {carries}
  {work}
  %next = add i64 %turn, 1
  %more = icmp ult i64 %next, %turns
  br i1 %more, label %loop, label %done
done:
  {stores}
  ret void
}}
"""


def turns_a_second(kind, chains, work, turns):
    """Of a loop whose `work` takes each chain from %x{n} to %y{n}."""
    lines = {
        "loads": "%first{n} = load volatile {kind}, ptr %data, align 1",
        "carries": "%x{n} = phi {kind} [%first{n}, %entry], [%y{n}, %loop]",
        "work": work,
        "stores": "store volatile {kind} %y{n}, ptr %data, align 1",
    }
    parts = {name: "\n".join(line.format(n=n, kind=kind) for n in range(chains)) for name, line in lines.items()}
    compiled = llvm.create_mcjit_compiler(*optimised(LOOP.format(kind=kind, **parts), host()))
    spin = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_char_p)(compiled.get_function_address("spin"))
    return turns / min(cpu_seconds(lambda: spin(turns, ctypes.create_string_buffer(4 * LANES))) for _ in range(5))


def multiplications(job):
    """In one step as the JAX side writes it, with our own tanh. What it computes twice counts once."""
    state, gains = (casadi.vertsplit(casadi.SX.sym(name, len(job.starts))) for name in "xk")
    after = tuned_jax.advance(job, state, sum(gain * value for gain, value in zip(gains, state, strict=True)))
    step = casadi.Function("step", [*state, *gains], casadi.cse([*after, job.cost(after)]))
    operations = Counter(map(step.instruction_id, range(step.n_instructions())))
    count = operations[casadi.OP_MUL] + operations[casadi.OP_SQ]
    return count if job.gains else count - len(gains) + NETWORK


def table(rates, quick):
    """`rates` has each job's steps a second, ours and JAX's."""
    turns = 10**6 if quick else 3 * 10**7
    # Each of these two operations waits for the one before, and takes one cycle.
    hertz = 2 * turns_a_second("i64", 1, "%z{n} = add i64 %x{n}, %k\n%y{n} = xor i64 %z{n}, %k", 5 * turns)
    fused = "%z{n} = fmul contract {kind} %x{n}, %k\n%y{n} = fadd contract {kind} %z{n}, %k"
    a_cycle = CHAINS * turns_a_second(f"<{LANES} x float>", CHAINS, fused, turns) / hertz
    rows = []
    for job, both in rates.items():
        count = multiplications(job)
        least, taken = count / a_cycle, (hertz * LANES / rate for rate in both)
        rows.append([job.name, count, f"{least:.1f}", *(f"{cycles:.1f} ({least / cycles:.0%})" for cycles in taken)])
    note = f"A core was measured at {hertz / 1e9:.1f} GHz, and {a_cycle:.1f} multiply-adds of {LANES} lanes a cycle."
    return Table("limit", ["Job", "Multiplications", "Least cycles", "evocontrol", "JAX, tuned"], rows, note)
