"""The global p-value of a scan: how often no signal gives so high a q0 at any of its points.

Each toy is scanned over every point, but few of those need a fit. The log-likelihood ratio of a
small signal against none is linear in the data, and standardised it predicts sqrt(q0). Fits of
some toys at all points measure by how much that can fall short, and only the points that could
then matter are fitted.

Beyond the reach of toys, the tail follows from the mean number of upcrossings between neighbouring
points. For two standard normals at an angle a, the first is below z and the second above it with
the probability 2 T(z, tan(a/2)), where T is Owen's function. For a fine scan that is Gross and
Vitells' formula, and for a coarse one it counts each point as a separate trial. Over a sparse
background the tail is not smooth, and toys with an injected signal measure it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import owens_t

from bernhf.arrays import Bools, Floats
from bernhf.infer.discovery.injected_toys import Injections, needs_injections, with_signals
from bernhf.infer.discovery.look_elsewhere import (
    IN_REACH,
    GlobalP,
    default_toys,
    log_any_excess,
    tail_from_injections,
    tail_from_toys,
)
from bernhf.infer.profiling.profile import Profile, ToyProfiles
from bernhf.infer.toy_mc.toy_engine import run_toys
from bernhf.model import Data, Model
from bernhf.model.data import stacked, take
from bernhf.model.model import translated
from bernhf.model.rates import LogLikelihoods, poisson_means

#: The small signal, in errors of the POI. That is about the size of the excesses that matter.
_PROBE = 2.0

#: The toys that are fitted at every point make about this many pairs, and are at least so many.
_PILOT_PAIRS, _FEWEST_PILOT_TOYS = 2000, 20

#: The prediction is trusted to this multiple of its worst shortfall in the pilot, plus this much.
_SAFETY_FACTOR, _SAFETY_TERM = 1.5, 0.15

#: Toys are resolved down to the level that the formula expects this many times `IN_REACH` to pass.
_SPARE = 4

#: Fits with no signal whose deviances agree to this are the same fit.
_SAME_NULL = 1e-3


class _Point:
    """One point of a scan: its prediction of sqrt(q0), and its real fits."""

    def __init__(self, profile: Profile, source: Model) -> None:
        expected = profile.asimov(0.0)
        self.source, self.model = source, expected.fitter.model
        points = np.array([expected.point(0.0), expected.point(_PROBE * expected.error)])
        self.poi, self.without_signal, self.probe = expected.index, points[0], points[1]
        self._log_likelihoods = LogLikelihoods(self.model, points)
        #: The expected data without the small signal and with it, as the source model has them.
        self.null, self.signal = (
            translated(self.model.asimov(point), self.model, source) for point in points
        )
        self.mean, raised = (float(self.log_ratio(data)[0]) for data in (self.null, self.signal))
        self.width = max(raised - self.mean, 1e-100) ** 0.5
        self.null_deviance = float(profile.deviance(np.zeros(1))[0])
        self._fitted_model = profile.fitter.model
        self._fit: Callable[[Data], ToyProfiles] = profile.toy_fitter([0.0])

    def log_ratio(self, toys: Data) -> Floats:
        """Return ln L with the small signal over ln L without. It is huge if that is impossible."""
        without, with_signal = self._log_likelihoods(translated(toys, self.source, self.model)).T
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(with_signal - without, nan=1e100, posinf=1e100, neginf=-1e100)

    def predicted_z(self, toys: Data) -> Floats:
        return (self.log_ratio(toys) - self.mean) / self.width

    def q0(self, toys: Data) -> Floats:
        """Return q0 from fits, or NaN where one failed."""
        found = self._fit(translated(toys, self.source, self._fitted_model))
        with np.errstate(invalid="ignore"):
            return np.where(found.converged, (found.deviance[:, 0] - found.minimum).clip(0), np.nan)


def _angles(points: Sequence[_Point]) -> Floats:
    """Return the angles between neighbours: along the shortest tree that joins all the points.

    A log ratio's covariance with another is how much its mean rises under the other's signal.
    """
    signals, nulls = stacked([p.signal for p in points]), stacked([p.null for p in points])
    rise = np.array([point.log_ratio(signals) - point.log_ratio(nulls) for point in points])
    widths = np.array([point.width for point in points])
    between = np.arccos(((rise + rise.T) / 2 / np.outer(widths, widths)).clip(-1, 1))
    distance, joined, angles = between[0].copy(), np.arange(len(points)) == 0, []
    while not joined.all():  # Prim's algorithm
        nearest = np.where(joined, np.inf, distance).argmin()
        angles.append(distance[nearest])
        joined[nearest], distance = True, np.minimum(distance, between[nearest])
    return np.array(angles)


def _log_tail(angles: Floats, q0: float) -> float:
    """Return ln of the chance of a q0 this high at the first point, or after any upcrossing."""
    z = min(q0**0.5, 30.0)  # further out T underflows, and its ratio to the Gaussian has settled
    upcrossings = 2 * owens_t(z, np.tan(angles / 2)).sum()
    with np.errstate(divide="ignore"):
        return log_any_excess(np.log(upcrossings) - (q0 - z**2) / 2, q0**0.5)


def _fit_pairs(points: Sequence[_Point], toys: Data, wanted: Bools, q0: Floats) -> None:
    """Fill in q0, (toys, points), where it is wanted."""
    for k in np.flatnonzero(wanted.any(axis=0)).tolist():
        which = np.flatnonzero(wanted[:, k])
        q0[which, k] = points[k].q0(take(toys, which))


def _shortfalls(points: Sequence[_Point], toys: Data) -> dict[str, Any]:
    """Return the most by which each toy's prediction falls short of an excess."""
    predicted = np.column_stack([point.predicted_z(toys) for point in points])
    z = np.sqrt(np.column_stack([point.q0(toys) for point in points]))
    return {"shortfall": np.where(z > 0, z - predicted, 0).max(axis=1)}


