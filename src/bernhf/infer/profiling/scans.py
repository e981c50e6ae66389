"""The profile likelihood: scans of one parameter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.minimization.datasets import make_fitter, require_unblinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.profiling.rays import require_measurable
from bernhf.infer.profiling.settings import VALUES_AT_ONCE
from bernhf.keywords import public
from bernhf.options import Count
from bernhf.parallel import Scheduler
from bernhf.results import Result, Table
from bernhf.spec.size_limits import MAX_SCAN_POINTS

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
        notes = []
        if None in self.delta:
            notes.append(
                "A dash marks values at which the data are impossible or a yield is negative."
            )
        rows = list(zip(self.values, self.delta, strict=True))
        return [Table(title, [self.parameter, "rise in -2 ln L"], rows, notes)]


def pieces_of_fits(fitter: Fitter, fits: int) -> list[slice]:
    """Cut a number of fits into batches that bound the memory."""
    size = max(1, VALUES_AT_ONCE // len(fitter.start))
    return [slice(first, first + size) for first in range(0, fits, size)]


def scan_grid(profile: FitProfile, bounds: Sequence[float] | None, points: int) -> Floats:
    """Return even steps over `bounds`, by default the three-sigma interval."""
    points = Count(2, MAX_SCAN_POINTS)("points", points)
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


@public
def scan(
    model: Source,
    parameter: str | None = None,
    *,
    values: ArrayLike | None = None,
    bounds: Sequence[float] | None = None,
    points: int = defaults.SCAN_POINTS,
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
) -> ScanResult:
    """Return the profile likelihood of one parameter.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    parameter
        Its name; by default the POI.
    values
        Where to evaluate it. They may lie beyond the parameter's own bounds.
    bounds
        Without `values`, the range to cover in even steps; by default the three-sigma interval.
    points
        The number of those steps.

    Returns
    -------
    ScanResult
        The rise of -2 ln L at each value.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> [round(delta, 1) for delta in bernhf.scan(w, values=[0, 1, 2]).delta]
    [5.9, 0.1, 9.1]
    """
    fitter = make_fitter(model, Settings.of(locals()))
    require_unblinded(fitter)
    index = fitter.free_index(parameter)
    require_measurable(fitter, index)
    profile = FitProfile(fitter, index)
    grid = (
        scan_grid(profile, bounds, points) if values is None else np.array(values, float, ndmin=1)
    )
    if not grid.size or not np.isfinite(grid).all():
        raise InputError(Problem("values", "must be finite numbers, at least one"))
    Count(1, MAX_SCAN_POINTS)("the number of values", grid.size)
    profile = profile.bounded(
        min(fitter.lower[index], grid.min()), max(fitter.upper[index], grid.max())
    )

    def deviances() -> Floats:
        # A profile keeps all its fits, so each piece has its own.
        pieces = (grid[piece] for piece in pieces_of_fits(fitter, len(grid)))
        return np.concatenate([FitProfile(profile.fitter, index).deviance(p) for p in pieces])

    delta_twice_nll = profile.until_minimum_is_stable(deviances) - profile.minimum
    delta = [max(one, 0) if np.isfinite(one) else None for one in delta_twice_nll.tolist()]
    return ScanResult(fitter.model.parameters.names[index], profile.fitted, grid.tolist(), delta)
