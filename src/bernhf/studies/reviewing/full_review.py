"""`review`: every study that a workspace allows, a verdict on each criterion, and a remedy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from bernhf import defaults
from bernhf.errors import ResultError
from bernhf.files import FilePath
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.toy_mc.checkpoint import resuming
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.options import Count
from bernhf.parallel import Scheduler, progress
from bernhf.results import Cell, Result, Table
from bernhf.spec import MAX_ORDER, Workspace, save
from bernhf.studies.budget import default_budget, is_small
from bernhf.studies.judged_model import is_marked
from bernhf.studies.next_step import Invocation, NextStep, plan_name, stated_settings
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.plan import STUDIES, TOY_STUDIES, Plan, Reviewed, for_saving, read_plan
from bernhf.studies.reviewing.bias_study import BiasResult
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.coverage_study import CoverageResult
from bernhf.studies.reviewing.discrete_profiling import EnvelopeResult, study_envelope
from bernhf.studies.reviewing.remedy import TESTS, Remedy, find_remedy
from bernhf.studies.reviewing.settings import MORE_ORDERS
from bernhf.studies.reviewing.signal_absorption import AbsorptionResult, study_absorption
from bernhf.studies.reviewing.spurious_signal import SpuriousResult
from bernhf.studies.reviewing.verdicts import Verdict, rounded, worst
from bernhf.studies.runner import Inapplicable, Outcome, run_step


def _envelope(context: StudyContext, in_report: bool) -> EnvelopeResult:
    """No verdict rests on the envelope. It gets toys on request, or in a small model's report."""
    if context.plan.envelope.toys is not None or (in_report and is_small(context.base.model)):
        return study_envelope(context)
    result = study_envelope(context.with_plan(context.plan.with_section("envelope", toys=0)))
    note = "These are from the formulae alone. For results to quote, run `bernhf envelope`."
    return replace(result, notes=[*result.notes, note])


