"""The goodness of a fit in each of its channels: where a bad fit is bad.

A channel's deviance is that of its own bins. The fit has used up a share h of each bin's freedom,
its leverage: the variance of the fitted yield over the yield. So a channel has as many degrees of
freedom as the sum of 1 - h over its bins, which need not be a whole number.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.curvature.covariance import Covariance
from bernhf.infer.curvature.propagation import Modes, variances
from bernhf.infer.goodness.deviance_moments import Moments
from bernhf.infer.goodness.goodness_of_fit import NEGLIGIBLE_YIELD, bins_by_channel, counted
from bernhf.infer.goodness.settings import LEAST_CHANNEL_DOF, MOST_MODES
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.poisson import poisson_terms, reciprocal


@dataclass(frozen=True)
class ChannelGoodness:
    """One channel's `deviance` and degrees of freedom. `p_value` is None if it has next to none."""

    deviance: float
    dof: float
    p_value: float | None


def _expected(fitter: Fitter, points: Floats) -> list[Floats]:
    return [counted(fitter, points, fitter.data).expected]


@np.errstate(all="ignore")
def channel_goodness(
    fitter: Fitter, values: Floats, covariance: Covariance
) -> dict[str, ChannelGoodness]:
    """Judge each channel at a best fit, by the exact Poisson moments of its bins' deviance."""
    observed, expected = (part[0] for part in counted(fitter, values[None], fitter.data))
    terms = 2 * poisson_terms(expected[None], observed[None], reciprocal(observed[None]))[0]
    modes = Modes.of(covariance) if covariance.ok[0] else Modes.along(np.zeros((len(values), 0)))
    if (count := modes.shared.shape[1]) > MOST_MODES:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (count, MOST_MODES))
        modes = modes._replace(shared=modes.shared @ signs / MOST_MODES**0.5)
    (variance,) = variances(fitter.model, partial(_expected, fitter), values, modes)
    leverage = (variance * reciprocal(expected)).clip(0, 1)
    can_hold_events = (expected > NEGLIGIBLE_YIELD) | (observed > 0)
    judged = {}
    for channel, bins in bins_by_channel(fitter.model):
        kept, deviance = can_hold_events[bins], max(float(terms[bins].sum()), 0.0)
        # A channel that is not extended is scaled to its number of events.
        dof = max(float((1 - leverage[bins][kept]).sum()) - (not channel.extended), 0.0)
        moments = Moments.of(expected[bins][kept], dof)
        usable = min(dof, moments.mean) > LEAST_CHANNEL_DOF and moments.usable
        judged[channel.name] = ChannelGoodness(
            deviance, dof, moments.p(deviance) if usable else None
        )
    return judged
