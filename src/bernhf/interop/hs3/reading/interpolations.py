"""HistFactory's interpolations between a nominal value and those at -1 and +1, by ROOT's codes."""

from collections.abc import Iterable
from math import log
from typing import NamedTuple

from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.hs3.smooth_exponential import joining_polynomial
from bernhf.interop.roofit.special_functions import power_series, smooth_sign
from bernhf.interop.roofit.terms import Term, exp, maximum, term_of, where

LINEAR, EXPONENTIAL, PARABOLIC, SMOOTH, SMOOTH_EXPONENTIAL, SMOOTH_RATIO = 0, 1, 2, 4, 5, 6
#: The one that each of our modifiers has.
OURS = {"normsys": SMOOTH_EXPONENTIAL, "histosys": SMOOTH}
#: Version 0.3 states how shifts combine, and the curve inside and outside of +-1.
_BY_PARTS = {
    ("add", "poly1", None): LINEAR,
    ("add", "poly1", "poly1"): LINEAR,
    ("mult", "exp", None): EXPONENTIAL,
    ("mult", "exp", "exp"): EXPONENTIAL,
    ("add", "poly2", "poly1"): PARABOLIC,
    ("add", "poly6", "poly1"): SMOOTH,
    ("mult", "poly6", "exp"): SMOOTH_EXPONENTIAL,
    ("mult", "poly6", "poly1"): SMOOTH_RATIO,
}
#: ROOT's numbers, the names of version 0.2, and pyhf's names, which pyhs3 takes.
_FOR_BOTH: dict[int | str, int] = {0: LINEAR, 1: EXPONENTIAL, 2: PARABOLIC, 3: PARABOLIC}
_FOR_BOTH |= {5: SMOOTH_EXPONENTIAL, "code4": SMOOTH_EXPONENTIAL}
_FOR_BOTH |= {"lin": LINEAR, "log": EXPONENTIAL, "parabolic": PARABOLIC}
_FOR_BOTH |= {"code0": LINEAR, "code1": EXPONENTIAL}
_BY_NAME: dict[str, dict[int | str, int]] = {
    "normsys": _FOR_BOTH | {4: SMOOTH_EXPONENTIAL},  # ROOT's 4 means 5 for a normsys
    "histosys": _FOR_BOTH | {4: SMOOTH, "poly6": SMOOTH, "code4p": SMOOTH, 6: SMOOTH_RATIO},
}


def code_of(node: Node, kind: str) -> int:
    """Return the interpolation that a node states for a "normsys" or a "histosys"."""
    if isinstance(node.value, dict):
        outside = node["out"].text() if "out" in node else None
        code = _BY_PARTS.get((node["type"].text(), node["in"].text(), outside))
    else:
        code = _BY_NAME[kind].get(node.value) if isinstance(node.value, int | str) else None
    if code is None:
        node.refuse(f"bernhf does not know this interpolation for a {kind}")
    return code


class Variation(NamedTuple):
    """One systematic's effect on one value."""

    node: Node
    code: int
    pull: Term
    lo: float
    hi: float


def interpolated(nominal: float, variations: Iterable[Variation]) -> Term:
    """Return a value with its variations, each added or multiplied in turn, and never below 0."""
    value = term_of(nominal)
    for node, code, pull, lo, hi in variations:
        if lo == hi == nominal:
            continue
        if code in (LINEAR, PARABOLIC, SMOOTH):
            value = value + _shift(code, pull, lo - nominal, hi - nominal)
        elif not (nominal and lo / nominal > 0 and hi / nominal > 0):
            node.refuse("its interpolation multiplies, so its values must be above 0")
        else:
            value = value * _ratio(code, pull, lo / nominal, hi / nominal)
    return maximum(value, 0)


def _shift(code: int, pull: Term, down: float, up: float) -> Term:
    odd, even = (up - down) / 2, (up + down) / 2
    if code == PARABOLIC:
        return odd * pull + even * where(abs(pull) > 1, 2 * abs(pull) - 1, pull * pull)
    return odd * pull + even * (abs(pull) if code == LINEAR else pull * smooth_sign(pull))


def _ratio(code: int, pull: Term, lo: float, hi: float) -> Term:
    if code == SMOOTH_RATIO:
        return 1 + _shift(SMOOTH, pull, lo - 1, hi - 1)
    outside = exp(_shift(LINEAR, pull, log(lo), log(hi)))
    if code == EXPONENTIAL:
        return outside
    return where(abs(pull) < 1, power_series(joining_polynomial(lo, hi), pull), outside)
