"""`review`: every study that a workspace allows, and a verdict on each criterion."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from bernhf import defaults
from bernhf.files import FilePath
from bernhf.infer.options import Counts, Settings, Source, check_count
from bernhf.keywords import public
from bernhf.results import Cell, Result, Table
from bernhf.studies.bias_study import BiasResult, study_bias
from bernhf.studies.context import StudyContext
from bernhf.studies.coverage_study import CoverageResult, study_coverage
from bernhf.studies.discrete_profiling import EnvelopeResult, study_envelope
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.plan import STUDIES, TOY_STUDIES, Plan, for_saving, read_plan
from bernhf.studies.runner import Inapplicable, Outcome, run_step
from bernhf.studies.signal_absorption import AbsorptionResult, study_absorption
from bernhf.studies.spurious_signal import SpuriousResult, study_spurious
from bernhf.studies.verdicts import Verdict, rounded, worst

_RUN: Mapping[str, Callable[[StudyContext], Result]] = {
    "envelope": study_envelope,
    "spurious": study_spurious,
    "bias": study_bias,
    "coverage": study_coverage,
    "absorption": study_absorption,
}
#: The studies that give a verdict, each with the name of its criterion.
CRITERIA = {
    "selection": "order selection",
    "spurious": "spurious signal",
    "bias": "bias",
    "coverage": "coverage",
}


@dataclass(frozen=True)
class Criterion:
    """One question of the review, with the verdict "pass", "fail", "undecided" or "not tested".

    `value` is the number that decided, `error` its toy error, and `detail` says it in words.
    """

    name: str
    verdict: Verdict
    detail: str
    value: float | None = None
    error: float | None = None
    threshold: float | None = None


@dataclass(frozen=True, repr=False)
class ReviewResult(Result):
    """The `criteria` for the `reviewed` model, the worst `verdict`, and the studies behind them.

    A study that is None has its reason in `left_out`. `plan` is complete and names no file, so
    `review(workspace, result.plan)` repeats the review. `toy_fits` counts the fits to toys.
    `outcomes` says of each study whether it gave a result, was skipped or failed.
    """

    verdict: Verdict
    reviewed: str
    criteria: list[Criterion]
    left_out: dict[str, str]
    notes: list[str]
    reasons: tuple[str, ...]
    toy_fits: int
    plan: dict[str, Any]
    selection: SelectionResult | None
    envelope: EnvelopeResult | None
    spurious: SpuriousResult | None
    bias: BiasResult | None
    coverage: CoverageResult | None
    absorption: AbsorptionResult | None
    outcomes: dict[str, Outcome] = field(repr=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """The criteria that failed, and the studies that had no trustworthy result."""
        return self.reasons

    @property
    def studies(self) -> dict[str, Result]:
        """The studies that ran, by name."""
        return {name: one.result for name, one in self.outcomes.items() if one.result is not None}

    def verdicts(self) -> Table:
        """Describe the criteria, and what was left out."""
        rows: list[list[Cell]] = [
            [c.name, c.verdict, rounded(c.value), rounded(c.error, 2), c.threshold, c.detail]
            for c in self.criteria
        ]
        notes = [f"Left out {name}: {why}" for name, why in self.left_out.items()]
        notes += [*self.notes, f"{self.toy_fits} toy fits, seed {self.plan['seed']}."]
        columns = ["criterion", "verdict", "value", "+-", "threshold", ""]
        tested = sum(criterion.verdict != Verdict.NOT_TESTED for criterion in self.criteria)
        title = (
            f"Review of {self.reviewed}: {self.verdict} ({tested} of {len(rows)} criteria tested)"
        )
        return Table(title, columns, rows, notes)

    def tables(self) -> list[Table]:
        """Describe each study, and last the verdicts."""
        return [*(t for study in self.studies.values() for t in study.tables()), self.verdicts()]


def _selection_criterion(name: str, selection: SelectionResult) -> Criterion:
    if selection.failures or selection.selected is None:
        return Criterion(name, Verdict.FAIL, "; ".join(selection.failures))
    detail = f"the {selection.rule} rule selects {describe(selection.selected)}"
    if any(test.close for test in selection.decisions):
        detail += ", but a p-value is within toy error of its cut"
        return Criterion(name, Verdict.UNDECIDED, detail)
    detail += ", which describes the data"
    if selection.used and selection.used != selection.selected:
        detail += f"; with the margin, {describe(selection.used)}"
    return Criterion(name, Verdict.PASS, detail)


def _criterion(study: str, outcome: Outcome) -> Criterion:
    name, found = CRITERIA[study], outcome.result
    if found is None:
        verdict = Verdict.UNDECIDED if outcome.failed else Verdict.NOT_TESTED
        return Criterion(name, verdict, outcome.failed or outcome.skipped)
    if isinstance(found, SelectionResult):
        return _selection_criterion(name, found)
    return Criterion(name, found.verdict, found.summary, *found.deciding_numbers())


def _run(context: StudyContext) -> tuple[dict[str, Outcome], Plan]:
    """Return the outcome of the selection and of each study, and the plan that they followed."""
    skipped = dict.fromkeys(context.plan.skip, "the plan skips it")
    if context.hidden:
        why = "a mask hides most of the signal. For the expected one, use --asimov"
        skipped.setdefault("envelope", why)
    outcomes = {"selection": Outcome(context.selection)}
    if context.selection is None:
        outcomes["selection"] = Outcome(skipped="the workspace has no bernstein modifier")
    for name in STUDIES:
        if name in skipped:
            outcomes[name] = Outcome(skipped=skipped[name])
        else:
            outcomes[name] = run_step(partial(_RUN[name], context), skip_on=Inapplicable)
    return outcomes, context.resolved_plan(name for name in STUDIES if name not in skipped)


def _selection_fits(selection: SelectionResult | None) -> int:
    """Count the fits that calibrated the selection: two per toy of a step, and otherwise one."""
    counts: dict[str, int] = {}
    for test in selection.decisions if selection else ():
        if test.toys:
            fits = (test.toys.n + test.toys.failed) * (1 if test.against is None else 2)
            key = repr((test.model, test.against))
            counts[key] = max(counts.get(key, 0), fits)
    return sum(counts.values())


@public
def review(
    model: Source,
    plan: Plan | Mapping[str, Any] | FilePath | None = None,
    *,
    toys: int | None = None,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    restarts: int = defaults.RESTARTS,
    seed: int | None = None,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
) -> ReviewResult:
    """Select the order, and study the envelope, spurious signal, bias, coverage and absorption.

    A study that the workspace does not allow is left out, with the reason. One that has no
    trustworthy result is left out too, and is among the `failures`, as is each failed criterion.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    plan
        A mapping or a file that follows schemas/review_plan.json. Every key has a default.
    toys
        The number of toys per cell, in place of the plan's.
    seed
        The seed of the restarts and of all toys, in place of the plan's.

    Returns
    -------
    ReviewResult
        A verdict on each criterion, the studies behind them, and the plan that repeats them.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.review(workspace, {"signals": "nominal", "skip": ["coverage"]}, toys=20)
    >>> result.left_out
    {'coverage': 'the plan skips it'}
    """
    plan = read_plan(plan)
    if toys is not None:
        check_count("toys", toys, 2, 10**7)
        plan = replace(plan, toys=int(toys))
        for study in TOY_STUDIES:
            plan = plan.with_section(study, toys=None)
    seed = plan.seed if seed is None else seed
    context = StudyContext(model, plan, Settings.of(locals()), fall_back=True)
    selection, notes = context.selection, []
    if selection is not None and selection.selected is None and plan.reviewed == "selected":
        notes.append(f"No order was selected, so the studies judge {context.stated.name}.")
    elif context.reviewed != context.stated:
        notes.append(f"The workspace states {context.stated.name}, which is not what was judged.")
    outcomes, resolved = _run(context)
    results = {name: outcome.result for name, outcome in outcomes.items()}
    criteria = [_criterion(study, outcomes[study]) for study in CRITERIA]
    reasons = [reason for result in results.values() if result for reason in result.failures]
    reasons += [f"{name}: {one.failed}" for name, one in outcomes.items() if one.failed]
    verdict = worst(criterion.verdict for criterion in criteria)
    toy_fits = sum(results[study].toy_fits for study in TOY_STUDIES if results[study])
    return ReviewResult(
        verdict=worst([verdict, Verdict.UNDECIDED]) if reasons else verdict,
        reviewed=context.reviewed.name,
        criteria=criteria,
        left_out={name: o.skipped or o.failed for name, o in outcomes.items() if not o.result},
        notes=notes,
        reasons=tuple(reasons),
        toy_fits=toy_fits + _selection_fits(selection),
        plan=for_saving(resolved),
        outcomes=outcomes,
        **results,
    )
