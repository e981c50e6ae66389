"""The envelope study: the curve over all candidates, and its interval, significance and limit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.discovery.significance import SignificanceResult, profile_significance
from bernhf.infer.hypotests.hypotest import LimitResult, profile_limit
from bernhf.infer.hypotests.intervals import IntervalResult, fit_intervals
from bernhf.infer.minimization.datasets import require_unblinded
from bernhf.infer.minimization.envelope.settings import OUT_OF_REACH
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Source
from bernhf.infer.profiling.form_curves import form_curves
from bernhf.infer.profiling.profile import FitProfile, Interval
from bernhf.infer.profiling.rays import require_measurable
from bernhf.infer.profiling.scans import scan_grid
from bernhf.infer.toy_mc.toy_fitter import ToyProfiles
from bernhf.keywords import public
from bernhf.model import Data, Model
from bernhf.model.forms import SEPARATOR
from bernhf.model.model import translated
from bernhf.parallel import Scheduler, progress
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.spec import Workspace
from bernhf.studies.backgrounds.envelope_model import Envelope, build_envelope
from bernhf.studies.backgrounds.model_variants import Variant, distinct, read_variant
from bernhf.studies.plan import Entries, EnvelopePlan, ModelsLike
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.truth_models import InjectedTruth
from bernhf.studies.runner import Inapplicable
from bernhf.studies.signal_hypotheses import STATED_SIGNAL, SignalHypothesis

#: What the bias and coverage studies call the envelope.
ENVELOPE = "envelope"
#: A table names every form of a combination of at most this many.
_MOST_NAMED = 2


@dataclass(frozen=True)
class EnvelopeModel:
    """One candidate. `n_par` counts its independent unconstrained parameters, less the POI.

    With several categories it is a combination, and those are listed that are lowest somewhere.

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
    scales a signal. `penalty` is None for a stored envelope, whose forms each state their own.
    """

    poi: str
    penalty: float | None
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
    envelope: Envelope = field(repr=False, compare=False)

    @property
    def workspace(self) -> Workspace:
        """The candidates as a stored envelope, which every verb profiles."""
        return self.envelope.workspace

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
    def expected_limit(self) -> list[float | None] | None:
        """The expected upper limits, from -2 to +2 sigma."""
        return self.limit.expected if self.limit else None

    @property
    def penalty_in_words(self) -> str:
        """The penalty, for a title."""
        if self.penalty is None:
            return "the stored penalties"
        return f"a penalty of {self.penalty:g} per parameter"

    @property
    def failures(self) -> tuple[str, ...]:
        """Why the significance or the limit is no result, as those verbs would say."""
        parts = (part for part in (self.significance, self.limit) if part)
        return tuple(dict.fromkeys(failure for part in parts for failure in part.failures))

    def short_name(self, name: str) -> str:
        """Return a candidate's name or, among many categories, what sets it apart from the best."""
        best, parts = self.best.split(SEPARATOR), name.split(SEPARATOR)
        if len(best) <= _MOST_NAMED or len(parts) != len(best):
            return name
        return SEPARATOR.join(part for part in parts if part not in best) or "the best forms"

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
            rows.append(
                [self.short_name(model.name), model.n_par, model.value, model.minimum, *span, mark]
            )
        columns = ["model", "n_par", f"fitted {self.poi}", "above the best", "lowest from", "to"]
        title = f"Envelope for {self.poi}, with {self.penalty_in_words}"
        interval = IntervalResult.of(
            self.cl, {self.poi: self.interval}, {self.poi: self.asymptotic_interval}
        )
        parts = [part for part in (interval, self.significance, self.limit) if part]
        notes = self.notes
        if self.short_name(self.best) != self.best:
            notes = [f"The best forms are {self.best}. Other rows say what they change.", *notes]
        candidates = Table(title, [*columns, ""], rows, notes)
        return [candidates, *(table for part in parts for table in part.tables())]


def envelope_of(
    context: StudyContext,
    signal: SignalHypothesis = STATED_SIGNAL,
    seen: Callable[[Fitter], Fitter] | None = None,
) -> Envelope:
    """Return the plan's envelope, or the one that the workspace stores.

    It is for the observed data, or for the generated data that `seen` gives each fitter.
    """
    section, poi = context.plan.envelope, context.require_poi(signal, scaling=False)

    def fitter(model: Variant) -> Fitter:
        fitter = context.fitter(model, signal, seen is not None)
        return seen(fitter) if seen else fitter

    def listed(entries: Entries) -> list[Variant]:
        return [read_variant(entry, context.workspace, context.names) for entry in entries or ()]

    base, models = fitter(context.stated), listed(section.models)
    if base.model.forms:
        if models or section.alternatives:
            cause = "is a stored envelope, so its forms are the candidates"
            raise InputError(Problem("workspace", cause, "Leave out --model and --alternative."))
        return Envelope(base.at_best_forms(), [])
    categories = [] if models else context.categories
    models = distinct(
        [*(models or ([] if categories else [context.stated])), *listed(section.alternatives)]
    )
    return build_envelope(base, categories, section, {m.name: fitter(m) for m in models}, [poi])


