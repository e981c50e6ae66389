"""The profile likelihood of one parameter, on which intervals, tests and limits are built."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.special import chdtri

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.curvature.identifiability import generic_point
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.rays import Rays, linear_response
from bernhf.infer.profiling.settings import DISTINCT, WORTH_A_COVARIANCE
from bernhf.infer.toy_mc.toy_fitter import ToyFitter
from bernhf.model.rates import without_impossible_events

T = TypeVar("T")


@dataclass(frozen=True)
class Interval:
    """End points. `lower_end` and `upper_end` say what ended each side.

    That is "crossing" where the confidence level is reached, "bound", "edge" for the edge of the
    domain, or "none" if nothing does; then the end point is None. `error` is the larger error
    that finite toys leave on an end point. `fits` has all parameters at the value and the ends.
    """

    value: float
    lower: float | None
    upper: float | None
    lower_end: str
    upper_end: str
    method: str = "asymptotic"
    toys: int | None = None
    error: float | None = None
    fits: Floats | None = field(default=None, repr=False, compare=False)

    @property
    def length(self) -> float:
        """The distance between the ends, which is infinite if one is missing."""
        return np.inf if self.lower is None or self.upper is None else self.upper - self.lower


class FitProfile:
    """-2 ln L of a `fitter`, minimised over everything but the parameter at `index`.

    A deviance is infinite where the data are impossible or a yield is negative. Each fit is kept,
    and starts those at nearby values.
    """

    def __init__(self, fitter: Fitter, index: int) -> None:
        self.fitter, self.index = fitter, index
        self._fits: dict[float, tuple[Floats, float]] = {}
        self._expected: dict[float, FitProfile] = {}

    @property
    def fitted(self) -> float:
        """The parameter's value at the lowest point."""
        return float(self.fitter.valid_best_fit().values[self.index])

    @property
    def minimum(self) -> float:
        """The deviance at the lowest point."""
        return self.fitter.valid_best_fit().deviance

    @cached_property
    def _response(self) -> tuple[Floats, float]:
        """How all parameters follow this one near the minimum, and its error."""
        ((follow, variance),) = linear_response(self.fitter, [[self.index]])
        return follow[0], float(variance[0, 0] ** 0.5)

    @property
    def error(self) -> float:
        """The parameter's error from the curvature there, or else a rough size."""
        return self._response[1]

    @property
    def regular(self) -> bool:
        """Whether data with no signal would all be fitted by the same smooth model.

        That is not so if a signal's shape floats, or if alternative forms compete.
        """
        return not (self.fitter.signal_shape() or self.fitter.forms_compete)

    def local_minima(self, delta_twice_nll: float) -> list[float]:
        """Return the values at which there may be a minimum so near to the lowest."""
        others = self.fitter.minima_of_other_forms(self.index, self.minimum + delta_twice_nll)
        return [self.fitted, *others[:, self.index].tolist()]

    def at_best_forms(self) -> "FitProfile":
        """Return the profile whose model has the best of any alternative forms."""
        if (fitter := self.fitter.at_best_forms()) is self.fitter:
            return self
        name = self.fitter.model.parameters.names[self.index]
        return FitProfile(fitter, fitter.model.parameters.index(name))

    def _starts(self, values: list[float], *, many: bool) -> Floats:
        """Extrapolate from the nearest fit, along the line to the next nearest.

        A flat direction or a curved valley can make that far worse than the nearest fit itself,
        which is then the start. With `many` fits to come, the covariance gives a first line.
        """
        known = [self.fitter.valid_best_fit().values]
        known += [point for point, deviance in self._fits.values() if np.isfinite(deviance)]
        places, plain, extrapolated = np.array([point[self.index] for point in known]), [], []
        for value in values:
            distances = np.abs(places - value)
            nearest = distances.argmin()
            apart = np.abs(places - places[nearest]) > DISTINCT * distances[nearest]
            slope: Floats | float = 0.0
            if apart.any():
                other = np.where(apart, distances, np.inf).argmin()
                slope = (known[other] - known[nearest]) / (places[other] - places[nearest])
            elif many:
                slope = self._response[0]
            plain.append(known[nearest])
            extrapolated.append(known[nearest] + (value - places[nearest]) * slope)
        fitter, starts = self.fitter, np.array([extrapolated, plain])
        if fitter.model.is_linear or (starts[0] == starts[1]).all():
            return starts[0]
        starts = np.where(fitter.fixed, fitter.start, starts.clip(fitter.lower, fitter.upper))
        starts[:, :, self.index] = values
        ahead, behind = (fitter.model.deviances(x, fitter.data, fitter.fixed) for x in starts)
        return np.where((behind < ahead)[:, None], starts[1], starts[0])

    def deviance(self, values: Floats) -> Floats:
        """Return the profile at some values.

        Batches go outwards from the minimum, so that each starts from the fits of the last.
        """
        asked = np.asarray(values, dtype=float).tolist()
        if new := [value for value in dict.fromkeys(asked) if value not in self._fits]:
            fitted, size = self.fitted, self.fitter.model.batch_size(self.fitter.data)
            new.sort(key=lambda value: abs(value - fitted))
            for batch in (new[first : first + size] for first in range(0, len(new), size)):
                starts = self._starts(batch, many=len(new) > WORTH_A_COVARIANCE)
                fits = self.fitter.profile({self.index: batch}, starts)
                for value, point, deviance in zip(batch, fits.values, fits.deviance, strict=True):
                    self._fits[value] = point, float(deviance)
        return np.array([self._fits[value][1] for value in asked])

    def point(self, value: float) -> Floats:
        """Return all parameters, fitted with this one held at a value.

        With no signal, an event is impossible where only the signal has a yield. As a background
        there goes to 0, such events cease to affect the fit, so they are left out of it.
        """
        if np.isfinite(self.deviance(np.array([value]))[0]):
            return self._fits[value][0]
        fitter = self.fitter.holding({self.index: value})
        anywhere = generic_point(fitter, fitter.start)
        possible = replace(
            fitter, data=without_impossible_events(fitter.model, anywhere, fitter.data)
        )
        if not possible.best.converged:
            name, why = fitter.model.parameters.names[self.index], fitter.failure(np.inf)
            raise ResultError(f"the fit with {name} = {value:g} failed: {why}")
        return possible.best.values

    def interval(self, cl: float) -> Interval:
        """Return the span within which the profile rises by less than a chi-square quantile."""
        return profile_intervals(self.fitter, [self.index], cl)[0]

    def bounded(self, lower: float, upper: float) -> "FitProfile":
        """Return the profile with other bounds on the parameter."""
        if (lower, upper) == (self.fitter.lower[self.index], self.fitter.upper[self.index]):
            return self
        return FitProfile(self.fitter.bounded(self.index, lower, upper), self.index)

    def holding(self, values: Mapping[str, float]) -> "FitProfile":
        """Return the profile with some other parameters fixed."""
        places = self.fitter.model.parameters.positions
        held = {places[name]: value for name, value in values.items() if name in places}
        return FitProfile(self.fitter.holding(held), self.index)

    def asimov(self, value: float) -> "FitProfile":
        """Return the profile of the expected data at `point(value)`."""
        if value in self._expected:
            return self._expected[value]
        truth = self.point(value)
        fitter = replace(self.fitter, data=self.fitter.expected_data(truth), start=truth)
        fitter.best = fitter.refit(truth).member(0)
        self._expected[value] = expected = FitProfile(fitter, self.index)
        if not fitter.model.forms.free:  # a smaller form may be lower, by its penalty
            expected._fits[value] = truth, fitter.valid_best_fit().deviance
        return expected

    def until_minimum_is_stable(self, work: Callable[[], T]) -> T:
        """Run something that profiles, again and again until the lowest point stays put."""
        return self.fitter.until_minimum_is_stable(work)

    def toy_fitter(self, values: Sequence[float], *, only_above_fit: bool = False) -> ToyFitter:
        """Return a picklable function that profiles a batch of toys at some values.

        With `only_above_fit` it may leave the minimum in place of the profile below the fit.
        """
        best = self.fitter.valid_best_fit().values
        self.deviance(np.array(values))
        starts = None
        if self.fitter.signal_shape() or self.fitter.model.functions:
            starts = np.array([self._fits[value][0] for value in values])
        return ToyFitter(self.fitter, self.index, values, best, starts, only_above_fit)


