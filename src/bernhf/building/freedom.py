"""The lowest order at which a polynomial gives a frozen shape its freedom back.

One order for each frozen parameter is the least. That is too few where the parameters bend the
shape as no such polynomial can, as the exponent of a power law does over a decade. So the two are
compared by what matters: how much of a signal each can imitate.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from bernhf.arrays import Floats
from bernhf.shapes import bin_fractions

# The polynomial must leave a signal's error at no less than this share of the free shape's.
_ENOUGH = 0.98
# A floor above this would leave select-order's default ladder, which ends at 6, no step to test.
_HIGHEST = 5
# Without a signal, peaks this wide, as a share of the range, stand in for those that come later.
_PROBE_WIDTH = 0.05
_STEP = 1e-5  # relative, for central differences


def least_order(
    kind: str,
    values: Mapping[str, float],
    fitted: Sequence[str],
    *,
    edges: Floats,
    coordinate: Floats,
    others: Floats,
    total: float,
    signals: Sequence[Floats],
) -> int:
    """Return the order for a shape with a yield `total`, whose `fitted` parameters are frozen.

    `others` and `signals` are the expected counts of the other backgrounds and of each signal.
    `coordinate` is the polynomial's variable in each bin.
    """
    counts = total * bin_fractions(kind, values, edges)
    weights = np.maximum(counts + others, 1e-12 * total) ** -0.5
    slopes = [_derivative(kind, values, key, edges) for key in fitted]
    x = (edges[:-1] + edges[1:] - 2 * edges[0]) / (edges[-1] - edges[0]) - 1
    present = [signal for signal in signals if signal.any()]
    peaks = weights[:, None] * (np.column_stack(present) if present else _probes(x))
    free = _information(weights[:, None] * np.column_stack([counts, *slopes]), peaks)
    u = 2 * (coordinate - coordinate.min()) / (np.ptp(coordinate) or 1) - 1
    highest = max(len(fitted), min(_HIGHEST, len(x) // 2 - 1))
    for order in range(len(fitted), highest):
        basis = (weights * counts)[:, None] * np.polynomial.legendre.legvander(u, order)
        if (_ENOUGH**2 * _information(basis, peaks) <= free).all():
            return order
    return highest


def _derivative(kind: str, values: Mapping[str, float], key: str, edges: Floats) -> Floats:
    """Return the direction in which a parameter moves the bins, to any scale."""
    step = _STEP * max(abs(values[key]), 1 / np.ptp(edges))
    up, down = (bin_fractions(kind, {**values, key: values[key] + s}, edges) for s in (step, -step))
    return up - down


def _probes(x: Floats) -> Floats:
    """Return peaks, (bins, peaks), across the inner part of an axis that runs from -1 to 1."""
    return np.exp(-0.5 * ((x[:, None] - np.linspace(-0.6, 0.6, 5)) / (2 * _PROBE_WIDTH)) ** 2)


def _information(directions: Floats, signals: Floats) -> Floats:
    """Return 1 / variance for each signal: the square of what the directions cannot imitate."""
    span = np.linalg.qr(directions).Q
    return ((signals - span @ (span.T @ signals)) ** 2).sum(axis=0)