class EnvelopeToys(NamedTuple):
    """The envelope as the bias and coverage studies fit it to the toys of a truth.

    `fit` profiles toys of the `target` model at the `injected` POI, and `source` generates them.
    `error` is half the envelope's interval on the truth's expected data.
    """

    source: Model
    target: Model
    fit: Callable[[Data], ToyProfiles]
    injected: float
    error: float

    @classmethod
    def of(
        cls,
        context: StudyContext,
        signal: SignalHypothesis,
        injection: InjectedTruth,
        notes: list[str],
    ) -> "EnvelopeToys":
        """Prepare the plan's envelope, and add to `notes` the candidates that it leaves out."""
        envelope = envelope_of(context, signal, injection.seen_by)
        notes += [note for note in envelope.notes if note.startswith("Left out")]
        profile = FitProfile(envelope.fitter, envelope.fitter.free_index())
        error = profile.interval(defaults.INTERVAL_CL).length / 2
        fit = profile.toy_fitter([injection.injected])
        return cls(injection.generator.model, envelope.fitter.model, fit, injection.injected, error)

    def signed_roots(self, toys: Data) -> tuple[Floats, Floats, Any]:
        """Return each toy's fitted POI, its signed root (NaN if a fit failed) and its forms."""
        profiles = self.fit(translated(toys, self.source, self.target))
        names = profiles.model
        if names is None:
            names = np.full(toys.size, self.target.forms.name, dtype=object)
        return profiles.fitted, profiles.signed_roots([self.injected])[:, 0], names


def _tests(profile: FitProfile, cl: float, toys: int | None) -> dict[str, Any]:
    """Return the significance and the limits."""
    if profile.fitter.model.signal.strength is None:
        return {"significance": None, "limit": None}
    profile = profile.bounded(0, np.inf).at_best_forms()
    return {
        "significance": profile_significance(profile, toys),
        "limit": profile_limit(profile, cl, "qtilde", toys),
    }


def study_envelope(context: StudyContext) -> EnvelopeResult:
    """Run the plan's discrete profiling."""
    section, poi = context.plan.envelope, context.require_poi(scaling=False)
    try:
        require_unblinded(context.base)
    except InputError as error:
        raise Inapplicable(*error.problems) from None
    envelope = envelope_of(context)
    fitter, notes = envelope.fitter, [*envelope.notes]
    require_measurable(fitter, fitter.free_index())
    profile = FitProfile(fitter, fitter.free_index())
    grid = scan_grid(profile, None, section.points)
    curves = profile.until_minimum_is_stable(partial(form_curves, fitter, profile.index, grid))
    intervals = fit_intervals(fitter, poi, section.cl, section.toys)
    if intervals.gaps:
        notes.append("The region has gaps, and the interval spans them.")
    models = []
    for one in curves.combinations:
        if np.isinf(one.minimum):
            notes.append(f"Left out {one.forms.name}, under which the data are impossible.")
            continue
        far = not (one.curve < curves.envelope + OUT_OF_REACH).any()
        delta = np.where(far, np.inf, one.curve - profile.minimum).clip(0)
        rise = max(one.minimum - profile.minimum, 0.0)
        n_par = envelope.n_par(one.forms)
        models.append(EnvelopeModel(one.forms.name, n_par, one.value, rise, to_jsonable(delta)))
    return EnvelopeResult(
        poi=poi,
        penalty=None if envelope.sizes is None else section.penalty,
        best=min(models, key=lambda model: model.minimum).name,
        cl=section.cl,
        interval=intervals.parameters[poi],
        asymptotic_interval=intervals.asymptotic.parameters[poi],
        limit_cl=section.limit_cl,
        values=grid.tolist(),
        delta=to_jsonable((curves.envelope - profile.minimum).clip(0)),
        winners=curves.winners,
        models=models,
        notes=notes,
        envelope=envelope,
        **_tests(profile, section.limit_cl, section.toys),
    )


@public
def envelope(
    model: Source,
    *,
    models: ModelsLike = None,
    alternatives: ModelsLike = None,
    families: bool = EnvelopePlan.families,
    penalty: float = EnvelopePlan.penalty,
    cl: float = EnvelopePlan.cl,
    limit_cl: float = EnvelopePlan.limit_cl,
    points: int = EnvelopePlan.points,
    toys: int | None = None,
    modifier: str | Sequence[str] | None = None,
    max_order: int | None = None,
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
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> EnvelopeResult:
    """Profile the POI over several models.

    Parameters
    ----------
    model
        A workspace, or a `Model`. One that is a stored envelope keeps its forms as the candidates.
    models
        The candidates of the envelope; by default every order up to `max_order`, and the families.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    alternatives
        Further candidates, such as patches with other shapes.
    families
        Whether the default candidates include the function families.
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
        The curve, interval, significance and limit. `workspace` stores the candidates.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> [model.name for model in bernhf.envelope(workspace, models=[2, 3]).models]
    ['order 2', 'order 3']
    """
    arguments = dict(locals())
    with progress("envelope"):
        return study_envelope(StudyContext.for_study("envelope", arguments))
