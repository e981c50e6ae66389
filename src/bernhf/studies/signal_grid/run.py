"""`grid`: patch, build and test each point, here or on workers."""

import os
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, Unpack

from bernhf import __version__
from bernhf.errors import BernhfError, InputError, Problem, ResultError
from bernhf.files import FilePath
from bernhf.infer.hypotest import (
    AsymptoticCLs,
    AsymptoticLimit,
    CLsResult,
    LimitResult,
    cls,
)
from bernhf.infer.options import Options, Settings, check_fraction
from bernhf.parallel import Workers, progress
from bernhf.spec import Workspace
from bernhf.spec.locations import refuse
from bernhf.spec.patchset import Key, Patch, PatchSet, load_patchset
from bernhf.studies.signal_grid.checkpoint import Journal, fingerprint, open_journal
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
    journal: Journal | None,
) -> tuple[dict[str, GridPoint], int]:
    """Return every point, and how many of them the journal had."""
    done, keys = {}, {}
    if journal:
        shared = fingerprint(__version__, dict(background), test)
        keys = {p.name: fingerprint(shared, p.values, p.operations) for p in patches}
        done = {name: journal.points[key] for name, key in keys.items() if key in journal.points}
    resumed, waiting = len(done), [patch for patch in patches if patch.name not in done]
    refusals = []
    with progress("signal points", len(patches)) as advance:
        advance(resumed)
        for i, point in workers.run(partial(_evaluate, _Background(background), test), waiting):
            if isinstance(point, InputError):
                refusals.append(point)
                point = GridPoint(waiting[i].values, failure=str(point))
            done[waiting[i].name] = point
            if journal and not point.failure:
                journal.add(keys[waiting[i].name], point)
            advance(1)
    if len(refusals) == len(patches) and len(set(map(str, refusals))) == 1:
        raise refusals[0]
    return {patch.name: done[patch.name] for patch in patches}, resumed


def grid(
    workspace: Mapping[str, Any],
    patchset: Patches,
    *,
    points: str | Iterable[Key] | None = None,
    limits: bool = False,
    test_poi: float = 1.0,
    cl: float = 0.95,
    test_stat: str = "qtilde",
    toys: int | None = None,
    ignore_digest: bool = False,
    output: FilePath | None = None,
    **options: Unpack[Options],
) -> GridResult:
    """Return CLs, or with `limits` the upper limits, at all points or at the named `points`.

    Each point takes toys if the formulae fail there, as in `cls`; `toys=0` never does.
    Check `.failures`: a point that fails does not stop the others. `jobs` and `scheduler` share
    out the points. `output` is a `.csv` or JSON file for the result. Finished points are kept
    beside it meanwhile, and a later call reuses those whose inputs and settings are its own.
    """
    background, patches = Workspace(workspace), as_patchset(patchset)
    chosen, settings = _chosen(patches, points), Settings(**options)
    workers = settings.workers
    check_fraction("cl", cl)
    if not ignore_digest:
        patches.verify(background)
    how = vars(replace(settings, jobs=1, scheduler=None, fixed=dict(settings.fixed or {})))
    how = {**how, "test_stat": test_stat, "toys": toys}
    test = partial(limit, cl=cl, **how) if limits else partial(cls, test_poi=test_poi, **how)
    journal, finished = open_journal(output), False
    try:
        found, resumed = _sweep(background, test, chosen, workers, journal)
        result = GridResult(
            found, patches.labels, limits, test_poi, cl, test_stat, toys or None, resumed
        )
        if output is not None:
            result.save(output)
        finished = True
    finally:
        if journal:
            journal.close(finished)
    return result
