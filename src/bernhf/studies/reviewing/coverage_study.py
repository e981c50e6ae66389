"""Coverage of the whole procedure, beside that of a fixed order and of the envelope.

An interval holds the truth if -2 ln L, with the POI held there, is within the chi-square quantile
of its minimum. So a toy needs no end points: a free fit of each model, and a held fit of the few
that matter in it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import chdtri

from bernhf import defaults
from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.errors import ResultError
from bernhf.infer.envelopes.envelope_profile import settled
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Source
from bernhf.infer.toy_mc.toy_engine import too_many_failed
from bernhf.keywords import public
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.model.model import restricted, translated
from bernhf.results import Cell, Result, Table
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.order_selection.ladder import Fits, Orders
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.rules import LikelihoodRatioTests, Rule, choose
from bernhf.studies.plan import CoveragePlan, EnvelopePlan, ModelsLike, Plan, Reviewed
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.envelope_toys import EnvelopeToys
from bernhf.studies.reviewing.toy_rounds import errors_to_fail, toy_rounds
from bernhf.studies.reviewing.truth_models import (
    InjectedTruth,
    Truth,
    expected_error,
    injections,
    term_size,
)
from bernhf.studies.reviewing.verdicts import SEVERITY, Verdict, rounded, worst
from bernhf.studies.runner import Inapplicable
from bernhf.studies.signal_hypotheses import OWN

_STREAM = 1002
#: Enough to reach the default resolution.
_FIRST_TOYS = 400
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
        own = (cell for cell in self.cells if cell.method == (method or self.method))
        return max(own, key=lambda cell: (SEVERITY[cell.verdict], -(cell.coverage or 0)))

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
        own = (cell for cell in self.cells if cell.method == self.method)
        lost = max(own, key=lambda cell: cell.failed / cell.toys)
        faults = [self.summary] if self.verdict == Verdict.FAIL else []
        faults += too_many_failed(lost.failed, lost.toys)
        return tuple(f"coverage: {fault}" for fault in faults)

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
class _Candidate:
    """A model. One of the nested models has a `key`, and shares their fits."""

    name: str
    fitter: Fitter
    key: Orders | None
    start: Floats


@dataclass(frozen=True)
class _Procedure:
    """All that is done to each toy. An interval ends where -2 ln L has risen by `quantile`."""

    source: Model
    injected: float
    quantile: float
    margin: Margin | None  # with the nested models, if each toy selects among them
    rule: Rule
    fixed: _Candidate | None
    envelope: EnvelopeToys | None

    def outcome(self, delta_twice_nll: Floats) -> Ints:
        """Return what became of each interval, given the rise at the true value."""
        inside = np.where(delta_twice_nll <= self.quantile, _COVERED, _MISSED)
        return np.where(np.isnan(delta_twice_nll), _FAILED, inside)


class _Batch:
    """The fits to one batch of toys, each made once. `count` has the number made per toy."""

    def __init__(self, procedure: _Procedure, toys: Data) -> None:
        self.procedure, self.toys = procedure, toys
        self.count = np.zeros(toys.size, dtype=int)
        self._free: dict[str, Minima] = {}
        self._held: dict[str, tuple[Bools, Floats]] = {}
        if procedure.margin is not None:
            nested = procedure.margin.nested
            self.fits = Fits(nested, translated(toys, procedure.source, nested.base.model))

    def free(self, one: _Candidate) -> Minima:
        if one.key is not None:
            return self.fits[one.key]
        if one.name not in self._free:
            own = translated(self.toys, self.procedure.source, one.fitter.model)
            self._free[one.name] = one.fitter.search(one.start, toys=own)
            self.count += 1
        return self._free[one.name]

    def held(self, one: _Candidate, wanted: Bools) -> Floats:
        """Return the deviance with the POI at its true value, for the toys that are wanted."""
        empty = np.zeros(self.toys.size, dtype=bool), np.full(self.toys.size, np.inf)
        done, deviance = self._held.setdefault(one.name, empty)
        if len(which := np.flatnonzero(wanted & ~done)):
            own = translated(take(self.toys, which), self.procedure.source, one.fitter.model)
            hold = {one.fitter.model.poi_index(): self.procedure.injected}
            found = one.fitter.search(self.free(one).values[which], hold, toys=own)
            done[which], deviance[which] = True, settled(found)
            self.count[which] += 1
        return np.where(wanted, deviance, np.inf)

    @np.errstate(invalid="ignore")
    def outcome(self, one: _Candidate, among: Bools | bool = True) -> Ints:
        """Return what became of one model's interval."""
        free = settled(self.free(one))
        return self.procedure.outcome(self.held(one, np.isfinite(free) & among) - free)

    def _used(self, margin: Margin, fits: Fits) -> list[Orders | int]:
        """Choose each toy's orders by chi-square, and add the margin. A number is an outcome."""
        tests, used = LikelihoodRatioTests(fits, self.procedure.rule), list[Orders | int]()
        for member in range(self.toys.size):
            try:
                key = choose(tests, member)
                used.append(_UNSELECTED if key is None else margin.used(key, fits, member).key)
            except ResultError:
                used.append(_FAILED)
        return used

    def _used_by_category(self, margin: Margin) -> list[Orders | int]:
        each = []
        for own in margin.categories.values():
            toys = restricted(self.toys, self.procedure.source, own.nested.base.model)
            each.append(self._used(own, fits := Fits(own.nested, toys)))
            self.count += len(fits.done)
        used = list[Orders | int]()
        for keys in zip(*each, strict=True):
            outcomes = [key for key in keys if isinstance(key, int)]
            used.append(min(outcomes) if outcomes else margin.nested.joined(keys))
        return used

    def selected(self, margin: Margin) -> tuple[Ints, Any]:
        """Judge each toy's interval at the orders that it selects, with their margin."""
        nested, members = margin.nested, defaultdict(list)
        used = (
            self._used_by_category(margin) if nested.categories else self._used(margin, self.fits)
        )
        for member, key in enumerate(used):
            members[key].append(member)
        outcome, names = np.full(self.toys.size, _FAILED), np.full(self.toys.size, "", dtype=object)
        for key, which in members.items():
            if isinstance(key, int):
                outcome[which] = key
                continue
            names[which] = name = Variant.at(nested.orders(key)).name
            if nested.categories:  # few toys choose alike, so their model is fitted to them alone
                fitter = nested.new_fitter(key)
                alike = _Batch(replace(self.procedure, margin=None), take(self.toys, which))
                outcome[which] = alike.outcome(_Candidate(name, fitter, None, fitter.start))
                self.count[which] += alike.count
            else:
                fitter, among = nested.fitter(key), np.isin(np.arange(self.toys.size), which)
                outcome[which] = self.outcome(_Candidate(name, fitter, key, fitter.start), among)[
                    which
                ]
        return outcome, names


