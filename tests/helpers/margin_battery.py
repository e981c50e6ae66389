"""Spectra whose background is not the model's, and the coverage of intervals on their toys.

Every toy goes through `build` and `select_order` with their defaults. Its 68.3% interval covers if
-2 ln L, with the POI held at its true value of 0, is within 1 of the minimum. In a sparse tail
`interval` takes that threshold from toys, and so it is here, at the true value alone.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

import bernhf

TEMPLATES = {
    "falling": lambda x: np.exp(-3 * x),
    "bump": lambda x: 0.15 + np.exp(-0.5 * ((x - 0.35) / 0.25) ** 2),
}
#: Each runs from -1 to 1 at most, on an axis from 0 to 1.
DISTORTIONS = {
    "tilt": lambda x: 2 * x - 1,
    "bow": lambda x: 8 * x * (1 - x) - 1,
    "exponential": lambda x: 2 * np.exp(-4 * x) - 1,
    "power law": lambda x: 2 * (1 + 2 * x) ** -3.0 - 1,
    "wave": lambda x: np.sin(2 * np.pi * x),
    "turn-on": lambda x: np.tanh((x - 0.15) / 0.2),
}
SIZES = (0, 0.03, 0.1, 0.3, 0.9)
WIDTHS = (0.02, 0.05, 0.1)
POSITIONS = (0.3, 0.6)
#: The numbers of events that each kind of case is tried with.
EVENTS = {
    "template": (2_000, 30_000, 500_000),
    "spectrum alone": (2_000, 30_000, 500_000),
    "sparse tail": (300, 1_000),
    "two axes": (30_000, 500_000),
    "three categories": (30_000, 500_000),
}
#: A negative POI is allowed: with the default bound at 0, every deficit would count as covered.
_UNBOUNDED = [{"name": "mu", "bounds": [[-1e6, 1e6]]}]
_CALIBRATION = 100  # few toys blur one decision, but leave the coverage as it is
_STRATUM = 50  # toys drawn for each one that is fitted


class Case(NamedTuple):
    kind: str
    width: float
    template: str
    distortion: str
    size: float
    events: int
    position: float


def cases(kind, count, seed=0):
    """Draw cases from the whole grid, with the widths in turn."""
    grid = list(product(TEMPLATES, DISTORTIONS, SIZES, EVENTS[kind], POSITIONS))
    if kind in ("spectrum alone", "sparse tail"):
        grid = [entry for entry in grid if entry[0] == "falling"]
    drawn = np.random.default_rng(seed).choice(len(grid), count, replace=False)
    return [Case(kind, WIDTHS[i % 3], *grid[k]) for i, k in enumerate(drawn)]


class Channel(NamedTuple):
    """Expected counts, with one dimension for each axis."""

    edges: list
    truth: np.ndarray
    template: np.ndarray
    signal: np.ndarray


def _channel(case, events, sign=1):
    edges = [np.linspace(100, 200, 51)]
    x = (np.arange(50) + 0.5) / 50
    template = np.exp(-7 * x) if case.kind == "sparse tail" else TEMPLATES[case.template](x)
    truth = template * (1 + sign * case.size * DISTORTIONS[case.distortion](x))
    peak = np.exp(-0.5 * ((x - case.position) / case.width) ** 2)
    if case.kind == "two axes":
        edges.append(np.linspace(0, 1, 9))
        y = (np.arange(8) + 0.5) / 8
        twist = 1 + 0.3 * case.size * np.outer(2 * x - 1, 2 * y - 1)
        template, truth = np.outer(template, np.exp(-y)), np.outer(truth, np.exp(-y)) * twist
        peak = np.outer(peak, 1 + y)
    return Channel(
        edges=edges,
        truth=events * truth / truth.sum(),
        template=events * template / template.sum(),
        signal=events**0.5 * peak / peak.sum(),
    )


def _channels(case):
    if case.kind != "three categories":
        return [_channel(case, case.events)]
    shares = [(0.7, 1), (0.25, -1), (0.05, 1)]
    return [_channel(case, share * case.events, sign) for share, sign in shares]


def _built(case, channels, counts, **more):
    options = {}
    for k, (one, own) in enumerate(zip(channels, counts, strict=True)):
        options[f"c{k}"] = {"data": (own, *one.edges), "signal": (one.signal, *one.edges)}
        if case.kind != "spectrum alone":
            options[f"c{k}"]["backgrounds"] = {"b": (one.template, *one.edges)}
    order = [2] * len(channels[0].edges)
    return bernhf.build(channels=options, parameters=_UNBOUNDED, order=order, **more)


def _signal_weights(channel, orders):
    """Return the weights of the counts in a linear estimate of the POI, at fixed orders."""
    basis = np.ones((1, 1))
    for bins, order in zip(channel.truth.shape, np.atleast_1d(orders), strict=True):
        basis = np.kron(basis, np.polynomial.legendre.legvander(np.linspace(-1, 1, bins), order))
    sigma = channel.truth.ravel() ** 0.5
    span = np.linalg.qr(basis * (channel.template.ravel() / sigma)[:, None]).Q
    signal = channel.signal.ravel() / sigma
    return (signal - span @ (span.T @ signal)) / sigma


def toys(case, count, seed):
    """Yield the workspaces of stratified Poisson toys, in the order of their strata.

    Many more are drawn, and sorted by a linear estimate of the POI. One is taken at random from
    each run of neighbours. That biases no average, and takes out most of the toy error.
    """
    rng, channels = np.random.default_rng(seed), _channels(case)
    exact = _built(case, channels, [one.truth for one in channels], fractional=True)
    used = bernhf.select_order(exact, toys=0, max_order=10).used
    pool = [rng.poisson(one.truth, (count * _STRATUM, *one.truth.shape)) for one in channels]
    estimates = sum(
        drawn.reshape(len(drawn), -1) @ _signal_weights(one, orders)
        for one, drawn, orders in zip(channels, pool, used.values(), strict=True)
    )
    for stratum in np.argsort(estimates).reshape(count, _STRATUM):
        taken = rng.choice(stratum)
        yield _built(case, channels, [drawn[taken] for drawn in pool])


def _covers(model, calibrated, rng):
    free, held = bernhf.fit(model, toys=0), bernhf.fit(model, toys=0, fixed={"mu": 0})
    if not (free.valid and held.converged):
        raise bernhf.ResultError("a fit failed")
    rise = held.twice_nll - free.twice_nll
    if not calibrated:
        return rise <= 1
    drawn = model.sample(held.best.values, _CALIBRATION, rng)
    null = held.fitter.search(held.best.values, toys=drawn)
    best = free.fitter.search(null.values, toys=drawn)
    rises = (null.deviance - best.deviance)[null.converged & best.converged]
    return (1 + (rises >= rise).sum()) / (1 + len(rises)) > 1 - 0.6827


class Coverage(NamedTuple):
    """Shares of the toys that gave a result. `error` is that of `used`.

    `cost` is the median ratio of the POI's errors. `select_order` `refused` some toys, as it does
    1% of those of a true model. In those that `failed`, a fit of its workspace did.
    """

    selected: float
    used: float
    error: float
    cost: float
    refused: int
    failed: int


def coverage(case, count, seed):
    """Take toys through the whole procedure."""
    covered, costs, refused, failed = [], [], 0, 0
    rng, calibrated = np.random.default_rng([seed, 1]), case.kind == "sparse tail"
    for workspace in toys(case, count, seed):
        found = bernhf.select_order(workspace)
        if found.failures:
            refused += 1
            continue
        models = found.chosen.fit.model, bernhf.Model(found.workspace)
        try:
            covered.append([_covers(model, calibrated, rng) for model in models])
        except bernhf.ResultError:
            failed += 1
        if found.margin_cost:
            costs.append(found.margin_cost.ratio)
    if len(covered) < 2:
        return Coverage(*[np.nan] * 4, refused, failed)
    selected, used = np.array(covered, dtype=float).T
    # Half the mean square difference of neighbours estimates the variance within a stratum.
    error = (np.mean(np.diff(used) ** 2) / 2 / len(used)) ** 0.5
    return Coverage(selected.mean(), used.mean(), error, np.median(costs), refused, failed)
