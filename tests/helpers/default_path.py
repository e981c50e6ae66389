"""Smooth spectra that none of `build`'s families holds, taken from `build` straight to a fit."""

from typing import NamedTuple

import numpy as np

import bernhf

EDGES = np.linspace(100, 160, 31)
X = (EDGES[1:] + EDGES[:-1]) / 2
TRUTHS = {
    "a Z tail": 1 / ((X - 91.2) ** 2 + 1.25**2) + 2e-3 * np.exp(-(X - 100) / 60),
    "an exponential on a flat part": np.exp(-(X - 100) / 12) + 0.1,
    "two exponentials": np.exp(-(X - 100) / 6) + 0.6 * np.exp(-(X - 100) / 45),
}
_OPTIONS = {
    "signal": "gaussian:mean=125,sigma=4,yield=100",
    # With the default bound at 0, every deficit would count as covered.
    "parameters": [{"name": "mu", "bounds": [[-1e6, 1e6]]}],
}


class Outcome(NamedTuple):
    """The shares of toys that `covered` and had z `above_two`, and the POI's median `error`.

    `build` `refused` the others.
    """

    covered: float
    above_two: float
    error: float
    refused: int


def outcome(truth, events, toys, seed, **options):
    """Build and fit toys that have no signal."""
    rng, roots, errors = np.random.default_rng(seed), [], []
    for counts in rng.poisson(events * TRUTHS[truth] / TRUTHS[truth].sum(), (toys, len(X))):
        built = bernhf.build((counts, EDGES), **_OPTIONS, **options)
        if not built.failures:
            model = bernhf.Model(built)
            free, held = bernhf.fit(model, toys=0), bernhf.fit(model, toys=0, fixed={"mu": 0})
            rise = max(held.twice_nll - free.twice_nll, 0)
            roots.append(np.sign(free.values["mu"]) * rise**0.5)
            errors.append(free.errors["mu"])
    roots = np.array(roots)
    return Outcome(np.mean(roots**2 <= 1), np.mean(roots > 2), np.median(errors), toys - len(roots))
