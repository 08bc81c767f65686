"""`process` with pycma. The loop is linear, so an FFT gives its response sooner than Numba compiles a simulator."""

from benchmarks.peers.search import np, search

DT, DELAY, STEPS, PERIOD = 0.005, 200, 12_000, 2**14
MOST_IAE, MOST_MS = 1.01 * 1.438, 1.6
BAND = 1024  # of the FFT's frequencies; above them, from 78 rad/s, the plant's gain is under 1/30,000

z = np.exp(2j * np.pi * np.maximum(np.arange(BAND), 1e-4) / PERIOD)
fine = np.exp(1j * np.geomspace(0.01, 30, 600) * DT)


def plant_at(z):
    slow, fast = ((1 - pole) / (z - pole) for pole in np.exp([-DT / 5, -DT]))
    return (1.25 * slow - 0.25 * fast) * z**-DELAY


def law_at(z, kp, ki, kd):
    s = 2 / DT * (z - 1) / (z + 1)
    return kp + ki * DT * z / (z - 1) + kd * s / (kd / kp / 10 * s + 1)


plant, fine_plant = plant_at(z), plant_at(fine)


def measures(rows):
    """The IAE, and Ms, which is made large where the Nyquist curve winds round −1."""
    gains = np.exp(rows).T[:, :, None]
    loop = fine_plant * law_at(fine, *gains)
    turns = np.abs(np.unwrap(np.angle(1 + loop))[:, -1]) / np.pi
    response = np.fft.irfft(plant / (1 + plant * law_at(z, *gains)) * z / (z - 1), PERIOD)
    unstable = (turns > 1) * (100 + np.abs(loop).sum(axis=1))
    return np.abs(response[:, :STEPS]).sum(axis=1) * DT, 1 / np.abs(1 + loop).min(axis=1) + unstable


def costs(rows):
    error, peak = measures(rows)
    return np.log(error) + 3 * np.log(np.maximum(peak / (MOST_MS - 0.001), 1))


def check(best, cost, mean):
    if cost <= np.log(MOST_IAE) and measures(best[None])[1] <= MOST_MS - 0.0005:
        return [*np.exp(best), 1.0]  # the last is the setpoint's weight


search(costs, check, start=np.zeros(3), spread=1.0, population=8, patience=40)
