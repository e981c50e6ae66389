"""The bias study: toys from each truth, fitted by each model.

The bias is the mean signed root of the profile likelihood ratio at the injected POI, less that of
the truth's own model on the same toys. (fit - injected)/error is skewed at low counts even if the
model is right. The difference is not, and most of the toys' noise cancels in it.

The rest of that noise is almost all linear in the counts. The linear part of each toy's root has a
mean of exactly 0, so it is subtracted: a control variate. Where counts are high, twenty toys then
give the bias as well as thousands would, and where they are low nothing is lost.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.infer.curvature.covariance import covariance_at
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Source
from bernhf.infer.toy_mc.tail import too_many_failed
from bernhf.infer.toy_mc.toy_fitter import ToyFitter
from bernhf.keywords import public
from bernhf.model import Data, Model
from bernhf.model.model import translated
from bernhf.parallel import Scheduler, progress
from bernhf.results import Cell, Result, Table
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.plan import BiasPlan, ModelsLike, Plan, Reviewed, SignalsLike
from bernhf.studies.reviewing import settings
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.discrete_profiling import ENVELOPE, EnvelopeToys
from bernhf.studies.reviewing.truth_models import (
    InjectedTruth,
    Truth,
    injections,
    poi_errors,
    term_size,
)
from bernhf.studies.reviewing.verdicts import (
    SEVERITY,
    Verdict,
    errors_to_fail,
    rounded,
    toy_study_failures,
    worst,
)
from bernhf.studies.signal_hypotheses import SignalHypothesis


@dataclass(frozen=True)
class BiasCell:
    """One model fitted to toys of one truth, with the POI at `injected`.

    `bias` is in errors, and `covered` is the part of it that a spurious-signal term can stand for.
    A pull is (fit - injected)/error, and `poi_error` the median error. The statistics leave out
    those of the `toys` that `failed`, and are None if fewer than two remain. The verdict is
    "not tested" if the model contains the truth.
    """

    signal: str
    truth: str
    injected: float
    model: str
    toys: int
    failed: int
    verdict: Verdict
    bias: float | None = None
    bias_error: float | None = None
    covered: float = 0
    poi_error: float | None = None
    mean_pull: float | None = None
    mean_pull_error: float | None = None
    median_pull: float | None = None
    pull_width: float | None = None
    mean_fit: float | None = None
    mean_fit_error: float | None = None


@dataclass(frozen=True)
class Linearity:
    """The weighted straight line: mean fitted POI = offset + slope * injected."""

    signal: str
    truth: str
    model: str
    slope: float
    slope_error: float
    offset: float
    offset_error: float


@dataclass(frozen=True, repr=False)
class BiasResult(Result):
    """`cells` runs over signals, truths, injections and models, the last fastest.

    Each has up to `toys` toys, which the models share. `verdict` is that of the `reviewed` model.
    If the `signals` lie along one number, `values` has it for each.
    """

    poi: str
    reviewed: str
    verdict: Verdict
    max_pull: float
    toys: int
    seed: int
    toy_fits: int
    signals: list[str]
    values: list[float] | None
    truths: list[str]
    models: list[str]
    cells: list[BiasCell]
    linearity: list[Linearity]
    notes: list[str]

    def worst(self, model: str | None = None) -> BiasCell:
        """Return the cell that decides on a model, by default the reviewed one."""
        cells = (cell for cell in self.cells if cell.model == (model or self.reviewed))
        return max(
            cells, key=lambda cell: (SEVERITY[cell.verdict], abs(cell.bias or 0) - cell.covered)
        )

    def deciding_numbers(self) -> tuple[float | None, float | None, float]:
        """Return the worst bias, its toy error and the threshold."""
        cell = self.worst()
        return cell.bias, cell.bias_error, round(self.max_pull + cell.covered, 3)

    @property
    def summary(self) -> str:
        """The reviewed model's outcome in a sentence."""
        cell = self.worst()
        if cell.verdict == Verdict.NOT_TESTED:
            return f"{cell.model} contains every truth"
        if cell.bias is None:
            return f"{cell.model} could not be fitted"
        return (
            f"{cell.model} has a bias of {cell.bias:.3f} +- {cell.bias_error:.3f} errors "
            f"({cell.signal}, truth {cell.truth}, {self.poi} = {cell.injected:g})"
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """The reviewed model is biased, or over 1% of its toys failed in some cell."""
        cells = (cell for cell in self.cells if cell.model == self.reviewed)
        return toy_study_failures("bias", self.verdict, self.summary, cells)

    def _matrix(self) -> Table:
        rows: list[list[Cell]] = [
            [*place, *map(_cell_text, cells)]
            for place, cells in groupby(self.cells, lambda c: (c.signal, c.truth, c.injected))
        ]
        heads = [f"{name} (reviewed)" if name == self.reviewed else name for name in self.models]
        title = (
            f"Bias of {self.poi} in errors, from up to {self.toys} toys per cell (seed {self.seed})"
        )
        rule = f"An unmarked cell passes: its bias is clearly within {self.max_pull:g} of 0."
        verdict = f"Verdict: {self.verdict}. {self.summary}."
        columns = ["signal", "truth", "injected", *heads]
        return Table(title, columns, rows, [rule, verdict, *self.notes])

    def tables(self) -> list[Table]:
        """Describe the matrix of biases, and the reviewed model's linearity."""
        rows: list[list[Cell]] = []
        for line in (line for line in self.linearity if line.model == self.reviewed):
            slope = round(line.slope, 4), rounded(line.slope_error, 2)
            offset = rounded(line.offset), rounded(line.offset_error, 2)
            rows.append([line.signal, line.truth, *slope, *offset])
        title = f"Fitted against injected {self.poi}, for {self.reviewed}"
        lines = Table(title, ["signal", "truth", "slope", "+-", "offset", "+-"], rows)
        return [self._matrix(), lines] if rows else [self._matrix()]


def _cell_text(cell: BiasCell) -> str:
    text = "-" if cell.bias is None else f"{cell.bias:+.3f} +- {cell.bias_error:.3f}"
    marks: list[str] = [] if cell.verdict == Verdict.PASS else [cell.verdict]
    if cell.failed:
        marks.append(f"{cell.failed} failed")
    return f"{text} {', '.join(marks)}".rstrip()


class _PreparedModel(NamedTuple):
    """A model's `toy_fitter`, and the `anchors` of its flat directions.

    A toy's signed root is, to first order, `centre` less its gradient of -ln L along `direction`.
    `error` is the POI's expected error.
    """

    toy_fitter: ToyFitter
    anchors: list[int]
    direction: Floats
    centre: float
    error: float

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, fitter: Fitter, start: Floats, anchors: list[int], injection: InjectedTruth
    ) -> "_PreparedModel":
        """Expand a model about its `start`, which is its closest fit to a truth."""
        poi, expected = fitter.model.poi_index(), injection.seen_by(fitter).data
        column = covariance_at(fitter, start[None], anchors, expected).column(poi)[0]
        error = float(np.sqrt(column[poi]))
        direction = column / error
        centre = float(fitter.model.gradients(start[None], expected)[0] @ direction / 2)
        toy_fitter = ToyFitter(fitter, poi, [injection.injected], start)
        return cls(toy_fitter, anchors, direction, centre, error)

    @np.errstate(all="ignore")
    def noise(self, toys: Data) -> Floats:
        """Return the part of each toy's signed root that is linear in its fluctuations."""
        points = np.tile(self.toy_fitter.start, (toys.size, 1))
        gradients = self.toy_fitter.fitter.model.gradients(points, toys)
        return self.centre - gradients @ self.direction / 2