#: The studies that give a verdict, each with the name of its criterion.
CRITERIA = {
    "selection": "order selection",
    "spurious": "spurious signal",
    "bias": "bias",
    "coverage": "coverage",
}
_TESTS_OF_BIAS = ("spurious", "bias")
_CELL_TOYS = Count(2, 10**7)  # as in the plan's schema
_SELECTION_KEYWORDS = ("max_order", "p_cut", "rule", "margin")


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
    `outcomes` says of each study whether it gave a result, was skipped or failed. If the model
    does not pass, `remedy` is one that does. `next_step` says what to do.
    """

    verdict: Verdict
    reviewed: str
    criteria: list[Criterion]
    remedy: Remedy | None
    next_step: NextStep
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
    passing: Workspace | None = field(repr=False)
    invocation: Invocation = field(repr=False)

    @property
    def workspace(self) -> Workspace:
        """The model that passes, the reviewed one or the remedy, marked as the one to judge."""
        if self.passing is None:
            raise ResultError(f"no model passes the review. {self.next_step.sentence}")
        return self.passing

    def saved_as(self, file: str) -> "ReviewResult":
        """Return the result, with the step that follows once `workspace` has been written."""
        sentence = f"{file} has {self.remedy or self.reviewed}, which passes. Write its report:"
        return replace(self, next_step=NextStep(sentence, self.invocation.report(file)))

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

    def closing(self) -> list[Table]:
        """Describe the next step."""
        return [self.next_step.table()]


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
    name, result = CRITERIA[study], outcome.result
    if result is None:
        verdict = Verdict.UNDECIDED if outcome.failed else Verdict.NOT_TESTED
        return Criterion(name, verdict, outcome.failed or outcome.skipped)
    if isinstance(result, SelectionResult):
        return _selection_criterion(name, result)
    return Criterion(name, result.verdict, result.summary, *result.deciding_numbers())


def _run(context: StudyContext, in_report: bool) -> tuple[dict[str, Outcome], Plan]:
    """Return the outcome of the selection and of each study, and the plan that they followed."""
    studies: Mapping[str, Callable[[StudyContext], Result]] = {
        "envelope": partial(_envelope, in_report=in_report),
        **TESTS,
        "absorption": study_absorption,
    }
    skipped = dict.fromkeys(context.plan.skip, "the plan skips it")
    if context.hidden:
        why = "a mask hides most of the signal. For the expected one, use --asimov"
        skipped.setdefault("envelope", why)
    if context.stores_envelope:
        why = "expected data always choose one form, so only toys can test an envelope"
        skipped.setdefault("spurious", why)
        if in_report and not is_small(context.base.model):
            why = "toys of so large an envelope take long. `bernhf review --jobs N` draws them"
            skipped = dict.fromkeys(TOY_STUDIES, why) | skipped
    outcomes = {"selection": Outcome(context.selection)}
    if context.selection is None:
        why = "the workspace has no bernstein modifier"
        if context.workspace.polynomials or context.stores_envelope:
            why = "no polynomial of the workspace has an order to select"
        outcomes["selection"] = Outcome(skipped=why)
    with progress("studies", len(STUDIES)) as advance:
        for name in STUDIES:
            if name in skipped:
                outcomes[name] = Outcome(skipped=skipped[name])
            else:
                with progress(name):
                    outcomes[name] = run_step(partial(studies[name], context), skip_on=Inapplicable)
                context.base.model.release_relatives()
            advance(1)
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


def _wants_remedy(plan: Plan, selection: Criterion, tests: list[Criterion]) -> bool:
    """A remedy is for a failure, or for a model too near a threshold for the usual toys."""
    verdict = worst(test.verdict for test in tests)
    if selection.verdict == Verdict.FAIL:  # then the truths are in doubt too
        return False
    return verdict == Verdict.FAIL or (verdict == Verdict.UNDECIDED and not _few_toys(plan))


def _few_toys(plan: Plan) -> bool:
    return any(plan.cell_toys(name) < Plan.toys for name in TOY_STUDIES if name not in plan.skip)


def _step_after_pass(context: StudyContext, invocation: Invocation) -> NextStep:
    name = context.reviewed.name
    if context.reviewed != context.stated or not is_marked(context.workspace):
        return NextStep(f"Use {name}, which passes. Save it:", invocation.save())
    sentence = f"The workspace has {name}, which passes."
    if invocation.in_report:
        return NextStep(f"{sentence} Publish it:", invocation.publish())
    return NextStep(f"{sentence} Write its report:", invocation.report())


def _next_step(
    context: StudyContext,
    invocation: Invocation,
    verdict: Verdict,
    outcomes: Mapping[str, Outcome],
    remedy: Remedy | str | None,
) -> NextStep:
    """Advise. `remedy` is the one that was found, or why none was, or None if none was sought."""
    plan, selection = context.plan, context.selection
    if isinstance(remedy, Remedy):
        sentence = f"Use {remedy}, which passes where {context.reviewed.name} does not. Save it:"
        return NextStep(sentence, invocation.save())
    if selection is not None and selection.failures and plan.selection.max_order is None:
        sentence = "No order can be used. Look at the fit, and mend the template or the range:"
        return NextStep(sentence, invocation.fit())
    if selection is not None and selection.failures:
        sentence = "No order describes the data. Mend the template, or allow higher orders:"
        higher = min(context.max_order + MORE_ORDERS, MAX_ORDER - 2)
        return NextStep(sentence, invocation.review(max_order=higher))
    if set(_TESTS_OF_BIAS) <= set(plan.skip) and verdict == Verdict.NOT_TESTED:
        sentence = "The model has not been tested for bias. Review it:"
        return NextStep(sentence, invocation.review(plan=None))
    if verdict == Verdict.NOT_TESTED:
        sentence = "A test for bias needs a signal and truths, so none was made. Look at the fit:"
        return NextStep(sentence, invocation.fit())
    if verdict == Verdict.PASS:
        return _step_after_pass(context, invocation)
    broke_down = any(outcome.failed for outcome in outcomes.values())
    if verdict == Verdict.UNDECIDED and _few_toys(plan) and not broke_down:
        return NextStep("The toys are too few to decide:", invocation.review(toys=Plan.toys))
    cause = remedy or "A study has no clear result."
    sentence = f"{cause} Look at the fit, and then mend the template or narrow the range:"
    return NextStep(sentence, invocation.fit())


def _planned(plan: Plan, options: Mapping[str, Any]) -> Plan:
    """Put the keywords of `review` that were given in place of the plan's."""
    if "toys" in options:
        plan = replace(plan, toys=_CELL_TOYS("toys", options["toys"]))
        for study in TOY_STUDIES:
            plan = plan.with_section(study, toys=None)
    selection = {key: options[key] for key in _SELECTION_KEYWORDS if key in options}
    plan = plan.with_section("selection", **selection)
    return read_plan(replace(plan, reviewed=options.get("reviewed", plan.reviewed)))


