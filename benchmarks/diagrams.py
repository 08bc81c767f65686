"""The five diagrams among the examples: their runs, their hand-overs, a long saturation, and a law written by hand."""

import os
import tempfile
import time

import numpy as np

import evocontrol as ec
from benchmarks.runs import budget, example, seeds
from benchmarks.table import ROOT, Table, count, typical
from benchmarks.timing import evocontrol
from evocontrol.engine.interactive import Stepper
from evocontrol.linear.margins import chosen_scenarios

NAMES = ["servo_drive", "quadrotor", "lane_keeping", "distillation", "smith_predictor"]
# Operating points with a load, at which a controller that starts from nothing would move the inputs.
HELD_AT = {
    "quadrotor": {"mass": 1.15, "wind_x": 2.0, "wind_y": -1.0},
    "lane_keeping": {"cornering": 1.5},
}
WATCHED_STEPS = 99  # after a hand-over; then the quadrotor meets its next gust


def evolved(name, seed, quick):
    """A result, and the CPU seconds of the whole command that made it."""
    options = [f"--{option}={value}" for option, value in budget(quick).items()]
    with tempfile.TemporaryDirectory() as folder:
        before, path = sum(os.times()[2:4]), ROOT / "examples" / f"{name}.py"
        evocontrol("evolve", path, "--seed", seed, "--threads", 1, "--out", folder, "--no-report", *options)
        return ec.Result.load(folder), sum(os.times()[2:4]) - before


def inputs_after_the_episode(problem, controller, scenario, hands_over):
    """Steps × inputs, less those at its end. If it `hands_over`, the controller forgets all and takes over there."""
    stepper, inputs = Stepper(problem.traced, chosen_scenarios(problem.traced, scenario)), []
    controller.reset()
    for step in range(problem.traced.steps + WATCHED_STEPS):
        readings = stepper.signals["y"]
        if hands_over and step == problem.traced.steps:
            controller.reset(readings, inputs[-1])
        inputs.append(controller.step(readings, stepper.setpoints))
        stepper.step(list(inputs[-1].values()))
    watched = np.array([list(each.values()) for each in inputs[-WATCHED_STEPS - 1 :]])
    return watched[1:] - watched[0]


def hand_over_row(name, controller):
    problem, scenario = example(name)["problem"], HELD_AT.get(name, {})
    taken, left = (inputs_after_the_episode(problem, controller, scenario, each) for each in (True, False))
    return [f"`{name}`", *(f"{np.abs(values).max():.2g}" for values in (taken[0], taken, left))]


def overshoot_row(controller, step):
    """Of the drive: from rest, and after a brake has held its load for long, with the current at its limit."""
    drive, release = example("servo_drive"), 0.5

    def braked(t, x, u, p):
        rates = drive["motor"](t, x, u, p)
        return {**rates, "load_rate": rates["load_rate"] * p.released}

    def overshoot(setpoint):
        params = {"stiffness": 52.5, "inertia": 2e-4, "load": 0.0, "released": ec.Step(1.0, at=release)}
        plant = ec.Plant(
            braked,
            states=["amps", "angle", "rate", "load_angle", "load_rate"],
            inputs={"volts": ec.Actuator(limit=48, delay=1e-4)},
            sensors=["amps", "angle"],
            params=params,
        )
        problem = ec.Problem(plant, dt=1e-4, duration=1, setpoints={"angle": setpoint}, minimize=ec.IAE("angle"))
        return ec.simulate(problem, controller).x["load_angle"].max() / step - 1

    return [f"{step:g} rad", f"{overshoot(ec.Step(step, at=release)):.1%}", f"{overshoot(step):.1%}"]


