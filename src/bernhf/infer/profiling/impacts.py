"""Pulls, constraints and impacts of the nuisance parameters, and the POI's error by group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bernhf import defaults
from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.curvature.covariance import Covariance, covariance_within_bounds
from bernhf.infer.estimation.mle import FitResult, cautions
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.profiling.groups import Patterns, groups_by_kind, named_groups, systematic
from bernhf.infer.profiling.rays import require_measurable
from bernhf.infer.profiling.settings import IMPACT_TOLERANCE, IMPACTS_AT_ONCE, IMPACTS_SHOWN
from bernhf.keywords import public
from bernhf.parallel import Scheduler, progress
from bernhf.results import Result, Table, join_names, to_jsonable


@dataclass(frozen=True)
class Impact:
    """One nuisance parameter, or a whole polynomial, which has no value or error of its own.

    `pull` and `constraint` are in units of the pre-fit error. An impact is the POI's shift with
    the parameter held one error up or down. It is None where there is no such error or fit.
    `refitted` is false if it is the linear estimate.
    """

    name: str
    value: float | None
    error: float | None
    pull: float | None
    constraint: float | None
    postfit_up: float | None
    postfit_down: float | None
    prefit_up: float | None
    prefit_down: float | None
    refitted: bool


@dataclass(frozen=True, repr=False)
class RankingResult(Result):
    """Impacts, largest first, and the POI's error by group.

    A group's share is what the error loses, in quadrature, when the group is fixed. Groups are
    correlated, so the shares need not add up. `statistical` is the error with every constrained
    parameter fixed, and `systematic` is the rest, in quadrature.
    """

    poi: str
    value: float
    error: float
    impacts: list[Impact]
    groups: dict[str, float]
    statistical: float
    systematic: float
    notes: list[str]

    def tables(self) -> list[Table]:
        """Describe the largest impacts, and the groups."""
        columns = [
            "parameter",
            "pull",
            "constraint",
            "post-fit +",
            "post-fit -",
            "pre-fit +",
            "pre-fit -",
        ]
        rows = [
            [i.name, i.pull, i.constraint, i.postfit_up, i.postfit_down, i.prefit_up, i.prefit_down]
            for i in self.impacts[:IMPACTS_SHOWN]
        ]
        more = (
            [f"All {len(self.impacts)} are in the JSON."]
            if len(self.impacts) > IMPACTS_SHOWN
            else []
        )
        shares = [*self.groups.items(), ("all systematic", self.systematic)]
        shares += [("statistical", self.statistical), ("total", self.error)]
        return [
            Table(
                f"Impacts on {self.poi} = {self.value:.5g} +- {self.error:.5g}",
                columns,
                rows,
                [*more, *self.notes],
            ),
            Table(f"The error on {self.poi} by group", ["group", "error"], shares),
        ]


class _WithFreePoi(FitResult):
    """A fit whose POI is on its bound, and must still follow the others to be ranked."""

    @cached_property
    def covariance_operator(self) -> Covariance:
        point, poi = self.best.values[None], self.model.poi_index()
        return covariance_within_bounds(self.fitter, point, self.flatness.anchors, keep=poi)


class _Unit(NamedTuple):
    """What is shifted together, and the linear estimate of its post-fit impact."""

    name: str
    members: Ints
    estimate: float


def _without(fit: FitResult, members: Bools | Ints, poi: int) -> Floats:
    """Return the POI's covariance with everything, were some parameters fixed."""
    held = fit.covariance_operator.held[0].copy()
    held[members] = True
    return Covariance(fit.covariance_operator.curvature, held).column(poi)[0]


def _share(column: Floats, reduced: Floats, poi: int) -> float:
    return float(max(column[poi] - reduced[poi], 0) ** 0.5)


def _units(fit: FitResult, poi: int, column: Floats) -> list[_Unit]:
    parameters, usable = fit.model.parameters, ~fit.covariance_operator.held[0]
    usable[poi] = False
    units = []
    for name in dict.fromkeys(factor.name for factor in fit.model.factors):
        members = np.arange(len(usable))[parameters.sets[name]]
        if len(free := members[usable[members]]):
            units.append(_Unit(name, free, _share(column, _without(fit, free, poi), poi)))
        usable[members] = False
    for i in np.flatnonzero(usable & np.isfinite(fit.error_vector)):
        units.append(_Unit(fit.names[i], np.array([i]), column[i] / fit.error_vector[i]))
    return sorted(units, key=lambda unit: -abs(unit.estimate))


def _one_sigma(fit: FitResult, unit: _Unit, poi: int, column: Floats) -> Floats:
    """Return how everything moves with a unit. A polynomial moves as it most raises the POI."""
    first = unit.members[0]
    if fit.model.parameters.kinds[first] != "bernstein":
        return fit.covariance_operator.column(first)[0] / fit.error_vector[first]
    return (column - _without(fit, unit.members, poi)) / (unit.estimate or np.inf)


def _sizes(fit: FitResult, unit: _Unit) -> Floats:
    """Return the four shifts in units of the post-fit error: up, down, and the same pre-fit."""
    ratio = fit.priors[1][unit.members[0]] / fit.error_vector[unit.members[0]]
    return np.array([1, -1, ratio, -ratio])


