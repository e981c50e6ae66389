"""Coverage of the whole procedure, beside that of a fixed order and of the envelope.

An interval holds the truth if -2 ln L, with the POI held there, is within the chi-square quantile
of its minimum. So a toy needs no end points: a free fit of each model, and a held fit of the few
that matter in it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import chdtri

from bernhf import defaults
from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.errors import ResultError
from bernhf.infer.fitter import Fitter
from bernhf.infer.options import Counts, Source
from bernhf.infer.toy_engine import run_toys, too_many_failed
from bernhf.keywords import public
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.model.model import translated
from bernhf.results import Cell, Result, Table
from bernhf.studies.context import StudyContext
from bernhf.studies.model_variants import Variant
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import Fits, NestedModels, Orders
from bernhf.studies.order_selection.rules import LikelihoodRatioTests, Rule, choose
from bernhf.studies.plan import CoveragePlan, EnvelopePlan, ModelsLike, Plan, Reviewed
from bernhf.studies.runner import Inapplicable
from bernhf.studies.signal_hypotheses import OWN
from bernhf.studies.truth_models import InjectedTruth, Truth, injections
from bernhf.studies.verdicts import SEVERITY, Verdict, rounded, worst

_STREAM = 1002
_FAILED, _UNSELECTED, _MISSED, _COVERED = range(4)


@dataclass(frozen=True)
class CoverageCell:
    """How often one method's interval holds the injected POI, among the toys that gave one.

    `method` is "selected" (the order chosen anew in each toy), "fixed" or "envelope". `chosen`
    counts the toys by the model that was used. `unselected` toys wanted more than the maximum
    order, and `failed` ones lacked a fit.
    """

    truth: str
    injected: float
    method: str
    coverage: float | None
    error: float | None
    chosen: dict[str, int]
    unselected: int
    failed: int
    verdict: Verdict


@dataclass(frozen=True, repr=False)
class CoverageResult(Result):
    """`cells` runs over truths, injections and methods, which share each cell's `toys` toys.

    `verdict` is that of one `method`. The "fixed" method always fits the `reviewed` model.
    """

    poi: str
    reviewed: str
    method: str
    verdict: Verdict
    cl: float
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
        """Return the worst coverage, its toy error and the nominal one."""
        return self.worst().coverage, self.worst().error, self.cl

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
        lost = max(cell.failed for cell in self.cells if cell.method == self.method)
        faults = [self.summary] if self.verdict == Verdict.FAIL else []
        faults += too_many_failed(lost, self.toys)
        return tuple(f"coverage: {fault}" for fault in faults)

    def tables(self) -> list[Table]:
        """Describe each method's coverage."""
        rows: list[list[Cell]] = []
        for c in self.cells:
            usual = max(c.chosen, key=c.chosen.__getitem__, default=None)
            share = None if usual is None else f"{usual} ({c.chosen[usual] / self.toys:.0%})"
            numbers = rounded(c.coverage), rounded(c.error, 2), share, c.unselected, c.failed
            rows.append([c.truth, c.injected, c.method, *numbers, c.verdict])
        columns = ["truth", "injected", "method", "coverage", "+-", "usual model", "no order"]
        title = (
            f"Coverage of {100 * self.cl:.4g}% intervals for {self.poi}, "
            f"in {self.toys} toys per cell (seed {self.seed})"
        )
        notes = [f"Verdict: {self.verdict}. {self.summary}.", *self.notes]
        return [Table(title, [*columns, "failed", "verdict"], rows, notes)]


@dataclass(frozen=True)
class _Candidate:
    """A model. One of the nested models has a `key`, and shares their fits."""

    name: str
    fitter: Fitter
    key: Orders | None
    start: Floats
    penalty: float = 0


@dataclass(frozen=True)
class _Procedure:
    """All that is done to each toy. An interval ends where -2 ln L has risen by `quantile`."""

    source: Model
    injected: float
    quantile: float
    nested: NestedModels | None
    rule: Rule
    margin: int
    fixed: _Candidate
    candidates: list[_Candidate]


