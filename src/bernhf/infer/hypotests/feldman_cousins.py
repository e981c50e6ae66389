"""Feldman and Cousins' intervals (arXiv:physics/9711021): the values that a test does not reject.

The test orders data by the profile likelihood ratio t, with the fit kept within the parameter's
bounds. Its p-value comes from toys or, with many events, from a formula that allows for the bounds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bernhf.arrays import Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.hypotests.toy_ensemble import FIRST_TOYS, MOST_TOYS, Ensemble, ToySource, at_least
from bernhf.infer.profiling.profile import Interval, Profile
from bernhf.infer.profiling.root_finding import crossings

#: Default toys go on until an end has this error, relative to the interval's length.
_PRECISION = 0.02

#: How many values one round tests. With few counts the p-value is a sawtooth, whose outermost
#: tooth only a fine grid finds. A model is cheap if its toys come in batches of at least this size.
_VALUES_IF_EXACT, _VALUES_IF_CHEAP, _VALUES_IF_COSTLY = 401, 33, 5
_CHEAP_BATCH = 4000

_RESOLUTION_IF_EXACT = 1e-4
_MOST_ROUNDS = 30


class _End(NamedTuple):
    """One end of an interval, as `Interval` describes it."""

    value: float | None
    reason: str
    error: float = 0.0
    toys: int | None = None


def _bounds(profile: Profile) -> Floats:
    return np.array([profile.fitter.lower[profile.index], profile.fitter.upper[profile.index]])


def bounded_gaussian_interval(profile: Profile, wilks: Interval, cl: float) -> Interval:
    """Return the interval in the large-count limit, where t has the distribution of t-tilde.

    A fit that falls d errors from the tested value, onto a bound, has t = d^2. Past that, t grows
    only linearly, so a tail has the probability Phi(-(t + d^2) / 2d) (arXiv:1007.1727, 3.4).
    """
    sigma, bounds, target = (
        profile.asimov(profile.fitted).error,
        _bounds(profile),
        -ndtri((1 - cl) / 2),
    )
    signs = np.array([-1.0, 1.0])

    def excess(distance: Floats, which: Ints) -> Floats:
        values = profile.fitted + signs[which] * distance
        t = (profile.deviance(values) - profile.minimum).clip(0)[:, None]
        room = np.abs(values[:, None] - bounds) / sigma
        with np.errstate(all="ignore"):
            tails = np.where(t <= room**2, np.sqrt(t), (t + room**2) / (2 * room))
        return -ndtri(ndtr(-tails).sum(axis=1) / 2) - target

    reach = np.abs(bounds - profile.fitted)
    found = crossings(excess, np.full(2, -target), np.full(2, target * sigma), reach)
    ends = np.where(found.at_end, bounds, profile.fitted + signs * found.t)
    reasons = np.select([found.at_end, found.at_edge], ["bound", "edge"], "crossing").tolist()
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


class _Side:
    """The search for one end. Distances are from the best fit, in the direction of `sign`."""

    def __init__(
        self, profile: Profile, sign: int, length: float, cl: float, toys: int | None
    ) -> None:
        self.profile, self.sign, self.length, self.toys = profile, sign, length, toys
        self.alpha = 1 - cl
        self.bound = float(_bounds(profile)[(sign + 1) // 2])
        self.reach = abs(self.bound - profile.fitted)
        fitter = profile.fitter
        cheap = (
            fitter.model.batch_size(fitter.data) >= _CHEAP_BATCH
            and fitter.settings.backend != "pyhf"
        )
        self.n_values = _VALUES_IF_CHEAP if cheap else _VALUES_IF_COSTLY

    def _values(self, distances: Floats) -> Floats:
        moved = self.profile.fitted + self.sign * distances
        return np.where(distances >= self.reach, self.bound, moved)

    def _sources(self, centre: float) -> list[ToySource]:
        """Draw at the likely end, and in both tails of its test: at the fit, and as far beyond."""
        values = self._values(centre * np.array([1, 0.5, 1.5, 2]))
        possible = np.isfinite(self.profile.deviance(values))
        shares = np.array([0.4, 0.15, 0.15, 0.15])[possible]
        points = map(self.profile.point, values[possible].tolist())
        best = self.profile.fitter.valid_best_fit().values
        return [*map(ToySource, points, shares), ToySource(best, 0.15)]

    def _test(
        self, distances: Floats, sources: list[ToySource], size: int
    ) -> tuple[Floats, Floats, Ensemble]:
        """Return the p-values and their errors. A value outside the domain has p = 0."""
        profile, values = self.profile, self._values(distances)
        observed = (profile.deviance(values) - profile.minimum).clip(0)
        inside = np.flatnonzero(np.isfinite(observed))
        tested = values[inside].tolist() or [profile.fitted]
        truths = [profile.point(value) for value in tested]
        ensemble = Ensemble(profile, tested=tested, truths=truths, sources=sources, toys=self.toys)
        ensemble.grow(size)
        p, errors = np.zeros((2, len(values)))
        for k, place in enumerate(inside):
            beyond = at_least(ensemble.ratio[:, k], observed[place])
            p[place], errors[place] = ensemble.probability(beyond, k)
        return p, errors, ensemble

    def _error(self, bracket: Floats, p: Floats, errors: Floats) -> float:
        """Carry the p-value's error to the end point, by its slope, or a Gaussian's if less."""
        z = -ndtri(self.alpha / 2)
        gaussian = 2 * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * 2 * z / self.length
        slope = np.clip(np.ptp(p) / np.ptp(bracket), gaussian / 4, gaussian)
        return float(errors.max() / slope)

    def end(self, guess: float) -> _End:
        """Find the farthest value that is accepted: bracket it, then test within the bracket."""
        if self.reach <= 0:
            return _End(self.bound, "bound")
        size, centre = self.toys or FIRST_TOYS, max(guess, 0.05 * self.length)
        low, high = max(centre - 0.25 * self.length, 0), centre + 0.35 * self.length
        # Each window has its own toys. What an earlier one decided stands, so none is revisited.
        known_inside, known_outside = 0.0, np.inf
        for _ in range(_MOST_ROUNDS):
            distances = np.unique(np.linspace(low, min(high, self.reach), self.n_values))
            sources = self._sources(float(distances.mean()))
            p, errors, ensemble = self._test(distances, sources, size)
            if ensemble.exact and self.n_values < _VALUES_IF_EXACT:
                self.n_values = _VALUES_IF_EXACT
                continue
            p = np.where(distances <= known_inside, p.clip(min=self.alpha + 1e-9), p)
            p = np.where(distances >= known_outside, p.clip(max=self.alpha), p)
            accepted, width = np.flatnonzero(p > self.alpha), high - low
            if not len(accepted):
                known_outside = high = low
                low = max(low - width, known_inside)
            elif distances[accepted[-1]] >= self.reach:
                return _End(self.bound, "bound", toys=ensemble.size)
            elif accepted[-1] == len(distances) - 1:
                known_inside = low = high
                high = min(high + 1.5 * width, known_outside)
            else:
                last = slice(accepted[-1], accepted[-1] + 2)
                error = self._error(distances[last], p[last], errors[last])
                # Any tooth that is within its error of the level might be the outermost.
                undecided = distances[np.abs(p - self.alpha) < 1.5 * errors]
                error = max(error, np.abs(undecided - distances[last].mean()).max(initial=0) / 3)
                precise = error <= _PRECISION * max(self.length, distances[last.start])
                if precise or self.toys or size >= MOST_TOYS:
                    return self._refine(distances[last], p[last], sources, size, error)
                size *= 2
        raise ResultError("the toys accept values ever further from the fit. Use --toys 0")

    def _refine(
        self, bracket: Floats, p: Floats, sources: list[ToySource], size: int, error: float
    ) -> _End:
        """Narrow a bracket with the same toys, until it is but a few times their error."""
        toys = size if error else None
        while np.ptp(bracket) > max(5 * error, _RESOLUTION_IF_EXACT * self.length):
            distances = np.linspace(bracket[0], bracket[1], self.n_values)
            inner, _, ensemble = self._test(distances[1:-1], sources, size)
            p, toys = np.concatenate([p[:1], inner, p[1:]]), ensemble.size
            last = np.append(0, np.flatnonzero(p > self.alpha))[-1]
            bracket, p = distances[last : last + 2], p[last : last + 2]
        value = float(self._values(np.interp([self.alpha], p[::-1], bracket[::-1]))[0])
        outside = np.isinf(self.profile.deviance(self._values(bracket[1:]))[0])
        return _End(
            value, "edge" if outside and bracket[1] < self.reach else "crossing", error, toys
        )


def toy_interval(profile: Profile, wilks: Interval, cl: float, toys: int | None) -> Interval:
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
