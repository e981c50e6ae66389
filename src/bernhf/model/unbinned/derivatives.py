"""Tables of the derivatives of an unbinned channel's samples, and the algebra on them.

The density is f(x) = sum over samples of a(theta) e(x; theta). Every derivative of every e is one
line of a table over the points, and the derivatives of f are small matrices times that table.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.shapes.autodiff import Jet


class Coefficients(NamedTuple):
    """One number per sample, (batch, samples), with its derivatives along one and two more axes."""

    value: Floats
    first: Floats
    second: Floats

    def multiply(self, sample: int, jet: Jet, local: Mapping[int, int]) -> None:
        """Multiply one sample's number, in place, by a jet. `local` numbers the jet's variables."""
        value, first, second = (part[:, sample] for part in self)
        second *= jet.value[:, None, None]
        for (i, j), term in jet.second.items():
            second[:, local[i], local[j]] += value * term
            second[:, local[j], local[i]] = second[:, local[i], local[j]]
        for i, slope in jet.first.items():
            second[:, local[i]] += slope[:, None] * first
            second[:, :, local[i]] += slope[:, None] * first
        first *= jet.value[:, None]
        for i, slope in jet.first.items():
            first[:, local[i]] += value * slope
        value *= jet.value


def table_of(jets: list[Jet], batch: int) -> Floats:
    """Return (batch, lines, points): values, then first, then second derivatives."""
    lines = [jet.value for jet in jets]
    lines += [line for jet in jets for line in jet.first.values()]
    lines += [line for jet in jets for line in jet.second.values()]
    return np.concatenate(lines, axis=1).reshape(batch, len(lines), -1)


class TableIndex:
    """Which sample and which parameters each line of a table belongs to.

    `local` numbers the channel's parameters. The `used` lines are values and first derivatives.
    """

    def __init__(self, jets: list[Jet], local: Mapping[int, int]) -> None:
        n, k = len(jets), len(local)
        first = [(s, local[i]) for s, jet in enumerate(jets) for i in jet.first]
        second = [(s, local[i], local[j]) for s, jet in enumerate(jets) for i, j in jet.second]
        self.used, self._sizes = n + len(first), (n, k)
        # Both are gathers, whose last source is a zero.
        self._first, self._second = np.full((n, k), -1), np.full((n, k, k), -1)
        self._mixer = np.full((1 + k, self.used), -1)
        self._mixer[0, :n], self._mixer[1:, :n] = np.arange(n), n + np.arange(n * k).reshape(n, k).T
        for line, (s, i) in enumerate(first, n):
            self._first[s, i], self._mixer[1 + i, line] = line, s
        for line, (s, i, j) in enumerate(second, self.used):
            self._second[s, i, j] = self._second[s, j, i] = line

    def unpack(self, sums: Floats) -> Coefficients:
        """Turn weighted sums of the lines, (batch, lines), into dense derivatives."""
        padded = np.concatenate([sums, np.zeros((len(sums), 1))], axis=1)
        first, second = padded.take(self._first, axis=1), padded.take(self._second, axis=1)
        return Coefficients(sums[:, : self._sizes[0]], first, second)

    def mixer(self, a: Coefficients) -> Floats:
        """Return the matrix that takes the first `used` lines to f and its derivatives."""
        batch = len(a.value)
        sources = [a.value, a.first.reshape(batch, -1), np.zeros((batch, 1))]
        return np.concatenate(sources, axis=1).take(self._mixer, axis=1)

    def second_derivatives(self, a: Coefficients, sums: Floats) -> Floats:
        """Return sum r d2f over some points, from the sums of the lines times r."""
        e = self.unpack(sums)
        mixed = a.first.mT @ e.first
        own = a.second * e.value[..., None, None] + e.second * a.value[..., None, None]
        return np.add.reduce(own, axis=1) + mixed + mixed.mT