def _run_batch(procedure: _Procedure, toys: Data) -> dict[str, Any]:
    batch, out = _Batch(procedure, toys), {}
    if procedure.margin is not None:
        out["selected"], out["selected model"] = batch.selected(procedure.margin)
    if procedure.fixed is not None:
        out["fixed"] = batch.outcome(procedure.fixed)
        out["fixed model"] = np.full(toys.size, procedure.fixed.name, dtype=object)
    if procedure.envelope is not None:
        _, roots, out["envelope model"] = procedure.envelope.signed_roots(toys)
        out["envelope"] = procedure.outcome(roots**2)
        batch.count += 2  # one free and one held profile, over however many candidates
    return {**out, "fits": batch.count + (len(batch.fits.done) if procedure.margin else 0)}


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
    if term := term_size(context, OWN):
        quantile *= 1 + np.nan_to_num(term / expected_error(context, injection, OWN)) ** 2
    return quantile


def _procedure(context: StudyContext, injection: InjectedTruth, notes: list[str]) -> _Procedure:
    plan, method = context.plan, context.coverage_method
    nested = None
    if context.names and (plan.coverage.compare or method == "selected"):
        nested = context.nested_models(context.stated, generated=True)

    def candidate(model: Variant) -> _Candidate:
        fitter = context.fitter(model, generated=True)
        if (
            nested
            and not nested.categories
            and not model.edit
            and tuple(model.orders) == nested.names
        ):
            name = Variant.at(model.orders).name
            return _Candidate(name, fitter, model.key, fitter.start)
        return _Candidate(model.name, fitter, None, injection.closest(fitter).values[0])

    envelope = None
    if plan.coverage.compare or method == "envelope":
        try:
            envelope = EnvelopeToys.of(context, OWN, injection, notes)
        except Inapplicable:
            if method == "envelope":
                raise
    return _Procedure(
        source=injection.generator.model,
        injected=injection.injected,
        quantile=_quantile(context, injection),
        margin=None if nested is None else Margin(nested, plan.selection.margin),
        rule=Rule(plan.selection.rule, plan.selection.p_cut),
        fixed=candidate(context.reviewed) if plan.coverage.compare or method == "fixed" else None,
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
    work = partial(_run_batch, _procedure(context, injection, notes))
    closest = injection.closest(context.fitter(context.reviewed, generated=True))
    first, label = _FIRST_TOYS if plan.early_stop else most, f"coverage: {injection.truth.name}"
    for drawn in toy_rounds(injection, work, first, most, stream, label):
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
    context.measurable([context.reviewed], OWN)
    method = context.coverage_method
    notes: list[str] = []
    values, cells, fits = injections(context, section, truths[0], OWN), [], 0
    for (t, truth), (i, value) in product(enumerate(truths), enumerate(values)):
        injection, size = truth.inject(OWN, value), len(truths) * len(values)
        row, made = _row(context, injection, notes, [_STREAM, t, i], size)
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
    scheduler: str | None = None,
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
    return study_coverage(StudyContext.for_study("coverage", locals()))