def _meets_bound(fit: FitResult, unit: _Unit) -> bool:
    i = unit.members[0]
    ends = fit.best.values[i] + _sizes(fit, unit) * fit.error_vector[i]
    return bool(((ends < fit.fitter.lower[i]) | (ends > fit.fitter.upper[i])).any())


def _refit(fit: FitResult, units: list[_Unit], poi: int, column: Floats) -> Floats:
    """Return the POI's four shifts for each unit, with NaN where there is none."""
    fitter, best = fit.fitter, fit.best.values
    sizes = np.array([_sizes(fit, unit) for unit in units])
    moves = np.array([_one_sigma(fit, unit, poi, column) for unit in units])
    which, _ = wanted = np.nonzero(np.isfinite(sizes))
    fixed = np.zeros(moves.shape, dtype=bool)
    for row, unit in zip(fixed, units, strict=True):
        row[unit.members] = True
    start = (best + sizes[wanted][:, None] * moves[which]).clip(fitter.lower, fitter.upper)
    found = fitter.profile({}, start, fixed[which], nearby=True)
    out = np.full(sizes.shape, np.nan)
    out[wanted] = np.where(found.converged, found.values[:, poi] - best[poi], np.nan)
    return out


def _impact(fit: FitResult, unit: _Unit, shifts: Floats, refitted: bool) -> Impact:
    i = unit.members[0]
    centre, width = (column[i] for column in fit.priors)
    single = fit.model.parameters.kinds[i] != "bernstein"
    value, error = (fit.best.values[i], fit.error_vector[i]) if single else (np.nan, np.nan)
    numbers = to_jsonable([value, error, (value - centre) / width, error / width, *shifts])
    return Impact(unit.name, *numbers, refitted=refitted)  # type: ignore[misc]


def _groups(fitter: Fitter, patterns: Patterns, poi: int) -> dict[str, Bools]:
    others = np.arange(len(fitter.start)) != poi
    named = {name: members & others for name, members in named_groups(fitter, patterns).items()}
    return named | groups_by_kind(fitter, others, named)


def _rank(fitter: Fitter, groups: dict[str, Bools], refits: int) -> RankingResult:
    fit, poi = FitResult(fitter, fitter.valid_best_fit()), fitter.free_index()
    if fit.errors[fit.names[poi]] is None:
        raise ResultError(f"{fit.names[poi]} has no error at the best fit. Rank on --asimov data")
    if fit.names[poi] in fit.at_bound:
        fit = _WithFreePoi(fitter, fit.best)
    column = fit.covariance_operator.column(poi)[0]
    error = float(column[poi] ** 0.5)
    units = _units(fit, poi, column)
    chosen, rest = units[:refits], units[refits:]
    impacts = [_impact(fit, unit, _sizes(fit, unit) * unit.estimate, False) for unit in rest]
    with progress("impacts", len(chosen)) as advance:
        for first in range(0, len(chosen), IMPACTS_AT_ONCE):
            some = chosen[first : first + IMPACTS_AT_ONCE]
            shifts = _refit(fit, some, poi, column)
            impacts += [_impact(fit, *pair, True) for pair in zip(some, shifts, strict=True)]
            advance(len(some))
    impacts.sort(key=lambda one: -max(abs(one.postfit_up or 0), abs(one.postfit_down or 0)))
    shares = {
        label: _share(column, _without(fit, members, poi), poi) for label, members in groups.items()
    }
    constrained = systematic(fitter) & (np.arange(len(column)) != poi)
    statistical = _without(fit, constrained, poi)
    notes = cautions(fit)
    if rest:
        notes.append(f"The {len(rest)} smallest impacts are linear estimates.")
    if cut := [unit.name for unit in chosen if _meets_bound(fit, unit)]:
        notes.append(f"A bound cuts short a shift of {join_names(cut)}.")
    if fit.names[poi] in fit.at_bound:
        notes.append("The POI's bound cuts its impacts short. Rank on --asimov data.")
    ordered = dict(sorted(shares.items(), key=lambda item: -item[1]))
    return RankingResult(
        fit.names[poi],
        fit.values[fit.names[poi]],
        error,
        impacts,
        ordered,
        float(statistical[poi] ** 0.5),
        _share(column, statistical, poi),
        notes,
    )


@public
def ranking(
    model: Source,
    *,
    groups: Mapping[str, Sequence[str]] | None = None,
    refits: int = defaults.REFITS,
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
) -> RankingResult:
    """Rank the nuisance parameters by their impact on the POI.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    groups
        Labels, each with patterns of modifier names, such as `{"jets": ["JES*", "JER"]}`. They join
        the workspace's groups. What those leave is grouped by kind, and a constrained parameter is
        a systematic whatever it acts on.
    refits
        How many of the largest impacts get up to four refits each. The rest are linear estimates.

    Returns
    -------
    RankingResult
        The impacts, largest first, and the POI's error split by group.

    Examples
    --------
    >>> w = bernhf.load("workspaces/multi_channel.json")
    >>> bernhf.ranking(w).impacts[0].name
    'staterror_signal_region[4]'
    """
    fitter = replace(make_fitter(model, Settings.of(locals())), tolerance=IMPACT_TOLERANCE)
    index = fitter.free_index()
    require_measurable(fitter, index)
    return fitter.until_minimum_is_stable(
        partial(_rank, fitter, _groups(fitter, groups or {}, index), refits)
    )
