"""The range of a scan: a list of points, each with a model of its own.

Each toy is scanned over every point, but few of those need a fit. The log-likelihood ratio of a
small signal against none is linear in the data, and standardised it predicts sqrt(q0). Fits of
some toys at all points measure by how much that can fall short, and only the points that could
then matter are fitted.

Beyond the reach of toys, the tail follows from the mean number of upcrossings between neighbouring
points. For two standard normals at an angle a, the first is below z and the second above it with
the probability 2 T(z, tan(a/2)), where T is Owen's function. For a fine scan that is Gross and
Vitells' formula, and for a coarse one it counts each point as a separate trial.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import owens_t

from bernhf.arrays import Bools, Floats
from bernhf.infer.discovery import settings
from bernhf.infer.discovery.global_p_value import log_any_excess, toys_in_reach
from bernhf.infer.discovery.injected_toys import Injections, needs_injections, with_signals
from bernhf.infer.options import Settings
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.toy_mc.toy_run import Columns, ToyRun
from bernhf.model import Data, Model
from bernhf.model.data import stacked, take
from bernhf.model.model import translated
from bernhf.model.rates import LogLikelihoods, poisson_means

_TRIAL_STREAM = [1, 0]


class ScanPoint:
    """What the global p-value needs of one point's profile, whose POI is at least 0.

    That is a prediction of sqrt(q0) and the real fits, for toys of any `source` model with the same
    bins. It can be made on a worker, beside the point's own tests, and be sent back.
    """

    def __init__(self, profile: FitProfile) -> None:
        expected = profile.asimov(0.0)
        self.fitter, self.null_fit = profile.fitter, profile.point(0.0)
        self.null_deviance = float(profile.deviance(np.zeros(1))[0])
        self.regular = profile.regular
        #: The model that predicts, and its parameters without a small signal and with it.
        self.model = expected.fitter.model
        self.without_signal = expected.point(0.0)
        self.probe = expected.point(settings.PROBE * expected.error)
        self._log_likelihoods = LogLikelihoods(
            self.model, np.array([self.without_signal, self.probe])
        )
        #: The expected data at those two.
        self.null, self.signal = (
            self.model.asimov(self.without_signal),
            self.model.asimov(self.probe),
        )
        self._mean, raised = (
            self.log_ratio(data, self.model)[0] for data in (self.null, self.signal)
        )
        self.width = max(raised - self._mean, 1e-100) ** 0.5
        self._fit = profile.toy_fitter([0.0])

    def log_ratio(self, toys: Data, source: Model) -> Floats:
        """Return ln L with the small signal over ln L without. It is huge if that is impossible."""
        without, with_signal = self._log_likelihoods(translated(toys, source, self.model)).T
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(with_signal - without, nan=1e100, posinf=1e100, neginf=-1e100)

    def predicted_z(self, toys: Data, source: Model) -> Floats:
        """Return what sqrt(q0) is likely to be, with no fit."""
        return (self.log_ratio(toys, source) - self._mean) / self.width

    def q0(self, toys: Data, source: Model) -> Floats:
        """Return q0 from fits, or NaN where one failed."""
        return self._fit(translated(toys, source, self.fitter.model)).ratio[:, 0]


def _angles(points: Sequence[ScanPoint], source: Model) -> Floats:
    """Return the angles between neighbours: along the shortest tree that joins all the points.

    A log ratio's covariance with another is how much its mean rises under the other's signal.
    """
    signals = stacked([translated(point.signal, point.model, source) for point in points])
    nulls = stacked([translated(point.null, point.model, source) for point in points])
    rise = np.array([p.log_ratio(signals, source) - p.log_ratio(nulls, source) for p in points])
    widths = np.array([point.width for point in points])
    between = np.arccos(((rise + rise.T) / 2 / np.outer(widths, widths)).clip(-1, 1))
    distance, joined, angles = between[0].copy(), np.arange(len(points)) == 0, []
    while not joined.all():  # Prim's algorithm
        nearest = np.where(joined, np.inf, distance).argmin()
        angles.append(distance[nearest])
        joined[nearest], distance = True, np.minimum(distance, between[nearest])
    return np.array(angles)


def _shortfalls(points: Sequence[ScanPoint], source: Model, toys: Data) -> Columns:
    """Return the most by which each toy's prediction falls short of an excess."""
    predicted = np.column_stack([point.predicted_z(toys, source) for point in points])
    z = np.sqrt(np.column_stack([point.q0(toys, source) for point in points]))
    return {"shortfall": np.where(z > 0, z - predicted, 0).max(axis=1)}