class _Batch:
    """The fits to one batch of toys, each made once. `count` has the number made per toy."""

    def __init__(self, procedure: _Procedure, toys: Data) -> None:
        self.procedure, self.toys = procedure, toys
        self.count = np.zeros(toys.size, dtype=int)
        self._free: dict[str, Minima] = {}
        self._held: dict[str, tuple[Bools, Floats]] = {}
        if (nested := procedure.nested) is not None:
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
            done[which], deviance[which] = True, _deviance(found)
            self.count[which] += 1
        return np.where(wanted, deviance, np.inf)

    @np.errstate(invalid="ignore")
    def outcome(
        self, candidates: list[_Candidate], among: Bools | bool = True
    ) -> tuple[Ints, Ints]:
        """Return what became of the interval of some models' envelope, and the best model."""
        free = np.array([_deviance(self.free(one)) + one.penalty for one in candidates])
        lowest = free.min(axis=0)
        near = (free <= lowest + self.procedure.quantile) & np.isfinite(lowest) & among
        held = [
            self.held(one, own) + one.penalty for one, own in zip(candidates, near, strict=True)
        ]
        delta_twice_nll = np.min(held, axis=0) - lowest
        inside = np.where(delta_twice_nll <= self.procedure.quantile, _COVERED, _MISSED)
        return np.where(np.isnan(delta_twice_nll), _FAILED, inside), free.argmin(axis=0)

    def selected(self, nested: NestedModels) -> tuple[Ints, Any]:
        """Choose each toy's order by chi-square, add the margin, and judge the interval there."""
        tests = LikelihoodRatioTests(self.fits, self.procedure.rule)
        outcome = np.full(self.toys.size, _FAILED)
        margin = Margin(nested, self.procedure.margin)
        members: dict[Orders | None, list[int]] = {}
        for member in range(self.toys.size):
            try:
                key = choose(tests, member)
            except ResultError:
                continue
            if key is not None:
                key = margin.used(key, self.fits, member).key
            members.setdefault(key, []).append(member)
        outcome[members.pop(None, [])] = _UNSELECTED
        names = np.full(self.toys.size, "", dtype=object)
        for key, which in members.items():
            assert key is not None
            fitter, among = nested.fitter(key), np.isin(np.arange(self.toys.size), which)
            one = _Candidate(Variant.at(nested.orders(key)).name, fitter, key, fitter.start)
            outcome[which], names[which] = self.outcome([one], among)[0][which], one.name
        return outcome, names


def _deviance(found: Minima) -> Floats:
    """Return the deviance: infinite if the data are impossible, and NaN if the fit failed."""
    return np.where(found.converged | np.isinf(found.deviance), found.deviance, np.nan)


def _run_batch(procedure: _Procedure, toys: Data) -> dict[str, Any]:
    batch, out = _Batch(procedure, toys), {}
    if procedure.nested is not None:
        out["selected"], out["selected model"] = batch.selected(procedure.nested)
    for method, candidates in (("fixed", [procedure.fixed]), ("envelope", procedure.candidates)):
        if candidates:
            out[method], best = batch.outcome(candidates)
            out[f"{method} model"] = np.array([one.name for one in candidates], dtype=object)[best]
    return {**out, "fits": batch.count + (len(batch.fits.done) if procedure.nested else 0)}


def _verdict(context: StudyContext, covered: float, used: int) -> Verdict:
    """Pass within toy error of nominal, if that error is small. Fail one standard error further."""
    section, z = context.plan.coverage, context.plan.standard_errors
    error = (section.cl * (1 - section.cl) / used) ** 0.5
    shortfall = (section.cl - covered) / error
    if shortfall > z + 1:
        return Verdict.FAIL
    allowed = z if z * error < section.resolution else -z
    return Verdict.PASS if shortfall <= allowed else Verdict.UNDECIDED


def _cell(
    context: StudyContext, injection: InjectedTruth, method: str, drawn: Any, tested: bool
) -> CoverageCell:
    failed, unselected, missed, covered = np.bincount(drawn[method], minlength=4).tolist()
    chosen = dict(sorted(Counter(drawn[f"{method} model"][drawn[method] >= _MISSED]).items()))
    share, error, verdict = None, None, Verdict.UNDECIDED
    if used := missed + covered:
        share = covered / used
        error = (share * (1 - share) / used) ** 0.5
        if not too_many_failed(failed, len(drawn[method])):
            verdict = _verdict(context, share, used)
    place = injection.truth.name, injection.injected, method
    verdict = verdict if tested else Verdict.NOT_TESTED
    return CoverageCell(*place, share, error, chosen, unselected, failed, verdict)