def _highest_q0(
    points: Sequence[_Point], margin: float, level: float, observed: float, toys: Data
) -> dict[str, Any]:
    """Return each toy's highest q0. It is exact from level^2 up to the `observed` one."""
    possible = np.column_stack([point.predicted_z(toys) for point in points]) + margin
    q0 = np.zeros(possible.shape)
    first = (possible == possible.max(axis=1, keepdims=True)) & (possible >= level)
    _fit_pairs(points, toys, first, q0)
    beyond_data = q0.max(axis=1, keepdims=True) >= observed
    to_beat = np.fmax(np.sqrt(q0.max(axis=1, keepdims=True)), level)
    _fit_pairs(points, toys, ~first & (possible >= to_beat) & ~beyond_data, q0)
    return {"q0": np.nan_to_num(q0.max(axis=1)), "converged": ~np.isnan(q0).any(axis=1)}


def _injections(points: Sequence[_Point], reference: Profile, q0: float) -> list[Injections]:
    """Return signals at every point, or none unless they are needed.

    Their weights hold only if each point's fit with no signal is the reference's. With a
    spurious-signal term it is not.
    """
    (null_deviance,) = reference.deviance(np.zeros(1))
    if any(abs(point.null_deviance - null_deviance) > _SAME_NULL for point in points):
        return []
    injections, sparse = [], False
    for point in points:
        without, poi = point.without_signal, point.poi
        both = np.array([without, without])
        both[1, poi] = point.probe[poi]
        background, raised = poisson_means(point.model, both, point.model.data)[:, None]
        yields = (raised - background).clip(0) / point.probe[poi], background
        sparse |= needs_injections(*yields, q0)
        if len(injected := with_signals(without[None], poi, *yields, q0)):
            injections.append(Injections(point.model, without, injected))
    return injections if sparse else []


def scan_p_value(
    profiles: Sequence[Profile], q0: float, toys: int | None, formula_holds: bool
) -> GlobalP:
    """Return the p-value of the highest q0 among some profiles, whose POI is at least 0.

    Toys come from the fit with no signal. Where that differs between points, as it does with a
    spurious-signal term, they come from the one that such a term helps least.
    """
    reference = max(profiles, key=lambda profile: profile.deviance(np.zeros(1))[0])
    fitter, null = reference.fitter, reference.point(0.0)
    points = [_Point(profile, fitter.model) for profile in profiles]
    log_tail = partial(_log_tail, _angles(points))
    if toys is None:
        toys = default_toys(log_tail(q0), formula_holds) if q0 else 0
    if not toys:
        return GlobalP(log_tail(q0), log_tail(q0))

    pilot = min(max(_PILOT_PAIRS // len(points), _FEWEST_PILOT_TOYS), toys)
    found = run_toys(fitter, null, pilot, partial(_shortfalls, points), [1], "trial toys")
    margin = _SAFETY_FACTOR * max(found["shortfall"].max(), 0) + _SAFETY_TERM

    levels = np.linspace(0, q0**0.5, 100)
    passed_often = [toys * np.exp(log_tail(z**2)) >= _SPARE * IN_REACH for z in levels]
    level = float(levels[passed_often].max(initial=0))
    while True:
        work = partial(_highest_q0, points, margin, level, q0)
        drawn = run_toys(fitter, null, toys, work, label="global toys")
        if level <= 0 or (drawn["q0"] >= level**2).sum() >= min(IN_REACH, 1 + toys // 5):
            break
        level = max(level - 1, 0)  # the formula overrates the tail, as it does with few events
    tail = tail_from_toys(drawn["q0"], drawn["converged"], q0, log_tail)
    if not tail.extrapolated:
        return tail
    injections = _injections(points, reference, q0)
    return tail_from_injections(tail, fitter, injections, work, q0, toys)
