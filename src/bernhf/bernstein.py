"""The Bernstein basis, b_{k,m}(x) = C(m, k) x^k (1 - x)^(m - k), on one axis or two."""

from collections.abc import Sequence
from itertools import product
from math import comb

import numpy as np
from numpy.typing import ArrayLike

from bernhf.arrays import Floats


def basis(order: int, x: ArrayLike) -> Floats:
    """Return b_{k,order}(x) for x in [0, 1], with k along a new first axis."""
    x = np.asarray(x, dtype=float)
    out = np.empty((order + 1, *x.shape))
    out[0] = 1
    for k in range(1, order + 1):
        out[k] = out[k - 1] * x
    falling = np.ones_like(x)
    for k in range(order - 1, -1, -1):
        falling = falling * (1 - x)
        out[k] *= comb(order, k) * falling
    return out


def basis_at_centres(
    orders: Sequence[int], edges: Sequence[ArrayLike], domain: Sequence[Sequence[float]]
) -> Floats:
    """Return the tensor-product basis at the bin centres, as (coefficients, bins).

    The arguments have one entry per axis. Coefficients and bins are both flattened in C order.
    """
    out = np.ones((1, 1))
    for order, axis, (lo, hi) in zip(orders, edges, domain, strict=True):
        points = np.asarray(axis, dtype=float)
        centres = (points[:-1] + points[1:]) / 2
        on_axis = basis(order, (centres - lo) / (hi - lo))
        out = (out[:, None, :, None] * on_axis[:, None, :]).reshape(len(out) * len(on_axis), -1)
    return out


def basis_at_points(
    orders: Sequence[int], points: Sequence[Floats], domain: Sequence[Sequence[float]]
) -> Floats:
    """Return the tensor-product basis, (coefficients, ...), given each variable at the points."""
    out = np.ones((1, *np.shape(points[0])))
    for order, values, (lo, hi) in zip(orders, points, domain, strict=True):
        on_axis = basis(order, (values - lo) / (hi - lo))
        out = (out[:, None] * on_axis).reshape(len(out) * len(on_axis), *on_axis.shape[1:])
    return out


def coefficient_names(name: str, orders: Sequence[int], normalized: bool = False) -> list[str]:
    """Return `name[k]` or `name[i,j]` in C order. A normalized polynomial lacks the first."""
    indices = product(*(range(order + 1) for order in orders))
    return [f"{name}[{','.join(map(str, index))}]" for index in indices][int(normalized) :]


def elevation(orders: Sequence[int], higher: Sequence[int], normalized: bool = False) -> Floats:
    """Return the matrix that takes coefficients to those of the same curve at higher orders.

    It has one row per new coefficient. Elevation never changes the first coefficient, so the
    matrix of a normalized polynomial is the same one without its first row and column.
    """
    out = np.ones((1, 1))
    for m, n in zip(orders, higher, strict=True):
        step = [
            [comb(m, k) * comb(n - m, j - k) / comb(n, j) if j >= k else 0 for k in range(m + 1)]
            for j in range(n + 1)
        ]
        out = np.kron(out, step).astype(float)
    return out[1:, 1:] if normalized else out
