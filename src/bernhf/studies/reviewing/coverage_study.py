"""Coverage of the whole procedure, beside that of a fixed order and of the envelope.

An interval holds the truth if -2 ln L, with the POI held there, is within the chi-square quantile
of its minimum. So a toy needs no end points: only a free and a held fit of the model that it uses.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import chdtri

from bernhf import defaults
from bernhf.arrays import Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.options import Counts, Source
from bernhf.infer.toy_mc.tail import too_many_failed
from bernhf.infer.toy_mc.toy_fitter import ToyFitter
from bernhf.keywords import public
from bernhf.model import Data, Model
from bernhf.model.model import translated
from bernhf.parallel import Scheduler, progress
from bernhf.results import Cell, Result, Table
from bernhf.studies.order_selection.ladder import Orders
from bernhf.studies.order_selection.rules import Rule
from bernhf.studies.order_selection.selection_in_toys import SelectionInToys
from bernhf.studies.plan import CoveragePlan, EnvelopePlan, ModelsLike, Plan, Reviewed
from bernhf.studies.reviewing import settings
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.discrete_profiling import EnvelopeToys
from bernhf.studies.reviewing.truth_models import (
    InjectedTruth,
    Truth,
    expected_error,
    injections,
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
from bernhf.studies.runner import Inapplicable
from bernhf.studies.signal_hypotheses import STATED_SIGNAL

_METHODS = ("selected", "fixed", "envelope")
_FAILED, _UNSELECTED, _MISSED, _COVERED = range(4)


@dataclass(frozen=True)
class CoverageCell:
    """How often one method's interval holds the injected POI, among the toys that gave one.

    `method` is "selected" (the order chosen anew in each toy), "fixed" or "envelope". `chosen`
    counts the `toys` by the model that was used. `unselected` toys wanted more than the maximum
    order, and `failed` ones lacked a fit.
    """

    truth: str
    injected: float
    method: str
    coverage: float | None
    error: float | None
    toys: int
    chosen: dict[str, int]
    unselected: int
    failed: int
    verdict: Verdict


@dataclass(frozen=True, repr=False)
class CoverageResult(Result):
    """`cells` runs over truths, injections and methods, which share up to `toys` toys.

    `verdict` is that of one `method`. The "fixed" method always fits the `reviewed` model.
    """

    poi: str
    reviewed: str
    method: str
    verdict: Verdict
    cl: float
    max_shortfall: float
    toys: int
    seed: int
    toy_fits: int
    cells: list[CoverageCell]
    notes: list[str]

    def worst(self, method: str | None = None) -> CoverageCell:
        """Return the cell that decides on a method, by default the judged one."""
        cells = (cell for cell in self.cells if cell.method == (method or self.method))
        return max(cells, key=lambda cell: (SEVERITY[cell.verdict], -(cell.coverage or 0)))

    def deciding_numbers(self) -> tuple[float | None, float | None, float]:
        """Return the worst coverage, its toy error and the least that is accepted."""
        return self.worst().coverage, self.worst().error, round(self.cl - self.max_shortfall, 3)

    @property
    def summary(self) -> str:
        """The judged method's outcome in a sentence."""
        cell = self.worst()
        if cell.verdict == Verdict.NOT_TESTED:
            return f"{self.reviewed} contains every truth"
        if cell.coverage is None:
            return f"no toy gave an interval with the {cell.method} model"
        return (
            f"intervals of the {cell.method} model cover {cell.coverage:.3f} +- {cell.error:.3f} "
            f"for a nominal {self.cl:.3f} (truth {cell.truth}, {self.poi} = {cell.injected:g})"
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """The judged method under-covers, or over 1% of its toys failed in some cell."""
        cells = (cell for cell in self.cells if cell.method == self.method)
        return toy_study_failures("coverage", self.verdict, self.summary, cells)

    def tables(self) -> list[Table]:
        """Describe each method's coverage."""
        rows: list[list[Cell]] = []
        for c in self.cells:
            usual = max(c.chosen, key=c.chosen.__getitem__, default=None)
            share = None if usual is None else f"{usual} ({c.chosen[usual] / c.toys:.0%})"
            numbers = rounded(c.coverage), rounded(c.error, 2), share, c.unselected, c.failed
            rows.append([c.truth, c.injected, c.method, c.toys, *numbers, c.verdict])
        columns = ["truth", "injected", "method", "toys", "coverage", "+-", "usual model"]
        title = (
            f"Coverage of {100 * self.cl:.4g}% intervals for {self.poi}, "
            f"in up to {self.toys} toys per cell (seed {self.seed})"
        )
        notes = [f"Verdict: {self.verdict}. {self.summary}.", *self.notes]
        return [Table(title, [*columns, "no order", "failed", "verdict"], rows, notes)]


@dataclass(frozen=True)
class _Procedure:
    """All that is done to each toy. An interval ends where -2 ln L has risen by `quantile`.

    `selection` is there if each toy `selects`, or if the `fixed` model is one of its linear ones.
    """

    source: Model
    quantile: float
    selection: SelectionInToys | None
    selects: bool
    fixed: tuple[str, ToyFitter | Orders] | None
    envelope: EnvelopeToys | None

    def _outcome(self, rise: Floats) -> Ints:
        """Return what became of each interval, given the rise at the true value."""
        inside = np.where(rise <= self.quantile, _COVERED, _MISSED)
        return np.where(np.isnan(rise), _FAILED, inside)

    def __call__(self, toys: Data) -> dict[str, Any]:
        out, fits = {}, np.zeros(toys.size, dtype=int)
        if self.selection is not None:
            on_ladder = translated(toys, self.source, self.selection.margin.nested.base.model)
        if self.selection is not None and self.selects:
            _, root, out["selected model"], unselected, fits = self.selection(on_ladder)
            out["selected"] = np.where(unselected, _UNSELECTED, self._outcome(root**2))
        if self.fixed is not None:
            name, model = self.fixed
            if isinstance(model, ToyFitter):
                rise = model(translated(toys, self.source, model.fitter.model)).ratio[:, 0]
            else:
                assert self.selection is not None
                rise = self.selection.at_fixed_orders(model, on_ladder) ** 2
            out["fixed"] = self._outcome(rise)
            out["fixed model"], fits = np.full(toys.size, name, dtype=object), fits + 2
        if self.envelope is not None:
            _, roots, out["envelope model"] = self.envelope.signed_roots(toys)
            # That is one free and one held profile, over however many candidates.
            out["envelope"], fits = self._outcome(roots**2), fits + 2
        return {**out, "fits": fits}


def _verdict(plan: Plan, covered: float, used: int, cells: int, final: bool) -> Verdict:
    """Fail clearly below the least accepted coverage. Pass otherwise, if the toys are enough.

    A cell that is below it, but not clearly, stays open until its toys are `final`.
    """
    section, z = plan.coverage, plan.standard_errors
    error = (section.cl * (1 - section.cl) / used) ** 0.5
    shortfall = (section.cl - section.max_shortfall - covered) / error
    # At least one error more than for a pass: few toys have heavier tails than a Gaussian.
    if shortfall > max(errors_to_fail(z, cells), z + 1):
        return Verdict.FAIL
    resolved = z * error < section.resolution and (final or shortfall <= 0)
    return Verdict.PASS if resolved or shortfall < -z else Verdict.UNDECIDED


def _cell(
    plan: Plan, injection: InjectedTruth, method: str, drawn: Any, cells: int
) -> CoverageCell:
    failed, unselected, missed, covered = np.bincount(drawn[method], minlength=4).tolist()
    chosen = dict(sorted(Counter(drawn[f"{method} model"][drawn[method] >= _MISSED]).items()))
    share, error, verdict, toys = None, None, Verdict.UNDECIDED, len(drawn[method])
    if used := missed + covered:
        share = covered / used
        error = (share * (1 - share) / used) ** 0.5
        if not too_many_failed(failed, toys):
            verdict = _verdict(plan, share, used, cells, toys == plan.cell_toys("coverage"))
    place = injection.truth.name, injection.injected, method
    return CoverageCell(*place, share, error, toys, chosen, unselected, failed, verdict)


def _quantile(context: StudyContext, injection: InjectedTruth) -> float:
    """Return the rise in -2 ln L at an interval's ends. A term adds to the error in quadrature."""
    quantile = float(chdtri(1, 1 - context.plan.coverage.cl))
    if term := term_size(context, STATED_SIGNAL):
        quantile *= 1 + np.nan_to_num(term / expected_error(context, injection, STATED_SIGNAL)) ** 2
    return quantile


def _procedure(
    context: StudyContext, injection: InjectedTruth, closest: Minima, notes: list[str]
) -> _Procedure:
    """Prepare the methods. `closest` is the reviewed model's fit to the truth's expected data."""
    plan, method, reviewed = context.plan, context.coverage_method, context.reviewed
    wanted = set(_METHODS) if plan.coverage.compare else {method}
    on_ladder = bool(context.names) and tuple(reviewed.orders) == context.names
    selection = None
    if context.names:
        margin, rule = context.margin_in_toys, Rule(plan.selection.rule, plan.selection.p_cut)
        selection = SelectionInToys(
            margin, rule, injection.injected, {}, plan.selection.max_order is None
        )
        if plan.early_stop and on_ladder and wanted != {"envelope"}:
            # The fits are expanded about a model that comes near the truth.
            about = reviewed if context.used.within(reviewed) else context.used
            near = closest
            if about is not reviewed:
                near = injection.closest(context.fitter(about, generated=True))
            if near.converged[0] and reviewed.within(about):
                selection = selection.linearised(about.key, near.values[0])
    linear = selection is not None and bool(selection.linear)
    if linear:
        notes.append(
            "The counts are high, so toys are fitted by least squares, as chi-square assumes. "
            "--no-early-stop fits them in full."
        )
    fixed: tuple[str, ToyFitter | Orders] | None = None
    if "fixed" in wanted:
        fitter, name = context.fitter(reviewed, generated=True), reviewed.name
        in_full = ToyFitter(fitter, fitter.free_index(), [injection.injected], closest.values[0])
        fixed = name, reviewed.key if linear else in_full
    envelope = None
    if "envelope" in wanted:
        try:
            envelope = EnvelopeToys.of(context, STATED_SIGNAL, injection, notes)
        except Inapplicable:
            if method == "envelope":
                raise
    return _Procedure(
        source=injection.generator.model,
        quantile=_quantile(context, injection),
        selection=selection if linear or "selected" in wanted else None,
        selects="selected" in wanted,
        fixed=fixed,
        envelope=envelope,
    )


def _row(
    context: StudyContext,
    injection: InjectedTruth,
    notes: list[str],
    stream: list[int],
    cells: int,
) -> tuple[list[CoverageCell], int]:
    """Draw toys until the judged method has a verdict. Return each method's cell, and the fits."""
    plan, most = context.plan, context.plan.cell_toys("coverage")
    closest = injection.closest(context.fitter(context.reviewed, generated=True))
    run = injection.toys(_procedure(context, injection, closest, notes), stream, "coverage")
    first = settings.FIRST_COVERAGE_TOYS if plan.early_stop else most
    for drawn in run.rounds(first=first, most=most):
        row = {m: _cell(plan, injection, m, drawn, cells) for m in _METHODS if m in drawn}
        if "fixed" in row and injection.inside(context.reviewed, closest):
            row["fixed"] = replace(row["fixed"], verdict=Verdict.NOT_TESTED)
        if row[context.coverage_method].verdict != Verdict.UNDECIDED:
            break
    return list(row.values()), int(drawn["fits"].sum())


def study_coverage(context: StudyContext) -> CoverageResult:
    """Run the plan's coverage study."""
    section, poi = context.plan.coverage, context.require_poi()
    toys = context.plan.cell_toys("coverage")
    truths = [Truth(context, truth) for truth in context.truths(section)]
    context.measurable([context.reviewed], STATED_SIGNAL)
    method = context.coverage_method
    notes: list[str] = []
    values, cells, fits = injections(context, section, truths[0], STATED_SIGNAL), [], 0
    for (t, truth), (i, value) in product(enumerate(truths), enumerate(values)):
        injection, size = truth.inject(STATED_SIGNAL, value), len(truths) * len(values)
        row, made = _row(context, injection, notes, [settings.COVERAGE_STREAM, t, i], size)
        cells += row
        fits += made
    return CoverageResult(
        poi=poi,
        reviewed=context.reviewed.name,
        method=method,
        verdict=worst(cell.verdict for cell in cells if cell.method == method),
        cl=section.cl,
        max_shortfall=section.max_shortfall,
        toys=toys,
        seed=context.plan.seed,
        toy_fits=fits,
        cells=cells,
        notes=[*dict.fromkeys(notes), *context.notes()],
    )


@public
def coverage(
    model: Source,
    *,
    models: ModelsLike = None,
    alternatives: ModelsLike = None,
    families: bool = EnvelopePlan.families,
    penalty: float = EnvelopePlan.penalty,
    truths: ModelsLike = None,
    injections: Sequence[float] | None = None,
    injection_sigmas: Sequence[float] = CoveragePlan.injection_sigmas,
    toys: int = Plan.toys,
    cl: float = CoveragePlan.cl,
    method: str = CoveragePlan.method,
    compare: bool = True,
    max_shortfall: float = CoveragePlan.max_shortfall,
    resolution: float = CoveragePlan.resolution,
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
) -> CoverageResult:
    """Measure the coverage with the order selected in each toy, held fixed, and profiled.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    models
        The candidates of the envelope; by default every order up to `max_order`, and the families.
        Each is an order, a patch file, or a mapping with any of `name`, `order` and `patch`.
    alternatives
        Further candidates, such as patches with other shapes.
    families
        Whether the default candidates include the function families.
    penalty
        What each parameter adds to -2 ln L: 1, or 2 for AIC.
    truths
        Truths to add to those that the data fix. They are given as models are; `"fitted": False`
        takes one at its starts, as a simulated template.
    injections
        The values of the POI to inject.
    injection_sigmas
        Without `injections`: the signals to inject, in expected errors of the reviewed model.
    toys
        The most toys per cell.
    cl
        The level of the intervals.
    method
        The one that is judged: "selected" (with its margin), "fixed" or "envelope". "auto" is
        "fixed" for a named model, and otherwise "selected".
    compare
        Measure the other methods too, on the same toys.
    max_shortfall
        A cell fails if its coverage is clearly more than this below `cl`.
    resolution
        A cell that does not fail passes only if its toy error, times `standard_errors`, is below
        this.

    Returns
    -------
    CoverageResult
        Each method's coverage for each truth and injection, and the verdict on `method`.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.coverage(workspace, injections=[0], toys=20)
    >>> [cell.method for cell in result.cells[:3]]
    ['selected', 'fixed', 'envelope']
    """
    arguments = dict(locals())
    with progress("coverage"):
        return study_coverage(StudyContext.for_study("coverage", arguments))
