"""The evidence from the observed data, calibrated with toys where chi-square is not to be trusted.

Toys come from the fitted simpler model. By default there are only as many as put the p-value
clearly on one side of its cut.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.fitter import Best
from bernhf.infer.fitting import FitResult
from bernhf.infer.goodness import chi2_p
from bernhf.infer.options import MAX_TOYS, check_count
from bernhf.infer.toy_engine import ToyP, run_toys, too_many_failed
from bernhf.model import Data
from bernhf.studies.selection.family import Family, Fits, Key
from bernhf.studies.selection.rules import GUARD, Evidence, Rule

_TOTALS = (100, 200, 400, 800, 1600, 3200, 6400, 10_000)


@dataclass(frozen=True)
class Decision:
    """One test that the choice rests on. `against` is None for the goodness of fit.

    `p` is the large-sample p-value. If there are `toys`, theirs decided instead; it is `close` if
    they could not tell on which side of the cut it lies.
    """

    model: dict[str, Any]
    against: dict[str, Any] | None
    statistic: float
    dof: int
    p: float | None
    toys: ToyP | None
    cut: float
    rejected: bool
    close: bool


def _statistics(
    family: Family, rule: Rule, low: Key, high: Key | None, truth: Floats, toys: Data
) -> dict[str, Any]:
    fits = Fits(family, toys, {low: truth})
    if high is None:
        return {"statistic": np.where(fits[low].converged, fits.saturated(low), np.nan)}
    return {"statistic": Evidence(fits, rule).statistic(low, high)}


class Calibrated(Evidence):
    """`toys` is None to calibrate where needed, 0 never to, or the number for every step."""

    def __init__(self, family: Family, rule: Rule, toys: int | None) -> None:
        super().__init__(Fits(family), rule)
        if toys is not None:
            check_count("toys", toys, 0, MAX_TOYS)
        if toys and (1 + toys) * rule.p_cut <= 1:
            cause = f"{toys} toys cannot give a p-value below the cut of {rule.p_cut:g}"
            raise InputError(Problem("toys", cause, "Use more."))
        self.toys = toys
        self.decisions: dict[tuple[Key, Key | None, float], Decision] = {}
        self.samples: dict[tuple[Key, Key | None], Floats] = {}
        self._results: dict[Key, FitResult] = {}

    def result(self, key: Key) -> FitResult:
        """Return one member's fit in full."""
        found = self.fits[key]
        if key not in self._results or self._results[key].best.deviance != found.deviance[0]:
            best = Best(found.values[0].copy(), float(found.deviance[0]), bool(found.converged[0]))
            self._results[key] = FitResult(self.family.fitter(key), best)
        return self._results[key]

    def doubts(self, *keys: Key) -> list[str]:
        """Return the reasons not to trust chi-square for some models."""
        fits = [fit for fit in map(self.result, keys) if fit.converged]
        found = {
            "low counts": any(
                fit.goodness_of_fit and fit.goodness_of_fit.low_counts for fit in fits
            ),
            "a parameter on a bound": any(fit.at_bound for fit in fits),
            "a yield of 0": any(fit.on_edge for fit in fits),
            "a free shape under a polynomial": any(
                not f.fitter.fixed[f.model.entangled].all() for f in fits
            ),
        }
        return [reason for reason, applies in found.items() if applies]

    def _draw(self, low: Key, high: Key | None, total: int) -> Floats:
        """Return the statistic in at least `total` toys, NaN where a fit failed."""
        have = self.samples.get((low, high), np.empty(0))
        if total > len(have):
            truth = self.fits[low].values[0]
            work = partial(_statistics, self.family, self.rule, low, high, truth)
            stream = [len(have), *(o + 1 for orders in low for o in orders or [-1])]
            drawn = run_toys(self.family.fitter(low), truth, total - len(have), work, stream)
            self.samples[low, high] = have = np.append(have, drawn["statistic"])
        return have

    def toy_p(self, low: Key, high: Key | None, total: int) -> ToyP:
        """Return the p-value of a step or, without one, of the goodness of fit."""
        statistics = self._draw(low, high, total)
        observed = self.fits.saturated(low) if high is None else self.statistic(low, high)
        return ToyP.of(statistics, ~np.isnan(statistics), observed[0])

    def _calibrated(self, low: Key, high: Key | None, cut: float) -> ToyP | None:
        if self.toys == 0 or (self.toys is None and not self.doubts(low, high or low)):
            return None
        totals = [total for total in _TOTALS if total > (self.toys or 0)]
        if self.toys:  # the guard's cut may need more toys than the steps'
            totals = [self.toys, *(totals if cut != self.rule.p_cut else ())]
        for total in totals:
            if (found := self.toy_p(low, high, total)).clear_of(cut):
                break
        if not found.clear_of(cut) and (lost := too_many_failed(found.failed, total)):
            raise ResultError(*lost)
        return found

    def _decide(
        self, low: Key, high: Key | None, statistic: float, dof: int, p: float | None, cut: float
    ) -> bool:
        toys = None if p is None else self._calibrated(low, high, cut)
        rejected = p is not None and (toys.p if toys else p) < cut
        close = toys is not None and not toys.clear_of(cut)
        models = self.family.orders(low), high and self.family.orders(high)
        self.decisions[low, high, cut] = Decision(
            models[0], models[1] or None, statistic, dof, p, toys, cut, rejected, close
        )
        return rejected

    def significant(self, low: Key, high: Key, cut: float, member: int) -> bool:
        """Say whether the data reject a model in favour of a higher one, and record why."""
        p, negative = self.test(low, high, member)
        return self._decide(low, high, -negative, self.dof(low, high), p, cut)

    def describes(self, key: Key) -> bool:
        """Say whether a model passes its goodness of fit, and record why."""
        deviance, dof = float(self.fits.saturated(key)[0]), self.family.bins - self.family.rank(key)
        return not self._decide(key, None, deviance, dof, chi2_p(deviance, dof), GUARD)
