"""The p-value of a goodness of fit, by the one rule of every verb.

Chi-square serves where the deviance follows it. Where counts are lower, but spread over enough
bins, the deviance's exact moments serve. Seeded toys of the fitted model do the rest.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.curvature.covariance import at_bounds
from bernhf.infer.goodness.deviance_moments import Moments
from bernhf.infer.goodness.goodness_of_fit import (
    BAD_FIT,
    GoodnessOfFit,
    counted,
    possible_bins,
    saturated_deviance,
)
from bernhf.infer.goodness.settings import (
    CLEAR_OF_THE_CUT,
    CLEARLY_REJECTED,
    CUTS_OF_TOYS,
    FEWEST_FILLED,
    FITTED_TO_EVENTS,
    OF_THE_SIGNAL_SHAPE,
    ON_A_BOUND,
    TOLERATED,
    UNDER_A_POLYNOMIAL,
)
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.toy_mc.settings import FIRST_DECISIVE_TOYS
from bernhf.infer.toy_mc.tail import Tail
from bernhf.infer.toy_mc.toy_run import Columns, ToyRun
from bernhf.model import Data
from bernhf.model.domain import edge_places
from bernhf.model.rates import bin_yields
from bernhf.model.sample_yields import binned_yields
from bernhf.modifiers import PER_BIN


def toy_deviances(fitter: Fitter, truth: Floats, toys: Data) -> Columns:
    """Return the goodness-of-fit statistic of each toy."""
    fits = fitter.search(truth, toys=toys)
    return {"statistic": np.where(fits.converged, saturated_deviance(fitter, fits, toys), np.nan)}


def _toy_run(fitter: Fitter, values: Floats) -> ToyRun:
    work = partial(toy_deviances, fitter, values)
    return ToyRun(fitter, values, work, stream=[0], label="goodness of fit")


@np.errstate(all="ignore")
def _per_bin_uncertainty(fitter: Fitter, values: Floats) -> float:
    """Bound what per-bin parameters change in the mean deviance, beyond their number.

    One that takes up a share h of a bin's variance changes it by about h/nu, and at most by the
    1/(6 nu) that the bin adds. A Poisson constraint with a lower count than nu takes its place.
    """
    model, parameters, uncertainty = fitter.model, fitter.model.parameters, 0.0
    if not parameters.bins:
        return uncertainty
    yields, totals = binned_yields(model, values[None]), bin_yields(model, values[None])[0]
    possible = possible_bins(fitter)
    rows = {channel.name: channel.rows for channel in model.layout.channels}
    for kind in PER_BIN:
        shares: dict[tuple[str, str], Floats] = {}
        for sample, modifier in model.layout.uses[kind]:
            key = modifier["name"], sample.channel.name
            shares[key] = shares.get(key, 0) + yields[sample.index][0]
        for key, share in shares.items():
            index, rates = parameters.bins[key], totals[rows[key[1]]].clip(0)
            exists = index < len(parameters)  # a bin with no uncertainty may have no parameter
            index = np.where(exists, index, 0)
            tau, variance = parameters.tau[index], (share * parameters.width[index]) ** 2
            taken = 1.0 if kind == "shapefactor" else np.nan_to_num(variance / (variance + rates))
            counts = np.where(tau > 0, np.minimum(rates, tau), rates)
            live = exists & ~fitter.fixed[index] & possible[rows[key[1]]]
            uncertainty += (np.minimum(6 * taken, 1) / np.maximum(6 * counts, 1))[live].sum()
    return float(uncertainty)


def _dof_uncertainty(fitter: Fitter, values: Floats) -> float:
    """Return roughly how far the mean deviance may be from what either formula assumes."""
    model, free = fitter.model, ~fitter.fixed
    bounded = at_bounds(fitter, values).sum() + len(edge_places(model, values, fitter.data))
    uncertainty = ON_A_BOUND * bounded + _per_bin_uncertainty(fitter, values)
    uncertainty += UNDER_A_POLYNOMIAL * free[model.shape_parameters_under_polynomial].sum()
    uncertainty += OF_THE_SIGNAL_SHAPE * bool(fitter.signal_shape())
    if fitter.data.events:
        uncertainty += FITTED_TO_EVENTS * (free & ~model.parameters.is_constrained).sum()
    return float(uncertainty)


def _enough_toys(
    fitter: Fitter, values: Floats, deviance: float, cut: float, first: int, most: int
) -> Tail:
    """Draw toys until their p-value is clear of the cut. They always use the quick backend."""
    fitter = replace(fitter, settings=replace(fitter.settings, backend="newton"), backend=None)  # type: ignore[arg-type]
    run = _toy_run(fitter, values)
    try:
        return run.decisive_tail(deviance, cut, min(first, most), most)
    except ResultError:
        if not run.size:
            raise
        return run.tail(deviance)  # its interval covers the toys that failed


class _Formulae:
    """What chi-square and the exact moments say of one fit, and how far they can be trusted."""

    def __init__(self, goodness: GoodnessOfFit, fitter: Fitter, values: Floats) -> None:
        rates = counted(fitter, values[None], fitter.data).expected[0]
        self._rates = np.delete(rates, np.flatnonzero(~possible_bins(fitter)))
        self._goodness = replace(goodness, p_pearson=None) if goodness.low_counts else goodness
        self._moments = Moments.of(self._rates, goodness.dof)
        self._dof_uncertainty = _dof_uncertainty(fitter, values)

    def _p(self, shift: float) -> float:
        """Return the p-value of a deviance that is higher by a multiple of the uncertainty."""
        return self._moments.p(self._goodness.deviance + shift * self._dof_uncertainty)

    @property
    def clearly_rejected(self) -> bool:
        return self._moments.usable and self._p(-2) < CLEARLY_REJECTED

    def clearly_above(self, cut: float) -> bool:
        return self._moments.usable and self._p(1) > CLEAR_OF_THE_CUT * cut

    @property
    def accurate(self) -> bool:
        rank = len(self._rates) - self._goodness.dof
        filled = self._rates.clip(0, 1).sum() >= FEWEST_FILLED + 2 * rank
        if not self._moments.usable or (self._goodness.low_counts and not filled):
            return False
        return self._dof_uncertainty < TOLERATED * self._moments.variance**0.5

    def best(self) -> GoodnessOfFit:
        """Return chi-square's p-value if the exact moments are near its own, and else theirs."""
        moments, dof = self._moments, self._goodness.dof
        if not moments.usable:
            return self._goodness
        width = moments.variance**0.5
        error = max(abs(moments.mean - dof), abs(width - (2 * dof) ** 0.5))
        if self.accurate and not self.clearly_rejected:
            error += self._dof_uncertainty
        if error < TOLERATED * width:
            return self._goodness
        return replace(self._goodness, p_value=self._p(0), method="moments")


