"""Feldman and Cousins' intervals (arXiv:physics/9711021): the values that a test does not reject.

The test orders data by the profile likelihood ratio t, with the fit kept within the parameter's
bounds. Its p-value comes from toys or, with many events, from a formula that allows for the bounds.

Toys are fitted at a few values around each end. Their t and their weights are smooth, and are
interpolated to a fine grid. The data's t is interpolated in the same way, so equal counts still
tie.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bernhf.arrays import Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.hypotests import settings
from bernhf.infer.hypotests.toy_ensemble import Ensemble, all_outcomes, error_from_shifts
from bernhf.infer.profiling.profile import FitProfile, Interval
from bernhf.infer.profiling.root_finding import crossings
from bernhf.infer.toy_mc.toy_run import ToySource

#: Where toys are drawn, in multiples of the tested value's distance from the best fit, and their
#: shares. The test has two tails: one lies at the fit, and the other as far beyond.
_SOURCES = {1.0: 0.4, 0.0: 0.15, 0.5: 0.15, 1.5: 0.15, 2.0: 0.15}
#: Each value is interpolated by a cubic through the nearest four at which toys are fitted.
_STENCIL = 4


class _End(NamedTuple):
    """One end of an interval, as `Interval` describes it."""

    value: float | None
    reason: str
    error: float = 0.0
    toys: int | None = None


def _bounds(profile: FitProfile) -> Floats:
    return np.array([profile.fitter.lower[profile.index], profile.fitter.upper[profile.index]])


def bounded_gaussian_interval(profile: FitProfile, wilks: Interval, cl: float) -> Interval:
    """Return the interval in the large-count limit, where t has the distribution of t-tilde.

    A fit that falls d errors from the tested value, onto a bound, has t = d^2. Past that, t grows
    only linearly, so a tail has the probability Phi(-(t + d^2) / 2d) (arXiv:1007.1727, 3.4).
    """
    sigma, bounds = profile.asimov(profile.fitted).error, _bounds(profile)
    signs, target = np.array([-1.0, 1.0]), -ndtri((1 - cl) / 2)

    def excess(distance: Floats, which: Ints) -> Floats:
        values = profile.fitted + signs[which] * distance
        t = (profile.deviance(values) - profile.minimum).clip(0)[:, None]
        room = np.abs(values[:, None] - bounds) / sigma
        with np.errstate(all="ignore"):
            tails = np.where(t <= room**2, np.sqrt(t), (t + room**2) / (2 * room))
        return -ndtri(ndtr(-tails).sum(axis=1) / 2) - target

    reach = np.abs(bounds - profile.fitted)
    roots = crossings(excess, np.full(2, -target), np.full(2, target * sigma), reach)
    ends = np.where(roots.at_end, bounds, profile.fitted + signs * roots.t)
    reasons = np.select([roots.at_end, roots.at_edge], ["bound", "edge"], "crossing").tolist()
    if np.isinf(ends).any():
        return wilks
    return replace(
        wilks,
        lower=float(ends[0]),
        upper=float(ends[1]),
        lower_end=reasons[0],
        upper_end=reasons[1],
        method="asymptotic with bounds",
    )


def _interpolated(at_nodes: Floats, nodes: Floats, place: float) -> Floats:
    """Interpolate (rows, nodes) to one place. A row that is infinite near it takes the nearest."""
    first = np.clip(np.searchsorted(nodes, place) - _STENCIL // 2, 0, max(len(nodes) - _STENCIL, 0))
    near, known = nodes[first : first + _STENCIL], at_nodes[:, first : first + _STENCIL]
    same = np.eye(len(near))
    weights = np.where(same, 1, (place - near) / (near[:, None] - near + same)).prod(axis=1)
    with np.errstate(invalid="ignore"):
        smooth = known @ weights
    return np.where(np.isfinite(smooth), smooth, known[:, np.abs(near - place).argmin()])


class _Window:
    """The test of a range of `distances` from the best fit, on one side, by one set of toys.

    It stops short of any values that lie outside the domain, and is then `cut_short`.
    """

    def __init__(self, side: "_Side", low: float, high: float) -> None:
        profile, self._alpha = side.profile, side.alpha
        sources = side.sources((low + high) / 2)
        n_nodes, n_tested = side.grid(sources)
        distances = np.linspace(low, high, n_tested)
        self.step = (high - low) / (n_tested - 1)
        observed = (profile.deviance(side.values(distances)) - profile.minimum).clip(0)
        inside = np.logical_and.accumulate(np.isfinite(observed))
        self.distances, self.cut_short = distances[inside], not inside.all()
        if not inside.any():
            return
        # In the data's own root of t, that of every toy is smooth, even where a yield nears 0.
        self._places = (
            np.maximum.accumulate(np.sqrt(observed[inside])) + self.distances / side.length
        )
        wanted = np.interp(-np.cos(np.linspace(0, np.pi, n_nodes)), [-1, 1], self._places[[0, -1]])
        chosen = np.unique(np.abs(self._places[:, None] - wanted).argmin(axis=0))
        self._nodes, self._observed = self._places[chosen], observed[None, chosen]
        tested = side.values(self.distances[chosen]).tolist()
        truths = [profile.point(value) for value in tested]
        self.ensemble = Ensemble(
            profile, tested=tested, truths=truths, sources=sources, toys=side.toys
        )

    def ends(self) -> tuple[float, Floats]:
        """Return the farthest accepted distance, and that again with p moved by its errors.

        If nothing is accepted, that is a step short of the window.
        """
        ensemble, tails = self.ensemble, []
        for place in self._places:
            statistics, observed, log_weights = (
                _interpolated(at_nodes, self._nodes, place)
                for at_nodes in (ensemble.ratio, self._observed, ensemble.log_weights)
            )
            tails.append(ensemble.tail(statistics, observed[0], log_weights))
        p, errors = np.array([(tail.p, tail.p * tail.relative_error) for tail in tails]).T
        p[self.distances == 0] = 1
        shifted = [self._last_accepted(p + shift * errors) for shift in settings.SHIFTS]
        return self._last_accepted(p), np.array(shifted)

    def _last_accepted(self, p: Floats) -> float:
        if not len(accepted := np.flatnonzero(p > self._alpha)):
            return float(self.distances[0] - self.step)
        if (last := accepted[-1]) == len(p) - 1:
            return float(self.distances[-1])
        return float(np.interp(self._alpha, p[[last + 1, last]], self.distances[[last + 1, last]]))


class _Side:
    """The search for one end. Distances are from the best fit, in the direction of `sign`."""

    def __init__(
        self, profile: FitProfile, sign: int, length: float, cl: float, toys: int | None
    ) -> None:
        self.profile, self.sign, self.length, self.toys = profile, sign, length, toys
        self.alpha = 1 - cl
        self.bound = float(_bounds(profile)[(sign + 1) // 2])
        self.reach = abs(self.bound - profile.fitted)

    def values(self, distances: Floats) -> Floats:
        """Return the parameter's values at some distances."""
        moved = self.profile.fitted + self.sign * distances
        return np.where(distances >= self.reach, self.bound, moved)

    def sources(self, distance: float) -> list[ToySource]:
        """Return where to draw the toys that test values near a distance."""
        values = self.values(distance * np.array(list(_SOURCES)))
        possible = np.isfinite(self.profile.deviance(values))
        return [
            ToySource(self.profile.point(value), share)
            for value, share, ok in zip(values.tolist(), _SOURCES.values(), possible, strict=True)
            if ok
        ]

    def grid(self, sources: list[ToySource]) -> tuple[int, int]:
        """Return at how many values toys are fitted, and how many are tested."""
        fitter, points = self.profile.fitter, np.array([source.point for source in sources])
        if fitter.settings.backend == "pyhf":
            return settings.GRID_IF_COSTLY
        if self.toys is None and all_outcomes(fitter.model, points) is not None:
            return settings.GRID_IF_EXACT
        cheap = fitter.model.batch_size(fitter.data) >= settings.CHEAP_PIECE
        return settings.GRID_IF_CHEAP if cheap else settings.GRID_IF_COSTLY

    def end(self, guess: float) -> _End:
        """Find the farthest value that is accepted, moving a window until that lies well inside."""
        if self.reach <= 0:
            return _End(self.bound, "bound")
        undecided = 0.0  # the farthest distance that toys have left in doubt
        for attempt in range(settings.MOST_ROUNDS):
            low = max(min(guess, self.reach) - settings.WINDOW_INSIDE * self.length, 0)
            high = min(max(guess + settings.WINDOW_OUTSIDE * self.length, undecided), self.reach)
            window = _Window(self, low, high)
            if not len(window.distances):
                guess = low - settings.WINDOW_INSIDE * self.length
                continue
            # Later windows need no margin, so that noise cannot keep them moving.
            margin = settings.WINDOW_MARGIN * self.length * (attempt < settings.MOST_ROUNDS // 4)
            is_last = window.cut_short or high >= self.reach
            distance, shifted = self._measure(window, np.inf if is_last else high - margin)
            if distance < low:
                guess, undecided = low - settings.WINDOW_INSIDE * self.length / 2, shifted.max()
            elif distance >= high - margin and not is_last:
                guess, self.length = distance + margin / 2, max(self.length, distance)
            else:
                return self._described(window, distance, shifted)
        raise ResultError("the toys accept values ever further from the fit. Use --toys 0")

    def _measure(self, window: _Window, farthest: float) -> tuple[float, Floats]:
        """Draw toys until the end is precise, or is seen to be too near or too far."""
        ends: tuple[float, Floats] | None = None

        def misplaced() -> bool:
            nonlocal ends
            ends = window.ends()
            return not window.distances[0] <= ends[0] < farthest

        def done() -> bool:
            if misplaced():
                return True
            assert ends is not None
            distance, shifted = ends
            wanted = settings.INTERVAL_PRECISION * max(self.length, distance)
            return bool(error_from_shifts(np.array(distance), shifted) <= wanted)

        window.ensemble.grow(min(self.toys or settings.PILOT_TOYS, settings.PILOT_TOYS))
        if not misplaced() and not window.ensemble.exact:
            window.ensemble.grow_until(done, self.toys, first=2 * settings.PILOT_TOYS)
            if self.toys:
                ends = window.ends()
        assert ends is not None
        return ends

    def _described(self, window: _Window, distance: float, shifted: Floats) -> _End:
        toys, error = window.ensemble.size, float(error_from_shifts(np.array(distance), shifted))
        if distance >= self.reach:
            return _End(self.bound, "bound", error, toys)
        at_edge = window.cut_short and distance >= window.distances[-1]
        if toys:  # a jump of the p-value may lie anywhere within a step
            error = float(np.hypot(error, window.step / 3))
        else:
            low, high = (
                max(distance - 2 * window.step, 0),
                min(distance + 2 * window.step, self.reach),
            )
            window = _Window(self, low, high)
            if window.ensemble.exact:
                distance = window.ends()[0]
                at_edge = window.cut_short and distance >= window.distances[-1]
        value = float(self.values(np.array(distance)))
        return _End(value, "edge" if at_edge else "crossing", error, toys)


def toy_interval(profile: FitProfile, wilks: Interval, cl: float, toys: int | None) -> Interval:
    """Return the interval from toys. The `wilks` interval says where to look for its ends."""
    arms = [None if end is None else abs(end - wilks.value) for end in (wilks.lower, wilks.upper)]
    length = sum(arm or 0 for arm in arms) or profile.error
    lower, upper = (
        _End(None, "none") if arm is None else _Side(profile, sign, length, cl, toys).end(arm)
        for sign, arm in zip((-1, 1), arms, strict=True)
    )
    drawn = max(lower.toys or 0, upper.toys or 0) or None
    return replace(
        wilks,
        lower=lower.value,
        upper=upper.value,
        lower_end=lower.reason,
        upper_end=upper.reason,
        method="toys" if drawn else "exact",
        toys=drawn,
        error=max(lower.error, upper.error),
    )
