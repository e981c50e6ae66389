"""`search`: test each point, and then allow for having looked at all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bernhf import defaults
from bernhf.errors import BernhfError, InputError, Problem, ResultError
from bernhf.files import FilePath
from bernhf.infer.discovery.global_p_value import global_p
from bernhf.infer.discovery.scan_range import ScanPoint, ScanRange
from bernhf.infer.discovery.significance import PValue, global_answer, profile_significance
from bernhf.infer.hypotests.hypotest import profile_limit, tested_profile
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import TOY_LIMIT, Counts, Settings, check_count, check_fraction
from bernhf.infer.profiling.profile import Profile
from bernhf.infer.toy_mc.checkpoint import Outcome, resuming
from bernhf.keywords import public
from bernhf.parallel import Scheduler
from bernhf.results import to_jsonable
from bernhf.spec import Workspace
from bernhf.spec.patchset import Patch
from bernhf.studies.backgrounds.envelope_candidates import default_envelope
from bernhf.studies.backgrounds.model_variants import stated_orders
from bernhf.studies.order_selection import select_order
from bernhf.studies.sweeps.resonance_search.points import Scan, search_points
from bernhf.studies.sweeps.resonance_search.result import (
    GlobalSignificance,
    SearchPoint,
    SearchResult,
)
from bernhf.studies.sweeps.sweep import Patches, as_patchset, sweep


def _require_peak_on_axis(fitter: Fitter) -> None:
    """A formula is normalised over its axis, so a peak that leaves it is a spike at the end."""
    signal = fitter.model.signal.indices
    for formula in fitter.model.formulas:
        if formula.sample.index in signal and formula.shape.location:
            low, *_, high = formula.sample.channel.edges[0]
            if not low <= formula.arguments_at(fitter.start)[formula.shape.location] <= high:
                cause = f"the signal's peak is off the axis, which runs from {low:g} to {high:g}"
                raise InputError(Problem(f"channel {formula.sample.channel.name!r}", cause))


def _profile(
    workspace: Workspace, settings: Settings, envelope: bool, asimov_poi: float
) -> Profile:
    """Return the profile of a point's POI, from 0 upwards: its limit and p0 share these fits."""
    profile = tested_profile(workspace, settings, asimov_poi)
    _require_peak_on_axis(profile.fitter)
    if envelope:
        profile, _ = default_envelope(profile.fitter.bounded(profile.index, 0, float("inf")))
    return profile.bounded(0, float("inf"))


def _test_point(
    settings: Settings, envelope: bool, cl: float, toys: int | None, workspace: Workspace
) -> Outcome:
    profile = _profile(workspace, settings, envelope, asimov_poi=0)
    limit = profile_limit(profile, cl, defaults.TEST_STAT, toys)
    if settings.asimov:  # the expected p0 is that of a signal at this point
        profile = _profile(workspace, settings, envelope, asimov_poi=1)
    excess = profile_significance(profile, toys)
    return {
        "p0": excess.p0,
        "z": excess.z,
        "q0": excess.q0,
        "fitted": excess.best,
        "observed": limit.observed,
        "expected": limit.expected,
        "method": {"significance": excess.method, "limit": limit.method},
        "asymptotic": {**to_jsonable(excess.asymptotic), **to_jsonable(limit.asymptotic)},
        "notes": list(dict.fromkeys([*limit.notes, *excess.notes])),
    }


def _global_significance(
    workspace: Workspace,
    tested: Sequence[tuple[Patch, SearchPoint]],
    settings: Settings,
    envelope: bool,
    toys: int | None,
) -> GlobalSignificance:
    points = [point for _, point in tested]
    profiles = [_profile(workspace.patch(p.operations), settings, envelope, 0) for p, _ in tested]
    formulae = all(p.method and p.method["significance"] == "asymptotic" for p in points)
    scanned = ScanRange([ScanPoint(profile) for profile in profiles], formulae, settings)
    found = global_p(scanned, max(point.q0 or 0 for point in points), toys)
    best = max(points, key=_strength)
    answer, error = global_answer(found, PValue(best.p0 or 0.0, best.z or 0.0))
    return GlobalSignificance(
        p0=answer.p0,
        z=answer.z,
        method=found.method,
        toys=found.toys.n + found.toys.failed if found.toys else None,
        error=error,
        asymptotic=PValue.of_log(found.log_asymptotic),
    )


