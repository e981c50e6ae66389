"""The review as sections of a report. The order is selected here, once."""

from dataclasses import replace
from functools import partial

from bernhf.reporting.budget import model_size
from bernhf.reporting.request import TOY_STUDIES
from bernhf.reporting.result import Section, Verdict
from bernhf.reporting.sections import SKIPPED, Runner, attempt
from bernhf.studies.outcomes import ReviewResult
from bernhf.studies.plan import STUDIES
from bernhf.studies.reviewing import review

_TITLES = {
    "selection": "Order selection",
    "envelope": "Envelope",
    "spurious": "Spurious signal",
    "bias": "Bias",
    "coverage": "Coverage",
    "absorption": "Signal absorption",
}


def _why_skipped(runner: Runner, found: ReviewResult, key: str, planned: list[str]) -> str:
    if key not in TOY_STUDIES or key in planned or runner.request.skips(key):
        return SKIPPED
    if runner.request.toys is not None:
        return "toys are off"
    if "spurious" in found.left_out and "spurious" not in runner.plan["skip"]:
        return found.left_out["spurious"]  # it needs what they need, so toys would not help
    size = f"the model's size is {model_size(runner.model):,}"
    return f"{size}, too large for toy studies by default. Ask for them with --toys N"


def _section(found: ReviewResult, key: str) -> Section:
    title, why = _TITLES[key], found.left_out.get(key, "")
    if f"{key}: {why}" in found.failures:
        return Section(key, title, error=why)
    verdicts = (
        Verdict(title, one.verdict, "left out" if why else one.detail)
        for one in found.criteria
        if one.name == title.lower()
    )
    return Section(key, title, found.studies.get(key), left_out=why, verdict=next(verdicts, None))


def review_sections(runner: Runner, planned: list[str], strict: bool) -> list[Section]:
    """Return the selection, and then each study. `planned` are those that the user's plan skips.

    If the review breaks down, the selection is tried alone. With `strict`, a refusal is raised.
    """
    plan, run = runner.plan, partial(review, runner.model, **runner.options)
    whole = attempt("review", "Review", partial(run, plan), strict)
    if whole.result is None:
        alone = attempt("selection", _TITLES["selection"], partial(run, {**plan, "skip": STUDIES}))
        return [alone if alone.result is None else _section(alone.result, "selection"), whole]
    sections = [_section(whole.result, key) for key in _TITLES]
    return [
        replace(one, left_out=_why_skipped(runner, whole.result, one.key, planned))
        if one.key in plan["skip"]
        else one
        for one in sections
    ]
