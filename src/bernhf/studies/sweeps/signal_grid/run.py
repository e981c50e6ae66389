"""`grid`: patch, build and test each point, here or on workers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from bernhf import defaults
from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.infer.hypotests.hypotest import AsymptoticCLs, AsymptoticLimit, CLsResult, LimitResult
from bernhf.infer.options import Counts, Settings, Source, workspace_of
from bernhf.infer.toy_mc.checkpoint import Outcome, resuming
from bernhf.keywords import public
from bernhf.parallel import Scheduler
from bernhf.spec import Workspace
from bernhf.spec.locations import refuse
from bernhf.spec.patchset import Key, Patch, PatchSet
from bernhf.studies.limits_and_intervals import exclusion_test, limit
from bernhf.studies.sweeps.signal_grid.result import GridPoint, GridResult
from bernhf.studies.sweeps.sweep import Patches, as_patchset, sweep

#: What a point takes over from its test, beside the numbers.
_COPIED = ("notes", "method", "toys", "error", "expected_errors", "objections")


def _outcome(test: Callable[[Workspace], CLsResult | LimitResult], workspace: Workspace) -> Outcome:
    result = test(workspace)
    about = {key: getattr(result, key) for key in _COPIED}
    return {**_numbers(result), **about, "asymptotic": _numbers(result.asymptotic)}


def _numbers(result: CLsResult | LimitResult | AsymptoticCLs | AsymptoticLimit) -> dict[str, Any]:
    if isinstance(result, LimitResult | AsymptoticLimit):
        return {"observed": result.observed, "expected": result.expected}
    return {"observed": result.CLs_obs, "expected": result.CLs_exp}


def _chosen(patchset: PatchSet, points: str | Iterable[Key] | None) -> list[Patch]:
    if points is None:
        return list(patchset)
    names = set()
    problems: list[Problem] = []
    for key in [points] if isinstance(points, str) else points:
        try:
            names.add(patchset[key].name)
        except InputError as error:
            problems += error.problems
    refuse(problems)
    if not names:
        raise InputError("no point is chosen")
    return [patch for patch in patchset if patch.name in names]


@public
def grid(
    workspace: Source,
    patchset: Patches,
    *,
    points: str | Iterable[Key] | None = None,
    limits: bool = False,
    test_poi: float = 1.0,
    cl: float = defaults.LIMIT_CL,
    test_stat: str = defaults.TEST_STAT,
    toys: int | None = None,
    envelope: bool = False,
    ignore_digest: bool = False,
    output: FilePath | None = None,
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
) -> GridResult:
    """Return CLs, or the upper limits, at the points of a patchset.

    Parameters
    ----------
    workspace
        The workspace that the patches apply to, or its `Model`.
    patchset
        A `PatchSet`, its JSON or its file.
    points
        The names or values of the points to run; by default all.
    limits
        Find the upper limits at each point, in place of CLs.
    test_poi
        The value of the POI that CLs tests.
    cl
        The level of the limits, and of exclusion.
    test_stat
        The test statistic, "qtilde" or "q".
    toys
        As for `cls`: by default a point takes toys if the formulae fail there. 0 never does.
    envelope
        Profile the choice of continuum too, at each point, as `limit` can.
    ignore_digest
        Use a patchset that was made for another workspace.
    output
        A `.csv` or JSON file for the result. Finished points are kept beside it meanwhile, and a
        later call reuses those whose inputs and settings are its own.
    jobs
        The number of processes that share out the points.

    Returns
    -------
    GridResult
        A result for each point. Check `.failures`: a point that fails does not stop the others.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> background = bernhf.prune(workspace, samples="signal", background_only=True)
    >>> patchset = bernhf.PatchSet.create(background, {"m125": (125, workspace)}, "mass")
    >>> list(bernhf.grid(background, patchset).results)
    ['m125']
    """
    settings = Settings.of(locals()).for_source(workspace)
    background, patches = workspace_of(workspace), as_patchset(patchset)
    chosen, workers = _chosen(patches, points), settings.workers
    if not ignore_digest:
        patches.verify(background)
    each = replace(settings, jobs=1, scheduler=None, fixed=dict(settings.fixed or {}))
    how: dict[str, Any] = {"test_stat": test_stat, "toys": toys, "envelope": envelope}
    test: Callable[[Workspace], CLsResult | LimitResult] = (
        partial(limit, cl=cl, **how, **each.keywords())
        if limits
        else partial(exclusion_test, settings=each, test_poi=test_poi, alpha=1 - cl, **how)
    )
    with resuming(output) as checkpoint:
        outcomes, resumed = sweep(background, partial(_outcome, test), chosen, workers, checkpoint)
        tested = {p.name: GridPoint(p.values, **o) for p, o in zip(chosen, outcomes, strict=True)}
        result = GridResult(
            tested, patches.labels, limits, test_poi, cl, test_stat, toys or None, resumed
        )
        if output is not None:
            result.save(output)
    return result
