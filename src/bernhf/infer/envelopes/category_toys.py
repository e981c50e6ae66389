"""The envelope of toys, with a choice of model in each category.

Nearly every toy has a lowest combination of its own, and building each one's model would cost far
more than its fits. So toys are fitted with one combination, the data's best, and

    envelope(POI) = its profile + sum over categories of the most that another candidate gains.

A gain is a difference of two similar curves, and is interpolated between five fits. Those hold the
shared nuisance parameters where the profile has them. A candidate also pulls on these: in units of
their errors, a total gradient g gains another g^2/4 in -2 ln L.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyvander

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minima
from bernhf.infer.envelopes.category_choices import Choice, Choices
from bernhf.infer.envelopes.envelope_profile import settled
from bernhf.infer.estimation.covariance import covariance_at
from bernhf.infer.estimation.identifiability import flatness
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.profile import ToyProfiles
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.model.model import restricted, translated

#: Another combination's minimum is looked for within this many errors, and among the tested values.
_REACH = 2.5
#: In that range, from -1 to 1: where the profile and the gains are fitted.
_NODES = -np.cos(np.linspace(0, np.pi, 5))
#: The places at which the lowest point is looked for. They are about 0.1 errors apart.
_GRID = np.linspace(-1, 1, 61)
#: How often each category may change its choice, given the others'.
_ROUNDS = 2
#: The gains of toys are interpolated in pieces of about this many numbers.
_PIECE = 4_000_000


def _weights(places: Floats) -> Floats:
    """Return (..., nodes), which take values at the nodes to their polynomial's at some places."""
    degree = len(_NODES) - 1
    return polyvander(places, degree) @ np.linalg.inv(polyvander(_NODES, degree))