def profile_intervals(fitter: Fitter, indices: list[int], cl: float) -> list[Interval]:
    """Return the intervals of several parameters of one model, whose fits share batches."""

    def work() -> list[Interval]:
        best, moves = fitter.valid_best_fit().values, []
        for follow, variance in linear_response(fitter, [[index] for index in indices]):
            moves += [sign * follow[0] * variance[0, 0] ** 0.5 for sign in (-1, 1)]
        held = np.repeat(indices, 2)
        rays = Rays(fitter, held[:, None], np.array(moves))
        roots = rays.crossings(np.full(len(held), chdtri(1, 1 - cl)))
        ends = best[held] + roots.t * np.array(moves)[np.arange(len(held)), held]
        bounds = np.column_stack([fitter.lower[indices], fitter.upper[indices]]).ravel()
        ends = np.where(roots.at_end & np.isfinite(ends), bounds, ends)
        why = np.select(
            [np.isinf(ends), roots.at_end, roots.at_edge], ["none", "bound", "edge"], "crossing"
        )
        points = [end if np.isfinite(end) else None for end in ends.tolist()]
        return [
            Interval(
                value=float(best[index]),
                lower=points[2 * k],
                upper=points[2 * k + 1],
                lower_end=str(why[2 * k]),
                upper_end=str(why[2 * k + 1]),
                fits=np.vstack([best, rays.last_fits[2 * k : 2 * k + 2]]),
            )
            for k, index in enumerate(indices)
        ]

    return fitter.until_minimum_is_stable(work)
