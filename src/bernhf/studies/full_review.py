"""`review`: every study that a workspace allows, and a verdict on each criterion."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from bernhf.errors import ResultError
from bernhf.files import FilePath
from bernhf.infer.options import Options, Source, check_count
from bernhf.studies.bias_study import study_bias
from bernhf.studies.context import Inapplicable, Subject
from bernhf.studies.coverage_study import study_coverage
from bernhf.studies.discrete_profiling import study_envelope
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.outcomes import (
    BiasResult,
    CoverageResult,
    Criterion,
    ReviewResult,
    SpuriousResult,
)
from bernhf.studies.plan import STUDIES, for_saving, read_plan
from bernhf.studies.signal_absorption import study_absorption
from bernhf.studies.spurious_signal import study_spurious
from bernhf.studies.verdicts import FAIL, NOT_TESTED, PASS, UNDECIDED, gravest

_NO_POLYNOMIAL = "the workspace has no bernstein modifier"


def _blind_envelope(subject: Subject) -> Any:
    if subject.hidden:
        raise Inapplicable("a mask hides most of the signal. For the expected one, use --asimov")
    return study_envelope(subject)


_RUN: Mapping[str, Callable[[Subject], Any]] = {
    "envelope": _blind_envelope,
    "spurious": study_spurious,
    "bias": study_bias,
    "coverage": study_coverage,
    "absorption": study_absorption,
}


def _selection(selection: SelectionResult | None) -> Criterion:
    name = "order selection"
    if selection is None:
        return Criterion(name, NOT_TESTED, _NO_POLYNOMIAL)
    if selection.failures or selection.selected is None:
        return Criterion(name, FAIL, "; ".join(selection.failures))
    detail = f"the {selection.rule} rule selects {describe(selection.selected)}"
    margin = ""
    if selection.used and selection.used != selection.selected:
        margin = f"; with the margin, {describe(selection.used)}"
    if any(test.close for test in selection.decisions):
        return Criterion(name, UNDECIDED, f"{detail}, but a p-value is within toy error of its cut")
    return Criterion(name, PASS, f"{detail}, which describes the data{margin}")


def _spurious(name: str, found: SpuriousResult) -> Criterion:
    """Quote the ratio to the error, unless it is the other one that passes."""
    own = found.model()
    value, threshold = own.to_error, found.max_to_error
    if value is not None and value >= threshold and found.verdict != FAIL:
        value, threshold = own.to_expected, found.max_to_expected
    return Criterion(name, found.verdict, found.summary, value, None, threshold)


def _bias(name: str, found: BiasResult) -> Criterion:
    numbers = found.worst().mean_pull, found.worst().mean_pull_error, found.max_pull
    return Criterion(name, found.verdict, found.summary, *numbers)


def _coverage(name: str, found: CoverageResult) -> Criterion:
    numbers = found.worst().coverage, found.worst().error, found.cl
    return Criterion(name, found.verdict, found.summary, *numbers)


_CRITERIA: Mapping[str, tuple[str, Callable[[str, Any], Criterion]]] = {
    "spurious": ("spurious signal", _spurious),
    "bias": ("bias", _bias),
    "coverage": ("coverage", _coverage),
}


def _selection_fits(selection: SelectionResult | None) -> int:
    """Count the fits that calibrated the selection: two per toy of a step, and otherwise one."""
    counts: dict[str, int] = {}
    for test in selection.decisions if selection else ():
        if test.toys:
            fits = (test.toys.n + test.toys.failed) * (1 if test.against is None else 2)
            key = repr((test.model, test.against))
            counts[key] = max(counts.get(key, 0), fits)
    return sum(counts.values())


def _run(subject: Subject) -> tuple[dict[str, Any], dict[str, str], set[str]]:
    """Return each study or None, why each of those is left out, and which of them broke down."""
    studies, left_out, broken = dict.fromkeys(STUDIES), {}, set()
    if subject.selection is None:
        left_out["selection"] = _NO_POLYNOMIAL
    for name in STUDIES:
        try:
            if name in subject.plan["skip"]:
                raise Inapplicable("the plan skips it")
            studies[name] = _RUN[name](subject)
        except Inapplicable as error:
            left_out[name] = str(error)
        except ResultError as error:
            left_out[name] = str(error)
            broken.add(name)
    return studies, left_out, broken


def review(
    workspace: Source,
    plan: Mapping[str, Any] | FilePath | None = None,
    *,
    toys: int | None = None,
    **options: Unpack[Options],
) -> ReviewResult:
    """Select the order, and study the envelope, spurious signal, bias, coverage and absorption.

    `plan` follows schemas/review_plan.json, and every key has a default. `toys` and `seed` override
    it. A study that the workspace does not allow is left out, with the reason. One that has no
    trustworthy result is left out too, and is among the `failures`, as is each failed criterion.
    """
    subject, notes = Subject(workspace, read_plan(plan), options), []
    used, selection = subject.plan, subject.selection
    if toys is not None:
        check_count("toys", toys, 2, 10**7)
        used["toys"] = used["bias"]["toys"] = used["coverage"]["toys"] = int(toys)
    if selection is not None and selection.selected is None and used["reviewed"] == "selected":
        subject.reviewed = subject.stated
        notes.append(f"No order was selected, so the studies judge {subject.stated.name}.")
    elif subject.reviewed != subject.stated:
        notes.append(f"The workspace states {subject.stated.name}, which is not what was judged.")
    studies, left_out, broken = _run(subject)
    criteria = [_selection(selection)]
    for key, (name, judge) in _CRITERIA.items():
        if key in left_out:
            criteria.append(
                Criterion(name, UNDECIDED if key in broken else NOT_TESTED, left_out[key])
            )
        else:
            criteria.append(judge(name, studies[key]))
    reasons = [
        reason for study in (selection, *studies.values()) if study for reason in study.failures
    ]
    reasons += [f"{name}: {why}" for name, why in left_out.items() if name in broken]
    toy_fits = sum(studies[name].toy_fits for name in ("bias", "coverage") if studies[name])
    return ReviewResult(
        verdict=gravest([*(c.verdict for c in criteria), *[UNDECIDED] * bool(reasons)]),
        reviewed=subject.reviewed.name,
        criteria=criteria,
        left_out=left_out,
        notes=notes,
        reasons=tuple(reasons),
        toy_fits=toy_fits + _selection_fits(selection),
        plan=for_saving(used),
        selection=selection,
        **studies,
    )