def _fit_toys(
    source: Model,
    reference: _PreparedModel | None,
    prepared: list[_PreparedModel],
    envelope: EnvelopeToys | None,
    toys: Data,
) -> dict[str, Any]:
    """Return the POI, its error, and the signed root less the reference's: (toys, models).

    With them come the linear parts of the POI, of its pull and of that difference.
    """
    zero = np.zeros(toys.size)
    reference_roots, reference_noise = zero, zero
    if reference is not None:
        reference_roots = reference.toy_fitter(toys).signed_roots(reference.toy_fitter.values)[:, 0]
        reference_noise = reference.noise(toys)
    columns = defaultdict(list)

    def add(values: Floats, errors: Floats, roots: Floats, noise: Floats, error: float) -> None:
        measured = {"values": values, "errors": errors, "shifts": roots - reference_roots}
        linear = {"value": noise * error, "pull": noise, "shift": noise - reference_noise}
        for name, column in (measured | {f"{k} noise": v for k, v in linear.items()}).items():
            columns[name].append(column)

    for model in prepared:
        fitter = model.toy_fitter.fitter
        seen = translated(toys, source, fitter.model)
        profiles = model.toy_fitter(seen)
        assert profiles.free is not None
        errors = poi_errors(fitter, profiles.free.values, model.anchors, seen)
        roots = profiles.signed_roots(model.toy_fitter.values)[:, 0]
        with np.errstate(all="ignore"):  # without a curvature, the profile gives the error
            secant = (profiles.fitted - model.toy_fitter.values[0]) / roots
        errors = np.where(np.isnan(errors) & np.isfinite(secant), secant, errors)
        add(profiles.fitted, errors, roots, model.noise(seen), model.error)
    if envelope is not None:
        fitted, roots, _ = envelope.signed_roots(toys)
        add(fitted, zero + envelope.error, roots, reference_noise, envelope.error)
    return {name: np.column_stack(column) for name, column in columns.items()}


