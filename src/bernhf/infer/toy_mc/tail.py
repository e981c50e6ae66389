"""A p-value from toys: the share of them, or of their weight, that is as extreme as the data."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import betaincinv

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.toy_mc import settings

_ONE_SIGMA = 0.6827


@dataclass(frozen=True)
class Tail:
    """The p-value `p`, from `n` toys whose fits converged, of which `above` reached the data.

    `lower` and `upper` are its 68% interval. For plain toys that also covers both ways of counting
    the `failed` ones, which were tried again from other starts first. `log_p` keeps its digits
    where p underflows.
    """

    p: float
    lower: float
    upper: float
    n: int
    above: int
    failed: int
    log_p: float = field(repr=False)
    relative_error: float = field(repr=False)

    @classmethod
    def counted(cls, statistics: Floats, observed: float) -> "Tail":
        """Return p = (1 + above)/(1 + n) for toys of equal weight. A failed toy's is NaN."""
        failed = int(np.isnan(statistics).sum())
        n, above = len(statistics) - failed, int(at_least(statistics, observed).sum())
        p = (1 + above) / (1 + n)
        lower, upper = binomial_interval(above, n, _ONE_SIGMA, failed)
        relative_error = ((1 - p) / max(above, 1)) ** 0.5
        return cls(p, lower, upper, n, above, failed, float(np.log(p)), relative_error)

    @classmethod
    def weighted(
        cls, statistics: Floats, observed: float, log_weights: Floats, source: Ints | None
    ) -> "Tail":
        """Return the sum of the weights in the tail. Each is the probability that a toy stands for.

        `source` says where each toy was drawn, and is None if these are all possible outcomes.
        """
        failed = int(np.isnan(statistics).sum())
        n, beyond = len(statistics) - failed, at_least(statistics, observed)
        above, largest = int(beyond.sum()), log_weights.max(where=beyond, initial=-np.inf)
        if np.isinf(largest):
            return cls(0.0, 0.0, 0.0, n, above, failed, -np.inf, 0.0)
        terms = np.exp(log_weights - largest, where=beyond, out=np.zeros(len(beyond)))
        log_p, relative_error = 0.0, 0.0
        if above < n:
            log_p = min(float(largest + np.log(terms.sum())), 0.0)
            relative_error = error_of_sum(terms, source) / float(terms.sum())
        p = float(np.exp(log_p))
        lower, upper = max(p * (1 - relative_error), 0.0), min(p * (1 + relative_error), 1.0)
        return cls(p, lower, upper, n, above, failed, log_p, relative_error)

    def clear_of(self, cut: float) -> bool:
        """Say whether a counted p-value is on one side of a cut, beyond reasonable doubt."""
        lower, upper = binomial_interval(self.above, self.n, settings.DECISIVE_LEVEL, self.failed)
        return not lower <= cut <= upper

    def __str__(self) -> str:
        failed = f", {self.failed} failed" if self.failed else ""
        return f"{self.p:.3g} [{self.lower:.2g}, {self.upper:.2g}] from {self.n} toys{failed}"


def at_least(statistics: Floats, observed: float) -> Bools:
    """Say which toys are at least as extreme as the data. Equal counts tie."""
    return statistics >= observed - settings.TIE


def error_of_sum(terms: Floats, source: Ints | None) -> float:
    """Return the error of a sum with one term per toy.

    Each source has a fixed number of toys, so only the spread within a source counts. With no
    `source` the sum is over all possible outcomes, and has no error.
    """
    if source is None:
        return 0.0
    sizes = np.bincount(source)
    means = np.where(sizes > 1, np.bincount(source, terms) / sizes.clip(1), 0)
    return float(
        np.linalg.norm((terms - means[source]) * np.sqrt(sizes / (sizes - 1).clip(1))[source])
    )


def binomial_interval(k: int, n: int, level: float, unknown: int = 0) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of k in n, with `unknown` more that may go either way."""
    tail, most, n = (1 - level) / 2, k + unknown, n + unknown
    lower = betaincinv(k, n - k + 1, tail) if k else 0
    return float(lower), float(betaincinv(most + 1, n - most, 1 - tail) if most < n else 1)


def too_many_failed(failed: int, total: int) -> tuple[str, ...]:
    """Return the failure of a run in which too many of the toys could not be fitted."""
    if failed > settings.MOST_FAILED * total:
        return (f"the fits of {failed} of {total} toys failed",)
    return ()
