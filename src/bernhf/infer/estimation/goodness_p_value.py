"""The p-value of a goodness of fit, by the one rule of every verb.

Chi-square serves where the deviance follows it. Where counts are lower, but spread over enough
bins, the deviance's exact moments serve. Seeded toys of the fitted model do the rest.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.estimation.covariance import at_bounds
from bernhf.infer.estimation.deviance_moments import Moments
from bernhf.infer.estimation.goodness_of_fit import (
    BAD_FIT,
    GoodnessOfFit,
    counted,
    possible_bins,
    saturated_deviance,
)
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.toy_mc.toy_engine import ToyP, ToySample
from bernhf.model import Data
from bernhf.model.domain import edge_places
from bernhf.model.rates import bin_yields
from bernhf.model.sample_yields import binned_yields
from bernhf.modifiers import PER_BIN

#: How far a formula's mean or width may be off, in widths. That moves a p-value by at most 0.04.
_TOLERATED = 0.1
#: With low counts, the deviance is smooth only if this many bins hold events, beyond two for each
#: parameter.
_FEWEST_FILLED = 10
#: A formula's p-value below this is out of the reach of toys, and rejects the model beyond doubt.
_HOPELESS = 1e-6
#: The degrees of freedom by which one such parameter may be miscounted.
_ON_A_BOUND = 0.5
_UNDER_A_POLYNOMIAL = 0.5
_OF_THE_SIGNAL_SHAPE = 2.0  # a free peak goes to the largest of many fluctuations
_FITTED_TO_EVENTS = 0.1  # that fit does not minimise the deviance of the counted events


def toy_deviances(fitter: Fitter, truth: Floats, toys: Data) -> dict[str, Any]:
    """Return the goodness-of-fit statistic of each toy."""
    found = fitter.search(truth, toys=toys)
    return {"statistic": np.where(found.converged, saturated_deviance(fitter, found, toys), np.nan)}


def _toy_sample(fitter: Fitter, values: Floats) -> ToySample:
    return ToySample(fitter, values, partial(toy_deviances, fitter, values))


@np.errstate(all="ignore")
def _per_bin_doubt(fitter: Fitter, values: Floats) -> float:
    """Bound what per-bin parameters change in the mean deviance, beyond their number.

    One that takes up a share h of a bin's variance changes it by about h/nu, and at most by the
    1/(6 nu) that the bin adds. A Poisson constraint with a lower count than nu takes its place.
    """
    model, parameters, doubt = fitter.model, fitter.model.parameters, 0.0
    if not parameters.bins:
        return doubt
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
            sigma, tau = parameters.sigma[index], parameters.tau[index]
            variance = share**2 * np.where(tau > 0, 1 / tau, sigma**2)
            taken = 1.0 if kind == "shapefactor" else np.nan_to_num(variance / (variance + rates))
            counts = np.where(tau > 0, np.minimum(rates, tau), rates)
            live = ~fitter.fixed[index] & possible[rows[key[1]]]
            doubt += (np.minimum(6 * taken, 1) / np.maximum(6 * counts, 1))[live].sum()
    return float(doubt)


def _doubt(fitter: Fitter, values: Floats) -> float:
    """Return roughly how far the mean deviance may be from what either formula assumes."""
    model, free = fitter.model, ~fitter.fixed
    bounded = at_bounds(fitter, values).sum() + len(edge_places(model, values, fitter.data))
    doubt = _ON_A_BOUND * bounded + _per_bin_doubt(fitter, values)
    doubt += _UNDER_A_POLYNOMIAL * free[model.shape_parameters_under_polynomial].sum()
    doubt += _OF_THE_SIGNAL_SHAPE * bool(fitter.signal_shape())
    if fitter.data.events:
        doubt += _FITTED_TO_EVENTS * (free & (model.parameters.sigma == 0)).sum()
    return float(doubt)


def _enough_toys(fitter: Fitter, values: Floats, deviance: float, most: int) -> ToyP:
    """Draw 20 to 1000 toys, as the model's size allows, and more until the verdict is clear."""
    fitter = replace(fitter, settings=replace(fitter.settings, backend="newton"), backend=None)  # type: ignore[arg-type]
    batch = fitter.model.batch_size(fitter.data)
    first, most = min(max(10 * batch, 20), 1000, most), min(max(50 * batch, 800), most)
    sample = _toy_sample(fitter, values)
    try:
        return sample.decisive_p(deviance, BAD_FIT, first, most)
    except ResultError:
        if not len(sample.statistics):
            raise
        return sample.p(deviance, 0)  # its interval covers the toys that failed


def calibrated(
    goodness: GoodnessOfFit, fitter: Fitter, values: Floats, toys: int | None, most: int
) -> GoodnessOfFit:
    """Give a chi-square goodness of fit its best p-value.

    `toys` is a number of toys to draw, 0 to keep chi-square, or None to choose the method and draw
    at `most` so many.
    """
    if toys == 0 or (toys is None and (not goodness.dof or fitter.settings.asimov)):
        return goodness
    deviance, dof = goodness.deviance, goodness.dof
    if goodness.low_counts:
        goodness = replace(goodness, p_pearson=None)
    if toys is not None:
        found = _toy_sample(fitter, values).p(deviance, toys)
        return replace(goodness, p_value=found.p, method="toys", toys=found)

    rates = counted(fitter, values[None], fitter.data).expected[0]
    rates = np.delete(rates, np.flatnonzero(~possible_bins(fitter)))
    moments, doubt = Moments.of(rates, dof), _doubt(fitter, values)
    if moments.usable:
        width, rank = moments.variance**0.5, len(rates) - dof
        smooth = not goodness.low_counts or rates.clip(0, 1).sum() >= _FEWEST_FILLED + 2 * rank
        error = max(abs(moments.mean - dof), abs(width - (2 * dof) ** 0.5))
        hopeless = moments.p(deviance - 2 * doubt) < _HOPELESS
        if hopeless or (smooth and doubt < _TOLERATED * width):
            if error + doubt * (not hopeless) < _TOLERATED * width:
                return goodness
            return replace(goodness, p_value=moments.p(deviance), method="moments")
    found = _enough_toys(fitter, values, deviance, most)
    return replace(goodness, p_value=found.p, method="toys", toys=found)
