"""The `formula` shape: any expression in x, with knots that are found from the density itself.

The axis is cut into pieces until a polynomial through each piece's nodes describes the density
there. A narrow term of a sum could hide between the nodes, so each such term must be described
too. Its logarithm shows where it peaks from any distance.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.shapes.autodiff import Jet, lift, where
from bernhf.shapes.evaluation import evaluate_log, log_terms
from bernhf.shapes.expression import parse
from bernhf.shapes.quadrature import NODES
from bernhf.shapes.shape import Shape

#: A rule integrates twice the degree that it interpolates, so its error is about the square.
_INTERPOLATION_ERROR = 1e-6
#: ln of the share of the whole below which the error of a piece does not matter.
_NEGLIGIBLE = np.log(1e-18)
_PARTS = np.linspace(0, 1, 5)  # a piece is cut into four
_ROUNDS = 20  # which leave 1e-12 of the axis
_MOST_KNOTS = 400  # only round-off in the formula asks for more
#: The ends are evaluated this share of the axis inside it: x**p may have no value at 0.
_INSET = 1e-14

_NODES = np.polynomial.legendre.leggauss(NODES)[0]
_PROBES = (np.append(_NODES, [-1, 1]) + 1) / 2
_TO_LEGENDRE = np.linalg.inv(np.polynomial.legendre.legvander(_NODES, NODES - 1))
#: Takes the values at the probes to the interpolation's error at both ends, and its last term.
_ERRORS = np.block(
    [
        [np.polynomial.legendre.legvander([-1, 1], NODES - 1) @ _TO_LEGENDRE, -np.eye(2)],
        [_TO_LEGENDRE[-1:], np.zeros((1, 2))],
    ]
).T


def _refined(logs_at: Callable[[Floats, Ints], Floats], lo: float, hi: float, batch: int) -> Floats:
    """Return (batch, knots). `logs_at(x, members)` gives (terms, pieces, probes)."""
    marks = lo * (hi / lo) ** _PARTS if lo > 0 else lo + (hi - lo) * _PARTS
    cuts, owners = np.tile(marks, (batch, 1)), np.arange(batch)
    found, counts, largest = [], np.zeros(batch, dtype=np.intp), None
    for _ in range(_ROUNDS):
        found.append((owners, cuts[:, 1:-1]))
        counts += np.bincount(owners, minlength=batch) * (len(_PARTS) - 2)
        member = owners.repeat(len(_PARTS) - 1)
        left, width = cuts[:, :-1].ravel(), np.diff(cuts).ravel()
        logs = logs_at(left[:, None] + width[:, None] * _PROBES, member)
        top = logs.max(axis=2)
        error = np.abs(np.exp(logs - top[:, :, None]) @ _ERRORS).max(axis=2)
        if largest is None:
            largest = np.full((batch, len(logs)), -np.inf)
        np.fmax.at(largest, member, (logs[:, :, :NODES].max(axis=2) + np.log(width)).T)
        matters = top + np.log(error * width) > largest[member].T + _NEGLIGIBLE
        rough = (matters & (error > _INTERPOLATION_ERROR)).any(axis=0)
        rough &= counts[member] < _MOST_KNOTS
        if not rough.any():
            break
        cuts, owners = left[rough, None] + width[rough, None] * _PARTS, member[rough]
    owners = np.concatenate([own for own, _ in found])
    # Rows are padded with the end of the axis, so that a density that is negative there shows.
    knots = np.full((batch, counts.max() + 2), hi)
    knots[:, -1] = lo
    inner = np.vstack([inner for _, inner in found])[np.argsort(owners, kind="stable")]
    knots[np.arange(knots.shape[1]) < counts[:, None]] = inner.ravel()
    return knots


@lru_cache(maxsize=1024)
def free_form(text: str, variables: tuple[str, ...], lo: float, hi: float) -> Shape:
    """Return the shape of an expression on [lo, hi]. `variables` are its names for x."""
    expression = parse(text)
    inset = max(_INSET * (hi - lo), 2 * float(np.spacing(max(abs(lo), abs(hi)))))

    def named(x: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        x = lift(x)
        inside = Jet(np.clip(x.value, lo + inset, hi - inset), x.first, x.second)
        return arguments | dict.fromkeys(variables, inside)

    def log_density(x: Any, /, **arguments: Any) -> Jet:
        log = evaluate_log(expression, named(x, arguments))
        if not any(name in expression.names for name in variables):
            log = log + 0 * lift(x).value
        vanishes = log.value == -np.inf  # there the logarithm has no derivatives
        return where(vanishes, -np.inf, log) if vanishes.any() else log

    @np.errstate(all="ignore")
    def knots(start: float, end: float, /, **arguments: Any) -> list[Floats]:
        def logs_at(x: Floats, member: Ints) -> Floats:
            own = {k: v[member] if np.size(v) > 1 else v for k, v in arguments.items()}
            whole, *terms = log_terms(expression, named(x, own))
            varying = (term for term in terms if np.shape(term) == x.shape)
            return np.array([np.broadcast_to(whole, x.shape), *varying])

        return [_refined(logs_at, start, end, max(map(np.size, arguments.values()), default=1))]

    keys = tuple(name for name in expression.names if name not in variables)
    return Shape(keys=keys, log_density=log_density, knots=knots, free_form=True)