def _from_toys(goodness: GoodnessOfFit, tail: Tail) -> GoodnessOfFit:
    p_pearson = None if goodness.low_counts else goodness.p_pearson
    return replace(goodness, p_value=tail.p, p_pearson=p_pearson, method="toys", toys=tail)


def calibrated(
    goodness: GoodnessOfFit, fitter: Fitter, values: Floats, toys: int | None, most: int
) -> GoodnessOfFit:
    """Give a chi-square goodness of fit its best p-value.

    `toys` is a number of toys to draw, 0 to keep chi-square, or None to choose the method and draw
    at `most` so many: first 20 to 1000, as the model's size allows, and more until it is clear.
    """
    if toys == 0 or (toys is None and (not goodness.dof or fitter.settings.asimov)):
        return goodness
    if toys is not None:
        run = _toy_run(fitter, values)
        run.grow(toys)
        return _from_toys(goodness, run.tail(goodness.deviance))
    formulae = _Formulae(goodness, fitter, values)
    if formulae.accurate or formulae.clearly_rejected:
        return formulae.best()
    piece = fitter.model.batch_size(fitter.data)
    first, most = min(max(10 * piece, 20), 1000), min(max(50 * piece, 800), most)
    return _from_toys(
        goodness, _enough_toys(fitter, values, goodness.deviance, BAD_FIT, first, most)
    )


def against_a_cut(
    goodness: GoodnessOfFit, fitter: Fitter, values: Floats, cut: float | None
) -> GoodnessOfFit:
    """Give a chi-square goodness of fit a p-value that is good enough to compare with a cut.

    A formula serves unless it is both doubtful and close. With no `cut` it always serves.
    """
    if not goodness.dof:
        return goodness
    formulae = _Formulae(goodness, fitter, values)
    if cut is None or formulae.accurate or formulae.clearly_rejected or formulae.clearly_above(cut):
        return formulae.best()
    first, most = FIRST_DECISIVE_TOYS, int(CUTS_OF_TOYS / cut)
    return _from_toys(goodness, _enough_toys(fitter, values, goodness.deviance, cut, first, most))
