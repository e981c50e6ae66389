"""A report's sections: the review's studies, the fit, and what follows from the fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from bernhf.errors import InputError
from bernhf.infer.estimation.mle import FitResult, fit
from bernhf.infer.estimation.postfit_yields import fitted_yields
from bernhf.infer.minimization.datasets import blind_values, hidden_signal, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Settings
from bernhf.infer.profiling.impacts import ranking
from bernhf.infer.profiling.scans import scan
from bernhf.model import Model
from bernhf.parallel import progress
from bernhf.reporting.measurement import Measurement
from bernhf.reporting.request import Request
from bernhf.reporting.result import CheckVerdict, Section
from bernhf.results import Result
from bernhf.studies.limits_and_intervals import limit, significance
from bernhf.studies.next_step import Invocation, NextStep
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.plan import STUDIES, TOY_STUDIES, Plan
from bernhf.studies.reviewing.full_review import CRITERIA, ReviewResult, run_review
from bernhf.studies.runner import Outcome, run_step

SKIPPED = "skipped on request"
_NO_FIT = "the fit is not valid"
_PINNED = "The fit to the data has the POI on a bound, where impacts on it mean nothing."
_TITLES = {
    "interval": "Intervals",
    "channels": "Compatibility of the channels",
    "contour": "Contours of two strengths",
    "scan": "Likelihood scan",
    "limit": "Upper limit",
    "significance": "Significance",
    "ranking": "Ranking",
}
_FEWEST_REFITS = 30  # as many as the ranking shows
_MOST_INTERVALS = 20  # without a POI, every free parameter gets one
_REVIEW_TITLES = {
    "selection": "Order selection",
    "envelope": "Envelope",
    "spurious": "Spurious signal",
    "bias": "Bias",
    "coverage": "Coverage",
    "absorption": "Signal absorption",
}


def attempt(key: str, title: str, study: Callable[[], Result], strict: bool = False) -> Section:
    """Run a study. One that refuses the workspace is left out, unless that is `strict`ly wrong."""

    def complete() -> Result:
        result = study()
        result.tables()  # parts of a result are computed on first use
        return result

    try:
        with progress(f"report: {title.lower()}"):
            outcome = run_step(complete, skip_on=() if strict else InputError)
    except InputError:
        raise
    except Exception as error:
        outcome = Outcome(failed=f"a fault in bernhf: {error!r}")
    return Section(key, title, outcome.result, left_out=outcome.skipped, error=outcome.failed)


@dataclass(frozen=True)
class ReportContext:
    """The studies of one model. `plan` has the request and the budget in it."""

    model: Model
    request: Request
    plan: Plan
    settings: Settings

    @cached_property
    def observed(self) -> Fitter:
        """The fitter of the observed data."""
        return make_fitter(
            self.model, replace(self.settings, asimov=False, asimov_poi=None, prefit=False)
        )

    @property
    def asimov(self) -> bool:
        """Whether every study is on Asimov data."""
        return self.settings.asimov

    @property
    def masked(self) -> bool:
        """Whether any bin is masked."""
        return self.model.unmasked is not self.model

    @property
    def hidden(self) -> bool:
        """Whether masks hide most of the signal from the fit."""
        return not self.asimov and hidden_signal(self.observed)

    @property
    def max_toys(self) -> int:
        """The most toys that calibrate one p-value."""
        return 0 if self.plan.selection.toys == 0 else self.plan.selection.max_toys

    def _section(self, key: str, title: str, study: Callable[[], Result], why: str) -> Section:
        why = SKIPPED if self.request.skips(key) else why
        strict = key == "interval" and bool(self.request.derived)  # it may be misspelt
        return Section(key, title, left_out=why) if why else attempt(key, title, study, strict)

    def fit(self, selection: SelectionResult | None) -> Section:
        """Fit the data, or take the fit and its toys from a selection that tested this model."""
        if selection is not None and (chosen := selection.chosen) and chosen is selection.in_use:
            return attempt("fit", "Fit", lambda: chosen.fit)
        options = self.settings.keywords()
        if not self.asimov:
            options["fixed"] = {**(self.settings.fixed or {}), **blind_values(self.observed)}
        options.update({"max_toys": self.max_toys} if self.max_toys else {"toys": 0})
        return attempt("fit", "Fit", partial(fit, self.model, **options))

    def yields(self, fitted: Section) -> Section:
        """List the yields of a fit."""
        why = _NO_FIT if fitted.failures or fitted.left_out else ""
        count = partial(fitted_yields, fitted.result, self.request.window, self.request.merge)
        return replace(self._section("yields", "Yields", count, why), asimov=self.asimov)

    def inferences(self, fitted: Section) -> Iterator[Section]:
        """Yield the results for the POI: observed unless it is hidden, and expected if masked."""
        valid = fitted.result is not None and fitted.result.valid
        if why := self._without_poi() or ("" if valid else _NO_FIT):
            few = valid and self._few(fitted.result)
            for key in self._studies:
                yield self._inference(key, self.asimov, "" if few and key == "interval" else why)
            return
        observed = [] if self.asimov or self.hidden else list(self._studies)
        expected = list(self._studies) if self.asimov or self.masked else []
        pinned = bool(observed) and self.model.poi in fitted.result.at_bound
        if pinned:
            observed.remove("ranking")
            expected = expected or ["ranking"]
        yield from (self._inference(key, False) for key in observed)
        for key in expected:
            section = self._inference(key, True)
            if pinned and key == "ranking":
                section = replace(section, notes=(_PINNED, *section.notes))
            yield section

    def _without_poi(self) -> str:
        try:
            self.observed.free_index()
        except InputError as refusal:
            return str(refusal)
        return ""

    def _few(self, fitted: FitResult) -> bool:
        """Say whether a measurement without a POI has few enough parameters to profile all."""
        free = ~fitted.fitter.fixed[: self.model.parameters.n_global]
        return not self.model.stated_poi and 0 < free.sum() <= _MOST_INTERVALS

    @cached_property
    def _studies(self) -> dict[str, Callable[..., Result]]:
        """The results that suit this model, in the order of the page."""
        toys, measurement = self.request.test_toys, Measurement(self.observed, self.request)
        return {
            "interval": measurement.intervals,
            **({} if self._without_poi() else measurement.further()),
            "scan": scan,
            "limit": partial(limit, cl=self.request.cl, toys=toys),
            "significance": partial(significance, toys=toys),
            "ranking": partial(ranking, refits=max(_FEWEST_REFITS, self.max_toys // 4)),
        }

    def _inference(self, key: str, asimov: bool, why: str = "") -> Section:
        settings = replace(self.settings, asimov=asimov, prefit=asimov and self.settings.prefit)
        run = partial(self._studies[key], self.model, **settings.keywords())
        section = replace(self._section(key, _TITLES[key], run, why), folded=key == "scan")
        return self._expected(section) if asimov else section

    def _expected(self, section: Section) -> Section:
        if (truth := self.settings.asimov_poi) is None:
            truth = 0 if section.key == "limit" else 1
        note = f"From Asimov data with {self.model.poi} = {truth:g}, in every bin."
        key, title = f"expected_{section.key}", f"Expected {section.title.lower()}"
        notes = () if section.result is None or self.model.poi is None else (note,)
        return replace(section, key=key, title=title, notes=notes, asimov=True)


def _why_skipped(context: ReportContext, key: str, planned: Sequence[str]) -> str:
    asked = key not in TOY_STUDIES or key in planned or context.request.skips(key)
    return SKIPPED if asked else "toys are off"


def _review_section(review: ReviewResult, key: str) -> Section:
    title, outcome, verdict = _REVIEW_TITLES[key], review.outcomes[key], None
    if outcome.failed:
        return Section(key, title, error=outcome.failed)
    if criterion := dict(zip(CRITERIA, review.criteria, strict=True)).get(key):
        finding = "left out" if outcome.skipped else criterion.detail
        verdict = CheckVerdict(title, criterion.verdict, finding)
    return Section(key, title, outcome.result, left_out=outcome.skipped, verdict=verdict)


def review_sections(
    context: ReportContext, invocation: Invocation, planned: Sequence[str], strict: bool
) -> tuple[list[Section], NextStep | None]:
    """Return the selection and then each study, and the next step.

    `planned` are the studies that the user's plan skips. If the review breaks down, the selection
    is tried alone. With `strict`, a refusal is raised.
    """
    plan = context.plan
    run = partial(run_review, context.model, settings=context.settings, invocation=invocation)
    whole = attempt("review", "Review", partial(run, plan), strict)
    if whole.result is None:
        alone = attempt(
            "selection", _REVIEW_TITLES["selection"], partial(run, replace(plan, skip=STUDIES))
        )
        return [
            alone if alone.result is None else _review_section(alone.result, "selection"),
            whole,
        ], None
    sections = [_review_section(whole.result, key) for key in _REVIEW_TITLES]
    return [
        replace(one, left_out=_why_skipped(context, one.key, planned))
        if one.key in plan.skip
        else one
        for one in sections
    ], whole.result.next_step