@public
def review(
    model: Source,
    plan: Plan | Mapping[str, Any] | FilePath | None = None,
    *,
    reviewed: Reviewed = Plan.reviewed,
    toys: int | None = None,
    max_order: int | None = None,
    p_cut: float | None = None,
    rule: str | None = None,
    margin: int | None = None,
    source: Sequence[str] = ("workspace.json",),
    output: FilePath | None = None,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int | None = None,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> ReviewResult:
    """Select the order, and study the envelope, spurious signal, bias, coverage and absorption.

    A study that the workspace does not allow is left out, with the reason. One that has no
    trustworthy result is left out too, and is among the `failures`, as is each failed criterion.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    plan
        A mapping or a file that follows schemas/review_plan.json. Every key has a default. Any
        keyword that is given overrides it.
    toys
        The most toys per cell. With neither this nor a plan, a large model gets fewer.
    source
        How the command of the next step names the workspace and its patches.
    output
        A file for the JSON. Finished toys are kept beside it until then, so that a review which was
        interrupted resumes when it is run again.
    seed
        The seed of the restarts and of all toys, in place of the plan's.

    Returns
    -------
    ReviewResult
        A verdict on each criterion, the studies behind them, and the plan that repeats them.
        `.workspace` has a model that passes: the reviewed one, or the `remedy`.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.review(workspace, {"signals": "nominal", "skip": ["coverage"]}, toys=20)
    >>> result.left_out
    {'coverage': 'the plan skips it'}
    """
    arguments = dict(locals())
    overrides = ("toys", *_SELECTION_KEYWORDS)
    options = {key: arguments[key] for key in overrides if arguments[key] is not None}
    if reviewed != Plan.reviewed:
        options["reviewed"] = reviewed
    stated = _planned(read_plan(plan), options)
    settings = Settings.of(arguments | {"seed": stated.seed if seed is None else seed})
    if plan is None and toys is None:
        model = model if isinstance(model, Model) else Model(model, measurement)
        stated = default_budget(model).applied(stated)
    if not isinstance(plan, Plan | None):
        options["plan"] = plan_name(plan)
    options |= stated_settings(settings) | ({} if seed is None else {"seed": seed})
    workspace = model.workspace if isinstance(model, Model) else model
    with resuming(output, "review", dict(workspace), settings, stated.to_dict()):
        result = run_review(model, stated, settings, Invocation(source, options))
        if output is not None:
            save(result.to_dict(), output)
    return result


def _untested(context: StudyContext, bias: Outcome, invocation: Invocation) -> list[str]:
    """Return the failure of a review that was asked to test a polynomial's bias, and could not."""
    asked = "bias" not in context.plan.skip and not invocation.in_report
    if asked and context.names and context.base.model.poi is not None:
        return [f"no bias was tested: {bias.skipped}"]
    return []


@progress("review")
def run_review(
    model: Source, plan: Plan, settings: Settings, invocation: Invocation
) -> ReviewResult:
    """Run a plan that has been read."""
    notes = []
    context = StudyContext(model, plan, settings, fall_back=True)
    plan, selection = context.plan, context.selection
    if selection is not None and selection.selected is None and plan.reviewed == "selected":
        notes.append(f"No order was selected, so the studies judge {context.stated.name}.")
    elif context.reviewed != context.stated:
        notes.append(f"The workspace states {context.stated.name}, which is not what was judged.")
    outcomes, resolved = _run(context, invocation.in_report)
    results = {name: outcome.result for name, outcome in outcomes.items()}
    criteria = [_criterion(study, outcomes[study]) for study in CRITERIA]
    reasons = [reason for result in results.values() if result for reason in result.failures]
    reasons += [f"{name}: {one.failed}" for name, one in outcomes.items() if one.failed]
    verdict = worst(criterion.verdict for criterion in criteria)
    toy_fits = sum(results[study].toy_fits for study in TOY_STUDIES if results[study])
    verdict = worst([verdict, Verdict.UNDECIDED]) if reasons else verdict
    if verdict == Verdict.PASS and all(outcomes[name].skipped for name in _TESTS_OF_BIAS):
        verdict = Verdict.NOT_TESTED
        reasons += _untested(context, outcomes["bias"], invocation)
    remedy: Remedy | str | None = None
    passing = context.saved() if verdict == Verdict.PASS else None
    if _wants_remedy(plan, criteria[0], criteria[1:]):
        outcome = find_remedy(context)
        remedy, passing = (outcome, None) if isinstance(outcome, str) else outcome
    return ReviewResult(
        verdict=verdict,
        remedy=remedy if isinstance(remedy, Remedy) else None,
        next_step=_next_step(context, invocation, verdict, outcomes, remedy),
        passing=passing,
        invocation=invocation,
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
