"""Confidence intervals from the profile likelihood ratio."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
from scipy.special import chdtri

from bernhf.infer.curvature.identifiability import flatness, generic_point
from bernhf.infer.hypotests import settings
from bernhf.infer.hypotests.claims import Claim, goodness_notes
from bernhf.infer.hypotests.feldman_cousins import bounded_gaussian_interval, toy_interval
from bernhf.infer.minimization.datasets import require_unblinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.turning_points import other_minima
from bernhf.infer.profiling.profile import FitProfile, Interval, profile_intervals
from bernhf.infer.profiling.rays import require_measurable
from bernhf.infer.toy_mc.formulae_or_toys import describe_method, needs_toys
from bernhf.infer.toy_mc.settings import FEWEST_FOR_INTERVALS, FEWEST_NEAR_A_BOUND
from bernhf.results import Cell, Table

_END_WORDS = {"bound": "ends at a bound", "edge": "ends where a yield is 0", "none": "has no end"}


@dataclass(frozen=True)
class AsymptoticIntervals:
    """What the chi-square quantile gives, under the names of `IntervalResult`."""

    parameters: dict[str, Interval]


@dataclass(frozen=True, repr=False)
class IntervalResult(Claim):
    """Intervals at one confidence level. Each of the `parameters` names its own `method` too.

    An interval spans all minima. `gaps` gives, by name, any ranges between them that are rejected.
    """

    cl: float
    parameters: dict[str, Interval]
    method: str
    asymptotic: AsymptoticIntervals
    gaps: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, cl: float, intervals: dict[str, Interval], asymptotic: dict[str, Interval]
    ) -> "IntervalResult":
        """Return the result, with the methods of its intervals gathered."""
        method = ", ".join(dict.fromkeys(one.method for one in intervals.values()))
        return cls(cl, intervals, method, AsymptoticIntervals(asymptotic))

    def tables(self) -> list[Table]:
        """Describe the intervals for people."""
        rows, notes = [], list(self.notes)
        for name, one in self.parameters.items():
            rows.append(_row(name, one))
            for lo, hi in self.gaps.get(name, ()):
                notes.append(f"{name} has two minima, and {lo:.5g} to {hi:.5g} is rejected too.")
            if one.method != "asymptotic":
                rows.append(_row(f"{name}, asymptotic", self.asymptotic.parameters[name]))
                method = describe_method(one.method, one.toys)
                error = f", with an error of {one.error:.2g} on its ends" if one.toys else ""
                notes.append(f"{name}: Feldman and Cousins' interval ({method}){error}.")
        columns = ["parameter", "value", "lower", "upper", "minus", "plus", ""]
        title = f"Profile-likelihood intervals at {100 * self.cl:.4g}% ({self.method})"
        return [Table(title, columns, rows, [*notes, *goodness_notes(self.goodness_of_fit)])]


def _row(name: str, one: Interval) -> list[Cell]:
    offsets = [None if end is None else end - one.value for end in (one.lower, one.upper)]
    ends = {"lower": one.lower_end, "upper": one.upper_end}
    note = "; ".join(f"{side} {_END_WORDS[end]}" for side, end in ends.items() if end in _END_WORDS)
    return [name, one.value, one.lower, one.upper, *offsets, note]


def calibrated_interval(
    profile: FitProfile, wilks: Interval, cl: float, toys: int | None
) -> Interval:
    """Return the chi-square interval `wilks` where it is right, and else Feldman and Cousins'."""
    assert wilks.fits is not None
    fitter, (best, *ends) = profile.fitter, wilks.fits
    crossed = (wilks.lower_end == "crossing", wilks.upper_end == "crossing")
    compared = [(best, end) for end, counts in zip(ends, crossed, strict=True) if counts]
    room = 0.0
    if wilks.lower is not None and wilks.upper is not None:
        index = profile.index
        room = min(wilks.lower - fitter.lower[index], fitter.upper[index] - wilks.upper)
    # A test of an end has two tails only if a fit can fall as far beyond it as the data's is
    # inside.
    two_sided = all(crossed) and room > wilks.length / 2
    if needs_toys(toys, fitter, compared, fewest=FEWEST_FOR_INTERVALS, two_sided=two_sided):
        return toy_interval(profile, wilks, cl, toys)
    if toys == 0 or wilks.lower is None or wilks.upper is None:
        return wilks
    if room > wilks.length or not wilks.length:
        return wilks
    bounded = bounded_gaussian_interval(profile, wilks, cl)
    if abs(bounded.length / wilks.length - 1) <= settings.BOUND_TOLERANCE:
        return wilks
    if needs_toys(toys, fitter, compared, fewest=FEWEST_NEAR_A_BOUND):
        return toy_interval(profile, wilks, cl, toys)
    return bounded


def _gaps(fitter: Fitter, index: int, cl: float) -> list[tuple[float, float]]:
    """Return the ranges between a parameter's minima that the chi-square quantile rejects."""
    best, profile = fitter.valid_best_fit(), FitProfile(fitter, index)
    level = best.deviance + chdtri(1, 1 - cl)
    if not len(others := other_minima(fitter, index, best.values, level)):
        return []
    from scipy.optimize import brentq

    def excess(value: float) -> float:
        return min(profile.deviance(np.array([value]))[0] - level, 1e6)

    gaps = []
    for lo, hi in pairwise(sorted([best.values[index], *others[:, index]])):
        between = np.linspace(lo, hi, 17)
        if excess(top := between[profile.deviance(between).argmax()]) > 0:
            precision = 1e-9 * (hi - lo)
            ends = (brentq(excess, end, top, xtol=precision) for end in (lo, hi))
            gaps.append((next(ends), next(ends)))
    return gaps


def _default_indices(fitter: Fitter) -> list[int]:
    """The POI or, without one, every free and measurable global parameter."""
    if fitter.model.stated_poi:
        return [fitter.free_index()]
    flat = flatness(fitter, generic_point(fitter, fitter.start))
    free = np.flatnonzero(~fitter.fixed[: fitter.model.parameters.n_global])
    return [int(i) for i in free if not flat.touches(i)] or [fitter.free_index()]


def set_members(fitter: Fitter, name: str) -> list[int]:
    """Return a parameter, or the free members of a set such as a polynomial."""
    members = fitter.model.parameters.sets.get(name, slice(0, 0))
    free = [i for i in range(members.start, members.stop) if not fitter.fixed[i]]
    return free or [fitter.free_index(name)]


def fit_intervals(
    fitter: Fitter, parameters: str | Sequence[str] | None, cl: float, toys: int | None
) -> IntervalResult:
    """Return the intervals of `bernhf.interval` for one model."""
    names = [parameters] if isinstance(parameters, str) else parameters or ()
    indices = list(dict.fromkeys(i for name in names for i in set_members(fitter, name)))
    indices = indices or _default_indices(fitter)
    if fitter.model.poi is not None and fitter.model.poi_index() in indices:
        require_unblinded(fitter)
    require_measurable(fitter, *indices)
    intervals, asymptotic = {}, {}
    for index, wilks in zip(indices, profile_intervals(fitter, indices, cl), strict=True):
        name = fitter.model.parameters.names[index]
        asymptotic[name] = wilks
        intervals[name] = calibrated_interval(FitProfile(fitter, index), wilks, cl, toys)
    gaps = {name: _gaps(fitter, i, cl) for name, i in zip(intervals, indices, strict=True)}
    gaps = {name: ranges for name, ranges in gaps.items() if ranges}
    return replace(IntervalResult.of(cl, intervals, asymptotic), gaps=gaps)
