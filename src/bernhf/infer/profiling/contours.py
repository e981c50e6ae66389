"""Contours of the profile likelihood of two parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from bernhf import defaults
from bernhf.arrays import Bools, Floats
from bernhf.backends import Minimum
from bernhf.errors import InputError
from bernhf.infer.minimization.datasets import make_fitter, require_unblinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.profiling.islands import Shore, encloses, is_seen_whole, minima_in_plane
from bernhf.infer.profiling.rays import Rays, linear_response, require_measurable
from bernhf.infer.profiling.scans import pieces_of_fits
from bernhf.infer.profiling.settings import FEWEST_ON_A_SHORE
from bernhf.keywords import public
from bernhf.model.sample_yields import turning_parameters
from bernhf.options import Count
from bernhf.parallel import Scheduler
from bernhf.results import Result, Table
from bernhf.spec.size_limits import MAX_CONTOUR_POINTS, MAX_CONTOURS

TWO_SIGMA = 0.9544997361036416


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
        notes = ["The points are in the JSON."]
        if len({line.cl for line in self.contours}) < len(self.contours):
            notes.append("A level that has several rows has several islands, or a hole.")
        return [Table(title, heads, rows, notes)]


class _Fan(NamedTuple):
    """Where rays from a minimum reach some levels. Each array is (levels, rays, ...).

    `axes` is (2, parameters): two independent one-sigma moves in the plane, and how all else
    follows them. `sigmas` is each ray's length in those.
    """

    ends: Floats
    clipped: Bools
    sigmas: Floats
    axes: Floats


def _fan(fitter: Fitter, pair: list[int], origin: Minimum, rises: Floats, rays: int) -> _Fan:
    ((follow, covariance),) = linear_response(fitter, [pair], origin.values)
    axes, angles = np.linalg.cholesky(covariance).T @ follow, np.arange(rays) * 2 * np.pi / rays
    directions = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]), (len(rises), 1))
    sigmas, clipped = np.empty(len(directions)), np.empty(len(directions), dtype=bool)
    for piece in pieces_of_fits(fitter, len(directions)):
        held = np.tile(pair, (len(directions[piece]), 1))
        along = Rays(fitter, held, directions[piece] @ axes, origin)
        ends = along.crossings(rises.repeat(rays)[piece])
        sigmas[piece], clipped[piece] = ends.t, ends.at_end | ends.at_edge
    points = origin.values[pair] + sigmas[:, None] * (directions @ axes[:, pair])
    shape = (len(rises), rays)
    return _Fan(points.reshape(*shape, 2), clipped.reshape(shape), sigmas.reshape(shape), axes)


def _shores(
    fitter: Fitter, pair: list[int], minima: list[Minimum], rise: float, points: int
) -> list[tuple[Floats, Bools]]:
    """Return every line of one level: those about each minimum that no earlier line encloses."""
    lines: list[tuple[Floats, Bools]] = []
    for minimum in (one for one in minima if one.deviance < minima[0].deviance + rise):
        place = minimum.values[pair]
        fan = _fan(fitter, pair, minimum, np.array([rise]), FEWEST_ON_A_SHORE)
        if not np.isfinite(fan.ends).all():
            return [*lines, (fan.ends[0], fan.clipped[0])]
        # A minimum may lie on a bound, and so on a line. The middle of its rays does not.
        place = place + 1e-3 * (fan.ends[0].mean(axis=0) - place)
        if sum(encloses(line, place) for line, _ in lines) % 2:
            continue
        # The lattice follows the island's own length along each axis, which curvature may shorten.
        radii = fan.sigmas[0, :: FEWEST_ON_A_SHORE // 4].reshape(2, 2).max(axis=0)
        radii = np.where(radii > 0, radii, fan.sigmas.max())
        steps = fan.axes * radii[:, None] * 8 / max(points, FEWEST_ON_A_SHORE)
        shore = Shore(fitter, pair, minimum.values, steps, rise)
        traced = list(shore.lines(fan.ends[0]))
        traced.sort(key=lambda line: not encloses(line[0], place))
        # A ray may have passed over the water, and ended on an island that is known or to come.
        lines += [
            line for line in traced if encloses(traced[0][0], line[0][0]) or line is traced[0]
        ]
    return lines


def _contours(
    fitter: Fitter, pair: list[int], levels: list[float], rises: Floats, points: int
) -> list[Contour]:
    best = fitter.valid_best_fit()
    minima = minima_in_plane(fitter, pair, below=best.deviance + rises.max())
    may_fold = bool(set(pair) & set(turning_parameters(fitter.model)))
    fan, contours = _fan(fitter, pair, best, rises, points), []
    for level, rise, *line in zip(levels, rises.tolist(), fan.ends, fan.clipped, strict=True):
        lines = [tuple(line)]
        if may_fold or (len(minima) > 1 and minima[1].deviance < best.deviance + rise):
            shores = _shores(fitter, pair, minima, rise, points)
            if len(shores) > 1 or (shores and not is_seen_whole(shores[0][0], best.values[pair])):
                lines = list(shores)
        contours += [
            Contour(level, rise, [(x, y) for x, y in ends.tolist()], clipped.tolist())
            for ends, clipped in lines
        ]
    return contours


@public
def contour(
    model: Source,
    first: str,
    second: str,
    *,
    cl: float | Sequence[float] = (defaults.INTERVAL_CL, TWO_SIGMA),
    joint: bool = True,
    points: int = defaults.CONTOUR_POINTS,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> ContourResult:
    """Return contours of the profile likelihood of two parameters.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    first
        The parameter on the horizontal axis.
    second
        The parameter on the vertical axis.
    cl
        The confidence level of each contour; by default one and two sigma.
    joint
        Cover both parameters at once: 68.27% is a rise of 2.30 in -2 ln L. Otherwise a contour's
        extent along each axis is that parameter's own interval, a rise of 1.
    points
        The number of points on a contour. One with islands or folds has about as many for each
        island, and at least 48.

    Returns
    -------
    ContourResult
        The points of each contour. A level with several islands, or with a hole, has a line for
        each, and the best fit's comes first.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.contour(w, "mu", "shape[0]", points=8)
    >>> [round(line.delta, 2) for line in result.contours]
    [2.3, 6.18]
    """
    points, levels = Count(4, MAX_CONTOUR_POINTS)("points", points), np.atleast_1d(cl).tolist()
    Count(1, MAX_CONTOURS)("the number of levels", len(levels))
    fitter = make_fitter(model, Settings.of(locals()))
    require_unblinded(fitter)
    pair = [fitter.free_index(first), fitter.free_index(second)]
    if pair[0] == pair[1]:
        raise InputError("a contour needs two different parameters")
    require_measurable(fitter, *pair)
    rises = chdtri(2 if joint else 1, 1 - np.array(levels))
    lines = fitter.until_minimum_is_stable(lambda: _contours(fitter, pair, levels, rises, points))
    names, (x, y) = fitter.model.parameters.names, fitter.best.values[pair].tolist()
    return ContourResult((names[pair[0]], names[pair[1]]), (x, y), joint, lines)
