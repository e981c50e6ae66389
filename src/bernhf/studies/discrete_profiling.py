"""The envelope study, and the interval and limit that have the choice of order inside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bernhf import defaults
from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.datasets import require_unblinded
from bernhf.infer.discovery import SignificanceResult, profile_significance
from bernhf.infer.envelope_profile import OUT_OF_REACH, Envelope
from bernhf.infer.fitter import Fitter
from bernhf.infer.hypotest import LimitResult, profile_limit
from bernhf.infer.intervals import IntervalResult, calibrated_interval, set_members
from bernhf.infer.options import Counts, Settings, Source, check_fraction
from bernhf.infer.profile import FitProfile, Interval
from bernhf.infer.rays import require_measurable
from bernhf.infer.scans import scan_grid
from bernhf.keywords import public
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.studies.context import StudyContext, scales_signal
from bernhf.studies.plan import EnvelopePlan, ModelsLike, Plan, Reviewed
from bernhf.studies.runner import Inapplicable


@dataclass(frozen=True)
class EnvelopeModel:
    """One candidate. `n_par` counts its independent unconstrained parameters, less the POI.

    `minimum` and `delta` are its penalised -2 ln L above the envelope's lowest point: at its own
    best fit `value`, and at each of the result's `values`. `delta` is None outside the domain,
    and throughout for a model that stays far above the envelope.
    """

    name: str
    n_par: int
    value: float
    minimum: float
    delta: list[float | None]


@dataclass(frozen=True, repr=False)
class EnvelopeResult(Result):
    """The envelope `delta` at each of `values` of the POI, and in `winners` the lowest model.

    `best` names the model at the lowest point. `significance` and `limit` are None unless the POI
    scales a signal.
    """

    poi: str
    penalty: float
    best: str
    cl: float
    interval: Interval
    limit_cl: float
    values: list[float]
    delta: list[float | None]
    winners: list[str | None]
    models: list[EnvelopeModel]
    notes: list[str]
    asymptotic_interval: Interval = field(repr=False)
    significance: SignificanceResult | None = field(repr=False)
    limit: LimitResult | None = field(repr=False)

    @property
    def p0(self) -> float | None:
        """The p-value of no signal."""
        return self.significance.p0 if self.significance else None

    @property
    def z(self) -> float | None:
        """The significance."""
        return self.significance.z if self.significance else None

    @property
    def observed_limit(self) -> float | None:
        """The upper limit at `limit_cl`."""
        return self.limit.observed if self.limit else None

    @property
    def expected_limit(self) -> list[float] | None:
        """The expected upper limits, from -2 to +2 sigma."""
        return self.limit.expected if self.limit else None

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints, with each result's method and its asymptotic value."""
        keys = ("p0", "z", "observed_limit", "expected_limit")
        method = {"interval": self.interval.method, "significance": None, "limit": None}
        asymptotic: dict[str, Any] = {"interval": self.asymptotic_interval, **dict.fromkeys(keys)}
        if self.significance and self.limit:
            method.update(significance=self.significance.method, limit=self.limit.method)
            discovery, limit = self.significance.asymptotic, self.limit.asymptotic
            asymptotic.update(
                p0=discovery.p0,
                z=discovery.z,
                observed_limit=limit.observed,
                expected_limit=limit.expected,
            )
        numbers = {key: getattr(self, key) for key in keys}
        return to_jsonable(
            {**super().to_dict(), **numbers, "method": method, "asymptotic": asymptotic}
        )

    def tables(self) -> list[Table]:
        """Describe the candidates, the interval, the significance and the limit."""
        rows: list[list[Cell]] = []
        for model in self.models:
            won = [x for x, by in zip(self.values, self.winners, strict=True) if by == model.name]
            span = (min(won), max(won)) if won else (None, None)
            mark = "best" if model.name == self.best else ""
            rows.append([model.name, model.n_par, model.value, model.minimum, *span, mark])
        columns = ["model", "n_par", f"fitted {self.poi}", "above the best", "lowest from", "to"]
        title = f"Envelope for {self.poi}, with a penalty of {self.penalty:g} per parameter"
        interval = IntervalResult.of(
            self.cl, {self.poi: self.interval}, {self.poi: self.asymptotic_interval}
        )
        parts = [part for part in (interval, self.significance, self.limit) if part]
        own = Table(title, [*columns, ""], rows, self.notes)
        return [own, *(table for part in parts for table in part.tables())]


def _envelope(context: StudyContext, parameter: str) -> tuple[Envelope, list[str]]:
    """Fit the candidates. One under which the data are impossible is left out, with a note."""
    if len(candidates := context.candidates()) < 2:
        cause = "an envelope needs several models, and there is one"
        raise Inapplicable(Problem("", cause, "Add a polynomial, or alternatives as patches."))
    if parameter == context.base.model.poi:
        try:
            require_unblinded(context.base)
        except InputError as error:
            raise Inapplicable(*error.problems) from None
    fitters: dict[str, Fitter] = {}
    notes = []
    for model in candidates:
        fitter = context.fitter(model)
        if np.isinf(fitter.best.deviance):
            notes.append(f"Left out {model.name}, under which the data are impossible.")
            continue
        try:
            require_measurable(fitter, fitter.free_index(parameter))
        except ResultError as error:
            if len(fitters) < 2:  # then the fault is the model's, not that of a high order
                raise ResultError(f"the envelope cannot use {model.name}: {error}") from None
            notes.append(f"Left out {model.name}, in which the data cannot measure the parameter.")
            continue
        if not fitter.best.converged:
            why = fitter.failure(fitter.best.deviance, fitter.best.values)
            raise ResultError(f"the envelope cannot use {model.name}: {why}")
        fitters[model.name] = fitter
    if not fitters:
        raise ResultError(f"every model failed: {context.base.failure(np.inf)}")
    sizes = np.array([context.n_par(fitter) for fitter in fitters.values()])
    penalties = context.plan.envelope.penalty * sizes
    profiles = [FitProfile(fitter, fitter.free_index(parameter)) for fitter in fitters.values()]
    envelope = Envelope(list(fitters), profiles, penalties)
    if sizes[envelope.floors.argmin()] == sizes.max() > sizes.min():
        notes.append("The largest model is the best: a still larger one may change the result.")
    return envelope, notes


