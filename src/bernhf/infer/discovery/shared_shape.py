"""How well other samples pin a peak's position or width that they share with the signal.

Two signals may have one mass. If the other is strong it measures that mass, and there is nowhere
else to look. If it is weak, the fit gives it up for an excess of the POI's signal elsewhere.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.discovery import settings
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.peaks import Peak


class SharedShape(NamedTuple):
    """The free `parameters` of the signal's peak that other samples have too.

    `cost` is the rise in -2 ln L when those samples move elsewhere: their significance squared.
    """

    parameters: list[int]
    cost: float

    @property
    def freedom(self) -> float:
        """The factor by which the other samples make an excess elsewhere rarer.

        That is exp(-cost/2), which over the fluctuations of the cost averages to about this.
        """
        return float(np.exp(-self.cost / 4))


def shared_shape(fitter: Fitter, null: Floats) -> SharedShape:
    """Return what the signal shares, and how free that is in the fit with no signal, `null`."""
    poi, unshared = fitter.model.poi_index(), fitter.signal_shape()
    held_or_constrained = fitter.fixed | fitter.model.parameters.is_constrained
    moves = [
        (i, value)
        for peak in fitter.peaks
        if poi in peak.strengths
        for i, values in _elsewhere(peak, null).items()
        if not held_or_constrained[i] and i not in unshared
        for value in values
    ]
    if not moves:
        return SharedShape(parameters=[], cost=0.0)
    # The first fit moves nothing, and each of the others one parameter.
    starts = np.tile(null, (1 + len(moves), 1))
    held = np.zeros(starts.shape, dtype=bool)
    held[:, [poi, *unshared, *(i for i, _ in moves)]] = True
    for start, (i, value) in zip(starts[1:], moves, strict=True):
        start[i] = value
    fits = fitter.solve(starts, toys=fitter.expected_data(null), fixed=held, retry=False)
    costs = fits.deviance[1:] - fits.deviance[0]
    cost = np.min(costs, where=np.isfinite(costs), initial=np.inf)
    return SharedShape(parameters=sorted({i for i, _ in moves}), cost=max(float(cost), 0.0))


def without_chance_excess(fitter: Fitter, null: Floats, cost: float, length: float) -> Floats:
    """Return the fit with no signal, less what the other signals gained by choosing their place.

    They sit on the highest fluctuation of a range of this `length`, L_1. That adds to their `cost`
    about the level at which noise has one upcrossing, and toys would pin the peak too well.
    """
    chance = 2 * np.log(max(length / (2 * np.pi), 1))
    if fitter.settings.asimov or not chance:
        return null
    poi, truth = fitter.model.poi_index(), null.copy()
    others = [
        i for peak in fitter.peaks if poi in peak.strengths for i in peak.strengths if i != poi
    ]
    free = [i for i in others if not fitter.fixed[i]]
    truth[free] *= np.sqrt(1 - chance / max(cost, chance))
    truth[free] = truth[free].clip(fitter.lower[free], fitter.upper[free])
    return truth


def _elsewhere(peak: Peak, point: Floats) -> dict[int, Floats]:
    """Return, for a peak's position and each of its widths, a value far to either side."""
    values = {
        i: point[i] * np.array([1 / settings.FAR_FACTOR, settings.FAR_FACTOR]) for i in peak.widths
    }
    if peak.position is not None:
        motion = peak.motions[0]
        shifts = settings.FAR_IN_WIDTHS * motion.width(point[None]) * np.array([-1, 1])
        places = motion.location(point[None]) + shifts
        on_axis = (places > peak.axis[0]) & (places < peak.axis[1])
        values[peak.position] = motion.positions_at(places[on_axis] if on_axis.any() else places)
    return values
