"""The bias study: toys from each truth, fitted by each model.

The bias is the mean signed root of the profile likelihood ratio at the injected POI, less that of
the truth's own model on the same toys. (fit - injected)/error is skewed at low counts even if the
model is right. The difference is not, and most of the toys' noise cancels in it.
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
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Source
from bernhf.infer.toy_mc.toy_engine import too_many_failed
from bernhf.keywords import public
from bernhf.model import Data, Model
from bernhf.model.model import translated
from bernhf.results import Cell, Result, Table
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.plan import BiasPlan, ModelsLike, Plan, Reviewed, SignalsLike
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.envelope_toys import ENVELOPE, EnvelopeToys
from bernhf.studies.reviewing.toy_rounds import errors_to_fail, toy_rounds
from bernhf.studies.reviewing.truth_models import (
    InjectedTruth,
    Truth,
    injections,
    poi_errors,
    term_size,
)
from bernhf.studies.reviewing.verdicts import SEVERITY, Verdict, rounded, worst
from bernhf.studies.signal_hypotheses import Signal

_STREAM = 1001
#: Enough to pass a model that is close to the truth's own.
_FIRST_TOYS = 100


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
        own = (cell for cell in self.cells if cell.model == (model or self.reviewed))
        return max(
            own, key=lambda cell: (SEVERITY[cell.verdict], abs(cell.bias or 0) - cell.covered)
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
        own = (cell for cell in self.cells if cell.model == self.reviewed)
        lost = max(own, key=lambda cell: cell.failed / cell.toys)
        faults = [self.summary] if self.verdict == Verdict.FAIL else []
        faults += too_many_failed(lost.failed, lost.toys)
        return tuple(f"bias: {fault}" for fault in faults)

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
    """A model, the start of its fits, and the anchors of its flat directions."""

    fitter: Fitter
    start: Floats
    anchors: list[int]


@np.errstate(invalid="ignore")
def _signed_roots(one: _PreparedModel, toys: Data, injected: float) -> tuple[Floats, Floats]:
    """Return each toy's best fit and signed root, which is NaN where a fit failed."""
    poi = one.fitter.model.poi_index()
    held = one.fitter.search(one.start, {poi: injected}, toys=toys)
    free = one.fitter.search(np.where(held.converged[:, None], held.values, one.start), toys=toys)
    roots = np.sign(free.values[:, poi] - injected) * np.sqrt(
        (held.deviance - free.deviance).clip(0)
    )
    return free.values, np.where(free.converged & held.converged, roots, np.nan)


def _fit_toys(
    source: Model,
    injected: float,
    reference: _PreparedModel | None,
    prepared: list[_PreparedModel],
    envelope: EnvelopeToys | None,
    toys: Data,
) -> dict[str, Any]:
    """Return the POI, its error, and the signed root less the reference's: (toys, models)."""
    values, errors, shifts = [], [], []
    centre = 0 if reference is None else _signed_roots(reference, toys, injected)[1]
    for one in prepared:
        own = translated(toys, source, one.fitter.model)
        best, roots = _signed_roots(one, own, injected)
        values.append(best[:, one.fitter.model.poi_index()])
        errors.append(poi_errors(one.fitter, best, one.anchors, own))
        shifts.append(roots - centre)
    if envelope is not None:
        fitted, roots, _ = envelope.signed_roots(toys)
        values.append(fitted)
        errors.append(np.full(toys.size, envelope.error))
        shifts.append(roots - centre)
    columns = {"values": values, "errors": errors, "shifts": shifts}
    return {name: np.column_stack(column) for name, column in columns.items()}


class _Row(NamedTuple):
    """The cells that share their toys, and the size of the workspace's term at their signal."""

    signal: Signal
    injection: InjectedTruth
    term: float
    stream: list[int]


def _measured(blank: BiasCell, term: float, drawn: Mapping[str, Floats]) -> BiasCell:
    """Fill in a cell's statistics."""
    ok = ~np.isnan(drawn["shifts"])
    cell = replace(blank, toys=len(ok), failed=int((~ok).sum()))
    shifts, values, errors = (drawn[name][ok] for name in ("shifts", "values", "errors"))
    if (curved := ~np.isnan(errors)).sum() < 2:
        return cell
    pulls, error = ((values - cell.injected) / errors)[curved], float(np.median(errors[curved]))
    return replace(
        cell,
        bias=float(shifts.mean()),
        bias_error=_error_of_mean(shifts),
        covered=term / error,
        poi_error=error,
        mean_pull=float(pulls.mean()),
        mean_pull_error=_error_of_mean(pulls),
        median_pull=float(np.median(pulls)),
        pull_width=float(pulls.std(ddof=1)),
        mean_fit=float(values.mean()),
        mean_fit_error=_error_of_mean(values),
    )


def _error_of_mean(values: Floats) -> float:
    return float(values.std(ddof=1) / len(values) ** 0.5)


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
    context: StudyContext, models: list[Variant], row: _Row, cells: int
) -> Iterator[list[BiasCell]]:
    """Fit every model to the same toys, and yield their cells after each round."""
    plan, injection, generator = context.plan, row.injection, row.injection.generator
    place = row.signal.names[0], injection.truth.name, injection.injected
    prepared, blanks = [], []
    for model in models:
        closest = injection.closest(fitter := context.fitter(model, row.signal, True))
        prepared.append(_PreparedModel(fitter, closest.values[0], context.flat(fitter).anchors))
        verdict = Verdict.NOT_TESTED if injection.inside(model, closest) else Verdict.UNDECIDED
        blanks.append(BiasCell(*place, model.name, toys=0, failed=0, verdict=verdict))
    envelope = None
    if plan.bias.envelope:
        envelope = EnvelopeToys.of(context, row.signal, injection, [])
        blanks.append(BiasCell(*place, ENVELOPE, toys=0, failed=0, verdict=Verdict.UNDECIDED))
    reference = None
    if not context.flat(generator).touches(generator.model.poi_index()):
        reference = _PreparedModel(generator, injection.point, [])
    work = partial(_fit_toys, generator.model, injection.injected, reference, prepared, envelope)
    most = plan.cell_toys("bias")
    first = _FIRST_TOYS if plan.early_stop else most
    for drawn in toy_rounds(injection, work, first, most, row.stream, f"bias: {place[1]}"):
        columns = ({name: drawn[name][:, k] for name in drawn} for k in range(len(blanks)))
        yield [
            _judged(_measured(blank, row.term, own), plan, cells)
            for blank, own in zip(blanks, columns, strict=True)
        ]


def _cells(context: StudyContext, models: list[Variant], rows: list[_Row]) -> list[BiasCell]:
    """Give each row its first toys, and then more to those that could still change a verdict."""
    rounds = [_rounds(context, models, row, len(rows)) for row in rows]
    found = [next(own) for own in rounds]
    while True:
        failing = {cell.model for row in found for cell in row if cell.verdict == Verdict.FAIL}
        drew = False
        for k, row in enumerate(found):
            if any(c.verdict == Verdict.UNDECIDED and c.model not in failing for c in row):
                found[k] = next(rounds[k], row)
                drew |= found[k] is not row
        if not drew:
            return [cell for row in found for cell in row]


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


def study_bias(context: StudyContext) -> BiasResult:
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
            rows.append(_Row(signal, truth.inject(signal, value), term, [_STREAM, s, t, i]))
    cells, names = _cells(context, models, rows), [model.name for model in models]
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
    scheduler: str | None = None,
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
    return study_bias(StudyContext.for_study("bias", locals()))
