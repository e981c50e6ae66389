"""One set of toys that serves several values of a parameter, by importance sampling.

Toys are drawn from a mixture of sources: fits to the data with the parameter held at various
values. Each toy then stands for any other value too, with the weight

    L(toy | value) / sum over sources of share * L(toy | source).

A source that lies in a far tail fills it with toys of small weight, so 6 sigma costs what 2 do.
Where the data are just a few small counts, every possible outcome is taken in place of toys.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import gammaln, logsumexp, pdtrik

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.hypotests import settings
from bernhf.infer.profiling.profile import FitProfile
from bernhf.infer.toy_mc.tail import Tail
from bernhf.infer.toy_mc.toy_fitter import ToyProfiles
from bernhf.infer.toy_mc.toy_run import Columns, ToyRun, ToySource, require_few_failed
from bernhf.model import Data, Model
from bernhf.model.rates import LogLikelihoods, bin_yields


class Ensemble:
    """Toys that are profiled at the `tested` values, and weighted for the `truths`.

    `fitted` is each toy's best value, `ratio` (toys, tested) its -2 ln of the profile likelihood
    ratio, `log_weights` (toys, truths) ln of the probability that it stands for, and `source` where
    it was drawn. Toys whose fits `failed` are left out. With `toys=None` the ensemble is `exact` if
    it can be, and then has no `source`; otherwise `grow` draws the toys.
    """

    def __init__(
        self,
        profile: FitProfile,
        *,
        tested: Sequence[float],
        truths: Sequence[Floats],
        sources: Sequence[ToySource],
        toys: int | None,
        only_above_fit: bool = False,
    ) -> None:
        model, self.tested, self._n_truths = profile.fitter.model, tested, len(truths)
        points = np.array([*truths, *(source.point for source in sources)])
        fit_toys = profile.toy_fitter(tested, only_above_fit=only_above_fit)
        work = partial(_examine, fit_toys, LogLikelihoods(model, points))
        self._run = ToyRun(profile.fitter, sources, work)
        outcomes = all_outcomes(model, points) if toys is None else None
        self.exact = outcomes is not None
        self.source: Ints | None = None
        if outcomes is not None:
            self._take_outcomes(work(outcomes), gammaln(outcomes.counts + 1).sum(axis=1))

    @property
    def method(self) -> str:
        """What results call this ensemble."""
        return "exact" if self.exact else "toys"

    @property
    def size(self) -> int | None:
        """The number of toys drawn, or None if there are none."""
        return self._run.size or None

    def grow(self, size: int) -> None:
        """Draw toys until there are `size`."""
        self.grow_until(lambda: True, size)

    def grow_until(
        self, precise: Callable[[], bool], toys: int | None, first: int = settings.FIRST_TOYS
    ) -> None:
        """Draw the number of `toys` that was asked for, or else as many as precision needs."""

        def done() -> bool:
            self._take_toys(self._run.drawn)
            return bool(toys) or precise()

        if not self.exact:
            self._run.grow_until(done, first=toys or first, most=toys or settings.MOST_TOYS)

    def _take_outcomes(self, columns: Columns, log_factorials: Floats) -> None:
        log_probability = columns["log_likelihood"][:, : self._n_truths] - log_factorials[:, None]
        good = self._take_fits(columns)
        if np.exp(log_probability[~good]).sum() > settings.TAIL_LEFT_OUT**0.5:
            raise ResultError(f"the fits of {self.failed} possible outcomes failed")
        self.log_weights = log_probability[good]

    def _take_toys(self, columns: Columns) -> None:
        good = self._take_fits(columns)
        require_few_failed(self.failed, len(good))
        self.source = source = columns["source"][good]
        at_truths, at_sources = np.hsplit(columns["log_likelihood"][good], [self._n_truths])
        drawn = np.bincount(source, minlength=at_sources.shape[1])
        self.log_weights = at_truths - logsumexp(at_sources, b=drawn, axis=1, keepdims=True)

    def _take_fits(self, columns: Columns) -> Bools:
        good = columns["converged"]
        self.failed = int((~good).sum())
        self.fitted, self.ratio = columns["fitted"][good], columns["ratio"][good]
        return good

    def tail(self, statistics: Floats, observed: float, log_weights: Floats) -> Tail:
        """Return the chance of a statistic as high as the observed one, under one truth."""
        tail = Tail.weighted(statistics, observed, log_weights, self.source)
        return replace(tail, failed=self.failed)

    def median(self, statistics: Floats, truth: int) -> float:
        """Return the median of a statistic under one of the truths."""
        weights = np.exp(self.log_weights[:, truth])
        return float(np.quantile(statistics, 0.5, weights=weights, method="inverted_cdf"))


def error_from_shifts(central: Floats, shifted: Floats) -> Floats:
    """Return the errors of some results, given them again at each of `settings.SHIFTS`."""
    far_down, down, up, far_up = shifted
    with np.errstate(invalid="ignore"):
        far = np.fmax(np.abs(far_down - central), np.abs(far_up - central))
        return np.fmax(np.abs(up - down) / 2, far / settings.SHIFTS[-1])


def _examine(
    fit_toys: Callable[[Data], ToyProfiles], log_likelihoods: LogLikelihoods, toys: Data
) -> Columns:
    profiles = fit_toys(toys)
    return {
        "fitted": profiles.fitted,
        "ratio": profiles.ratio,
        "converged": profiles.converged,
        "log_likelihood": log_likelihoods(toys),
    }


def all_outcomes(model: Model, points: Floats) -> Data | None:
    """Return every dataset that the points can give, if those are counts alone, and few."""
    if model.data.events or model.data.aux.size:
        return None
    rates, allowed, left_out = (
        bin_yields(model, points),
        settings.MOST_OUTCOMES,
        settings.TAIL_LEFT_OUT,
    )
    low, high = rates.min(axis=0), rates.max(axis=0)
    if np.log1p(high).sum() > 3 * np.log(allowed) or high.max() > allowed:
        return None
    least = np.floor(np.nan_to_num(pdtrik(left_out, low)))
    most = np.where(high > 0, np.ceil(np.nan_to_num(pdtrik(1 - left_out, high))) + 1, 0)
    if np.log(most - least + 1).sum() > np.log(allowed):
        return None
    counts = np.array(list(itertools.product(*map(np.arange, least, most + 1))))
    return Data(counts, np.empty((len(counts), 0)))