class _Row(NamedTuple):
    """The cells that share their toys, and the size of the workspace's term at their signal."""

    signal: SignalHypothesis
    injection: InjectedTruth
    term: float
    stream: list[int]


def _measured(blank: BiasCell, term: float, drawn: Mapping[str, Floats]) -> BiasCell:
    """Fill in a cell's statistics."""
    ok = ~np.isnan(drawn["shifts"])
    cell = replace(blank, toys=len(ok), failed=int((~ok).sum()))
    fitted = {name: column[ok] for name, column in drawn.items()}
    if (curved := ~np.isnan(fitted["errors"])).sum() < 2:
        return cell
    pulls = ((fitted["values"] - cell.injected) / fitted["errors"])[curved]
    error = float(np.median(fitted["errors"][curved]))
    bias, bias_error = _mean(fitted["shifts"], fitted["shift noise"])
    mean_pull, mean_pull_error = _mean(pulls, fitted["pull noise"][curved])
    mean_fit, mean_fit_error = _mean(fitted["values"], fitted["value noise"])
    return replace(
        cell,
        bias=bias,
        bias_error=bias_error,
        covered=term / error,
        poi_error=error,
        mean_pull=mean_pull,
        mean_pull_error=mean_pull_error,
        median_pull=float(np.median(pulls)),
        pull_width=float(pulls.std(ddof=1)),
        mean_fit=mean_fit,
        mean_fit_error=mean_fit_error,
    )


@np.errstate(all="ignore")
def _mean(values: Floats, noise: Floats) -> tuple[float, float]:
    """Return a mean and its error. `noise` has a mean of 0, and is subtracted if that helps."""
    if (values - noise).std() < values.std():
        values = values - noise
    return float(values.mean()), float(values.std(ddof=1) / len(values) ** 0.5)


def _judged(cell: BiasCell, plan: Plan, cells: int) -> BiasCell:
    """Give an undecided cell its verdict, if it is clear of the threshold."""
    if cell.verdict != Verdict.UNDECIDED or cell.bias is None or cell.bias_error is None:
        return cell
    if too_many_failed(cell.failed, cell.toys):
        return cell
    excess = abs(cell.bias) - cell.covered - plan.bias.max_pull
    z = errors_to_fail(plan.standard_errors, cells) if excess > 0 else plan.standard_errors
    if abs(excess) <= stdtrit(cell.toys - cell.failed - 1, ndtr(z)) * cell.bias_error:
        return cell
    return replace(cell, verdict=Verdict.FAIL if excess > 0 else Verdict.PASS)


def _rounds(
    context: StudyContext, models: list[Variant], row: _Row, cells: int, first_toys: int
) -> Iterator[list[BiasCell]]:
    """Fit every model to the same toys, and yield their cells after each round."""
    plan, injection, generator = context.plan, row.injection, row.injection.generator
    place = row.signal.names[0], injection.truth.name, injection.injected
    prepared, blanks = [], []
    for model in models:
        closest = injection.closest(fitter := context.fitter(model, row.signal, True))
        anchors = context.flat(fitter).anchors
        prepared.append(_PreparedModel.of(fitter, closest.values[0], anchors, injection))
        verdict = Verdict.NOT_TESTED if injection.inside(model, closest) else Verdict.UNDECIDED
        blanks.append(BiasCell(*place, model.name, toys=0, failed=0, verdict=verdict))
    envelope = None
    if plan.bias.envelope:
        envelope = EnvelopeToys.of(context, row.signal, injection, [])
        blanks.append(BiasCell(*place, ENVELOPE, toys=0, failed=0, verdict=Verdict.UNDECIDED))
    reference = None
    if not (flat := context.flat(generator)).touches(generator.model.poi_index()):
        reference = _PreparedModel.of(generator, injection.point, flat.anchors, injection)
    work = partial(_fit_toys, generator.model, reference, prepared, envelope)
    most = plan.cell_toys("bias")
    run = injection.toys(work, row.stream, "bias")
    for drawn in run.rounds(first=first_toys if plan.early_stop else most, most=most):
        columns = ({name: drawn[name][:, k] for name in drawn} for k in range(len(blanks)))
        yield [
            _judged(_measured(blank, row.term, column), plan, cells)
            for blank, column in zip(blanks, columns, strict=True)
        ]