def drive_by_hand(f, g, m):
    """The law of the drive's diagram, with the same anti-windup, as a careful user would write it."""
    dt, slow = 1e-4, 2e-4
    lag = np.maximum(g["estimate.tf"], dt / 5) + dt / 2
    rate = (1 - dt / lag) * m.rate + (f.angle - m.angle) * (1 / lag)
    speed_is_due = (m.count == 0) | (m.count == 2)
    wanted_rate = np.where(m.count == 0, np.clip(g["position.kp"] * f.angle_error, -100, 100), m.wanted_rate)

    kp, ki = g["speed.kp"], g["speed.ki"] * slow
    added = ki * (wanted_rate - rate)
    speed_sum = m.speed_sum + added
    unlimited = kp * (wanted_rate - rate) + speed_sum
    amps = np.clip(unlimited, -10.8, 10.8)
    turn, width = np.tan(np.pi * slow * g["shaft.hz"]), 2 * g["shaft.damping"]
    band = (m.band + turn * (amps - m.low)) * (1 / (1 + turn * (turn + width)))
    wanted_amps = np.where(speed_is_due, amps - (1 - g["shaft.depth"]) * width * band, m.wanted_amps)

    inner_kp, inner_ki = g["current.kp"], g["current.ki"] * dt
    current_sum = m.current_sum + inner_ki * (wanted_amps - f.amps)
    volts = inner_kp * (wanted_amps - f.amps) + current_sum
    lost = np.clip(volts, -48, 48) - volts
    excess = amps - unlimited + lost * (1 / (inner_kp + inner_ki))
    speed_sum += np.clip(excess, np.minimum(-added, 0), np.maximum(-added, 0))
    return [volts], {
        "count": np.where(m.count < 3, m.count + 1, 0),
        "angle": f.angle,
        "rate": rate,
        "wanted_rate": wanted_rate,
        "speed_sum": np.where(speed_is_due, speed_sum, m.speed_sum),
        "band": np.where(speed_is_due, 2 * band - m.band, m.band),
        "low": np.where(speed_is_due, m.low + 2 * turn * band, m.low),
        "wanted_amps": wanted_amps,
        "current_sum": current_sum + inner_ki / (inner_kp + inner_ki) * lost,
    }


def drive_law(gene_names):
    memory = ["count", "angle", "rate", "wanted_rate", "speed_sum", "band", "low", "wanted_amps", "current_sum"]
    return ec.Law(drive_by_hand, dict.fromkeys(gene_names, (0, 1e5)), memory)


def speed_rows(controller, quick):
    drive, genes = example("servo_drive"), controller.genes
    # Margins would be timed too.
    problem = drive["problem"].replace(require=[], rank="cost")
    rows, scenarios = np.tile(list(genes.values()), (2 if quick else 128, 1)), 128
    families, seconds, costs = {"`Diagram`": drive["family"], "`Law`, by hand": drive_law(genes)}, {}, {}
    for _ in range(1 if quick else 8):  # in turns, so that both meet the same load
        for name, family in families.items():
            began = time.process_time()
            costs[name] = ec.evaluate(problem, family, rows, scenarios, threads=1).cost.mean()
            seconds[name] = min(time.process_time() - began, seconds.get(name, np.inf))
    steps = len(rows) * scenarios * problem.traced.steps
    return [[name, f"{costs[name]:.5g}", round(steps / seconds[name] / 1e6)] for name in families]


def tables(quick):
    rows, controllers = [], {}
    for name in NAMES:
        results, seconds = zip(*(evolved(name, seed, quick) for seed in seeds(quick)), strict=True)
        feasible, costs = [each.feasible for each in results], [each.cost for each in results]
        controllers[name] = results[0].controller
        rows.append(
            [f"`{name}`", len(controllers[name].genes), count(feasible), typical(costs, ".4g"), typical(seconds)]
        )
    yield Table("diagram-runs", ["Example", "Genes", "Feasible", "Cost", "CPU seconds"], rows)
    columns = ["Example", "At the first step", f"Within {WATCHED_STEPS} steps", "Likewise, with no hand-over"]
    yield Table("diagram-hand-overs", columns, [hand_over_row(*each) for each in controllers.items()])
    drive = controllers["servo_drive"]
    columns = ["Step", "Overshoot from rest", "After 0.5 s against a brake"]
    yield Table("diagram-saturation", columns, [overshoot_row(drive, step) for step in (0.2, 0.5, 3.0)])
    yield Table("diagram-speed", ["The drive as a", "Cost", "Million steps a second"], speed_rows(drive, quick))
