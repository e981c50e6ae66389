"""Pool the weights of neighbouring bins, unless the data show that they differ.

A bin's own weight s = sum w^2 / sum w rises whenever a heavy event raises its sum. A fit to
sum w / s would then trust upward fluctuations less than downward ones, and a bin that happens to
hold no heavy event would look finely measured. So a channel starts as one pool with one s. A pool
is cut at a step, such as a prescale's, or given a smooth trend, only on evidence.

The evidence must survive heavy tails. With rare heavy events, sum w^2 counts those events, so it
is treated as a scaled Poisson count whose exposure is sum w. The scale is the mean squared scatter
between neighbours, which the heavy events dominate too. A run of light bins is then distinct only
if it lacks many heavy events that the rest of the pool promises.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints

#: A step or a trend is real above this chi-square, which noise reaches in 1% to 2% of pools.
_REAL = 18.0
#: A trend must gain this much more chi-square for each further degree.
_PER_DEGREE = 4.0
#: A step that cuts off fewer bins than this must gain this much more: one heavy event can make it.
_SHORT_RUN, _FOR_SHORT_RUN = 3, 5.0
#: Weights that differ by this factor, over this many effective events on each side, are distinct
#: anyway. No tail is so heavy, and in a steep spectrum the light side promises no heavy event.
_BEYOND_ANY_TAIL, _EVENTS_TO_TELL = 100.0, 10.0
#: In fewer bins than this, noise cannot be told from a real change. A trend needs as many for each
#: degree, up to the highest.
_FEWEST_BINS, _HIGHEST_DEGREE = 6, 3
#: A pair of bins with more effective events than this measures the scatter no better.
_FULL_PAIR = 20.0
#: A bin keeps its own s if it has this many effective events times the root of those in all bins,
#: and more if the weights spread more than exponential ones. Such bins together move a yield by at
#: most 0.05 of its error.
_WELL_FILLED = 10.0
_TREND_STEPS, _TREND_PRECISION = 30, 1e-4


class _Bins(NamedTuple):
    """Filled bins: their numbers, their sums of weights, and their sums of squared weights."""

    places: Ints
    sums: Floats
    squares: Floats

    def part(self, which: slice) -> "_Bins":
        return _Bins(self.places[which], self.sums[which], self.squares[which])

    def in_units_of(self, weights: Floats | float) -> "_Bins":
        return _Bins(self.places, self.sums / weights, self.squares / weights**2)

    @property
    def weight(self) -> float:
        return float(self.squares.sum() / self.sums.sum())

    @property
    def events(self) -> Floats:
        return self.sums**2 / self.squares


class _Change(NamedTuple):
    """A `factor` on a pool's weight in each bin: a step before the bin `cut`, or a trend."""

    factor: Floats
    numbers: int
    cut: int | None = None


def pooled_weights(sums: Floats, squares: Floats, places: Ints) -> Floats:
    """Return the weight of one effective count in the bins numbered `places`. None is empty."""
    bins, unpooled = _Bins(places, sums, squares), squares / sums
    if len(sums) < _FEWEST_BINS or _equal_within_bins(bins.events):
        return unpooled
    weights = _pooled(bins)
    counts = bins.in_units_of(weights)
    spread = max(_scatter(counts, np.ones(len(sums))), 1)
    well_filled = counts.sums >= _WELL_FILLED * spread * counts.sums.sum() ** 0.5
    # A weight that pooling only rounds stays as it is, so that weights of 1 change no digit.
    rounded = np.isclose(weights, unpooled, rtol=1e-12, atol=0)
    return np.where(well_filled | rounded, unpooled, weights)


def _equal_within_bins(events: Floats) -> bool:
    """Say whether all effective counts are whole, as they are if no bin mixes weights."""
    whole = np.round(events)
    return bool((whole > 1).any() and np.abs(events - whole).max() < 0.01)


def _pooled(bins: _Bins) -> Floats:
    """Cut pools and divide out their trends, until none shows a real change."""
    weights, pending = np.ones(len(bins.sums)), [(0, len(bins.sums), True)]
    while pending:
        first, end, may_have_trend = pending.pop()
        pool, in_pool = bins.part(slice(first, end)), weights[first:end]
        in_pool *= pool.in_units_of(in_pool).weight
        if (change := _real_change(pool.in_units_of(in_pool), may_have_trend)) is None:
            continue
        if change.cut is None:
            in_pool *= change.factor
            pending.append((first, end, False))
        else:
            pending += [(first, first + change.cut, True), (first + change.cut, end, True)]
    return weights


