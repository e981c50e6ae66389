"""The `formula` shape: any expression in x, with knots that are found from the density itself.

The axis is cut into pieces until a polynomial through each piece's nodes describes the density
there. A narrow term of a sum could hide between the nodes, so each such term must be described
too. Its logarithm shows where it peaks from any distance.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.shapes.autodiff import Jet, lift, plain, where
from bernhf.shapes.direct_form import DirectForm
from bernhf.shapes.evaluation import evaluate_log, log_terms
from bernhf.shapes.expression import Expression
from bernhf.shapes.kinks import kinks
from bernhf.shapes.quadrature import NODES
from bernhf.shapes.quantities import Definitions, closed, direct_names, expression_of, reached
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
#: The probes at a piece's ends lie just inside it, and so on its own side of any step.
_ENDS = np.array([-1, 1]) * (1 - 1e-9)
_PROBES = (np.append(_NODES, _ENDS) + 1) / 2
_TO_LEGENDRE = np.linalg.inv(np.polynomial.legendre.legvander(_NODES, NODES - 1))
#: Takes the values at the probes to the interpolation's error at both ends, and its last term.
_ERRORS = np.block(
    [
        [np.polynomial.legendre.legvander(_ENDS, NODES - 1) @ _TO_LEGENDRE, -np.eye(2)],
        [_TO_LEGENDRE[-1:], np.zeros((1, 2))],
    ]
).T


def _refined(
    logs_at: Callable[[Floats, Ints], Floats], lo: float, hi: float, given: Floats
) -> Floats:
    """Return (batch, knots), with the `given` ones. `logs_at(x, members)` is (terms, *x.shape)."""
    batch = len(given)
    marks = lo * (hi / lo) ** _PARTS if lo > 0 else lo + (hi - lo) * _PARTS
    cuts, owners = np.sort(np.hstack([np.tile(marks, (batch, 1)), given])), np.arange(batch)
    rounds, counts, largest = [], np.zeros(batch, dtype=np.intp), None
    for _ in range(_ROUNDS):
        rounds.append((owners.repeat(cuts.shape[1] - 2), cuts[:, 1:-1].ravel()))
        counts += np.bincount(rounds[-1][0], minlength=batch)
        member = owners.repeat(cuts.shape[1] - 1)
        left, width = cuts[:, :-1].ravel(), np.diff(cuts).ravel()
        logs = logs_at(left[:, None] + width[:, None] * _PROBES, member)
        top = logs.max(axis=2)
        error = np.abs(np.exp(logs - top[:, :, None]) @ _ERRORS).max(axis=2)
        if largest is None:
            largest = np.full((batch, len(logs)), -np.inf)
        np.fmax.at(largest, member, (logs[:, :, :NODES].max(axis=2) + np.log(width)).T)
        matters = top + np.log(error * width) > largest[member].T + _NEGLIGIBLE
        rough = (matters & (error > _INTERPOLATION_ERROR)).any(axis=0)
        rough &= counts[member] < _MOST_KNOTS + given.shape[1]
        if not rough.any():
            break
        cuts, owners = left[rough, None] + width[rough, None] * _PARTS, member[rough]
    owners, inner = map(np.concatenate, zip(*rounds, strict=True))
    # Rows are padded with the end of the axis, so that a density that is negative there shows.
    knots = np.full((batch, counts.max() + 2), hi)
    knots[:, -1] = lo
    knots[np.arange(knots.shape[1]) < counts[:, None]] = inner[np.argsort(owners, kind="stable")]
    return knots


def free_form(
    text: str,
    variables: tuple[str, ...],
    lo: float,
    hi: float,
    definitions: Definitions | None = None,
) -> Shape:
    """Return the shape of an expression on [lo, hi]. `variables` are its names for x.

    The definitions that depend on x are part of the shape, and the others are among its keys.
    """
    in_x: dict[str, Any] = {}
    if definitions:
        for name in reached(direct_names({"expr": text}), definitions):
            if any(n in variables or n in in_x for n in direct_names(definitions.get(name))):
                in_x[name] = definitions[name]
    return _free_form(text, variables, lo, hi, json.dumps(in_x) if in_x else "")


@lru_cache(maxsize=1024)
def _free_form(text: str, variables: tuple[str, ...], lo: float, hi: float, in_x: str) -> Shape:
    expression = expression_of(closed({"expr": text}, json.loads(in_x) if in_x else None))
    parts = [expression, *(part for _, part in expression.definitions)]
    inset = max(_INSET * (hi - lo), 2 * float(np.spacing(max(abs(lo), abs(hi)))))

    def named(x: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        x = lift(x)
        inside = Jet(np.clip(x.value, lo + inset, hi - inset), x.first, x.second)
        return arguments | dict.fromkeys(variables, inside)

    def log_density(x: Any, /, **arguments: Any) -> Jet:
        log = evaluate_log(expression, named(x, arguments))
        if not any(name in expression.names for name in variables):
            log = log + 0 * plain(x)
        vanishes = log.value == -np.inf  # there the logarithm has no derivatives
        return where(vanishes, -np.inf, log) if vanishes.any() else log

    def narrow_terms(x: Floats, /, **arguments: Any) -> list[Floats]:
        terms = log_terms(expression, named(x, arguments))[1:]
        return [term for term in terms if np.shape(term)[-1:] == x.shape[-1:]]

    def places(**arguments: Any) -> Jet:
        return kinks(expression, lo, hi, arguments)

    @np.errstate(all="ignore")
    def knots(start: Any, end: Any, /, **arguments: Any) -> list[Floats]:
        def logs_at(x: Floats, member: Ints) -> Floats:
            rows = {k: v[member] if np.size(v) > 1 else v for k, v in arguments.items()}
            whole, *terms = log_terms(expression, named(x, rows))
            varying = (term for term in terms if np.shape(term) == x.shape)
            return np.array([np.broadcast_to(whole, x.shape), *varying])

        batch = max(map(np.size, arguments.values()), default=1)
        given = places(**arguments).value if direct.kinks_move else np.tile(fixed, (batch, 1))
        return [_refined(logs_at, lo, hi, given)]

    probe = np.linspace(lo, hi, 3)
    keys = tuple(name for name in expression.names if name not in variables)
    ones = dict.fromkeys(keys, np.float64(1))
    with np.errstate(all="ignore"):
        has_terms = bool(narrow_terms(probe, **ones))
        direct = DirectForm(expression, keys)
        fixed = (
            places(**ones).value[0] if direct.has_kinks and not direct.kinks_move else np.empty(0)
        )
    return Shape(
        keys=keys,
        log_density=log_density,
        knots=knots,
        density=lambda x, /, **arguments: direct(x.clip(lo + inset, hi - inset), arguments),
        fixed_kinks=tuple(fixed.tolist()),
        kinks=places if direct.kinks_move else None,
        log_terms=narrow_terms if has_terms else None,
        free_form=True,
        form=(_without_names(parts, keys), *dict(expression.definitions), variables, lo, hi),
    )


def _without_names(parts: list[Expression], keys: tuple[str, ...]) -> tuple[Any, ...]:
    """Return all steps, with each key's place among the keys for its name."""
    places = {key: place for place, key in enumerate(keys)}
    return tuple(
        (kind, places.get(operand, operand) if kind == "name" else operand)
        for part in parts
        for kind, operand in part.steps
    )