def _highest_q0(
    points: Sequence[ScanPoint],
    source: Model,
    margin: float,
    level: float,
    observed: float,
    toys: Data,
) -> Columns:
    """Return each toy's highest q0. It is exact from level^2 up to the `observed` one."""
    possible = np.column_stack([point.predicted_z(toys, source) for point in points]) + margin
    q0 = np.zeros(possible.shape)

    def fit(wanted: Bools) -> None:
        for k in np.flatnonzero(wanted.any(axis=0)).tolist():
            which = np.flatnonzero(wanted[:, k])
            q0[which, k] = points[k].q0(take(toys, which), source)

    likeliest = (possible == possible.max(axis=1, keepdims=True)) & (possible >= level)
    fit(likeliest)
    beyond_data = q0.max(axis=1, keepdims=True) >= observed
    to_beat = np.fmax(np.sqrt(q0.max(axis=1, keepdims=True)), level)
    fit(~likeliest & (possible >= to_beat) & ~beyond_data)
    return {"statistic": q0.max(axis=1)}


class ScanRange:
    """The `SearchRange` of some points. Its toys run on the workers of `options`.

    They come from the fit with no signal. Where that differs between points, as it does with a
    spurious-signal term, they come from the one that such a term helps least.
    """

    def __init__(self, points: Sequence[ScanPoint], many_events: bool, options: Settings) -> None:
        self._points = points
        self._reference = reference = max(points, key=lambda point: point.null_deviance)
        self._fitter = replace(reference.fitter, settings=options)
        self._angles = _angles(points, self._fitter.model)
        self.formula_holds = many_events and all(point.regular for point in points)

    def log_tail(self, q0: float) -> float:
        """See `SearchRange`: an excess at the first point, or after any upcrossing."""
        z = min(q0**0.5, 30.0)  # further out T underflows, and its ratio to the Gaussian is steady
        upcrossings = 2 * owens_t(z, np.tan(self._angles / 2)).sum()
        with np.errstate(divide="ignore"):
            return log_any_excess(np.log(upcrossings) - (q0 - z**2) / 2, q0**0.5)

    def _margin(self, toys: int) -> float:
        """Return by how much a prediction of sqrt(q0) may fall short, from toys fitted in full."""
        size = max(settings.TRIAL_PAIRS // len(self._points), settings.FEWEST_TRIAL_TOYS)
        work = partial(_shortfalls, self._points, self._fitter.model)
        run = ToyRun(
            self._fitter, self._reference.null_fit, work, stream=_TRIAL_STREAM, label="trial toys"
        )
        worst = max(run.grow(min(size, toys))["shortfall"].max(), 0)
        return settings.SAFETY_FACTOR * float(worst) + settings.SAFETY_TERM

    def highest_q0(self, q0: float, toys: int) -> ToyRun:
        """See `SearchRange`. Toys that stay below a level that plenty of others pass get a 0."""
        margin, levels = self._margin(toys), np.linspace(0, q0**0.5, 100)
        passing = toys * np.exp([self.log_tail(z**2) for z in levels])
        level = float(levels[passing >= settings.SPARE * settings.IN_REACH].max(initial=0))
        while True:
            work = partial(_highest_q0, self._points, self._fitter.model, margin, level, q0)
            run = ToyRun(self._fitter, self._reference.null_fit, work, label="global toys")
            if (run.grow(toys)["statistic"] >= level**2).sum() >= toys_in_reach(toys) or level <= 0:
                return run
            level = max(level - 1, 0)  # the formula overrates the tail, as it does with few events

    def injections(self, q0: float) -> list[Injections]:
        """See `SearchRange`. There are some at every point.

        Their weights hold only if each point's fit with no signal is the reference's. With a
        spurious-signal term it is not.
        """
        lowest = min(point.null_deviance for point in self._points)
        if self._reference.null_deviance - lowest > settings.SAME_NULL:
            return []
        injections, sparse = [], False
        for point in self._points:
            model, without, poi = point.model, point.without_signal, point.model.poi_index()
            if poi not in model.strengths:
                return []
            both = np.array([without, without])
            both[1, poi] = point.probe[poi]
            background, raised = poisson_means(model, both, model.data)[:, None]
            size = model.strengths[poi].size_at(point.probe[poi])
            yields = (raised - background).clip(0) / size, background
            sparse |= needs_injections(*yields, q0)
            if len(injected := with_signals(model, without[None], *yields, q0)):
                injections.append(Injections(model, without, injected))
        return injections if sparse else []
