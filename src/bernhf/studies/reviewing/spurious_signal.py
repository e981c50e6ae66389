"""The spurious-signal test: fit signal and background to expected data that have no signal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.options import Counts, Source
from bernhf.keywords import public
from bernhf.parallel import Scheduler, progress
from bernhf.results import Cell, Result, Table, to_jsonable
from bernhf.shapes.quantities import is_derived, names_in
from bernhf.spec import Workspace
from bernhf.spec.editing.spurious_signal import measured_over, with_moving_term
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.judged_model import marked
from bernhf.studies.plan import ModelsLike, Plan, Reviewed, SignalsLike, SpuriousPlan
from bernhf.studies.reviewing import settings
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.truth_models import InjectedTruth, Truth, poi_errors, term_size
from bernhf.studies.reviewing.verdicts import Verdict, rounded
from bernhf.studies.signal_hypotheses import STATED_SIGNAL, SignalHypotheses, SignalHypothesis


@dataclass(frozen=True)
class SpuriousCurve:
    """One model fitted to one background-only truth: the POI and its error, per signal hypothesis.

    It is not `tested` if the model contains the truth. None marks a fit with no result.
    """

    model: str
    truth: str
    tested: bool
    fitted: list[float | None]
    error: list[float | None]


@dataclass(frozen=True)
class SpuriousModel:
    """One model's largest |S|, |S|/error and |S|/expected, over the truths that test it.

    `signal` and `truth` say where |S|/error is largest. `failed` counts fits with no result.
    Of a model that fails, |S|/error is the largest among the fakes that fail it.
    """

    name: str
    n_par: int
    size: float | None
    to_error: float | None
    to_expected: float | None
    signal: str | None
    truth: str | None
    failed: int
    verdict: Verdict


@dataclass(frozen=True, repr=False)
class SpuriousResult(Result):
    """The signal S, in units of the POI, that each model fits where there is none.

    `verdict` is that of the `reviewed` model, and `lowest` the simplest model that passes. If the
    `signals` lie along one number, `parameter` names it and `values` has it for each. `adopted`
    is the reviewed model if it passes, or else the simplest larger one that does. `term` is
    the size of the workspace's own spurious-signal term at each signal.
    """

    poi: str
    reviewed: str
    verdict: Verdict
    lowest: str | None
    adopted: str | None
    max_to_error: float
    max_to_expected: float
    expected: float
    signals: list[str]
    parameter: str | None
    values: list[float] | None
    term: list[float]
    models: list[SpuriousModel]
    curves: list[SpuriousCurve]
    notes: list[str]
    workspace_of: Callable[[str], Workspace] = field(repr=False, compare=False)
    measurement: str = field(repr=False)
    #: The values of the signal's parameters that the hypotheses span, by each of their names.
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict, repr=False)

    def model(self, name: str | None = None) -> SpuriousModel:
        """Return one model's summary, by default the reviewed one's."""
        return {model.name: model for model in self.models}[name or self.reviewed]

    def sizes(self, name: str | None = None) -> list[float]:
        """Return the term that covers a model's fakes: its largest |S| at each signal."""
        fitted = [c.fitted for c in self.curves if c.model == (name or self.reviewed) and c.tested]
        fakes = np.abs(np.array(fitted, dtype=float).reshape(-1, len(self.signals)))
        return list(settings.TERM_HEADROOM * np.fmax.reduce(fakes, initial=0))

    @property
    def workspace(self) -> Workspace:
        """The adopted model's workspace, with its largest |S| as a constrained term."""
        if self.adopted is None:
            raise ResultError("no model passes the spurious-signal test, so none can be adopted")
        workspace, size = self.workspace_of(self.adopted), self.model(self.adopted).size
        if not size or any(self.term):
            return workspace
        return self.with_fixed_term(workspace, size)

    def with_fixed_term(self, workspace: Workspace, size: float) -> Workspace:
        """Add a term of one size, which holds for the signals of this study and for no others."""
        with_term = workspace.add_spurious_signal(size, measurement=self.measurement)
        return measured_over(with_term, self.ranges)

    def with_term(self, workspace: Workspace, sizes: list[float]) -> Workspace:
        """Add a term that has some `sizes` at this study's signal hypotheses."""
        if self.parameter is None or self.values is None or len(self.values) == 1:
            return self.with_fixed_term(workspace, max(sizes))
        table = dict(sorted(zip(self.values, sizes, strict=True)))
        return with_moving_term(workspace, self.measurement, self.parameter, table)

    def deciding_numbers(self) -> tuple[float | None, float | None, float]:
        """Return |S|/error, no toy error, and the threshold; or |S|/expected if that passes it."""
        model = self.model()
        over = model.to_error is not None and model.to_error >= self.max_to_error
        if over and self.verdict != Verdict.FAIL and any(self.term):
            return model.size, None, rounded(max(self.term)) or 0
        if over and self.verdict != Verdict.FAIL:
            return model.to_expected, None, self.max_to_expected
        return model.to_error, None, self.max_to_error

    @property
    def summary(self) -> str:
        """The reviewed model's outcome in a sentence."""
        model = self.model()
        if model.to_error is None:
            why = "could not be fitted" if model.failed else "contains every truth"
            return f"{model.name} {why}"
        covered = ", which its term covers" if any(self.term) and model.verdict == "pass" else ""
        return (
            f"{model.name} fakes up to {model.to_error:.3g} of the error ({model.signal}, truth "
            f"{model.truth}) and {model.to_expected:.3g} of the expected signal{covered}"
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """The reviewed model fakes too much signal, or some of its fits failed."""
        faults = [self.summary] if self.verdict == Verdict.FAIL else []
        if lost := self.model().failed:
            faults.append(f"{lost} fits of {self.reviewed} failed")
        return tuple(f"spurious signal: {fault}" for fault in faults)

    def tables(self) -> list[Table]:
        """Describe each model's worst case."""
        rows: list[list[Cell]] = []
        for m in self.models:
            numbers = map(rounded, (m.size, m.to_error, m.to_expected))
            mark = "reviewed" if m.name == self.reviewed else ""
            rows.append([m.name, m.n_par, *numbers, m.signal, m.truth, m.failed, m.verdict, mark])
        columns = ["model", "n_par", "max |S|", "|S|/error", "|S|/expected", "worst at", "truth"]
        notes = [
            f"A model passes below {self.max_to_error:g} of the error, or {self.max_to_expected:g}"
            f" of the expected {self.poi} = {self.expected:g}, at every signal.",
            f"The lowest that passes is {self.lowest}." if self.lowest else "None passes.",
        ]
        title = f"Spurious signal S in units of {self.poi} (signal hypotheses: {len(self.signals)})"
        return [Table(title, [*columns, "failed", "verdict", ""], rows, notes + self.notes)]


def _fit(
    context: StudyContext, model: Variant, injection: InjectedTruth, signal: SignalHypothesis
) -> Floats:
    """Return the fitted POI and its error, (2, hypotheses), with NaN where there are none."""
    fitter = context.fitter(model, signal, True)
    flat, poi, fitter = context.flat(fitter), fitter.free_index(), injection.seen_by(fitter)
    start = fitter.start.copy()
    start[poi] = 0
    hold = {fitter.model.parameters.index(name): values for name, values in signal.held.items()}
    fits = fitter.search(start, hold)
    error = poi_errors(fitter, fits.values, flat.anchors, fitter.data)
    ok = fits.converged & ~np.isnan(error) & (not flat.touches(poi))
    return np.where(ok, [fits.values[:, poi], error], np.nan)


def _curve(
    context: StudyContext, model: Variant, injection: InjectedTruth, signals: SignalHypotheses
) -> SpuriousCurve:
    tested = not injection.truth.within(model)
    if tested:
        closest = injection.closest(context.fitter(model, generated=True))
        tested = not injection.inside(model, closest)
    both = np.hstack([_fit(context, model, injection, signal) for signal in signals.batched])
    return SpuriousCurve(model.name, injection.truth.name, tested, *to_jsonable(both))


def _judged(
    name: str,
    n_par: int,
    curves: list[SpuriousCurve],
    term: Mapping[str, float],
    section: SpuriousPlan,
) -> SpuriousModel:
    """Judge a model. `term` has the size of the workspace's own at each signal."""
    curves = [curve for curve in curves if curve.model == name and curve.tested]
    size = np.abs(np.array([curve.fitted for curve in curves], dtype=float))
    if (failed := int(np.isnan(size).sum())) == size.size:
        verdict = Verdict.UNDECIDED if failed else Verdict.NOT_TESTED
        return SpuriousModel(name, n_par, None, None, None, None, None, failed, verdict)
    ratios = size / np.array([curve.error for curve in curves], dtype=float)
    too_large = (ratios >= section.max_to_error) & (size > list(term.values()))
    too_large &= size >= section.max_to_expected * section.expected
    verdict = Verdict.UNDECIDED if failed else Verdict.PASS
    if too_large.any():
        verdict, ratios = Verdict.FAIL, np.where(too_large, ratios, np.nan)
    truth, signal = np.unravel_index(np.nanargmax(ratios), ratios.shape)
    largest, to_error = float(np.nanmax(size)), float(ratios[truth, signal])
    where = list(term)[signal], curves[truth].truth
    to_expected = largest / section.expected
    return SpuriousModel(name, n_par, largest, to_error, to_expected, *where, failed, verdict)


def _workspace_of(workspace: Workspace, models: list[Variant], name: str) -> Workspace:
    (model,) = (model for model in models if model.name == name)
    return marked(model.applied(workspace))


def _ranges(context: StudyContext, signals: SignalHypotheses) -> dict[str, list[float]]:
    """Return the scanned values or else the signal's one place, by each name that a scan takes."""
    model, formulas = context.base.model, context.base.model.signal.formulas
    key, values = signals.parameter, signals.values
    if key is None and signals.each == [STATED_SIGNAL] and formulas and formulas[0].shape.location:
        point = model.vector(context.shape) if context.shape else context.base.start
        key = formulas[0].shape.location
        if is_derived(place := formulas[0].given[key]):
            indices = (model.parameters.index(name) for name in names_in(place))
            free = (i for i in indices if not model.parameters.is_constrained[i])
            return {model.parameters.names[i]: [float(point[i])] for i in free}
        values = [float(formulas[0].arguments_at(point)[key])]
    if key is None or values is None:
        return {}
    slots = [pair for formula in formulas for pair in formula.given.items() if key in pair]
    names = [key, *(name for pair in slots for name in pair if isinstance(name, str))]
    return dict.fromkeys(names, values)


def study_spurious(context: StudyContext) -> SpuriousResult:
    """Run the plan's spurious-signal test."""
    section = context.plan.spurious
    signals = context.signals(section)
    first = signals.batched[0]
    poi, truths = context.require_poi(first), context.truths(section)
    models, notes = context.measurable(context.models(section), first)
    templates = [Truth(context, truth).template(signals) for truth in truths]
    curves = [
        _curve(context, model, injection, signals) for model in models for injection in templates
    ]
    sizes = {model.name: context.n_par(context.fitter(model, first, True)) for model in models}
    term = {signal.names[0]: term_size(context, signal) for signal in signals.each}
    judged = {n: _judged(n, size, curves, term, section) for n, size in sizes.items()}
    reviewed = judged[context.reviewed.name]
    passing = sorted((n for n in sizes if judged[n].verdict == Verdict.PASS), key=sizes.__getitem__)
    usable = [reviewed.name] if reviewed.verdict == Verdict.PASS else []
    usable += [name for name in passing if sizes[name] > reviewed.n_par]
    return SpuriousResult(
        poi=poi,
        reviewed=reviewed.name,
        verdict=reviewed.verdict,
        lowest=next(iter(passing), None),
        adopted=next(iter(usable), None),
        max_to_error=section.max_to_error,
        max_to_expected=section.max_to_expected,
        expected=section.expected,
        signals=signals.names,
        parameter=signals.parameter,
        values=signals.values,
        term=list(term.values()),
        models=list(judged.values()),
        curves=curves,
        notes=notes + context.truth_notes() + context.notes(),
        workspace_of=partial(_workspace_of, context.workspace, models),
        measurement=context.base.model.measurement,
        ranges=_ranges(context, signals),
    )


@public
def spurious(
    model: Source,
    *,
    models: ModelsLike = None,
    truths: ModelsLike = None,
    signals: SignalsLike = None,
    max_to_error: float = SpuriousPlan.max_to_error,
    max_to_expected: float = SpuriousPlan.max_to_expected,
    expected: float = SpuriousPlan.expected,
    reviewed: Reviewed = Plan.reviewed,
    default_truths: bool = Plan.default_truths,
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
) -> SpuriousResult:
    """Fit signal and background to background-only templates, across signal hypotheses.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    models
        By default every order up to the reviewed one.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    truths
        Truths to add to those that the data fix. They are given as models are; `"fitted": False`
        takes one at its starts, as a simulated template.
    signals
        A patchset, `{"parameter": "mean", "values": [...]}` or "nominal". By default a scan of
        the mean at up to 41 points, if the signal is a formula that has one.
    max_to_error
        A model passes if the fitted signal stays below this share of its error.
    max_to_expected
        It also passes if the fitted signal stays below this share of `expected`.
    expected
        The POI of the expected signal.

    Returns
    -------
    SpuriousResult
        The signal that each model fakes, and the verdict on the reviewed one.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.spurious(workspace, reviewed=2, truths=[4], signals="nominal").reviewed
    'order 2'
    """
    arguments = dict(locals())
    with progress("spurious"):
        return study_spurious(StudyContext.for_study("spurious", arguments))