def _total_gain(gains: list[Floats], places: Floats) -> tuple[Floats, Ints]:
    """Return the best total gain at (toys, places), and (toys, places, categories) candidates.

    `gains` has (toys, nodes, candidates, 1 + modes) for each category: each gain, and its gradient.
    """
    size = max(1, _PIECE // (places.shape[1] * max(own[0, 0].size for own in gains)))
    pieces = (slice(first, first + size) for first in range(0, len(places), size))
    found = [_best_choices([own[piece] for own in gains], places[piece]) for piece in pieces]
    return np.vstack([total for total, _ in found]), np.vstack([best for _, best in found])


def _best_choices(gains: list[Floats], places: Floats) -> tuple[Floats, Ints]:
    """Let each category in turn take its best candidate, starting from the leader's."""
    weights = _weights(places)
    chosen = np.zeros((len(gains), *places.shape, gains[0].shape[3]))
    total, best = chosen[0].copy(), np.zeros((*places.shape, len(gains)), dtype=np.intp)
    for _ in range(_ROUNDS):
        for c, own in enumerate(gains):
            curves = weights @ np.where(np.isinf(own), 0, own).reshape(*own.shape[:2], -1)
            curves = curves.reshape(*places.shape, *own.shape[2:])
            others = total - chosen[c]
            scores = _relaxed(others[:, :, None] + curves)
            impossible = np.isinf(own[..., 0]).any(axis=1, keepdims=True)
            best[..., c] = np.where(impossible, np.inf, scores).argmin(axis=2)
            chosen[c] = np.take_along_axis(curves, best[..., c, None, None], axis=2)[:, :, 0]
            total = others + chosen[c]
    return _relaxed(total), best


def _relaxed(gain: Floats) -> Floats:
    """Return a gain once the nuisance parameters have followed its gradient."""
    return gain[..., 0] - np.einsum("...m,...m->...", gain[..., 1:], gain[..., 1:]) / 4


@dataclass(frozen=True)
class CategoryToys:
    """Profiles toys of the `source` model at some `values`.

    `leader` is the data's best combination, with its `fitter`, its fit `best` and the `error` of
    the parameter at `index`. `live` lists the candidates that are tried in each category.
    """

    choices: Choices
    live: Sequence[Sequence[int]]
    source: Model
    leader: Choice
    fitter: Fitter
    index: int
    best: Floats
    error: float
    values: Floats
    only_above_fit: bool

    def _held(self, toys: Data, free: Minima, which: Ints, values: Floats) -> Minima:
        hold = {self.index: values}
        return self.fitter.search(free.values[which], hold, toys=take(toys, which), warm=True)

    def _modes(self, toys: Data, points: Floats) -> Floats:
        """Return (points, shared, modes): the square root of the shared nuisances' covariance.

        A peak's free position or width is left out: the likelihood is far from Gaussian in it.
        """
        still = [self.index, *self.fitter.signal_shape()]
        held = self.fitter.holding({i: self.best[i] for i in still})
        shared = self.choices.shared_values(held.model, np.arange(len(self.best)))
        modes = np.zeros((len(points), len(shared), (free := ~held.fixed[shared]).sum()))
        if free.any():
            covariance = covariance_at(held, points, flatness(held, self.best).anchors, toys)
            matrix = np.stack([covariance.column(i)[:, shared[free]] for i in shared[free]], axis=1)
            variances, axes = np.linalg.eigh(np.nan_to_num(matrix))
            modes[:, free] = axes * np.sqrt(variances.clip(0))[:, None] @ axes.mT
        return modes

    def _gains(self, toys: Data, points: Floats) -> list[Floats]:
        """Return what each candidate adds to the leader's deviance, and to its gradient.

        `points` is (toys, nodes, parameters).
        """
        choices, model = self.choices, self.fitter.model
        shared = choices.shared_values(model, points).reshape(-1, len(choices.shared))
        repeated = take(toys, np.arange(toys.size).repeat(points.shape[1]))
        modes = self._modes(repeated, points.reshape(len(shared), -1))
        sweep, gains = choices.sweep(shared, self.live, repeated, model), []
        for c, (scores, values) in enumerate(zip(*sweep, strict=True)):
            own = np.zeros((*scores.shape, 1 + modes.shape[2]))
            own[..., 0] = scores
            for k in self.live[c] if modes.size else ():
                part = choices.candidates[c][k].fitter.model
                places = part.parameters.positions
                has = [j for j, name in enumerate(choices.shared) if name in places]
                slopes = part.gradients(values[k], restricted(repeated, model, part))
                slopes = np.vecmat(
                    slopes[:, [places[choices.shared[j]] for j in has]], modes[:, has]
                )
                own[k, :, 1:] = np.where(np.isfinite(scores[k, :, None]), slopes, 0)
            own = (own - own[self.leader[c]]).swapaxes(0, 1)
            gains.append(own.reshape(*points.shape[:2], *own.shape[1:]))
        return gains

    @np.errstate(invalid="ignore")
    def __call__(self, toys: Data) -> tuple[ToyProfiles, Any]:
        """Return the profiles, and the name of each toy's best combination."""
        fitter, each = self.fitter, np.arange(toys.size)
        toys = translated(toys, self.source, fitter.model)
        free = fitter.search(self.best, toys=toys)
        own_fit = free.values[:, [self.index]]
        bounds = fitter.lower[self.index], fitter.upper[self.index]
        low = np.minimum((own_fit - _REACH * self.error).clip(*bounds), self.values.min())
        high = np.maximum((own_fit + _REACH * self.error).clip(*bounds), self.values.max())

        def value_at(places: Floats) -> Floats:
            return (low * (1 - places) + high * (1 + places)) / 2

        def gain_at(values: Floats) -> tuple[Floats, Ints]:
            return _total_gain(gains, (2 * values - low - high) / (high - low))

        at_nodes = self._held(toys, free, each.repeat(len(_NODES)), value_at(_NODES).ravel())
        points = at_nodes.values.reshape(toys.size, len(_NODES), -1)
        gains = self._gains(toys, points)
        profile = settled(at_nodes).reshape(toys.size, -1) @ _weights(_GRID).T
        lowest = (profile + gain_at(value_at(_GRID))[0]).argmin(axis=1)

        # The profile is fitted at the leader's minimum, at the lowest place, and at each value.
        tested = np.tile(self.values, (toys.size, 1))
        values = np.hstack([own_fit, value_at(_GRID[lowest, None]), tested])
        needed: Bools = np.ones(values.shape, dtype=bool)
        needed[:, 0] = False
        if self.only_above_fit:
            needed[:, 2:] = tested > values[:, :2].min(axis=1, keepdims=True)
        deviance = np.full(values.shape, np.inf)
        deviance[:, 0] = settled(free)
        deviance[needed] = settled(self._held(toys, free, needed.nonzero()[0], values[needed]))
        gain, candidates = gain_at(values)
        deviance += gain + sum(part.penalty for part in self.choices.chosen(self.leader))
        inside = (values >= bounds[0]) & (values <= bounds[1])
        best = np.where(inside, deviance, np.inf).argmin(axis=1)
        minimum = deviance[each, best]
        found = ToyProfiles(
            fitted=values[each, best],
            minimum=minimum,
            deviance=np.where(needed, deviance, minimum[:, None])[:, 2:],
            converged=np.isfinite(minimum) & np.isfinite(profile[:, 0]),
        )
        names = [self.choices.name(tuple(choice)) for choice in candidates[each, best]]
        return found, np.array(names, dtype=object)
