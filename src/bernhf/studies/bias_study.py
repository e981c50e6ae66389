"""The bias study: toys from each truth, fitted by each model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.infer.fitter import Fitter
from bernhf.infer.options import Counts, Source
from bernhf.infer.toy_engine import run_toys, too_many_failed
from bernhf.keywords import public
from bernhf.model import Data, Model
from bernhf.model.model import translated
from bernhf.results import Cell, Result, Table
from bernhf.studies.context import StudyContext
from bernhf.studies.model_variants import Variant
from bernhf.studies.plan import BiasPlan, ModelsLike, Plan, Reviewed, SignalsLike
from bernhf.studies.signal_hypotheses import Signal
from bernhf.studies.truth_models import InjectedTruth, Truth, injections, poi_errors
from bernhf.studies.verdicts import SEVERITY, Verdict, rounded, worst

_STREAM = 1001


@dataclass(frozen=True)
class BiasCell:
    """One model fitted to toys of one truth, with the POI at `injected`.

    A pull is (fit - injected)/error. The statistics leave out the `failed` toys, and are None if
    fewer than two remain. The verdict is "not tested" if the model contains the truth.
    """

    signal: str
    truth: str
    injected: float
    model: str
    mean_pull: float | None
    mean_pull_error: float | None
    median_pull: float | None
    pull_width: float | None
    mean_fit: float | None
    mean_fit_error: float | None
    failed: int
    verdict: Verdict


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

    Each has `toys` toys, which the models share. `verdict` is that of the `reviewed` model.
    """

    poi: str
    reviewed: str
    verdict: Verdict
    max_pull: float
    toys: int
    seed: int
    toy_fits: int
    signals: list[str]
    truths: list[str]
    models: list[str]
    cells: list[BiasCell]
    linearity: list[Linearity]
    notes: list[str]

    def worst(self, model: str | None = None) -> BiasCell:
        """Return the cell that decides on a model, by default the reviewed one."""
        own = (cell for cell in self.cells if cell.model == (model or self.reviewed))
        return max(own, key=lambda cell: (SEVERITY[cell.verdict], abs(cell.mean_pull or 0)))

    def deciding_numbers(self) -> tuple[float | None, float | None, float]:
        """Return the worst mean pull, its toy error and the threshold."""
        return self.worst().mean_pull, self.worst().mean_pull_error, self.max_pull

    @property
    def summary(self) -> str:
        """The reviewed model's outcome in a sentence."""
        cell = self.worst()
        if cell.verdict == Verdict.NOT_TESTED:
            return f"{cell.model} contains every truth"
        if cell.mean_pull is None:
            return f"{cell.model} could not be fitted"
        return (
            f"{cell.model} has a mean pull of {cell.mean_pull:.3f} +- {cell.mean_pull_error:.3f} "
            f"({cell.signal}, truth {cell.truth}, {self.poi} = {cell.injected:g})"
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """The reviewed model is biased, or over 1% of its toys failed in some cell."""
        lost = max(cell.failed for cell in self.cells if cell.model == self.reviewed)
        faults = [self.summary] if self.verdict == Verdict.FAIL else []
        faults += too_many_failed(lost, self.toys)
        return tuple(f"bias: {fault}" for fault in faults)

    def _matrix(self) -> Table:
        rows: list[list[Cell]] = [
            [*place, *map(_pull, cells)]
            for place, cells in groupby(self.cells, lambda c: (c.signal, c.truth, c.injected))
        ]
        heads = [f"{name} (reviewed)" if name == self.reviewed else name for name in self.models]
        title = f"Mean pull of {self.poi} in {self.toys} toys per cell (seed {self.seed})"
        rule = f"An unmarked cell passes: its mean pull is clearly within {self.max_pull:g} of 0."
        verdict = f"Verdict: {self.verdict}. {self.summary}."
        columns = ["signal", "truth", "injected", *heads]
        return Table(title, columns, rows, [rule, verdict, *self.notes])

    def tables(self) -> list[Table]:
        """Describe the matrix of pulls, and the reviewed model's linearity."""
        rows: list[list[Cell]] = []
        for line in (line for line in self.linearity if line.model == self.reviewed):
            slope = round(line.slope, 4), rounded(line.slope_error, 2)
            offset = rounded(line.offset), rounded(line.offset_error, 2)
            rows.append([line.signal, line.truth, *slope, *offset])
        title = f"Fitted against injected {self.poi}, for {self.reviewed}"
        lines = Table(title, ["signal", "truth", "slope", "+-", "offset", "+-"], rows)
        return [self._matrix(), lines] if rows else [self._matrix()]


def _pull(cell: BiasCell) -> str:
    text = "-" if cell.mean_pull is None else f"{cell.mean_pull:+.3f} +- {cell.mean_pull_error:.3f}"
    marks: list[str] = [] if cell.verdict == Verdict.PASS else [cell.verdict]
    if cell.failed:
        marks.append(f"{cell.failed} failed")
    return f"{text} {', '.join(marks)}".rstrip()


class _PreparedModel(NamedTuple):
    """A model, the start of its fits, and the anchors of its flat directions."""

    fitter: Fitter
    start: Floats
    anchors: list[int]


def _fit_toys(source: Model, prepared: list[_PreparedModel], toys: Data) -> dict[str, Any]:
    """Return the POI and its error, (toys, models). The error is NaN where a toy failed."""
    values, errors = [], []
    for fitter, start, anchors in prepared:
        own = translated(toys, source, fitter.model)
        found = fitter.search(start, toys=own)
        values.append(found.values[:, fitter.model.poi_index()])
        error = poi_errors(fitter, found.values, anchors, own)
        errors.append(np.where(found.converged, error, np.nan))
    return {"values": np.column_stack(values), "errors": np.column_stack(errors)}


def _cell(
    context: StudyContext,
    place: tuple[str, str, float, str],
    values: Floats,
    errors: Floats,
    tested: bool,
) -> BiasCell:
    ok = ~np.isnan(errors)
    values, failed = values[ok], int((~ok).sum())
    if len(values) < 2:
        verdict = Verdict.UNDECIDED if tested else Verdict.NOT_TESTED
        return BiasCell(*place, None, None, None, None, None, None, failed, verdict)
    pulls, root = (values - place[2]) / errors[ok], len(values) ** 0.5
    mean, width = float(pulls.mean()), float(pulls.std(ddof=1))
    excess = abs(mean) - context.plan.bias.max_pull
    student = stdtrit(len(values) - 1, ndtr(context.plan.standard_errors))
    clear = abs(excess) > student * width / root
    trusted = clear and width > 0 and not too_many_failed(failed, len(ok))
    verdict = Verdict.UNDECIDED if tested else Verdict.NOT_TESTED
    if tested and trusted:
        verdict = Verdict.FAIL if excess > 0 else Verdict.PASS
    fit = float(values.mean()), float(values.std(ddof=1)) / root
    median = float(np.median(pulls))
    return BiasCell(*place, mean, width / root, median, width, *fit, failed, verdict)


def _row(
    context: StudyContext,
    models: list[Variant],
    signal: Signal,
    injection: InjectedTruth,
    stream: list[int],
) -> Iterator[BiasCell]:
    """Fit every model to the same toys."""
    prepared, tested = [], []
    for model in models:
        closest = injection.closest(fitter := context.fitter(model, signal, True))
        prepared.append(_PreparedModel(fitter, closest.values[0], context.flat(fitter).anchors))
        tested.append(not injection.inside(model, closest))
    work = partial(_fit_toys, injection.generator.model, prepared)
    size = context.plan.cell_toys("bias")
    place = signal.names[0], injection.truth.name, injection.injected
    drawn = run_toys(injection.generator, injection.point, size, work, stream, f"bias: {place[1]}")
    for k, model in enumerate(models):
        columns = drawn["values"][:, k], drawn["errors"][:, k]
        yield _cell(context, (*place, model.name), *columns, tested[k])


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


def _skew_notes(context: StudyContext, cells: list[BiasCell]) -> list[str]:
    """Warn where even a model that contains the truth has pulls off centre."""
    z, most = context.plan.standard_errors, context.plan.bias.max_pull
    closures = (
        c for c in cells if c.verdict == Verdict.NOT_TESTED and c.mean_pull and c.mean_pull_error
    )
    pulls = [(c.mean_pull or 0, c.mean_pull_error or 0) for c in closures]
    if not (skewed := [mean for mean, error in pulls if abs(mean) - z * error > most]):
        return []
    return [
        f"A model that contains its truth has a mean pull of {max(skewed, key=abs):.2f}: pulls are "
        "skewed here, as at low counts, whatever the order. Compare with the coverage study."
    ]


def study_bias(context: StudyContext) -> BiasResult:
    """Run the plan's bias study."""
    section, toys = context.plan.bias, context.plan.cell_toys("bias")
    signals = context.signals(section)
    poi = context.require_poi(signals.each[0])
    truths = [Truth(context, truth) for truth in context.truths(section)]
    models, notes = context.measurable(context.models(section), signals.each[0])
    cells: list[BiasCell] = []
    for s, signal in enumerate(signals.each):
        values = injections(context, section, truths[0], signal)
        for t, truth in enumerate(truths):
            for i, value in enumerate(values):
                injection = truth.inject(signal, value)
                cells += _row(context, models, signal, injection, [_STREAM, s, t, i])
    return BiasResult(
        poi=poi,
        reviewed=context.reviewed.name,
        verdict=worst(cell.verdict for cell in cells if cell.model == context.reviewed.name),
        max_pull=section.max_pull,
        toys=toys,
        seed=context.plan.seed,
        toy_fits=len(cells) * toys,
        signals=signals.names,
        truths=[truth.variant.name for truth in truths],
        models=[model.name for model in models],
        cells=cells,
        linearity=list(_linearity(cells)),
        notes=notes + _skew_notes(context, cells) + context.notes(),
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
) -> BiasResult:
    """Fit each model to toys of each truth, at several injected signals, and average the pulls.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    models
        By default the orders from one below the reviewed one to two above.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    truths
        By default the data fitted one and two orders above the reviewed model. They are given
        as models are; `"fitted": False` takes one at its starts, as a simulated template.
    signals
        A patchset, `{"parameter": "mean", "values": [...]}` or "nominal". By default a scan of
        the mean at up to 5 points, if the signal is a formula that has one.
    injections
        The values of the POI to inject.
    injection_sigmas
        Without `injections`: the signals to inject, in expected errors of the reviewed model.
    toys
        The number of toys per cell.
    max_pull
        The largest mean pull that passes.

    Returns
    -------
    BiasResult
        The mean pull in each cell, and the verdict on the reviewed model.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.bias(workspace, reviewed=2, signals="nominal", toys=20).truths
    ['order 3', 'order 4']
    """
    return study_bias(StudyContext.for_study("bias", locals()))