def _strength(point: SearchPoint) -> tuple[float, float]:
    return point.z or 0.0, point.q0 or 0.0


@public
def search(
    workspace: Mapping[str, Any],
    scan: Scan | None = None,
    *,
    patchset: Patches | None = None,
    cl: float = defaults.LIMIT_CL,
    toys: int | None = None,
    point_toys: int | None = None,
    margin: int | None = None,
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
) -> SearchResult:
    """Return the limits and the local p0 at each point of a scan, and the global significance.

    Parameters
    ----------
    workspace
        The model, with its signal unless a patchset brings that.
    scan
        "NAME=LO:HI:N", "NAME=A,B,C" or {name: values}. The name is a parameter's, or a key of the
        signal's shape, such as "mean".
    patchset
        In place of a scan: a `PatchSet`, its JSON or its file.
    cl
        The level of the limits.
    toys
        Toys for the global p-value; by default as many as it needs. 0 draws none, at any point.
    point_toys
        Toys for each point's limit and p0, as for `limit`; by default where the formulae fail.
    margin
        Select the orders first, and use this many more. By default the stated ones are used, which
        in a workspace that `select_order` or `review` saved include the margin.
    envelope
        Profile the choice of background model too.
    ignore_digest
        Use a patchset that was made for another workspace.
    output
        A `.csv` or JSON file for the result. Finished points are kept beside it meanwhile, and a
        later call reuses those whose inputs and settings are its own.
    jobs
        The number of processes that share out the points, and then the toys.

    Returns
    -------
    SearchResult
        `points`, `best` and `global_`. Check `.failures`: a failed point does not stop the others.

    Examples
    --------
    >>> result = bernhf.search(bernhf.load("workspaces/peak_search.json"), "mean=110:150:9")
    >>> result.global_.z < result.best.z
    True
    """
    settings = Settings.of(locals())
    check_fraction("cl", cl)
    check_count("toys", toys or 0, 0, TOY_LIMIT)
    model, notes = Workspace(workspace), []
    if patchset is not None and not ignore_digest:
        (patchset := as_patchset(patchset)).verify(model)
    if margin is not None:
        selection = select_order(model, margin=margin, **settings.keywords())
        if selection.failures:
            raise ResultError(*selection.failures)
        model = selection.workspace
    orders = None if envelope else stated_orders(model, tuple(model.polynomials))
    scanned = search_points(model, scan, patchset, settings)

    at_one_point = replace(settings, jobs=1, scheduler=None, fixed=dict(settings.fixed or {}))
    test = partial(_test_point, at_one_point, envelope, cl, 0 if toys == 0 else point_toys)
    with resuming(output, dict(model), test, [p.operations for p in scanned.patches]) as checkpoint:
        outcomes, resumed = sweep(model, test, scanned.patches, settings.workers, checkpoint)
        points = [
            SearchPoint(
                patch.name, patch.values[0] if len(patch.values) == 1 else patch.values, **o
            )
            for patch, o in zip(scanned.patches, outcomes, strict=True)
        ]
        tested = [pair for pair in zip(scanned.patches, points, strict=True) if not pair[1].failure]
        overall, failure = None, None
        if tested and not asimov:
            try:
                overall = _global_significance(model, tested, settings, envelope, toys)
            except BernhfError as error:
                failure = str(error)
                if checkpoint:
                    checkpoint.still_needed = True
            if len(tested) < len(points):
                notes.append("The global p-value leaves out the points that failed.")
        result = SearchResult(
            parameter=scanned.parameter,
            unit=scanned.unit,
            poi=poi or model.measurement(measurement)["config"]["poi"],
            cl=cl,
            asimov=asimov,
            orders=orders,
            points=points,
            best=max((point for _, point in tested), key=_strength, default=None),
            global_=overall,
            notes=notes,
            global_failure=failure,
            resumed=resumed,
        )
        if output is not None:
            result.save(output)
    return result
