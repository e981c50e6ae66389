"""The points at which an unbinned density is kept at or above zero.

They cover the range evenly, and closely wherever a formula has features. A peak that may subtract
from the density, and whose position or width is free, carries its own points along with it.
"""

from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.unbinned.density import Density
from bernhf.shapes.autodiff import Jet, lift, where

#: How many points cover the range evenly.
EVEN_POINTS = 257
#: In units of a peak's width: out to 5, and so close at the top that it is missed by under 1e-4.
_AROUND_A_PEAK = 0.5 * np.sinh(np.linspace(-3, 3, 161))


def subdivided(marks: Floats, parts: int) -> Floats:
    """Return the marks, with each gap between them cut into equal parts."""
    return np.interp(np.arange(parts * (len(marks) - 1) + 1) / parts, np.arange(len(marks)), marks)


class PositivityPoints:
    """One channel's points, measured from the density's origin. Those in `still` never move."""

    def __init__(self, density: Density, start: Floats, negative_factors: bool) -> None:
        self._ends = density.edges[0] - density.origin, density.edges[1] - density.origin
        self._shapes = density.shapes
        self.still = np.empty(0)
        negative_factors = negative_factors or density.functions_may_subtract
        self.carriers = [
            k for k in density.moving_peaks if negative_factors or density.has_polynomial_on(k)
        ]
        if negative_factors or density.polynomials_may_subtract:
            nodes = density.nodes(density.arguments(start), 1)[0][0]
            peaks = sum(shape.location is not None for shape in density.shapes)
            close = nodes[::2]
            if negative_factors and (not peaks or peaks > len(self.carriers)):
                close = subdivided(np.unique(nodes), 12)
            self.still = np.union1d(np.linspace(*self._ends, EVEN_POINTS), close)

    def __len__(self) -> int:
        return len(self.still) + len(self.carriers) * len(_AROUND_A_PEAK)

    def at(self, arguments: list[Any], batch: int) -> Jet:
        """Return all points, (batch, points), with their derivatives."""
        points = lift(np.zeros((batch, len(self))))
        points.value[:, : len(self.still)] = self.still
        for place, k in enumerate(self.carriers):
            own = np.zeros((2, batch, len(self)))
            first = len(self.still) + place * len(_AROUND_A_PEAK)
            span = slice(first, first + len(_AROUND_A_PEAK))
            own[0, :, span], own[1, :, span] = 1, _AROUND_A_PEAK
            shape, given = self._shapes[k], arguments[k]
            points = points + given[shape.location] * own[0] + shape.width(given) * own[1]
        inside = points.value.clip(*self._ends)
        return where(inside == points.value, points, inside)
