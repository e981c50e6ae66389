"""Split a sample that has polynomials into pieces, one for each product of their terms.

A polynomial is a sum of terms, weight_k(bin) x coefficient_k. So the sample is a sum of pieces,
each holding nominal x weight and the coefficient as a normfactor. A function's
`products` split it in the same way.
"""

from collections.abc import Iterator, Mapping
from itertools import product

import numpy as np

from bernhf.arrays import Floats
from bernhf.bernstein import coefficient_names
from bernhf.compiler.naming import Json, Namer
from bernhf.spec import Workspace
from bernhf.spec.geometry import basis_in_bins

Term = tuple[str | None, Floats]  # a coefficient's name (None stands for 1), and its weights


def _terms(workspace: Workspace, channel: Json, sample: Json) -> Iterator[list[Term]]:
    """Yield the terms of each of a sample's polynomials that is switched on."""
    nominal = np.array(sample["data"], dtype=float)
    for modifier in sample["modifiers"]:
        if modifier["type"] != "bernstein":
            continue
        polynomial = workspace.polynomials[modifier["name"]]
        if polynomial.orders is None:
            continue
        basis = basis_in_bins(channel, modifier)
        names = coefficient_names(polynomial.name, polynomial.orders, polynomial.normalized)
        if polynomial.normalized:
            means = np.average(basis, axis=1, weights=nominal if nominal.sum() else None)
            centred = (basis - means[:, None])[1:]
            yield [(None, np.ones_like(nominal)), *zip(names, centred, strict=True)]
        else:
            yield list(zip(names, basis, strict=True))


def _on_piece(modifier: Json, weights: Floats, first: bool) -> Json:
    """Return the modifier that one of several pieces carries."""
    data = modifier["data"]
    match modifier["type"]:
        case "histosys":  # the interpolation is linear in nominal, hi and lo
            return modifier | {
                "data": {key: (weights * np.array(data[key])).tolist() for key in data}
            }
        case "staterror" if not first:  # pyhf adds the uncertainties in quadrature
            return modifier | {"data": [0] * len(data)}
    return modifier


def split_sample(
    workspace: Workspace,
    channel: Json,
    sample: Json,
    normfactors: Mapping[str, str],
    name_sample: Namer,
) -> list[Json]:
    """Return stock samples that add up to `sample`. `normfactors` names the coefficients."""
    stock = [m for m in sample["modifiers"] if m["type"] not in ("bernstein", "factor")]
    functions = sample.get("products", [([], 1.0)])
    if len(functions) == 1 and np.any(functions[0][1] != 1):
        # With two pieces, the per-bin uncertainties stay relative to the nominal yields.
        relative = any(modifier["type"] in ("staterror", "shapesys") for modifier in stock)
        functions = [*functions, ([], 0.0)] if relative else functions
    products = list(product(functions, product(*_terms(workspace, channel, sample))))
    pieces: list[Json] = []
    for (factor_names, size), terms in products:
        coefficients = [name for name, _ in terms if name is not None]
        names = [*factor_names, *coefficients]
        piece = {"name": sample["name"], "data": sample["data"], "modifiers": stock}
        if len(products) > 1 or np.any(size != 1):
            weights = size * np.prod([weight for _, weight in terms], axis=0)
            piece["data"] = (weights * np.array(sample["data"])).tolist()
            piece["modifiers"] = [_on_piece(modifier, weights, not pieces) for modifier in stock]
        if len(products) > 1 and (names or any(p["name"] == sample["name"] for p in pieces)):
            piece["name"] = name_sample("_".join([sample["name"], *names]), *names)
        stock_names = [*factor_names, *(normfactors[name] for name in coefficients)]
        factors = [{"name": name, "type": "normfactor", "data": None} for name in stock_names]
        pieces.append(piece | {"modifiers": [*piece["modifiers"], *factors]})
    return pieces
