"""Default limits, significances and intervals of counting experiments, against exact sums."""

import numpy as np
from helpers import exact_poisson
from helpers.counting import counting_experiment, modifier, one_channel, sample
from measure import table
from scipy import stats

import bernhf

_BACKGROUNDS = {
    "0 to 1": [0, 0.01, 0.1, 0.3, 0.7, 1],
    "1 to 10": [1.5, 2.2, 3, 4.5, 6.3, 8, 10],
    "10 to 30": [13, 16.4, 20, 22.7, 24, 26.5, 28, 30],
    "30 to 100": [32.5, 36, 41.3, 50, 64.7, 80, 92.4, 97, 100],
}


def _with_nuisance(signal, background, observed):
    """The same experiment with an idle nuisance parameter, which makes it take real toys."""
    idle = modifier("idle", "normsys", {"hi": 1.0, "lo": 1.0})
    samples = [sample("s", [signal], modifier("mu")), sample("b", [background], idle)]
    return one_channel(samples, [observed], "mu")


def _errors(make, background, toys):
    """Yield (what, error) for counts from 0, and from -4 to +6 sigma."""
    tails = stats.norm.sf([-4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6])
    counts = stats.poisson.isf(tails, background) if background else range(1, 8)
    for observed in sorted({0, *map(int, counts)}):
        workspace = make(1, background, observed)
        limit = bernhf.limit(workspace, toys=toys)
        yield "limit", limit.observed / exact_poisson.limit(background, observed) - 1
        yield "median", limit.expected[2] / exact_poisson.band(background)[2] - 1
        if background:
            z = bernhf.significance(workspace, toys=toys).z
            yield "z", z - exact_poisson.z(background, observed)
        for cl in (0.6827, 0.9):
            length = bernhf.interval(workspace, cl=cl, toys=toys).parameters["mu"].length
            yield (
                "interval",
                length / np.ptp(exact_poisson.feldman_cousins(background, observed, cl)) - 1,
            )


def counting():
    ways = {
        "default": (counting_experiment, None),
        "default, with a nuisance parameter": (_with_nuisance, None),
        "--toys 0": (counting_experiment, 0),
    }
    keys = ["limit", "median", "z", "interval"]

    def rows():
        for way, (make, toys) in ways.items():
            for name, backgrounds in _BACKGROUNDS.items():
                found = [pair for b in backgrounds for pair in _errors(make, b, toys)]
                worst = [max(abs(error) for what, error in found if what == key) for key in keys]
                yield [way, name, *worst]

    columns = ["method", "b", "observed limit", "expected limit", "z", "interval's length"]
    table("Largest error against exact Poisson sums (relative, but for z)", columns, rows())
