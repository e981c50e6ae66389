"""The profile likelihood: scans, intervals and contours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from scipy.special import chdtri

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.datasets import make_fitter
from bernhf.infer.fitter import Fitter
from bernhf.infer.flatness import flatness, generic_point
from bernhf.infer.options import ONE_SIGMA, Options, Source, check_count, check_fraction
from bernhf.infer.rays import Rays, linear_response, require_measurable
from bernhf.results import Result, Table

TWO_SIGMA = 0.9544997361036416


@dataclass(frozen=True)
class Interval:
    """End points. `lower_end` and `upper_end` say what ended each side.

    That is "crossing" for the rise of -2 ln L that was asked for, "bound", "edge" for the edge of
    the domain, or "none" if nothing does; then the end point is None.
    """

    value: float
    lower: float | None
    upper: float | None
    lower_end: str
    upper_end: str


@dataclass(frozen=True, repr=False)
class IntervalResult(Result):
    """Profile-likelihood intervals at one confidence level."""

    cl: float
    parameters: dict[str, Interval]

    def tables(self) -> list[Table]:
        """Describe the intervals for people."""
        words = {
            "bound": "ends at a bound",
            "edge": "ends where a yield is 0",
            "none": "has no end",
        }
        rows = []
        for name, one in self.parameters.items():
            offsets = [None if end is None else end - one.value for end in (one.lower, one.upper)]
            ends = {"lower": one.lower_end, "upper": one.upper_end}
            note = "; ".join(f"{side} {words[end]}" for side, end in ends.items() if end in words)
            rows.append([name, one.value, one.lower, one.upper, *offsets, note])
        columns = ["parameter", "value", "lower", "upper", "minus", "plus", ""]
        return [Table(f"Profile-likelihood intervals at {100 * self.cl:.4g}%", columns, rows)]


@dataclass(frozen=True, repr=False)
class ScanResult(Result):
    """The rise `delta` of -2 ln L at each of `values`. It is None outside the domain."""

    parameter: str
    best: float
    values: list[float]
    delta: list[float | None]

    def tables(self) -> list[Table]:
        """Describe the scan for people."""
        title = f"Profile likelihood of {self.parameter}, best fit {self.best:.5g}"
        notes = ["A dash marks values at which the data are impossible or a yield is negative."]
        rows = list(zip(self.values, self.delta, strict=True))
        return [
            Table(title, [self.parameter, "rise in -2 ln L"], rows, notes * (None in self.delta))
        ]


@dataclass(frozen=True)
class Contour:
    """One closed line. `clipped` marks the points that a bound or the domain's edge ended."""

    cl: float
    delta: float
    points: list[tuple[float, float]]
    clipped: list[bool]


@dataclass(frozen=True, repr=False)
class ContourResult(Result):
    """Contours of the profile likelihood of two parameters."""

    parameters: tuple[str, str]
    best: tuple[float, float]
    joint: bool
    contours: list[Contour]

    @property
    def failures(self) -> tuple[str, ...]:
        """The contours that do not close."""
        open_ = (line for line in self.contours if not np.isfinite(line.points).all())
        return tuple(f"the {100 * line.cl:.4g}% contour does not close" for line in open_)

    def tables(self) -> list[Table]:
        """Describe the extent of each contour."""
        rows = []
        for line in self.contours:
            spans = [float(pick(axis)) for axis in np.transpose(line.points) for pick in (min, max)]
            rows.append([100 * line.cl, line.delta, *spans, any(line.clipped)])
        columns = [f"{name} {end}" for name in self.parameters for end in ("from", "to")]
        kind = "joint coverage of both" if self.joint else "coverage of each parameter alone"
        title = f"Contours around ({self.best[0]:.5g}, {self.best[1]:.5g}), for {kind}"
        heads = ["level %", "rise in -2 ln L", *columns, "clipped"]
        return [Table(title, heads, rows, ["The points are in the JSON."])]


def _default_indices(fitter: Fitter) -> list[int]:
    """The POI or, without one, every free and measurable global parameter."""
    if fitter.model.stated_poi:
        return [fitter.free_index()]
    flat = flatness(fitter, generic_point(fitter, fitter.start))
    free = np.flatnonzero(~fitter.fixed[: fitter.model.parameters.n_global])
    return [int(i) for i in free if not flat.touches(i)] or [fitter.free_index()]


def _members(fitter: Fitter, name: str) -> list[int]:
    """A parameter, or the free members of a set such as a polynomial."""
    members = fitter.model.parameters.sets.get(name, slice(0, 0))
    free = [i for i in range(members.start, members.stop) if not fitter.fixed[i]]
    return free or [fitter.free_index(name)]


def profile_intervals(fitter: Fitter, indices: list[int], cl: float) -> list[Interval]:
    """Return the intervals of some parameters."""

    def work() -> list[Interval]:
        best, moves = fitter.trusted().values, []
        for follow, variance in linear_response(fitter, [[index] for index in indices]):
            moves += [sign * follow[0] * variance[0, 0] ** 0.5 for sign in (-1, 1)]
        held = np.repeat(indices, 2)
        found = Rays(fitter, held[:, None], np.array(moves)).crossings(
            np.full(len(held), chdtri(1, 1 - cl))
        )
        ends = best[held] + found.t * np.array(moves)[np.arange(len(held)), held]
        bounds = np.column_stack([fitter.lower[indices], fitter.upper[indices]]).ravel()
        ends = np.where(found.at_end & np.isfinite(ends), bounds, ends)
        why = np.select(
            [np.isinf(ends), found.at_end, found.at_edge], ["none", "bound", "edge"], "crossing"
        )
        points = [end if np.isfinite(end) else None for end in ends.tolist()]
        return [
            Interval(
                float(best[i]),
                points[2 * k],
                points[2 * k + 1],
                str(why[2 * k]),
                str(why[2 * k + 1]),
            )
            for k, i in enumerate(indices)
        ]

    return fitter.consistently(work)