def _tests(envelope: Envelope, cl: float, toys: int | None) -> dict[str, Any]:
    """Return the significance and the limits."""
    if not scales_signal(envelope.fitter):
        return {"significance": None, "limit": None}
    return {
        "significance": profile_significance(envelope, toys),
        "limit": profile_limit(envelope, cl, "qtilde", toys),
    }


def study_envelope(context: StudyContext) -> EnvelopeResult:
    """Run the plan's discrete profiling."""
    section, poi = context.plan.envelope, context.require_poi(scaling=False)
    envelope, notes = _envelope(context, poi)
    cl, toys = section.cl, section.toys
    grid = scan_grid(envelope, None, section.points)
    curves = envelope.until_minimum_is_stable(partial(envelope.curves, grid, OUT_OF_REACH))
    wilks = envelope.interval(cl)
    if envelope.has_gaps(cl):
        notes.append("The region has gaps, and the interval spans them.")
    floors = envelope.floors
    curves = (curves - floors.min()).clip(0)
    models = [
        EnvelopeModel(
            name=name,
            n_par=context.n_par(profile.fitter),
            value=profile.fitted,
            minimum=float(floors[k] - floors.min()),
            delta=to_jsonable(curves[k]),
        )
        for k, (name, profile) in enumerate(zip(envelope.names, envelope.profiles, strict=True))
    ]
    return EnvelopeResult(
        poi=poi,
        penalty=section.penalty,
        best=envelope.names[floors.argmin()],
        cl=cl,
        interval=calibrated_interval(envelope, wilks, cl, toys),
        asymptotic_interval=wilks,
        limit_cl=section.limit_cl,
        values=grid.tolist(),
        delta=to_jsonable(curves.min(axis=0)),
        winners=[envelope.names[c.argmin()] if np.isfinite(c.min()) else None for c in curves.T],
        models=models,
        notes=notes,
        **_tests(envelope, section.limit_cl, toys),
    )


def envelope_interval(
    model: Source,
    parameters: str | Sequence[str] | None,
    cl: float,
    toys: int | None,
    settings: Settings,
) -> IntervalResult:
    """Return intervals from the default envelope, within the workspace's own bounds."""
    check_fraction("cl", cl)
    context = StudyContext(model, Plan(), settings, unbounded=False)
    names = [parameters] if isinstance(parameters, str) else list(parameters or ())
    if coefficients := [name for name in names if name.partition("[")[0] in context.names]:
        cause = "means something else at each order, so it has no envelope"
        raise InputError(*(Problem(f"parameter {name!r}", cause) for name in coefficients))
    base, intervals, asymptotic = context.base, {}, {}
    members = [base.model.parameters.names[i] for name in names for i in set_members(base, name)]
    for name in members or [context.require_poi(scaling=False)]:
        envelope, _ = _envelope(context, name)
        asymptotic[name] = envelope.interval(cl)
        intervals[name] = calibrated_interval(envelope, asymptotic[name], cl, toys)
    return IntervalResult.of(cl, intervals, asymptotic)


def envelope_limit(
    model: Source, cl: float, test_stat: str, toys: int | None, settings: Settings
) -> LimitResult:
    """Return the CLs limits from the default envelope."""
    check_fraction("cl", cl)
    context = StudyContext(model, Plan(), settings, asimov_poi=0, unbounded=False)
    envelope, notes = _envelope(context, context.require_poi())
    found = profile_limit(envelope, cl, test_stat, toys)
    about = f"From the envelope of {'; '.join(envelope.names)}."
    return replace(found, notes=[about, *notes, *found.notes])


@public
def envelope(
    model: Source,
    *,
    models: ModelsLike = None,
    alternatives: ModelsLike = None,
    penalty: float = EnvelopePlan.penalty,
    cl: float = EnvelopePlan.cl,
    limit_cl: float = EnvelopePlan.limit_cl,
    points: int = EnvelopePlan.points,
    toys: int | None = None,
    reviewed: Reviewed = Plan.reviewed,
    standard_errors: float = Plan.standard_errors,
    modifier: str | Sequence[str] | None = None,
    max_order: int = defaults.MAX_ORDER,
    p_cut: float = defaults.P_CUT,
    rule: str = defaults.RULE,
    margin: int = defaults.MARGIN,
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
) -> EnvelopeResult:
    """Profile the POI over several models.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    models
        The candidates of the envelope; by default every order up to `max_order`.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    alternatives
        Further candidates, such as patches with other shapes.
    penalty
        What each parameter adds to -2 ln L: 1, or 2 for AIC.
    cl
        The level of the interval.
    limit_cl
        The level of the limit.
    points
        The number of points on the curve.
    toys
        As for `limit`: by default they are drawn only where the formulae fail.

    Returns
    -------
    EnvelopeResult
        The curve, interval, significance and limit.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> [model.name for model in bernhf.envelope(workspace, models=[2, 3]).models]
    ['order 2', 'order 3']
    """
    return study_envelope(StudyContext.for_study("envelope", locals()))
