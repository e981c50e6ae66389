"""Coverage and false discoveries with heavy weights, negative weights and sparse tails.

A group should cover 64% to 72% at one sigma, or more where counts are few, and have z > 2 in at
most twice the nominal 2.3% of datasets without a signal. Weighted datasets are drawn event by
event, with no use of the model's own toys.
"""

import numpy as np
from measure import table
from scipy.stats import norm

import bernhf

_BINS = 30
_EDGES = np.linspace(0, 1, _BINS + 1)
_CENTRES = (_EDGES[1:] + _EDGES[:-1]) / 2
_WEIGHTED_DATASETS, _SPARSE_DATASETS, _SPARSE_INTERVALS = 600, 400, 40


def _falling(events, slope):
    return events * np.diff(np.exp(-slope * _EDGES)) / np.expm1(-slope)


def _search(background, position, width, order, lowest):
    polynomial = {"name": "shape", "type": "bernstein", "data": {"order": order}}
    strength = {"name": "mu", "type": "normfactor", "data": None}
    peak = np.diff(norm.cdf(_EDGES, position, width))
    samples = [
        {"name": "background", "data": background.tolist(), "modifiers": [polynomial]},
        {"name": "signal", "data": peak.tolist(), "modifiers": [strength]},
    ]
    config = {"poi": "mu", "parameters": [{"name": "mu", "bounds": [[lowest, 1e6]]}]}
    document = {
        "version": "1.0.0",
        "channels": [{"name": "c", "samples": samples}],
        "observations": [{"name": "c", "data": [0] * _BINS}],
        "measurements": [{"name": "fit", "config": config}],
    }
    return bernhf.Workspace(document), peak


def _weighted(weights, kept=1.0):
    """Events with weights of mean 1, of which a share is `kept` and weighted up."""

    def draw(rng, means):
        share = np.broadcast_to(kept, _BINS)
        bins = np.arange(_BINS).repeat(rng.poisson(means * share))
        drawn = weights(rng, len(bins)) / share[bins]
        return [np.bincount(bins, drawn**k, _BINS) for k in (1, 2)]

    return draw


def _rarely(share, weight):
    mean = 1 + share * (weight - 1)
    return lambda rng, size: np.where(rng.random(size) < share, weight, 1) / mean


def _subtracted(others):
    """The events and some `others`, less half of a sideband that is twice as large."""

    def draw(rng, means):
        on, off = rng.poisson(means + others), rng.poisson(2 * others)
        return on - off / 2, on + off / 4

    return draw


_PRESCALE = np.where(_CENTRES < 0.45, 0.1, 1)
#: The events, the slope of their spectrum, and how they are drawn.
_HEAVY = {
    "2% at 20 times, 3,000 events": (3000, 2, _weighted(_rarely(0.02, 20))),
    "2% at 20 times, 600 events": (600, 2, _weighted(_rarely(0.02, 20))),
    "0.5% at 100 times": (3000, 2, _weighted(_rarely(0.005, 100))),
    "log-normal, 1.5": (3000, 2, _weighted(lambda rng, size: rng.lognormal(-1.125, 1.5, size))),
    "2% at 20 times, and a prescale": (60_000, 2, _weighted(_rarely(0.02, 20), _PRESCALE)),
}
_NEGATIVE = {
    "a flat subtraction": (1500, 8, _subtracted(np.full(_BINS, 20.0))),
    "a large, falling subtraction": (3000, 3, _subtracted(5000 * np.exp(-4 * _CENTRES))),
    "20% negative, 1,000 events": (1000, 6, _weighted(_rarely(0.2, -1))),
    "normal weights, 1 +- 2": (500, 4, _weighted(lambda rng, size: rng.normal(1, 2, size))),
}


def _weighted_row(name, events, slope, draw):
    background, rng = _falling(events, slope), np.random.default_rng(1)
    source, _ = _search(background, 0.5, 0.04, order=2, lowest=-1e6)
    outcomes = []
    for _ in range(_WEIGHTED_DATASETS):
        sums, squares = draw(rng, background)
        model = bernhf.Model(source.with_observation("c", sums, variances=squares))
        free, null = bernhf.fit(model, toys=0), bernhf.fit(model, fixed={"mu": 0}, toys=0)
        mu, q = free.values["mu"], max(null.twice_nll - free.twice_nll, 0)
        outcomes.append([np.sign(mu) * q**0.5, mu, free.errors["mu"] or np.nan])
    z, mu, errors = np.transpose(outcomes)
    rates = [100 * np.mean(passed) for passed in (np.abs(z) < 1, z > 2, z < norm.ppf(0.05))]
    return [name, *rates, np.nanmedian(errors), mu.std()]


def _with_mean(rows):
    kept = []
    for row in rows:
        kept.append(row[1:4])
        yield row
    yield ["mean", *np.mean(kept, axis=0), *["-"] * (len(row) - 4)]


def _weighted_table(title, cases):
    columns = ["weights", "covers %", "z > 2 %", "truth excluded %", "median error", "scatter"]
    table(title, columns, _with_mean(_weighted_row(name, *case) for name, case in cases.items()))


def heavy_weights():
    _weighted_table("Weights with heavy tails", _HEAVY)


def negative_weights():
    _weighted_table("Negative weights", _NEGATIVE)


#: The events, the slope, the peak's position and width, the order, and the true signal.
_TAILS = {
    "empty beyond the middle, order 6": (6000, 18, 0.7, 0.07, 6, 5),
    "a few events at the end, order 6": (100_000, 10.5, 0.9, 0.05, 6, 10),
    "1 event under the peak, order 3": (2000, 10, 0.8, 0.05, 3, 4),
    "100 events in all, order 4": (100, 5, 0.75, 0.08, 4, 6),
}


def _sparse_row(name, events, slope, position, width, order, signal):
    background, rng = _falling(events, slope), np.random.default_rng(2)
    source, peak = _search(background, position, width, order, lowest=0)
    model, false = bernhf.Model(source), 0
    for counts in rng.poisson(background, (_SPARSE_DATASETS, _BINS)):
        # Toys cannot take a q0 this small to z = 2, so it needs none.
        if bernhf.significance(model, data=counts, toys=0).z > 0.3:
            false += bernhf.significance(model, data=counts, jobs=1).z > 2
    ends = []
    for counts in rng.poisson(background + signal * peak, (_SPARSE_INTERVALS, _BINS)):
        interval = bernhf.interval(model, data=counts, toys=200, jobs=1).to_dict()["parameters"][
            "mu"
        ]
        ends.append([interval["lower"], interval["upper"]])
    lower, upper = np.transpose(ends)
    covered, excluded = (lower <= signal) & (signal <= upper), signal > upper
    rates = [covered.mean(), false / _SPARSE_DATASETS, excluded.mean()]
    return [name, *(100 * rate for rate in rates), np.median(upper - lower) / 2]


def sparse_tails():
    columns = ["tail", "covers %", "z > 2 %", "truth above it %", "median error"]
    rows = (_sparse_row(name, *case) for name, case in _TAILS.items())
    table("Sparse tails under a polynomial", columns, _with_mean(rows))
