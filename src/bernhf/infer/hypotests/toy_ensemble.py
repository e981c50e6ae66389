"""One set of toys that serves several values of a parameter, by importance sampling.

Toys are drawn from a mixture of sources: fits to the data with the parameter held at various
values. Each toy then stands for any other value too, with the weight

    L(toy | value) / sum over sources of share * L(toy | source).

A source that lies in a far tail fills it with toys of small weight, so 6 sigma costs what 2 do.
Where the data are just a few small counts, every possible outcome is taken in place of toys.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, pdtrik

from bernhf.arrays import Bools, Floats
from bernhf.errors import ResultError
from bernhf.infer.profiling.profile import Profile, ToyProfiles
from bernhf.infer.toy_mc.toy_engine import TIE, run_toys, too_many_failed
from bernhf.model import Data, Model
from bernhf.model.rates import LogLikelihoods, bin_yields

#: Default toys start with this many, and double until they are precise enough or reach the most.
FIRST_TOYS = 1000
MOST_TOYS = 64_000

#: Outcomes are summed if there are no more than this, which costs about what toys would.
_MOST_OUTCOMES = 4000

#: The sum over outcomes leaves out this probability in each tail of each source's counts.
_TAIL_LEFT_OUT = 1e-9


class ToySource(NamedTuple):
    """The parameters from which a share of the toys is drawn."""

    point: Floats
    share: float


class Estimate(NamedTuple):
    """A number with its error from finite toys."""

    value: float
    error: float


class Ensemble:
    """Toys that are profiled at the `tested` values, and weighted for the `truths`.

    `fitted` is each toy's best value, `ratio` (toys, tested) its -2 ln of the profile likelihood
    ratio, and `weights` (toys, truths) its probability. Toys whose fits failed are left out.
    With `toys=None` the ensemble is `exact` if it can be; otherwise `grow` draws the toys.
    """

    def __init__(
        self,
        profile: Profile,
        *,
        tested: Sequence[float],
        truths: Sequence[Floats],
        sources: Sequence[ToySource],
        toys: int | None,
        only_above_fit: bool = False,
    ) -> None:
        self._fitter, self._sources, self.tested = profile.fitter, sources, tested
        points = np.array([*truths, *(source.point for source in sources)])
        fit_toys = profile.toy_fitter(tested, only_above_fit=only_above_fit)
        self._work = partial(_examine, fit_toys, LogLikelihoods(self._fitter.model, points))
        self._n_truths = len(truths)
        self._runs: list[dict[str, Any]] = []
        self._drawn = np.zeros(len(sources), dtype=int)
        outcomes = _all_outcomes(self._fitter.model, points) if toys is None else None
        self.exact = outcomes is not None
        if outcomes is not None:
            run = {**self._work(outcomes), "source": np.zeros(outcomes.size, int)}
            run["log_probability"] -= gammaln(outcomes.counts + 1).sum(axis=1, keepdims=True)
            self._runs.append(run)
            self._gather()

    @property
    def method(self) -> str:
        """What results call this ensemble."""
        return "exact" if self.exact else "toys"

    @property
    def size(self) -> int | None:
        """The number of toys drawn, or None if there are none."""
        return int(self._drawn.sum()) or None

    def grow(self, size: int) -> None:
        """Draw toys until there are `size`."""
        if self.exact:
            return
        shares = np.cumsum([0, *(source.share for source in self._sources)])
        wanted = np.diff(np.ceil(size * shares / shares[-1])).astype(int)
        for k, source in enumerate(self._sources):
            if (more := int(wanted[k] - self._drawn[k])) > 0:
                stream = [k, int(self._drawn[k])]
                run = run_toys(self._fitter, source.point, more, self._work, stream)
                self._runs.append({**run, "source": np.full(more, k)})
                self._drawn[k] += more
        self._gather()

    def grow_until(self, precise: Callable[[], bool], toys: int | None) -> None:
        """Draw the number of `toys` that was asked for, or else as many as precision needs."""
        self.grow(toys or FIRST_TOYS)
        while toys is None and self.size and self.size < MOST_TOYS and not precise():
            self.grow(2 * self.size)

    def _gather(self) -> None:
        drawn = {key: np.concatenate([run[key] for run in self._runs]) for key in self._runs[0]}
        good, log_truth = drawn["converged"], drawn["log_probability"][:, : self._n_truths]
        self.failed = int((~good).sum())
        if self.exact:
            if np.exp(log_truth[~good]).sum() > _TAIL_LEFT_OUT**0.5:
                raise ResultError(f"the fits of {self.failed} possible outcomes failed")
            log_mixture = np.zeros((good.sum(), 1))
        else:
            if failure := too_many_failed(self.failed, len(good)):
                raise ResultError(*failure)
            kept = np.bincount(drawn["source"][good], minlength=len(self._sources))
            log_source = drawn["log_probability"][good, self._n_truths :]
            log_mixture = logsumexp(log_source, b=kept, axis=1, keepdims=True)
        self.fitted, self.ratio = drawn["fitted"][good], drawn["ratio"][good]
        self.weights = np.exp(log_truth[good] - log_mixture)
        self._source = drawn["source"][good]

    def total(self, terms: Floats) -> Estimate:
        """Sum a weighted term per toy. Sources have fixed sizes, so only spread within counts."""
        if self.exact:
            return Estimate(float(terms.sum()), 0.0)
        means = np.bincount(self._source, terms) / np.bincount(self._source).clip(1)
        return Estimate(float(terms.sum()), float(np.linalg.norm(terms - means[self._source])))

    def probability(self, chosen: Bools, truth: int) -> Estimate:
        """Return the probability of some of the toys under one of the truths."""
        value, error = self.total(self.weights[:, truth] * chosen)
        return Estimate(min(value, 1.0), error)

    def quantiles(self, statistic: Floats, truth: int, levels: Floats) -> Floats:
        """Return quantiles of a statistic under one of the truths."""
        weights = self.weights[:, truth]
        return np.quantile(statistic, levels, weights=weights, method="inverted_cdf")


def at_least(statistics: Floats, observed: float) -> Bools:
    """Say which toys are at least as extreme as the data. Equal counts tie."""
    return statistics >= observed - TIE


def _examine(
    fit_toys: Callable[[Data], ToyProfiles], log_likelihoods: LogLikelihoods, toys: Data
) -> dict[str, Any]:
    found = fit_toys(toys)
    with np.errstate(invalid="ignore"):
        ratio = (found.deviance - found.minimum[:, None]).clip(0)
    return {
        "fitted": found.fitted,
        "ratio": ratio,
        "converged": found.converged,
        "log_probability": log_likelihoods(toys),
    }


def _all_outcomes(model: Model, points: Floats) -> Data | None:
    """Return every dataset that the points can give, if those are counts alone, and few."""
    if model.data.events or model.data.aux.size:
        return None
    rates = bin_yields(model, points)
    low, high = rates.min(axis=0), rates.max(axis=0)
    if np.log1p(high).sum() > 3 * np.log(_MOST_OUTCOMES) or high.max() > _MOST_OUTCOMES:
        return None
    least = np.floor(np.nan_to_num(pdtrik(_TAIL_LEFT_OUT, low)))
    most = np.where(high > 0, np.ceil(np.nan_to_num(pdtrik(1 - _TAIL_LEFT_OUT, high))) + 1, 0)
    if np.log(most - least + 1).sum() > np.log(_MOST_OUTCOMES):
        return None
    counts = np.array(list(itertools.product(*map(np.arange, least, most + 1))))
    return Data(counts, np.empty((len(counts), 0)))
