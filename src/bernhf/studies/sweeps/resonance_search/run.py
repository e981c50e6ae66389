"""`search`: test each point, and then allow for having looked at all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from bernhf import defaults
from bernhf.errors import BernhfError, InputError, Problem, ResultError
from bernhf.files import FilePath
from bernhf.infer.curvature.imitation import imitated_signal
from bernhf.infer.discovery.global_p_value import global_p
from bernhf.infer.discovery.scan_range import ScanPoint, ScanRange
from bernhf.infer.discovery.significance import PValue, global_answer, profile_significance
from bernhf.infer.hypotests.hypotest import profile_limit, tested_profile
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source, workspace_of
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.toy_mc.checkpoint import Outcome, resuming
from bernhf.keywords import public
from bernhf.parallel import Scheduler, progress
from bernhf.results import to_jsonable
from bernhf.spec import Workspace
from bernhf.spec.forms import choices_of
from bernhf.studies.backgrounds.envelope_model import default_envelope
from bernhf.studies.backgrounds.model_variants import stated_orders
from bernhf.studies.claim_checks import goodness_for_a_claim
from bernhf.studies.order_selection import select_order
from bernhf.studies.sweeps.resonance_search.points import Scan, search_points
from bernhf.studies.sweeps.resonance_search.result import (
    GlobalSignificance,
    SearchPoint,
    SearchResult,
)
from bernhf.studies.sweeps.sweep import TRANSIENT, Patches, as_patchset, sweep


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
) -> FitProfile:
    """Return the profile of a point's POI, from 0 upwards: its limit and p0 share these fits."""
    profile = tested_profile(workspace, settings, asimov_poi)
    _require_peak_on_axis(profile.fitter)
    if envelope:
        fitter = default_envelope(profile.fitter.bounded(profile.index, 0, float("inf"))).fitter
        profile = FitProfile(fitter, fitter.free_index())
    return profile.bounded(0, float("inf")).at_best_forms()


def _test_point(
    settings: Settings, envelope: bool, cl: float, toys: int | None, workspace: Workspace
) -> Outcome:
    profile = _profile(workspace, settings, envelope, asimov_poi=0)
    # Made first, it has the same digits as one that a resumed run makes by itself.
    for_global_toys = None if settings.asimov else ScanPoint(profile)
    limit = profile_limit(profile, cl, defaults.TEST_STAT, toys)
    objections = imitated_signal(profile.fitter, profile.fitter.valid_best_fit().values)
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
        "error": limit.error,
        "expected_errors": limit.expected_errors,
        "z_error": excess.error,
        "objections": list(objections),
        TRANSIENT: for_global_toys,
    }


def _allow_for_all_points(
    result: SearchResult, scanned: Sequence[ScanPoint], settings: Settings, toys: int | None
) -> SearchResult:
    """Add the goodness of the fit at the best point, and the global significance."""
    points, best = [point for point in result.points if not point.failure], result.best
    assert best is not None
    fitter = replace(scanned[points.index(best)].fitter, settings=settings)
    goodness, objections = goodness_for_a_claim(fitter)
    formulae = all(p.method and p.method["significance"] == "asymptotic" for p in points)
    highest_q0 = max(point.q0 or 0 for point in points)
    overall = global_p(ScanRange(scanned, formulae, settings), highest_q0, toys)
    answer, error = global_answer(overall, PValue(best.p0 or 0.0, best.z or 0.0))
    significance = GlobalSignificance(
        p0=answer.p0,
        z=answer.z,
        method=overall.method,
        toys=overall.toys.n + overall.toys.failed if overall.toys else None,
        error=error,
        asymptotic=PValue.of_log(overall.log_asymptotic),
    )
    return replace(result, global_=significance, goodness_of_fit=goodness, objections=objections)


def _strength(point: SearchPoint) -> tuple[float, float]:
    return point.z or 0.0, point.q0 or 0.0


@public
def search(
    workspace: Source,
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
        A workspace or a `Model`, with its signal unless a patchset brings that.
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
        `points`, `best` and `global_`. Check `.failures`: a failed point does not stop the others,
        and a model that does not describe the data supports no result.

    Examples
    --------
    >>> result = bernhf.search(bernhf.load("workspaces/peak_search.json"), "mean=110:150:9")
    >>> result.global_.z < result.best.z
    True
    """
    settings = Settings.of(locals()).for_source(workspace)
    model = workspace_of(workspace)
    if patchset is not None and not ignore_digest:
        (patchset := as_patchset(patchset)).verify(model)
    if margin is not None:
        selection = select_order(model, margin=margin, **settings.keywords())
        if selection.failures:
            raise ResultError(*selection.failures)
        model = selection.workspace
    if envelope and patchset is None:  # a patch may bring any model, and so gets its own envelope
        stored = default_envelope(make_fitter(model, settings, asimov_poi=0))
        model, envelope = stored.workspace, False
        settings = replace(settings, fixed=stored.fitter.settings.fixed)
    orders = (
        None if envelope or choices_of(model) else stated_orders(model, tuple(model.polynomials))
    )
    scanned = search_points(model, scan, patchset, settings)

    at_one_point = replace(settings, jobs=1, scheduler=None, fixed=dict(settings.fixed or {}))
    test = partial(_test_point, at_one_point, envelope, cl, 0 if toys == 0 else point_toys)
    inputs = dict(model), test, [patch.operations for patch in scanned.patches]
    with resuming(output, "search", *inputs) as checkpoint, progress("search"):
        outcomes, resumed = sweep(model, test, scanned.patches, settings.workers, checkpoint)
        prepared = [outcome.pop(TRANSIENT, None) for outcome in outcomes]
        points = [
            SearchPoint(
                patch.name, patch.values[0] if len(patch.values) == 1 else patch.values, **o
            )
            for patch, o in zip(scanned.patches, outcomes, strict=True)
        ]
        tested = [k for k, point in enumerate(points) if not point.failure]
        result = SearchResult(
            parameter=scanned.parameter,
            unit=scanned.unit,
            poi=poi or model.measurement(settings.measurement)["config"]["poi"],
            cl=cl,
            asimov=asimov,
            orders=orders,
            points=points,
            best=max((points[k] for k in tested), key=_strength, default=None),
            global_=None,
            notes=list(scanned.notes),
            resumed=resumed,
        )

        def scan_point(k: int) -> ScanPoint:
            """A point that comes from a checkpoint is prepared now."""
            if (ready := prepared[k]) is not None:
                return ready
            patched = model.patch(scanned.patches[k].operations)
            return ScanPoint(_profile(patched, at_one_point, envelope, asimov_poi=0))

        if tested and not asimov:
            try:
                result = _allow_for_all_points(result, [*map(scan_point, tested)], settings, toys)
            except BernhfError as error:
                result = replace(result, global_failure=str(error))
                if checkpoint:
                    checkpoint.still_needed = True
            if len(tested) < len(points):
                result.notes.append("The global p-value leaves out the points that failed.")
        if output is not None:
            result.save(output)
    return result
