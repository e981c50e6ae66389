"""The summary: a verdict on each check, and the main results in a line each."""

import math
from collections.abc import Iterator, Sequence

from bernhf.infer.discovery.significance import SignificanceResult
from bernhf.infer.estimation.mle import FitResult, describe_p
from bernhf.infer.goodness.goodness_of_fit import BAD_FIT
from bernhf.infer.hypotests.hypotest import LimitResult
from bernhf.infer.hypotests.intervals import IntervalResult
from bernhf.infer.profiling.profile import Interval
from bernhf.reporting.result import CheckVerdict, ReportSummary, Section
from bernhf.studies.measurement.result import MeasurementResult, quoted
from bernhf.studies.reviewing.verdicts import Verdict
from bernhf.studies.sweeps.resonance_search import SearchResult


def _goodness(fit: FitResult) -> CheckVerdict:
    check, goodness = "Goodness of fit", fit.goodness_of_fit
    if goodness is None or goodness.p_value is None:
        why = "the fit failed" if goodness is None else "there are no degrees of freedom"
        return CheckVerdict(check, Verdict.NOT_TESTED, why)
    sure = goodness.toys.clear_of(BAD_FIT) if goodness.toys else True
    finding = f"deviance {goodness.deviance:.1f} for {goodness.dof} dof, {describe_p(goodness)}"
    if fit.toys == 0 and fit.doubts:
        sure = False
        finding += f", which is unreliable here ({', '.join(fit.doubts)})"
    finding += f"; the cut is {BAD_FIT}"
    if goodness.p_value < BAD_FIT and (sure or goodness.toys):
        return CheckVerdict(check, Verdict.FAIL, finding)
    return CheckVerdict(check, Verdict.PASS if sure else Verdict.UNDECIDED, finding)


def _verdicts(section: Section) -> Iterator[CheckVerdict]:
    result = section.result
    if section.verdict and (section.verdict.verdict == Verdict.FAIL or not section.failures):
        yield section.verdict
    elif isinstance(result, FitResult):
        finding = "; ".join(result.failures) or "it converged to a minimum"
        yield CheckVerdict(section.title, Verdict.PASS if result.valid else Verdict.FAIL, finding)
        if not section.asimov:
            yield _goodness(result)
    else:
        yield from (
            CheckVerdict(section.title, Verdict.FAIL, failure) for failure in section.failures
        )


def _digits(value: float | None) -> str:
    """Keep three significant digits, trailing zeros too. A limit may not exist."""
    if value is None:
        return "none"
    return f"{value:.0f}" if 99.95 <= value < 1e6 else f"{value:#.3g}"


def _interval(one: Interval) -> str:
    """Round to two digits of the half-width."""
    if one.lower is None or one.upper is None or one.upper <= one.lower:
        return f"{one.value:.3g}, with an interval that has no end"
    places = max(0, 1 - math.floor(math.log10((one.upper - one.lower) / 2)))
    up, down = one.upper - one.value, one.value - one.lower
    cut = "" if one.lower_end == one.upper_end == "crossing" else ", cut short by a bound"
    return f"{one.value:z.{places}f} (+{up:.{places}f}, -{down:.{places}f}){cut}"


def _headline(section: Section, poi: str | None) -> Iterator[tuple[str, str]]:
    result, kind = section.result, "Expected" if section.asimov else "Observed"
    if isinstance(result, MeasurementResult) and (test := result.compatibility):
        if test.p_value is not None and not section.asimov:
            yield f"Compatibility of {poi} between channels", f"p = {test.p_value:.2g}"
    elif isinstance(result, IntervalResult) and poi in result.parameters:
        for name, one in result.parameters.items():
            yield f"{kind} {name}, at {result.cl:.0%} CL", _interval(one)
            if getattr(one, "breakdown", None):
                yield f"{kind} {name}, in two parts", str(quoted(one))
    elif isinstance(result, LimitResult):
        what = f"upper limit on {poi}, at {100 * result.cl:.4g}% CL"
        if not section.asimov:
            yield f"Observed {what}", _digits(result.observed)
        _, low, median, high, _ = map(_digits, result.expected)
        yield f"Expected {what}", f"{median} (68% band: {low} to {high})"
    elif isinstance(result, SignificanceResult):
        reach = "global" if result.local else "local"
        yield f"{kind} {reach} significance", f"z = {result.z:.2f} (p0 = {result.p0:.2g})"
    elif isinstance(result, SearchResult) and result.best and (overall := result.global_):
        place = f"{result.best.name} {result.unit}".strip()
        words = f"local z = {result.best.z:.2f}, global z = {overall.z:.2f} (p0 = {overall.p0:.2g})"
        yield "Largest excess", f"at {place}: {words}"


def summarize(sections: Sequence[Section], poi: str | None, notes: list[str]) -> ReportSummary:
    """Return the summary of some sections. Those left out for one reason share a line."""
    reasons: dict[str, list[str]] = {}
    for section in sections:
        if section.left_out:
            reasons.setdefault(section.left_out, []).append(section.title)
    return ReportSummary(
        notes,
        [verdict for section in sections for verdict in _verdicts(section)],
        dict(line for section in sections for line in _headline(section, poi)),
        {", ".join(titles): reason for reason, titles in reasons.items()},
    )