def _real_change(pool: _Bins, may_have_trend: bool) -> _Change | None:
    """Return the step or trend that best describes a pool of weight 1, if any is real."""
    if len(pool.sums) < 3 or np.allclose(pool.squares, pool.sums, rtol=1e-9, atol=0):
        return None
    degrees = min(_HIGHEST_DEGREE, len(pool.sums) // _FEWEST_BINS) if may_have_trend else 0
    changes = [*_steps(pool), *(_trend(pool, degree + 1) for degree in range(degrees))]
    evidence = [_evidence(pool, change) for change in changes]
    if max(evidence) > _REAL:
        return changes[int(np.argmax(evidence))]
    vast = [change for change in changes if _beyond_any_tail(pool, change.factor)]
    return min(vast, key=lambda change: _misfit(pool, change), default=None)


def _steps(pool: _Bins) -> list[_Change]:
    """Return the best step as the heavy events see it, and the best as the light ones do."""
    sums, squares = (
        np.array([values.cumsum()[:-1], values[::-1].cumsum()[-2::-1]]) for values in pool[1:]
    )
    levels, steps = squares / sums, []
    for gains in (squares * np.log(levels), -sums / levels * np.log(levels)):
        cut = int(gains.sum(axis=0).argmax())
        factor = np.repeat(levels[:, cut], [cut + 1, len(pool.sums) - cut - 1])
        steps.append(_Change(factor, numbers=1, cut=cut + 1))
    return steps


def _trend(pool: _Bins, degree: int) -> _Change:
    """Fit the exponential of a polynomial, such that sum w^2 - s sum w is 0 on average."""
    powers = np.vander((pool.places - pool.places.mean()) / np.ptp(pool.places), degree + 1)
    logs = np.log(pool.squares / pool.sums)
    target, events = logs, pool.events
    for _ in range(_TREND_STEPS):
        root = np.sqrt(events)
        fitted = powers @ np.linalg.lstsq(powers * root[:, None], target * root)[0]
        fitted, before = fitted.clip(logs.min(), logs.max()), target
        target, events = fitted + np.expm1(logs - fitted), pool.sums / np.exp(fitted)
        if np.abs(target - before).max() < _TREND_PRECISION:
            break
    return _Change(np.exp(fitted), numbers=degree)


def _scatter(pool: _Bins, factor: Floats) -> float:
    """Return the variance of sum w^2 - s sum w for each effective count, given s in each bin.

    It is 1 for exponential weights. Differences between neighbours do not see a slow change.
    """
    exposure = 1 / (1 / pool.sums[1:] + 1 / pool.sums[:-1])
    variances = np.diff(pool.squares / pool.sums - factor) ** 2 * exposure
    return float(np.average(variances, weights=np.minimum(exposure, _FULL_PAIR)))


def _evidence(pool: _Bins, change: _Change) -> float:
    """Return the chi-square of a change, allowing for a scatter that is itself an estimate."""
    gain = 2 * (pool.squares @ np.log(change.factor) - pool.sums @ (change.factor - 1))
    dof = len(pool.sums) - 1 - change.numbers
    ratio = max(float(gain), 0.0) / (_scatter(pool, change.factor) + 1e-20)
    short = change.cut is not None and min(change.cut, len(pool.sums) - change.cut) < _SHORT_RUN
    penalty = _FOR_SHORT_RUN if short else _PER_DEGREE * (change.numbers - 1)
    return float(dof * np.log1p(ratio / dof)) - penalty


def _beyond_any_tail(pool: _Bins, factor: Floats) -> bool:
    order = np.argsort(factor)
    events = pool.events[order].cumsum()
    if events[-1] < 2 * _EVENTS_TO_TELL:
        return False
    light, heavy = factor[order][
        np.searchsorted(events, [_EVENTS_TO_TELL, events[-1] - _EVENTS_TO_TELL])
    ]
    return bool(heavy > _BEYOND_ANY_TAIL * light)


def _misfit(pool: _Bins, change: _Change) -> float:
    """Return the chi-square of the bins' own ln s about a change, for exponential weights."""
    residuals = np.log(pool.squares / pool.sums / change.factor)
    return float(pool.events @ residuals**2) + _PER_DEGREE * change.numbers