def _procedure(
    context: StudyContext, injection: InjectedTruth, candidates: list[Variant]
) -> _Procedure:
    plan = context.plan
    nested = context.nested_models(context.stated, generated=True) if context.names else None

    def candidate(model: Variant) -> _Candidate:
        fitter = context.fitter(model, generated=True)
        penalty = plan.envelope.penalty * context.n_par(fitter)
        if nested is not None and not model.patch and tuple(model.orders) == nested.names:
            name = Variant.at(model.orders).name
            return _Candidate(name, fitter, model.key, fitter.start, penalty)
        return _Candidate(model.name, fitter, None, injection.closest(fitter).values[0], penalty)

    return _Procedure(
        source=injection.generator.model,
        injected=injection.injected,
        quantile=float(chdtri(1, 1 - plan.coverage.cl)),
        nested=nested,
        rule=Rule(plan.selection.rule, plan.selection.p_cut),
        margin=plan.selection.margin,
        fixed=candidate(context.reviewed),
        candidates=[candidate(model) for model in candidates] if len(candidates) > 1 else [],
    )


def study_coverage(context: StudyContext) -> CoverageResult:
    """Run the plan's coverage study."""
    section, poi = context.plan.coverage, context.require_poi()
    toys = context.plan.cell_toys("coverage")
    truths = [Truth(context, truth) for truth in context.truths(section)]
    context.measurable([context.reviewed], OWN)
    candidates, notes = context.measurable(context.candidates(), OWN)
    method = context.coverage_method
    if method == "envelope" and len(candidates) < 2:
        raise Inapplicable("the envelope is to be judged, but it has only one model")
    values, cells, fits = injections(context, section, truths[0], OWN), [], 0
    for t, truth in enumerate(truths):
        for i, value in enumerate(values):
            procedure = _procedure(context, injection := truth.inject(OWN, value), candidates)
            inside = injection.inside(context.reviewed, injection.closest(procedure.fixed.fitter))
            work, label = partial(_run_batch, procedure), f"coverage: {injection.truth.name}"
            stream = [_STREAM, t, i]
            drawn = run_toys(injection.generator, injection.point, toys, work, stream, label)
            fits += int(drawn["fits"].sum())
            tested = {"selected": True, "fixed": not inside, "envelope": True}
            cells += [_cell(context, injection, m, drawn, tested[m]) for m in tested if m in drawn]
    return CoverageResult(
        poi=poi,
        reviewed=context.reviewed.name,
        method=method,
        verdict=worst(cell.verdict for cell in cells if cell.method == method),
        cl=section.cl,
        toys=toys,
        seed=context.plan.seed,
        toy_fits=fits,
        cells=cells,
        notes=notes + context.notes(),
    )


@public
def coverage(
    model: Source,
    *,
    models: ModelsLike = None,
    alternatives: ModelsLike = None,
    penalty: float = EnvelopePlan.penalty,
    truths: ModelsLike = None,
    injections: Sequence[float] | None = None,
    injection_sigmas: Sequence[float] = CoveragePlan.injection_sigmas,
    toys: int = Plan.toys,
    cl: float = CoveragePlan.cl,
    method: str = CoveragePlan.method,
    resolution: float = CoveragePlan.resolution,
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
) -> CoverageResult:
    """Measure the coverage with the order selected in each toy, held fixed, and profiled.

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
    truths
        By default the data fitted one and two orders above the reviewed model. They are given
        as models are; `"fitted": False` takes one at its starts, as a simulated template.
    injections
        The values of the POI to inject.
    injection_sigmas
        Without `injections`: the signals to inject, in expected errors of the reviewed model.
    toys
        The number of toys per cell.
    cl
        The level of the intervals.
    method
        The one that is judged: "selected" (with its margin), "fixed" or "envelope".
    resolution
        A shortfall within toy error passes only if that error is below this.

    Returns
    -------
    CoverageResult
        Each method's coverage for each truth and injection, and the verdict on `method`.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.coverage(workspace, truths=[3], injections=[0], toys=20)
    >>> [cell.method for cell in result.cells]
    ['selected', 'fixed', 'envelope']
    """
    return study_coverage(StudyContext.for_study("coverage", locals()))