def interval(
    model: Source,
    parameters: str | Sequence[str] | None = None,
    *,
    cl: float = ONE_SIGMA,
    **options: Unpack[Options],
) -> IntervalResult:
    """Return asymmetric intervals, as MINOS does: where the profile rises by a chi-square quantile.

    A polynomial's name stands for all its coefficients. The default is the POI or, in a
    measurement without one, every free parameter that is not per-bin.
    """
    check_fraction("cl", cl)
    fitter = make_fitter(model, options)
    names = [parameters] if isinstance(parameters, str) else parameters or ()
    indices = list(dict.fromkeys(i for name in names for i in _members(fitter, name)))
    indices = indices or _default_indices(fitter)
    require_measurable(fitter, *indices)
    found = profile_intervals(fitter, indices, cl)
    return IntervalResult(
        cl, {fitter.model.parameters.names[i]: one for i, one in zip(indices, found, strict=True)}
    )


def _grid(fitter: Fitter, index: int, bounds: Sequence[float] | None, points: int) -> Floats:
    check_count("points", points, 2, 100_000)
    if bounds is None:
        (wide,) = profile_intervals(fitter, [index], 0.9973)
        size = max(abs(wide.value), 1)
        bounds = (
            wide.value - size if wide.lower is None else wide.lower,
            wide.value + size if wide.upper is None else wide.upper,
        )
    elif not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise InputError(
            Problem("range", f"is {tuple(bounds)}", "Give two finite, rising numbers.")
        )
    return np.linspace(bounds[0], bounds[1], points)


def profile_curve(fitter: Fitter, index: int, values: Floats) -> Floats:
    """Return the deviance with one parameter held at each of some values."""
    best = fitter.trusted().values
    ((follow, _),) = linear_response(fitter, [[index]])
    return fitter.profile({index: values}, best + (values - best[index])[:, None] * follow).deviance


def scan(
    model: Source,
    parameter: str | None = None,
    *,
    values: Any = None,
    bounds: Sequence[float] | None = None,
    points: int = 41,
    **options: Unpack[Options],
) -> ScanResult:
    """Return the profile likelihood of a parameter, by default the POI.

    It is evaluated at `values`, or at `points` even steps over `bounds`, which default to the
    three-sigma interval. Values that are asked for may lie beyond the parameter's own bounds.
    """
    fitter = make_fitter(model, options)
    index = fitter.free_index(parameter)
    require_measurable(fitter, index)
    grid = (
        _grid(fitter, index, bounds, points) if values is None else np.array(values, float, ndmin=1)
    )
    if not grid.size or not np.isfinite(grid).all():
        raise InputError(Problem("values", "must be finite numbers, at least one"))
    fitter = fitter.bounded(
        index, min(fitter.lower[index], grid.min()), max(fitter.upper[index], grid.max())
    )
    rise = fitter.consistently(lambda: profile_curve(fitter, index, grid)) - fitter.best.deviance
    delta = [max(one, 0) if np.isfinite(one) else None for one in rise.tolist()]
    name = fitter.model.parameters.names[index]
    return ScanResult(name, float(fitter.best.values[index]), grid.tolist(), delta)


def contour(
    model: Source,
    first: str,
    second: str,
    *,
    levels: Sequence[float] = (ONE_SIGMA, TWO_SIGMA),
    joint: bool = True,
    points: int = 48,
    **options: Unpack[Options],
) -> ContourResult:
    """Return contours of two parameters, each as the first crossing along `points` rays.

    `joint` levels cover both parameters at once (68.27% is a rise of 2.30 in -2 ln L). Otherwise
    the contour's extent along each axis is that parameter's own interval (a rise of 1).
    """
    check_count("points", points, 4, 10_000)
    for level in levels:
        check_fraction("level", level)
    fitter = make_fitter(model, options)
    pair = [fitter.free_index(first), fitter.free_index(second)]
    if pair[0] == pair[1] or not levels:
        raise InputError("a contour needs two different parameters, and at least one level")
    require_measurable(fitter, *pair)
    rises = chdtri(2 if joint else 1, 1 - np.array(levels))
    angles = np.arange(points) * 2 * np.pi / points

    def work() -> list[Contour]:
        ((follow, own),) = linear_response(fitter, [pair])
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) @ np.linalg.cholesky(own).T
        moves = np.tile(circle @ follow, (len(levels), 1))
        found = Rays(fitter, np.tile(pair, (len(moves), 1)), moves).crossings(rises.repeat(points))
        ends = (fitter.best.values[pair] + found.t[:, None] * moves[:, pair]).reshape(-1, points, 2)
        clipped = (found.at_end | found.at_edge).reshape(-1, points)
        return [
            Contour(level, float(rise), [(x, y) for x, y in line.tolist()], cut.tolist())
            for level, rise, line, cut in zip(levels, rises, ends, clipped, strict=True)
        ]

    lines, names = fitter.consistently(work), fitter.model.parameters.names
    x, y = fitter.best.values[pair].tolist()
    return ContourResult((names[pair[0]], names[pair[1]]), (x, y), joint, lines)
