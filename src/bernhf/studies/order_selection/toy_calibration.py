"""The evidence from the observed data, calibrated with toys where chi-square is not to be trusted.

Toys come from the fitted simpler model. By default there are only as many as put the p-value
clearly on one side of its cut, and none for a statistic that is far from its critical value.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

from scipy.special import chdtri, fdtri

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.goodness.goodness_of_fit import BAD_FIT
from bernhf.infer.toy_mc.tail import Tail
from bernhf.infer.toy_mc.toy_run import ToyRun
from bernhf.model import Data
from bernhf.options import TOY_LIMIT, Count
from bernhf.studies.order_selection.ladder import Fits, Orders
from bernhf.studies.order_selection.linearised import has_few_events
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import LikelihoodRatioTests, Rule
from bernhf.studies.order_selection.settings import CRITICAL_VALUE_RANGE, FREE_SHAPE_RANGE

_LOW_COUNTS = "low counts"


@dataclass(frozen=True)
class Decision:
    """One test that the choice rests on. `against` is None for the goodness of fit.

    `p` is the p-value from a formula. If there are `toys`, theirs decided instead; it is `close` if
    they could not tell on which side of the cut it lies.
    """

    model: dict[str, Any]
    against: dict[str, Any] | None
    statistic: float
    dof: int
    p: float | None
    toys: Tail | None
    cut: float
    rejected: bool
    close: bool


def _statistics(
    nested: NestedModels, rule: Rule, low: Orders, high: Orders, truth: Floats, toys: Data
) -> dict[str, Any]:
    return {
        "statistic": LikelihoodRatioTests(Fits(nested, toys, {low: truth}), rule).statistic(
            low, high
        )
    }


class CalibratedTests(LikelihoodRatioTests):
    """`toys` is None to calibrate where needed, 0 never to, or the number for every step."""

    fits: Fits

    def __init__(self, nested: NestedModels, rule: Rule, toys: int | None, most: int) -> None:
        super().__init__(Fits(nested), rule)
        self.nested = nested
        if toys and (1 + toys) * rule.p_cut <= 1:
            cause = f"{toys} toys cannot give a p-value below the cut of {rule.p_cut:g}"
            raise InputError(Problem("toys", cause, "Use more."))
        self.toys, self._most = toys, Count(1, TOY_LIMIT)("max_toys", most)
        self.decisions: dict[tuple[Orders, Orders | None, float], Decision] = {}
        self.samples: dict[tuple[Orders, Orders], ToyRun] = {}
        self._results: dict[Orders, FitResult] = {}
        self._violations: dict[Orders, list[str]] = {}

    def result(self, key: Orders) -> FitResult:
        """Return one member's fit in full."""
        fit = self.fits[key]
        if key not in self._results or self._results[key].best.deviance != fit.deviance[0]:
            self._results[key] = FitResult(
                self.nested.fitter(key),
                fit.member(0),
                toys=0 if self.toys == 0 else None,
                max_toys=self._most,
                rank=self.nested.rank(key),
            )
        return self._results[key]

    def wilks_violations(self, *keys: Orders) -> list[str]:
        """Return the reasons not to trust chi-square for a step between some models.

        Low counts in each bin spoil the deviance that F divides by, but not q itself while each
        coefficient rests on many events.
        """
        for key in keys:
            if key not in self._violations:
                fit = self.result(key)
                reasons = self._violations[key] = list(fit.doubts)
                sparse = _LOW_COUNTS in reasons and self.rule.name != "f-test"
                if sparse and not has_few_events(fit.fitter, fit.best.values):
                    reasons.remove(_LOW_COUNTS)
        return list(dict.fromkeys(reason for key in keys for reason in self._violations[key]))

    def _toys_could_matter(self, low: Orders, high: Orders, statistic: float, cut: float) -> bool:
        """Say whether chi-square fails, and the statistic is near enough to its critical value."""
        gained = self.dof(low, high)
        critical = chdtri(gained, cut)
        if self.rule.name == "f-test":
            if _LOW_COUNTS in self.wilks_violations(low, high):
                return True
            critical = fdtri(gained, self.nested.bins - self.nested.rank(high), 1 - cut)
        fitter = self.nested.fitter(high)
        free_shape = not fitter.fixed[fitter.model.shape_parameters_under_polynomial].all()
        least, most = FREE_SHAPE_RANGE if free_shape else CRITICAL_VALUE_RANGE
        return bool(least < statistic / critical < most and self.wilks_violations(low, high))

    def sample(self, low: Orders, high: Orders) -> ToyRun:
        """Return the toys of a step."""
        if (low, high) not in self.samples:
            fitter, truth = self.nested.fitter(low), self.fits[low].values[0]
            work = partial(_statistics, self.nested, self.rule, low, high, truth)
            stream = [order + 1 for orders in low for order in orders or [-1]]
            self.samples[low, high] = ToyRun(fitter, truth, work, stream=stream)
        return self.samples[low, high]

    def _calibrated(self, low: Orders, high: Orders, statistic: float, cut: float) -> Tail | None:
        if not (
            self._toys_could_matter(low, high, statistic, cut) if self.toys is None else self.toys
        ):
            return None
        # A stated number is for the steps. The guard's lower cut may need more.
        most = self.toys if self.toys and cut == self.rule.p_cut else self._most
        return self.sample(low, high).decisive_tail(statistic, cut, self.toys, most)

    def _decide(
        self,
        low: Orders,
        high: Orders | None,
        statistic: float,
        dof: int,
        p: float | None,
        toys: Tail | None,
        cut: float,
    ) -> bool:
        rejected = p is not None and (toys.p if toys else p) < cut
        close = toys is not None and not toys.clear_of(cut)
        models = self.nested.orders(low), high and self.nested.orders(high)
        self.decisions[low, high, cut] = Decision(
            models[0], models[1] or None, statistic, dof, p, toys, cut, rejected, close
        )
        return rejected

    def significant(self, low: Orders, high: Orders, cut: float, member: int) -> bool:
        """Say whether the data reject a model in favour of a higher one, and record why."""
        p, negative = self.test(low, high, member)
        toys = self._calibrated(low, high, -negative, cut)
        return self._decide(low, high, -negative, self.dof(low, high), p, toys, cut)

    def describes(self, key: Orders, cut: float = BAD_FIT) -> bool:
        """Say whether a model passes its goodness of fit, and record why."""
        if (goodness := self.result(key).goodness_of_fit) is None:
            raise self.failure(key, 0)
        p = goodness.asymptotic["p_value"] if goodness.toys else goodness.p_value
        return not self._decide(key, None, goodness.deviance, goodness.dof, p, goodness.toys, cut)
