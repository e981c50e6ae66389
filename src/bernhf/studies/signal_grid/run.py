"""`grid`: patch, build and test each point, here or on workers."""

import os
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

from bernhf import __version__, defaults
from bernhf.errors import BernhfError, InputError, Problem, ResultError
from bernhf.files import FilePath
from bernhf.infer.hypotest import AsymptoticCLs, AsymptoticLimit, CLsResult, LimitResult, cls
from bernhf.infer.options import Counts, Settings, check_fraction
from bernhf.keywords import public
from bernhf.parallel import Workers, progress
from bernhf.spec import Workspace
from bernhf.spec.locations import refuse
from bernhf.spec.patchset import Key, Patch, PatchSet, load_patchset
from bernhf.studies.signal_grid.checkpoint import Checkpoint, fingerprint, open_checkpoint
from bernhf.studies.signal_grid.result import GridPoint, GridResult
from bernhf.studies.uncertainty import limit

Test = Callable[[Workspace], CLsResult | LimitResult]
Patches = PatchSet | Mapping[str, Any] | FilePath


class _Background:
    """A workspace that is packed once for all tasks, and unpacked once by each worker."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @cached_property
    def _packed(self) -> bytes:
        return zlib.compress(pickle.dumps(self.workspace), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._packed,)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> _Background:
    return _Background(pickle.loads(zlib.decompress(packed)))


def _evaluate(background: _Background, test: Test, patch: Patch) -> GridPoint | InputError:
    """Return a point, or the test's refusal: that may be about the options, and not the point."""
    try:
        workspace = background.workspace.patch(patch.operations)
    except BernhfError as error:
        return GridPoint(patch.values, failure=str(error))
    try:
        found = test(workspace)
    except InputError as error:
        return error
    except (ResultError, ArithmeticError, ValueError) as error:
        return GridPoint(patch.values, failure=str(error) or repr(error))
    own, asymptotic = _numbers(found), _numbers(found.asymptotic)
    return GridPoint(
        patch.values,
        observed=own["observed"],
        expected=own["expected"],
        notes=found.notes,
        method=found.method,
        toys=found.toys,
        error=found.error,
        asymptotic=asymptotic,
    )


def _numbers(found: CLsResult | LimitResult | AsymptoticCLs | AsymptoticLimit) -> dict[str, Any]:
    if isinstance(found, LimitResult | AsymptoticLimit):
        return {"observed": found.observed, "expected": found.expected}
    return {"observed": found.CLs_obs, "expected": found.CLs_exp}


def as_patchset(patches: Patches) -> PatchSet:
    """Return a patchset, given one, its JSON or its file."""
    if isinstance(patches, str | os.PathLike):
        return load_patchset(patches)
    return patches if isinstance(patches, PatchSet) else PatchSet(patches)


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


def _sweep(
    background: Workspace,
    test: Test,
    patches: list[Patch],
    workers: Workers,
    checkpoint: Checkpoint | None,
) -> tuple[dict[str, GridPoint], int]:
    """Return every point, and how many of them the checkpoint had."""
    done, keys = {}, {}
    if checkpoint:
        shared = fingerprint(__version__, dict(background), test)
        keys = {p.name: fingerprint(shared, p.values, p.operations) for p in patches}
        done = {
            name: checkpoint.points[key] for name, key in keys.items() if key in checkpoint.points
        }
    resumed, waiting = len(done), [patch for patch in patches if patch.name not in done]
    refusals = []
    with progress("signal points", len(patches)) as advance:
        advance(resumed)
        for i, point in workers.run(partial(_evaluate, _Background(background), test), waiting):
            if isinstance(point, InputError):
                refusals.append(point)
                point = GridPoint(waiting[i].values, failure=str(point))
            done[waiting[i].name] = point
            if checkpoint and not point.failure:
                checkpoint.add(keys[waiting[i].name], point)
            advance(1)
    if len(refusals) == len(patches) and len(set(map(str, refusals))) == 1:
        raise refusals[0]
    return {patch.name: done[patch.name] for patch in patches}, resumed


@public
def grid(
    workspace: Mapping[str, Any],
    patchset: Patches,
    *,
    points: str | Iterable[Key] | None = None,
    limits: bool = False,
    test_poi: float = 1.0,
    cl: float = defaults.LIMIT_CL,
    test_stat: str = defaults.TEST_STAT,
    toys: int | None = None,
    ignore_digest: bool = False,
    output: FilePath | None = None,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
) -> GridResult:
    """Return CLs, or the upper limits, at the points of a patchset.

    Parameters
    ----------
    workspace
        The workspace that the patches apply to.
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
    settings = Settings.of(locals())
    background, patches = Workspace(workspace), as_patchset(patchset)
    chosen, workers = _chosen(patches, points), settings.workers
    check_fraction("cl", cl)
    if not ignore_digest:
        patches.verify(background)
    how = vars(replace(settings, jobs=1, scheduler=None, fixed=dict(settings.fixed or {})))
    how = {**how, "test_stat": test_stat, "toys": toys}
    test = partial(limit, cl=cl, **how) if limits else partial(cls, test_poi=test_poi, **how)
    checkpoint, finished = open_checkpoint(output), False
    try:
        found, resumed = _sweep(background, test, chosen, workers, checkpoint)
        result = GridResult(
            found, patches.labels, limits, test_poi, cl, test_stat, toys or None, resumed
        )
        if output is not None:
            result.save(output)
        finished = True
    finally:
        if checkpoint:
            checkpoint.close(finished)
    return result
