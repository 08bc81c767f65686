"""A value that lasts from call to call is refused with its line if it feeds the result, and else does no harm."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from user_files import marked_line, traced, written

import evocontrol as ec


def latch(name, on=True, off=False, first=""):
    return f"{first}if T > 80: {name} = {off}  # here\nelif T < 40: {name} = {on}\nreturn T if {name} == {on} else 0.0"


RELAY = """
class Relay:
    on = True
    def __call__(self, T):
        if T > 80: self.on = False  # here
        return self.on * T
    def step(self, T): return self(T)
"""
SWITCH = "def switch(T):\n    global on\n    if T > 80: on = False  # here\n    return on * T\non = True\n"
CLOSURE = """
def make():
    on = True
    def trip():
        nonlocal on
        on = False  # here
    def power(T):
        if T > 80: trip()
        return on * T
    return power
power = make()
"""
MANY_IFS = "for k in range(12):\n    if np.sin(k * T) > 0: T = T + 1\n"
REFUSED = {
    "dict": ("s = {'on': True}", latch("s['on']")),
    "nested dict": ("s = {'a': [{'on': 1}]}", latch("s['a'][0]['on']", 1, 0)),
    "list": ("s = [True]", latch("s[0]")),
    "array": ("s = np.ones(3)", latch("s[1]", 1, 0)),
    "array in a tuple": ("s = (np.ones(3, bool),)", latch("s[0][1]")),
    "cached object": ("@functools.cache\ndef s(): return {'on': True}", latch("s()['on']")),
    "string": ("s = {'mode': 'heat'}", latch("s['mode']", "'heat'", "'cool'")),
    "enum": ("M = enum.Enum('M', 'A B')\ns = [M.A]", latch("s[0]", "M.A", "M.B")),
    "global": ("on = True", latch("on", first="global on\n")),
    "namespace": ("s = types.SimpleNamespace(on=True)", latch("s.on")),
    "dataclass": ("@dataclasses.dataclass\nclass S: on: bool = True\ns = S()", latch("s.on")),
    "slots": ("@dataclasses.dataclass(slots=True)\nclass S: on: bool = True\ns = S()", latch("s.on")),
    "class attribute": ("class S: on = True", latch("S.on")),
    "function attribute": ("", "if T > 80: model.off = True  # here\nreturn 0 if hasattr(model, 'off') else T"),
    "default": ("def f(T, s=[1]):\n    if T > 80: s[0] = 0  # here\n    return s[0] * T", "return f(T)"),
    "set": ("trips = set()", "if T > 80: trips.add('hot')  # here\nreturn 0 if trips else T"),
    "key": ("s = {}", "if T > 80: s['hot'] = None  # here\nreturn 0 if 'hot' in s else T"),
    "method": (RELAY + "r = Relay()", "return r.step(T)"),
    "object in a list": (RELAY + "rs = [Relay()]", "return sum(r(T) for r in rs)"),
    "new object": (RELAY.replace("# here", "") + "s = {}", "if not s: s[0] = Relay()  # here\nreturn s[0](T)"),
    "function in a dict": (SWITCH + "fs = {'a': switch}", "return fs['a'](T)"),
    "partial": (SWITCH + "f = functools.partial(switch)", "return f(T)"),
    "closure": (CLOSURE, "return power(T)"),
    "without a branch": ("s = [False]", "s[0] = s[0] | (T > 80)  # here\nreturn np.where(s[0], 0, T)"),
    "first value": ("s = {}", "start = s.setdefault('start', T)  # here\nreturn T - start"),
    "peak": ("s = [0.0]", "s[0] = max(s[0], T)  # here\nreturn s[0]"),
    "sample and hold": ("s = {'k': None}", "if T // 5 != s['k']: s.update(k=T // 5, held=T)  # here\nreturn s['held']"),
    "two steps": ("s = [0]", "if T > 80: s[0] = 1 if s[0] == 0 else 2  # here\nreturn 0 if s[0] == 2 else T"),
    "debounce": ("s = {'n': 0}", "s['n'] = s['n'] + 1 if T > 80 else 0  # here\nreturn 0 if s['n'] > 500 else T"),
    "counter": ("n = 0", "global n\nn += 1  # here\nreturn 2 * T if n == 1234 else T"),
    "countdown in an array": ("n = np.array([5000.0])", "n[0] -= 1  # here\nreturn T if n[0] > 0 else 0"),
    "playback": ("n, data = [0], [0] * 50 + [1] * 5000", "n[0] += 1  # here\nreturn T + data[n[0]]"),
    "iterator": ("steps = itertools.count()", "late = next(steps) > 500  # here\nreturn T * late"),
    "delay list": ("line = [0.0] * 300", "line.append(T)  # here\nreturn line.pop(0)"),
    "delay deque": ("line = collections.deque([0.0] * 300, 300)", "line.append(T)  # here\nreturn line[0]"),
    "delay array": ("line = np.zeros(300)", "global line\nline = np.append(line[1:], T)  # here\nreturn line[0]"),
    "delay queue": ("q = queue.Queue()\nfor _ in range(99): q.put(0)", "q.put(T)  # here\nreturn q.get()"),
    "growing history": ("past = []", "past.append(T)  # here\nreturn past[-300] if len(past) > 300 else 0"),
    "ring": ("ring, n = [0] * 50, [0]", "n[0] += 1\nring[n[0] % 50] = T  # here\nreturn ring[(n[0] + 1) % 50]"),
    "votes": ("v = [0] * 99", "v[:] = [*v[1:], 1 if T > 80 else 0]  # here\nreturn 0 if sum(v) > 60 else T"),
    "after a counter": ("n, s = [0], {'on': True}", latch("s['on']", first="n[0] += 1\n")),
    "among many ifs": ("s = {'on': True}", latch("s['on']", first=MANY_IFS)),
    "among counters": (
        "n = dict.fromkeys('abcd', 0)",
        "for k, name in enumerate('abcd'):\n    if np.sin(k * T) > 0: n[name] += 1  # here\nreturn T * (n['b'] < 99)",
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", REFUSED)
def test_a_value_that_feeds_a_later_result_is_refused_with_its_line(case, tmp_path):
    with pytest.raises(ec.InputError, match="keeps a value from one call to the next") as caught:
        traced(written(tmp_path, *REFUSED[case])["model"])
    assert marked_line(*REFUSED[case]) in str(caught.value)


LAZY = "class Oven:\n    @functools.cached_property\n    def gain(self): return np.ones(2).sum()\n"
HARMLESS = {
    "cache": ("cache = {}", "if 'k' not in cache: cache['k'] = math.sqrt(4)\ngain = cache['k']"),
    "cached matrix": ("A = None", "global A\nif A is None: A = np.linalg.inv(np.eye(2) / 2)\ngain = A[0, 0]"),
    "cache that starts at 0": ("k, n = [0], [0]", "n[0] += 1\nif not k[0]: k[0] = 2\ngain = k[0]"),
    "cache filled on a branch": ("c = {}", "gain = c.setdefault('k', 2) if T > 70 else 2"),
    "lru_cache": ("@functools.lru_cache\ndef k(n): return n + 1", "gain = k(1)"),
    "cached_property": (LAZY + "oven = Oven()", "gain = oven.gain"),
    "counter": ("calls = 0", "global calls\ncalls += 1\ngain = 2"),
    "counter beside a setting": ("s = {'calls': 0, 'gain': 2}", "s['calls'] += 1\ngain = s['gain']"),
    "counter in the same list": ("s = [0, 2]", "s[0] += 1\ngain = s[1]"),
    "counter in the same array": ("s = np.array([0.0, 2.0])", "s[0] += 1\ngain = s[1]"),
    "counter on a branch": ("hot = collections.Counter()", "if T > 80: hot['n'] += 1\ngain = 2"),
    "progress": ("n = [0]", "n[0] += 1\nif n[0] % 1000 == 0: print(f'{n[0]:d} calls')\ngain = 2"),
    "iterator": ("ids, log = itertools.count(), []", "log.append((next(ids), T))\ngain = 2"),
    "log": ("log = []", "log.append({'T': T})\ngain = 2"),
    "log on a branch": ("log = []", "if T > 80: log.append('hot')\ngain = 2"),
    "log by position": ("log, n = [None] * 500, [0]", "log[n[0]] = T\nn[0] += 1\ngain = 2"),
    "logger": ("logger = logging.getLogger('oven')", "logger.debug('T = %s', T)\ngain = 2"),
    "peak": ("s = types.SimpleNamespace(peak=0)", "if T > s.peak: s.peak = T\ngain = 2"),
    "warning given once": ("s = {'told': False}", "if not s['told'] and T > 80: s['told'] = True\ngain = 2"),
    "scratch": ("work = [0, 0]", "work[0] = 1 if T > 80 else 3\nwork[1] = 2\ngain = work[1]"),
    "scratch that is read": ("work = {}", "work['T'] = T\nT = work['T']\ngain = 2"),
}  # fmt: skip


@pytest.mark.parametrize("case", HARMLESS)
def test_caches_counters_and_logs_do_no_harm(case, tmp_path):
    outside, body = HARMLESS[case]
    graph = traced(written(tmp_path, outside, f"{body}\nreturn gain * T if T > 50 else -T")["model"])
    assert graph([np.array([40.0, 60.0, 90.0])])[0].tolist() == [-40, 120, 180]


def test_a_log_among_many_conditions(tmp_path):
    model = written(tmp_path, "log = []", f"log.append(T)\n{MANY_IFS}return T")["model"]
    assert traced(model)([7.0]) == [model(7.0)]


def test_tracing_leaves_no_signal_behind(tmp_path):
    names = written(tmp_path, "log, last = [1.0], {}", "log.append(T)\nlast['T'] = T\nreturn T")
    traced(names["model"], check=())
    assert (names["log"], names["last"]) == ([1.0], {})


def test_closures_that_share_a_variable_within_one_call(tmp_path):
    outside = (
        "def make():\n    k = 0\n    def put(v):\n        nonlocal k\n        k = v\n    return put, lambda: k\n"
        "put, get = make()"
    )
    model = written(tmp_path, outside, "if T < 80: return T\nput(2 * T)\nreturn get()")["model"]
    assert traced(model)([90.0]) == [180]


@pytest.mark.parametrize("body", ["return rig.switch(T)", "if T > 80: rig.on = False\nreturn rig.on * T"])
def test_a_latch_in_another_module(body, tmp_path, monkeypatch):
    (tmp_path / "rig.py").write_text(SWITCH)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        with pytest.raises(ec.InputError, match="'on' keeps a value"):
            traced(written(tmp_path, "import rig", body)["model"])
    finally:
        del sys.modules["rig"]


def oven(f=lambda t, x, u, p: [u.heat - x.T], sensors=None, params=None, **more):
    plant = ec.Plant(f, states={"T": 20.0}, inputs=["heat"], sensors=sensors, params=params)
    return ec.Problem(plant, dt=0.1, duration=1, setpoints={"T": 60.0}, **{"minimize": ec.IAE("T"), **more})


@pytest.mark.parametrize(
    "make",
    [
        lambda hot: oven(lambda t, x, u, p: [u.heat * hot(x.T)]),
        lambda hot: oven(sensors={"T": ec.Sensor(read=lambda t, x, p: x.T * hot(x.T))}),
        lambda hot: oven(features=lambda y, r: {"hot": hot(y.T)}),
        lambda hot: oven(minimize=ec.Integral(lambda s: 1.0 * hot(s.x.T))),
        lambda hot: oven(fail=lambda s: hot(s.x.T)),
        lambda hot: oven(fail=ec.Once(lambda s: hot(s.x.T))),
        lambda hot: ec.evolve(oven(), ec.Law(lambda f, g, m: [g.k * hot(f.T)], genes={"k": (0, 1)}), generations=1),
    ],
)
def test_a_latch_in_each_kind_of_function(make):
    seen = SimpleNamespace(hot=False)

    def hot(T):
        if T > 80:
            seen.hot = True
        return seen.hot

    with pytest.raises(ec.InputError, match=r"seen\.hot = True\n'hot' keeps"):
        make(hot)


def test_a_latch_in_a_param():
    def f(t, x, u, p):
        if x.T > 80:
            p.cutout["open"] = True
        return [0 if p.cutout["open"] else u.heat]

    with pytest.raises(ec.InputError, match="'open' keeps"):
        oven(f, params={"cutout": {"open": False}})


@pytest.mark.parametrize("writer", ["plant", "sensor"])
def test_a_value_that_one_function_leaves_for_another(writer):
    shared = {"loss": 0.0}

    def write(T):
        shared["loss"] = 0.1 * T
        return T

    def read(T):
        return T - shared["loss"]

    in_plant, in_sensor = (write, read) if writer == "plant" else (read, write)
    with pytest.raises(ec.InputError, match=r"= 0\.1 \* T\n'loss' keeps"):
        oven(lambda t, x, u, p: [in_plant(x.T)], {"T": ec.Sensor(read=lambda t, x, p: in_sensor(x.T))})


def test_functions_may_share_a_counter_and_a_cache_of_a_fixed_param():
    calls, cache = [0], {}

    def gain(p):
        calls[0] += 1
        return cache.setdefault("gain", 2 * p.k)

    sensors = {"T": ec.Sensor(read=lambda t, x, p: gain(p) * x.T)}
    problem = oven(lambda t, x, u, p: [gain(p)], sensors, {"k": 1.5})
    assert ec.simulate(problem, ec.pid_controller(problem, kp=0, ki=0)).y["T"][-1] == pytest.approx(3 * 23)
    cache.clear()
    with pytest.raises(ec.InputError, match="'gain' keeps"):
        oven(lambda t, x, u, p: [gain(p)], sensors, {"k": ec.Uniform(1, 2)})