def _cells(
    context: StudyContext, models: list[Variant], rows: list[_Row], first_toys: int
) -> list[BiasCell]:
    """Give each row its first toys, and then more to those that could still change a verdict."""
    rounds = [_rounds(context, models, row, len(rows), first_toys) for row in rows]
    latest = [next(row) for row in rounds]
    while True:
        failing = {cell.model for row in latest for cell in row if cell.verdict == Verdict.FAIL}
        drew = False
        for k, row in enumerate(latest):
            if any(c.verdict == Verdict.UNDECIDED and c.model not in failing for c in row):
                latest[k] = next(rounds[k], row)
                drew |= latest[k] is not row
        if not drew:
            return [cell for row in latest for cell in row]


def _linearity(cells: list[BiasCell]) -> Iterator[Linearity]:
    lines = defaultdict(list)
    for c in (cell for cell in cells if cell.mean_fit_error):
        lines[c.signal, c.truth, c.model].append((c.injected, c.mean_fit, c.mean_fit_error))
    for place, points in lines.items():
        if len(points) > 1:
            x, y, error = np.array(points, dtype=float).T
            (slope, offset), covariance = np.polyfit(x, y, 1, w=1 / error, cov="unscaled")
            errors = np.sqrt(np.diag(covariance)).tolist()
            yield Linearity(*place, float(slope), errors[0], float(offset), errors[1])


def study_bias(context: StudyContext, first_toys: int = settings.FIRST_BIAS_TOYS) -> BiasResult:
    """Run the plan's bias study."""
    section, toys = context.plan.bias, context.plan.cell_toys("bias")
    signals = context.signals(section)
    poi = context.require_poi(signals.each[0])
    truths = [Truth(context, truth) for truth in context.truths(section)]
    models, notes = context.measurable(context.models(section), signals.each[0])
    # Toys of a truth that every model contains decide nothing, unless there is no other.
    telling = [t for t in truths if not all(t.variant.within(model) for model in models)]
    drawn = telling if telling and context.plan.early_stop and not section.envelope else truths
    if spared := [truth.variant.name for truth in truths if truth not in drawn]:
        notes.append(f"No toys are drawn of {'; '.join(spared)}, which every model contains.")
    rows = []
    for s, signal in enumerate(signals.each):
        values, term = injections(context, section, truths[0], signal), term_size(context, signal)
        for (t, truth), (i, value) in product(enumerate(drawn), enumerate(values)):
            rows.append(
                _Row(signal, truth.inject(signal, value), term, [settings.BIAS_STREAM, s, t, i])
            )
    cells, names = _cells(context, models, rows, first_toys), [model.name for model in models]
    judged = ENVELOPE if section.envelope else context.reviewed.name
    if section.envelope:
        names.append(ENVELOPE)
    return BiasResult(
        poi=poi,
        reviewed=judged,
        verdict=worst(cell.verdict for cell in cells if cell.model == judged),
        max_pull=section.max_pull,
        toys=toys,
        seed=context.plan.seed,
        # A free and a held fit of each model, and of the truth's own.
        toy_fits=2 * (len(names) + 1) * sum(cell.toys for cell in cells[:: len(names)]),
        signals=signals.names,
        values=signals.values,
        truths=[truth.variant.name for truth in drawn],
        models=names,
        cells=cells,
        linearity=list(_linearity(cells)),
        notes=notes + context.notes(),
    )


@public
def bias(
    model: Source,
    *,
    models: ModelsLike = None,
    truths: ModelsLike = None,
    signals: SignalsLike = None,
    injections: Sequence[float] | None = None,
    injection_sigmas: Sequence[float] = BiasPlan.injection_sigmas,
    toys: int = Plan.toys,
    max_pull: float = BiasPlan.max_pull,
    envelope: bool = BiasPlan.envelope,
    reviewed: Reviewed = Plan.reviewed,
    default_truths: bool = Plan.default_truths,
    early_stop: bool = Plan.early_stop,
    standard_errors: float = Plan.standard_errors,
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
) -> BiasResult:
    """Fit each model to toys of each truth, at several injected signals, and measure its bias.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    models
        By default the reviewed one alone.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    truths
        Truths to add to those that the data fix. They are given as models are; `"fitted": False`
        takes one at its starts, as a simulated template.
    signals
        A patchset, `{"parameter": "mean", "values": [...]}` or "nominal". By default a scan of
        the mean at up to 5 points, if the signal is a formula that has one.
    injections
        The values of the POI to inject.
    injection_sigmas
        Without `injections`: the signals to inject, in expected errors of the reviewed model.
    toys
        The most toys per cell.
    max_pull
        The largest bias that passes, in errors.
    envelope
        Judge the envelope of the default candidates, in place of the reviewed model.

    Returns
    -------
    BiasResult
        The bias in each cell, and the verdict on the reviewed model.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.bias(workspace, reviewed=2, signals="nominal", toys=20).truths[:2]
    ['order 3', 'order 4']
    """
    arguments = dict(locals())
    with progress("bias"):
        return study_bias(StudyContext.for_study("bias", arguments))
