"""Running the studies of a report, each so that its failure costs no other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bernhf.errors import BernhfError, InputError
from bernhf.infer.fitter import make_fitter
from bernhf.infer.fitting import FitResult, fit
from bernhf.infer.hypotheses import limit, significance
from bernhf.infer.impacts import ranking
from bernhf.infer.options import Options
from bernhf.infer.predictions import fitted_yields
from bernhf.infer.profiles import interval, scan
from bernhf.model import Model
from bernhf.reporting.outcome import Section
from bernhf.reporting.request import Request
from bernhf.results import Result
from bernhf.studies.selection import SelectionResult, select_order
from bernhf.studies.selection.family import hidden_signal

_FEWEST_REFITS = 30  # as many as the ranking shows
_MOST_INTERVALS = 20  # without a POI, every free parameter gets one


@dataclass(frozen=True)
class Runner:
    """The studies of one model. `toys` is the budget of each."""

    model: Model
    request: Request
    toys: int
    options: Options

    def section(self, key: str, title: str, study: Callable[[], Result], why: str = "") -> Section:
        """Run a study, unless it was skipped or there is a reason `why` not."""
        if key.removeprefix("expected_") in self.request.skip:
            why = "skipped on request"
        if why:
            return Section(key, title, left_out=why)
        try:
            result = study()
            result.tables()  # parts of a result are computed on first use
        except InputError as refusal:
            return Section(key, title, left_out=str(refusal))
        except BernhfError as error:
            return Section(key, title, error=str(error))
        except Exception as error:
            return Section(key, title, error=f"a fault in bernhf: {error!r}")
        return Section(key, title, result)

    @property
    def hidden(self) -> bool:
        """Whether masks hide most of the signal."""
        return hidden_signal(make_fitter(self.model, self._observed))

    @property
    def _observed(self) -> Any:
        return {**self.options, "asimov": False, "asimov_poi": None}

    def order(self) -> Section:
        """Select the order."""
        request = self.request
        study = partial(
            select_order,
            self.model,
            max_order=request.max_order,
            p_cut=request.p_cut,
            rule=request.rule,
            toys=None if self.toys else 0,
            max_toys=max(self.toys, 1),
            **self.options,
        )
        absent = "" if self.model.workspace.polynomials else "the workspace has no polynomial"
        return self.section("order", "Order selection", study, absent)

    def fit(self, selection: SelectionResult | None) -> Section:
        """Fit the data, or take the fit and its toys from the selection that led here."""
        if selection is not None and selection.chosen is not None:
            toys = next(test.toys for test in selection.decisions if test.against is None)
            chosen = replace(selection.chosen.fit, toy_p=toys)
            return self.section("fit", "Fit", lambda: chosen)
        options: Any = dict(self.options)
        if self.hidden and not options.get("asimov"):
            options["fixed"] = {**(options.get("fixed") or {}), self.model.poi: 0.0}
        calibration = {"toys": "auto", "max_toys": self.toys} if self.toys else {}
        return self.section("fit", "Fit", partial(fit, self.model, **calibration, **options))

    def yields(self, fitted: FitResult | None) -> Section:
        """List the yields of a fit."""
        study = partial(fitted_yields, fitted)  # type: ignore[arg-type]
        why = "" if fitted is not None and fitted.valid else "the fit is not valid"
        return replace(self.section("yields", "Yields", study, why), folded=True)

    def inferences(self, fitted: FitResult | None) -> Iterator[Section]:
        """Yield the results for the POI: observed unless it is hidden, and expected if masked."""
        why = self._no_poi()
        if fitted is None or not fitted.valid:
            why = why or "the fit is not valid"
        if self.options.get("asimov"):
            yield from self._inferences(True, why)
        elif why:
            yield from self._inferences(False, why, fitted)
        else:
            if not self.hidden:
                yield from self._inferences(False, why)
            if self.model.unmasked is not self.model:
                yield from self._inferences(True, why)

    def _no_poi(self) -> str:
        try:
            make_fitter(self.model, self._observed).free_index()
        except InputError as refusal:
            (problem,) = refusal.problems
            if self.model.poi:
                return f"the POI {self.model.poi!r} is fixed"
            return str(replace(problem, place="")) if self.model.stated_poi else "there is no POI"
        return ""

    def _inferences(
        self, asimov: bool, why: str, fitted: FitResult | None = None
    ) -> Iterator[Section]:
        studies: dict[str, tuple[str, Callable[..., Result]]] = {
            "interval": ("Intervals", interval),
            "scan": ("Likelihood scan", scan),
            "limit": ("Upper limit", partial(limit, cl=self.request.cl)),
            "significance": ("Significance", significance),
            "ranking": ("Ranking", partial(ranking, refits=max(_FEWEST_REFITS, self.toys // 4))),
        }
        options = {**self.options, "asimov": asimov}
        for key, (title, study) in studies.items():
            reason = "" if key == "interval" and self._has_intervals(fitted) else why
            if asimov:
                key, title = f"expected_{key}", f"Expected {title.lower()}"
            section = self.section(key, title, partial(study, self.model, **options), reason)
            yield replace(section, asimov=asimov, folded=study is scan)

    def _has_intervals(self, fitted: FitResult | None) -> bool:
        """Say whether a measurement without a POI has few enough parameters to profile all."""
        if fitted is None or not fitted.valid or self.model.stated_poi:
            return False
        free = ~fitted.fitter.fixed[: self.model.parameters.n_global]
        return 0 < free.sum() <= _MOST_INTERVALS
