"""The rules that pick an order, for one dataset of a batch.

With one polynomial on one axis there is one direction, and the search walks up a ladder. With more
it is greedy: it takes the most significant step, and stops when no direction has one.
"""

from dataclasses import dataclass
from math import isnan, log

import numpy as np
from scipy.special import chdtrc, fdtrc

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, ResultError, suggest
from bernhf.options import fraction
from bernhf.studies.order_selection.ladder import LadderFits, Orders

RULES = ("guarded", "sequential", "f-test", "aic", "bic")
#: A model with more polynomials goes by their orders alone, in the workspace's sequence.
_MOST_NAMED = 4


@dataclass(frozen=True)
class Rule:
    """A rule by name, and the p-value below which a step is significant."""

    name: str = defaults.RULE
    p_cut: float = defaults.P_CUT

    def __post_init__(self) -> None:
        fraction("p_cut", self.p_cut)
        if self.name not in RULES:
            raise InputError(
                Problem("rule", f"{self.name!r} is unknown", suggest(self.name, RULES))
            )


class LikelihoodRatioTests:
    """Test statistics and their large-sample p-values, for every dataset of a batch at once."""

    def __init__(self, fits: LadderFits, rule: Rule) -> None:
        self.fits, self.ladder, self.rule = fits, fits.ladder, rule
        self._comparisons: dict[tuple[Orders, bool, int], dict[Orders, Orders]] = {}
        self._tests: dict[tuple[Orders, Orders], list[tuple[float, float]]] = {}

    def comparisons(self, current: Orders, guarding: bool) -> dict[Orders, Orders]:
        """Return each model that `current` is tested against, with the step towards it.

        Those are the next steps themselves or, when `guarding`, all higher orders in a line.
        """
        ladder = self.ladder
        if (key := (current, guarding, ladder.max_order)) not in self._comparisons:
            steps = {d: next(ladder.gains(current, d), None) for d in ladder.directions}
            pairs = {to: to for to in steps.values() if to}
            if guarding:
                # With a loose cut, the next step has passed a stricter test already.
                tested = pairs if self.rule.p_cut >= ladder.guard_cut else {}
                pairs = {
                    far: to
                    for direction, to in steps.items()
                    if to and self.rule.name == "guarded"
                    for far in ladder.gains(current, direction)
                    if ladder.within(far) and far not in tested
                }
            self._comparisons[key] = pairs
        return self._comparisons[key]

    def statistic(self, low: Orders, high: Orders) -> Floats:
        """Return q, or F under the f-test."""
        q = self.fits.q(low, high)
        if self.rule.name != "f-test":
            return q
        gained, left = self.dof(low, high), self.ladder.bins - self.ladder.rank(high)
        return q / gained * left / np.maximum(self.fits.saturated(high), 1e-300)

    def dof(self, low: Orders, high: Orders) -> int:
        """Return the rank that a step gains."""
        return self.ladder.rank(high) - self.ladder.rank(low)

    def test(self, low: Orders, high: Orders, member: int) -> tuple[float, float]:
        """Return the p-value of a step, and minus its statistic: the least pair is strongest."""
        if (low, high) not in self._tests:
            statistic, gained = self.statistic(low, high), self.dof(low, high)
            p = chdtrc(gained, statistic)
            if self.rule.name == "f-test":
                left = self.ladder.bins - self.ladder.rank(high)
                p = fdtrc(gained, left, statistic) if left > 0 else np.ones_like(p)
            self._tests[low, high] = list(zip(p.tolist(), (-statistic).tolist(), strict=True))
        outcome = self._tests[low, high][member]
        if isnan(outcome[1]):
            raise self.failure(low if not self.fits[low].converged[member] else high, member)
        return outcome

    def significant(self, low: Orders, high: Orders, cut: float, member: int) -> bool:
        """Say whether the data reject a model in favour of a higher one."""
        return self.test(low, high, member)[0] < cut

    def criterion(self, key: Orders, member: int) -> float:
        """Return AIC or BIC, up to a constant."""
        if not self.fits[key].converged[member]:
            if self.ladder.forgiving and key != self.ladder.floor:
                return np.inf
            raise self.failure(key, member)
        penalty = log(self.ladder.bins) if self.rule.name == "bic" else 2
        return float(self.fits[key].deviance[member]) + penalty * self.ladder.rank(key)

    def failure(self, key: Orders, member: int) -> ResultError:
        """Return the error for a fit that the rule needs and does not have."""
        why = self.fits.failure(key, member)
        return ResultError(f"the fit at {describe(self.ladder.orders(key))} failed: {why}")


def describe(orders: dict[str, object]) -> str:
    """Name a model for people."""
    words = {name: "null" if order is None else order for name, order in orders.items()}
    if len(words) == 1:
        return f"order {next(iter(words.values()))}"
    if len(words) > _MOST_NAMED:
        return "orders " + ", ".join(map(str, words.values()))
    return ", ".join(f"{name} {order}" for name, order in words.items())


def select_on(fits: LadderFits, rule: Rule) -> Orders | None:
    """Return the model that a rule picks for one dataset by chi-square, as `choose` does."""
    return choose(LikelihoodRatioTests(fits, rule))


def choose(
    tests: LikelihoodRatioTests, member: int = 0, start: Orders | None = None, grows: bool = False
) -> Orders | None:
    """Return the model that the rule picks, or None if the search runs past the maximum order.

    It starts at the ladder's floor, or at `start`. If the ladder `grows`, the first model past the
    maximum is the choice. Raises ResultError if a fit that it needs has failed.
    """
    current = start or tests.ladder.floor
    move = _lowest if tests.rule.name in ("aic", "bic") else _step
    while (following := move(tests, current, member)) is not None:
        if not tests.ladder.within(following):
            return following if grows else None
        current = following
    return current


def _step(tests: LikelihoodRatioTests, current: Orders, member: int) -> Orders | None:
    """Return the most significant step, if any is. The guard is asked only if none is."""
    for guarding, cut in ((False, tests.rule.p_cut), (True, tests.ladder.guard_cut)):
        steps = tests.comparisons(current, guarding)
        for far in sorted(steps, key=lambda far: tests.test(current, far, member)):
            if tests.significant(current, far, cut, member):
                return steps[far]
    return None


def _lowest(tests: LikelihoodRatioTests, current: Orders, member: int) -> Orders | None:
    ladder = tests.ladder
    lines = (ladder.line(current, d)[: ladder.guard_reach] for d in ladder.directions)
    others = (far for line in lines for far in line if ladder.within(far))
    best = min([current, *others], key=lambda key: round(tests.criterion(key, member), 5))
    return None if best == current else best
