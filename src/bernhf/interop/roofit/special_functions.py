"""Curves that several of RooFit's classes share, as terms."""

from collections.abc import Sequence
from math import comb

from bernhf.interop.roofit.terms import Operand, Term, exp, log, sqrt, term_of, total, where

#: The Landau density is defined by the rational approximations of Koelbig and Schorr, Comput. Phys.
#: Commun. 31 (1984) 97. These are their numerators and denominators, from the lowest power up.
_LANDAU = (
    (
        (0.4259894875, -0.1249762550, 0.03984243700, -0.006298287635, 0.001511162253),
        (1.0, -0.3388260629, 0.09594393323, -0.01608042283, 0.003778942063),
    ),
    (
        (0.1788541609, 0.1173957403, 0.01488850518, -0.001394989411, 0.0001283617211),
        (1.0, 0.7428795082, 0.3153932961, 0.06694219548, 0.008790609714),
    ),
    (
        (0.1788544503, 0.09359161662, 0.006325387654, 0.00006611667319, -0.000002031049101),
        (1.0, 0.6097809921, 0.2560616665, 0.04746722384, 0.006957301675),
    ),
    (
        (0.9874054407, 118.6723273, 849.2794360, -743.7792444, 427.0262186),
        (1.0, 106.8615961, 337.6496214, 2016.712389, 1597.063511),
    ),
    (
        (1.003675074, 167.5702434, 4789.711289, 21217.86767, -22324.94910),
        (1.0, 156.9424537, 3745.310488, 9834.698876, 66924.28357),
    ),
    (
        (1.000827619, 664.9143136, 62972.92665, 475554.6998, -5743609.109),
        (1.0, 651.4101098, 56974.73333, 165917.4725, -2815759.939),
    ),
)
_LANDAU_LOW_TAIL = (1.0, 0.04166666667, -0.01996527778, 0.02709538966)
_LANDAU_HIGH_TAIL = (1.0, -1.845568670, -4.284640743)
#: Where each piece ends.
_LANDAU_ENDS = (-5.5, -1, 1, 5, 12, 50, 300)


def power_series(coefficients: Sequence[Operand], x: Term) -> Term:
    """Return c0 + c1 x + c2 x^2 + ..."""
    value = term_of(coefficients[-1] if coefficients else 0)
    for coefficient in reversed(coefficients[:-1]):
        value = coefficient + x * value
    return value


def bernstein_series(coefficients: Sequence[Operand], u: Term) -> Term:
    """Return a polynomial in the Bernstein basis on [0, 1]."""
    order, rest = len(coefficients) - 1, 1 - u
    return total(
        comb(order, k) * term_of(c) * u**k * rest ** (order - k) for k, c in enumerate(coefficients)
    )


def chebychev_series(coefficients: Sequence[Operand], u: Term) -> Term:
    """Return c0 T0(u) + c1 T1(u) + ..., on [-1, 1]."""
    basis = [term_of(1), u]
    while len(basis) < len(coefficients):
        basis.append(2 * u * basis[-1] - basis[-2])
    return total(c * polynomial for c, polynomial in zip(coefficients, basis, strict=False))


def smooth_sign(u: Term) -> Term:
    """Return the sign of u, with the step between -1 and 1 made smooth to the second derivative."""
    return where(abs(u) < 1, u * power_series([15, -10, 3], u * u) / 8, where(u < 0, -1, 1))


def landau(v: Term) -> Term:
    """Return the standard Landau density."""

    def ratio(piece: int, x: Term) -> Term:
        above, below = _LANDAU[piece]
        return power_series(above, x) / power_series(below, x)

    rising, inverse, far = exp(v + 1), 1 / v, 1 / (v - v * log(v) / (v + 1))
    pieces = [
        0.3989422803 * exp(-1 / rising) / sqrt(rising) * power_series(_LANDAU_LOW_TAIL, rising),
        exp(-1 / rising) / sqrt(rising) * ratio(0, v),
        ratio(1, v),
        ratio(2, v),
        *(inverse**2 * ratio(piece, inverse) for piece in (3, 4, 5)),
    ]
    value = far**2 * power_series(_LANDAU_HIGH_TAIL, far)
    for end, piece in zip(_LANDAU_ENDS[::-1], pieces[::-1], strict=True):
        value = where(v < end, piece, value)
    return value
