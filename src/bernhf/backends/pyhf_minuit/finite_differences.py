"""Derivatives of pyhf's expected data, by finite differences in batches.

Parameters that touch no term in common, such as the bins of one staterror, form a group and are
stepped together. So the number of evaluations follows the parameters per bin, not their total.
A parameter that enters linearly takes one large step, whose difference is exact.
"""

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends.pyhf_minuit.pyhf_model import CompiledModel

CURVED_STEP = 1e-4
ROUNDING = 1e-14  # a parameter that moves nothing by more than this share has no effect


def _touched(model: CompiledModel) -> Bools:
    """Say which terms each parameter moves, (parameters, terms), at a point with no zero factor."""
    n = len(model.curved)
    point = np.where(model.curved, 0, 1) + np.random.default_rng(0).uniform(0.01, 0.1, n)
    expected = model.expected(point + np.vstack([np.zeros(n), np.eye(n) / 2]))
    return expected[1:] != expected[0]


def _group(touched: Bools) -> tuple[Ints, Ints]:
    """Return each parameter's group, and for (group, term) the member that moves it, or -1."""
    groups, owners = np.zeros(len(touched), dtype=np.intp), np.full(touched.shape, -1)
    for i, terms in enumerate(touched):
        groups[i] = np.argmax((owners[:, terms] < 0).all(axis=1))
        owners[groups[i], terms] = i
    return groups, owners[: groups.max(initial=-1) + 1]


class Differences:
    """First and second derivatives of a compiled model's expected data."""

    def __init__(self, model: CompiledModel) -> None:
        self.model = model
        self._groups, self._owners = _group(_touched(model))
        self._two_sided = np.unique(self._groups[model.curved])

    def _stencil(self, point: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Return the steps, each group's move, and the expected data at, above and below `point`.

        Below, a group with linear parameters alone is extrapolated.
        """
        steps = np.where(self.model.curved, CURVED_STEP, np.maximum(np.abs(point), 1))
        moves = steps * (self._groups == np.arange(len(self._owners))[:, None])
        values = self.model.expected(
            np.vstack([point, point + moves, point - moves[self._two_sided]])
        )
        centre, above = values[0], values[1 : 1 + len(moves)]
        below = 2 * centre - above
        below[self._two_sided] = values[1 + len(moves) :]
        return steps, moves, centre, above, below

    def first(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the expected data, (terms,), and their Jacobian, (parameters, terms)."""
        steps, _, centre, above, below = self._stencil(point)
        group, term = np.nonzero(self._owners >= 0)
        jacobian = np.zeros((len(point), len(centre)))
        jacobian[self._owners[group, term], term] = (above - below)[group, term]
        jacobian[(np.abs(jacobian) <= ROUNDING * np.abs(centre)).all(axis=1)] = 0
        return centre, jacobian / (2 * steps[:, None])

    def second(self, point: Floats, weights: Floats) -> Floats:
        """Return the Hessian of sum_t weights_t expected_t, (parameters, parameters)."""
        steps, moves, centre, above, below = self._stencil(point)
        half = np.zeros((len(point) + 1, len(point) + 1))  # the last row and column take owner -1
        for a, owners in enumerate(self._owners):
            np.add.at(half, (owners, owners), weights * (above[a] + below[a] - 2 * centre) / 2)
            if a:
                both = self.model.expected(point + moves[a] + moves[:a])
                mixed = (both - above[:a]) - (above[a] - centre)
                np.add.at(half, (owners[None], self._owners[:a]), weights * mixed)
        return (half + half.T)[:-1, :-1] / np.outer(steps, steps)
