"""The profile likelihood: scans and contours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
from scipy.special import chdtri

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.datasets import make_fitter, require_unblinded
from bernhf.infer.options import ONE_SIGMA, Options, Source, check_count, check_fraction
from bernhf.infer.profile import FitProfile, Profile
from bernhf.infer.rays import Rays, linear_response, require_measurable
from bernhf.results import Result, Table

TWO_SIGMA = 0.9544997361036416
THREE_SIGMA = 0.9973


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


def scan_grid(profile: Profile, bounds: Sequence[float] | None, points: int) -> Floats:
    """Return even steps over `bounds`, by default the three-sigma interval."""
    check_count("points", points, 2, 100_000)
    if bounds is None:
        wide = profile.interval(THREE_SIGMA)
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
    require_unblinded(fitter)
    index = fitter.free_index(parameter)
    require_measurable(fitter, index)
    profile = FitProfile(fitter, index)
    grid = (
        scan_grid(profile, bounds, points) if values is None else np.array(values, float, ndmin=1)
    )
    if not grid.size or not np.isfinite(grid).all():
        raise InputError(Problem("values", "must be finite numbers, at least one"))
    profile = profile.bounded(
        min(fitter.lower[index], grid.min()), max(fitter.upper[index], grid.max())
    )
    rise = profile.consistently(partial(profile.deviance, grid)) - profile.minimum
    delta = [max(one, 0) if np.isfinite(one) else None for one in rise.tolist()]
    return ScanResult(fitter.model.parameters.names[index], profile.fitted, grid.tolist(), delta)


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
    require_unblinded(fitter)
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
