"""Formulae or toys: the one rule by which every test, limit and interval chooses.

The asymptotic formulae hold when the log-likelihood ratio of the two hypotheses that a result
compares is Gaussian. With counts of mean nu that differ by s between them, its variance is
sum s^2/nu, and its third moment at most sum |s|^3/nu^2. So

    effective count = (sum s^2/nu)^3 / (sum |s|^3/nu^2)^2

is the mean of the single count that would be as skewed. Bins that carry none of the test do not
enter it, however empty they are, and Gaussian constraints add to the variance alone.
"""

from collections.abc import Iterable

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import TOY_LIMIT, check_count
from bernhf.model.poisson import reciprocal
from bernhf.model.rates import poisson_means

#: The least effective counts at which the formulae meet their tolerance against exact Poisson
#: sums, 10% for each limit of the band and for an interval's length, and 0.15 for z.
FEWEST_FOR_TESTS = 55.0
FEWEST_FOR_INTERVALS = 100.0
#: A deficit next to a bound leaves a short interval, which one event more or less changes much.
FEWEST_NEAR_A_BOUND = 500.0


def effective_count(fitter: Fitter, one: Floats, other: Floats) -> float:
    """Return the count that carries a test between two points, with nu midway between them."""
    means = poisson_means(fitter.model, np.array([one, other]), fitter.data)
    change = np.abs(means[1] - means[0])
    relative = change * reciprocal(means.mean(axis=0))
    pulls = (other - one) * reciprocal(fitter.model.parameters.sigma)
    variance, third_moment = change @ relative + pulls @ pulls, change @ relative**2
    return float(variance**3 / third_moment**2) if third_moment > 1e-100 else np.inf


def needs_toys(
    toys: int | None,
    fitter: Fitter,
    compared: Iterable[tuple[Floats, Floats]],
    *,
    fewest: float = FEWEST_FOR_TESTS,
    regular: bool = True,
) -> bool:
    """Say whether a result comes from toys, given the pairs of points that it compares.

    A number of `toys` decides it, and 0 means never. Left at None, toys take over if too few
    events carry a comparison, or if the model is not `regular`. Then Asimov data, which have no
    fluctuation for a free peak or a rival model to follow, give too strong an expected limit.
    """
    if toys is not None:
        check_count("toys", toys, 0, TOY_LIMIT)
        return toys > 0
    return not regular or any(effective_count(fitter, *pair) < fewest for pair in compared)


def describe_method(method: str, toys: int | None) -> str:
    """Name a method for a table's title."""
    return {"toys": f"{toys} toys", "exact": "exact Poisson sums"}.get(method, method)
