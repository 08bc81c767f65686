"""The search for a swing-up, given its compiled episodes."""

from benchmarks.peers.compiled import in_lanes
from benchmarks.peers.search import Training, np, search

DEADLINE, UPRIGHT = 5.0, 0.1
FIELDS = ["velocity", "rate", "cost", "effort", "lasted", "failed"]


def swing_up(run, fields, draw, genes_of, count, dt, trained, duration, most_missed, most_motion=np.inf):
    """`count` genes start at 0, and are scored on the first `trained` seconds.

    A winner misses at most the share `most_missed` of 5,120 fresh draws. It ends the others within `most_motion`
    of rest upright, which stands for a test of stability.
    """
    training, is_near = Training(draw, fresh=32), False

    def episodes(rows, scenarios, seconds):
        end = in_lanes(run, [*FIELDS, *fields], genes_of(rows), scenarios, round(seconds / dt))
        mean_square = end["effort"] * dt / (seconds - DEADLINE)
        missed = (end["failed"] > 0) | ~(mean_square <= 1)
        # Time lost to a failure costs more than hanging does.
        cost = end["cost"] * dt + 2.5 * (seconds - end["lasted"] * dt) + np.minimum(mean_square, 3) / 2
        return cost, missed, abs(end["angle"]) + abs(end["rate"])

    def costs(rows):
        nonlocal is_near
        cost, missed, _ = episodes(rows, training.scenarios(), trained)
        is_near = not missed.any(axis=1).all()
        return np.nan_to_num((cost + 8 * bool(training.hard) * missed).mean(axis=1), nan=1e3)

    def check(best, cost, mean):
        if not is_near:
            return None
        for draws, seconds in ((512, trained), (5120, trained), (5120, duration)):
            scenarios = draw(draws)
            _, (missed,), (motion,) = episodes(mean[None], scenarios, seconds)
            training.keep(scenarios, missed)
            if missed.mean() > most_missed:
                return None
        restless = ~missed & (motion > most_motion)
        training.keep(scenarios, restless)
        return None if restless.any() else genes_of(mean[None])[0]

    search(costs, check, start=np.zeros(count), spread=0.5, population=32, patience=25, training=training)
