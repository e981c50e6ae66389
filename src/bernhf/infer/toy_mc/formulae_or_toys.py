"""Formulae or toys: the one rule by which every test, limit and interval chooses.

The asymptotic formulae hold when the log-likelihood ratio of the two hypotheses that a result
compares is Gaussian. With counts of mean nu that differ by s between them, its variance is
sum s^2/nu, and its third moment at most sum |s|^3/nu^2. So

    effective count = (sum s^2/nu)^3 / (sum |s|^3/nu^2)^2

is the mean of the single count that would be as skewed. Bins that carry none of the test do not
enter it, however empty they are, and Gaussian constraints add to the variance alone.

The test behind an interval has two tails, whose errors from skewness cancel. What is left is that
counts come in steps, and many unlike bins, or a Gaussian constraint, smooth those away.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.toy_mc import settings
from bernhf.model.poisson import reciprocal
from bernhf.model.rates import poisson_means

#: A ratio's characteristic function is looked at between these frequencies, in inverse widths:
#: from beyond its central peak, in steps that miss no other, up to steps too fine to matter.
_FREQUENCIES = np.arange(4, 2 * np.pi * settings.FEWEST_FOR_INTERVALS**0.5 + 1, 0.25)


class _Ratio(NamedTuple):
    """The log-likelihood ratio of two points, as a sum of Poisson counts and a Gaussian.

    Each count has a mean, midway between the points, and a `step` by which an event moves the sum.
    """

    means: Floats
    steps: Floats
    gaussian_variance: float

    @classmethod
    def of(cls, fitter: Fitter, one: Floats, other: Floats) -> "_Ratio":
        both = poisson_means(fitter.model, np.array([one, other]), fitter.data)
        # Poisson constraints are among the counts. Any other has a width in `sigma`.
        means, pulls = both.mean(axis=0), (other - one) * reciprocal(fitter.model.parameters.sigma)
        return cls(means, np.abs(both[1] - both[0]) * reciprocal(means), float(pulls @ pulls))

    @property
    def variance(self) -> float:
        return float(self.means @ self.steps**2) + self.gaussian_variance

    @property
    def effective_count(self) -> float:
        third_moment = float(self.means @ self.steps**3)
        return self.variance**3 / third_moment**2 if third_moment > 1e-100 else np.inf

    @property
    def count_with_like_steps(self) -> float:
        """The mean of the single count whose distribution is as much of a staircase.

        Steps of a size h, in widths, make the characteristic function rise again at 2 pi / h: for
        one count to 1, with h = 1/sqrt(mean).
        """
        scaled = _FREQUENCIES / self.variance**0.5
        decay = np.array(
            [self.means @ (1 - np.cos(frequency * self.steps)) for frequency in scaled]
        )
        heights = np.exp(-decay - self.gaussian_variance * scaled**2 / 2)
        return float(max((heights * 2 * np.pi / _FREQUENCIES).max(), 1e-100) ** -2)


def effective_count(fitter: Fitter, one: Floats, other: Floats) -> float:
    """Return the count that carries a test between two points, with nu midway between them."""
    return _Ratio.of(fitter, one, other).effective_count


def needs_toys(
    toys: int | None,
    fitter: Fitter,
    compared: Iterable[tuple[Floats, Floats]],
    *,
    fewest: float = settings.FEWEST_FOR_TESTS,
    regular: bool = True,
    two_sided: bool = False,
) -> bool:
    """Say whether a result comes from toys, given the pairs of points that it compares.

    A number of `toys` decides it, and 0 means never. Left at None, toys take over if too few
    events carry a comparison, or if a polynomial has fallen to 0 at one of its points: a fit there
    is held back, and the formulae are far too cautious. So they do if the model is not `regular`.
    Asimov data have no fluctuation for a free peak or a rival form to follow, and give too strong
    an expected limit.
    """
    if toys is not None:
        return toys > 0

    def formulae_fail(one: Floats, other: Floats) -> bool:
        if fitter.model.positive_polynomials.binds(np.array([one, other])).any():
            return True
        ratio = _Ratio.of(fitter, one, other)
        if two_sided and settings.FEWEST_IF_SMOOTH <= ratio.effective_count < fewest:
            return ratio.count_with_like_steps < fewest
        return ratio.effective_count < fewest

    return not regular or any(formulae_fail(*pair) for pair in compared)


def describe_method(method: str, toys: int | None) -> str:
    """Name a method for a table's title."""
    return {"toys": f"{toys} toys", "exact": "exact Poisson sums"}.get(method, method)
