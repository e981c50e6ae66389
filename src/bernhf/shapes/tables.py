"""Tables: a function that is given at some points, and interpolated between them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.functions import Taylor

#: A table that refuses other points still takes those this share of its length outside it.
TABLE_ROUND_OFF = 1e-12


def _cubic(width: Floats, chord: Floats) -> tuple[Floats, Floats, Floats, float]:
    """The natural cubic spline, which has two continuous derivatives but may overshoot."""
    matrix = np.diag(2 * (width[:-1] + width[1:]))
    matrix += np.diag(width[1:-1], 1) + np.diag(width[1:-1], -1) if len(chord) > 1 else 0
    curvature = np.pad(np.linalg.solve(matrix, 6 * np.diff(chord)), 1)
    slope = chord - width * (2 * curvature[:-1] + curvature[1:]) / 6
    last_slope = chord[-1] + width[-1] * curvature[-2] / 6
    return slope, curvature[:-1] / 2, np.diff(curvature) / width / 6, last_slope


def _end_slope(width: Floats, chord: Floats) -> float:
    """The slope of the parabola through the first three points, as far as that is monotone."""
    slope = chord[0] + (chord[0] - chord[1]) * width[0] / (width[0] + width[1])
    return float(np.median([0, slope, 3 * chord[0]]))


def _monotone(width: Floats, chord: Floats) -> tuple[Floats, Floats, Floats, float]:
    """Cubics that stay between the values at their ends (PCHIP).

    The slope at a point is a harmonic mean of the chords on its two sides, or 0 at an extremum.
    """
    slopes = np.full(len(chord) + 1, chord[0])
    if len(chord) > 1:
        left, right = 2 * width[1:] + width[:-1], width[1:] + 2 * width[:-1]
        product = chord[:-1] * chord[1:]
        weighted = np.where(product > 0, left * chord[1:] + right * chord[:-1], np.inf)
        slopes[1:-1] = (left + right) * product / weighted
        slopes[[0, -1]] = _end_slope(width, chord), _end_slope(width[::-1], chord[::-1])
    excess = (slopes[:-1] + slopes[1:] - 2 * chord) / width
    return slopes[:-1], (chord - slopes[:-1]) / width - excess, excess / width, slopes[-1]


#: Each takes the widths and the chords' slopes. It gives the terms of first to third order in each
#: interval, and the slope at the last point. A step keeps a point's value up to the next point.
INTERPOLATIONS: dict[str, Callable[[Floats, Floats], tuple[Floats, Floats, Floats, float]]] = {
    "cubic": _cubic,
    "monotone": _monotone,
    "linear": lambda width, chord: (chord, 0 * chord, 0 * chord, chord[-1]),
    "step": lambda width, chord: (0 * chord, 0 * chord, 0 * chord, 0.0),
}


class Table:
    """A function in pieces, each a cubic.

    Between the points `at[k]` and `at[k + 1]` it is the sum over p of
    `coefficients[k + 1, p] * (x - at[k])**p`. The first and last rows are straight lines, measured
    from the first and last points. `beyond` those points it can "continue" along its tangents,
    "hold" its last values, or "refuse" to have any: it is NaN outside its `limits`.
    """

    def __init__(
        self,
        at: Sequence[float],
        values: Sequence[float],
        interpolation: str = "cubic",
        beyond: str = "continue",
    ) -> None:
        self.at, y = np.array(at, dtype=float), np.array(values, dtype=float)
        self.interpolation, self.beyond = interpolation, beyond
        width = np.diff(self.at)
        slope, second, third, last_slope = INTERPOLATIONS[interpolation](width, np.diff(y) / width)
        below, above = (0, 0) if beyond == "hold" else (slope[0], last_slope)
        inner = np.column_stack([y[:-1], slope, second, third])
        self.coefficients: Floats = np.vstack([[y[0], below, 0, 0], inner, [y[-1], above, 0, 0]])
        #: The point that each row is measured from.
        self.origins: Floats = np.append(self.at[0], self.at)
        slack = TABLE_ROUND_OFF * np.ptp(self.at) if beyond == "refuse" else np.inf
        self.limits: tuple[float, float] = self.at[0] - slack, self.at[-1] + slack

    def taylor(self, x: Any) -> Taylor:
        """Return the value and two derivatives at a number or an array."""
        piece = np.searchsorted(self.at, x, side="right")
        return in_pieces(x, self.coefficients[piece], self.origins[piece], *self.limits)

    def __call__(self, x: Any) -> Jet:
        """Return the value at a number, an array or a jet."""
        x = lift(x)
        return x.chain(*self.taylor(x.value))


def in_pieces(x: Any, coefficients: Floats, origin: Any, lowest: Any, highest: Any) -> Taylor:
    """Evaluate each point's own cubic, (..., 4), which has no value outside some limits."""
    t = np.where((x < lowest) | (x > highest), np.nan, x - origin)
    a, b, c, d = (coefficients[..., power] for power in range(4))
    cubic = d * t
    return a + t * (b + t * (c + cubic)), b + t * (2 * c + 3 * cubic), 2 * c + 6 * cubic
