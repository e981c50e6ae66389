"""RooFit's and Combine's pdfs that are formulas in one observable.

Each becomes one of our named shapes where that is the same curve, and otherwise an expression.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bernhf.interop.roofit.densities import Curve, Density, Mixture, Part, Polynomial, Shape
from bernhf.interop.roofit.functions import polynomial_of
from bernhf.interop.roofit.special_functions import bernstein_series, chebychev_series, power_series
from bernhf.interop.roofit.terms import (
    Operand,
    Term,
    apply,
    at_point,
    erf,
    exp,
    log,
    maximum,
    minimum,
    term_of,
    total,
    where,
)
from bernhf.interop.roofit.tformula import parse_formula
from bernhf.interop.roofit.translator import Scope
from bernhf.spec.size_limits import MAX_ORDER

#: The mass and width of the Z boson that Combine's dimuon pdfs take by default.
_Z_MASS, _Z_WIDTH = 91.2, 2.5
#: Below this, (e^z - 1) / z is taken from its series, which is then exact to round-off.
_SMALL_EXPONENT = 1e-3

_TURN_ON = "(1 + erf((x - offset) / max(width, 0.01)))"
_ZZ = (
    "(1 + erf((m4l - a0) / a1)) * a3 / (1 + exp((m4l - a0) / a2)) + (1 + erf((m4l - a4) / a5))"
    " * (a7 / (1 + exp((m4l - a4) / a6)) + a9 / (1 + exp((m4l - a4) / a8)))"
)
#: The classes that need only their formula, in ROOT's syntax and the names of their members.
_FORMULAS = {
    "RooBifurGauss": "exp(-0.5 * ((x - mean) / (x < mean ? sigmaL : sigmaR))^2)",
    "RooBreitWigner": "1 / ((x - mean)^2 + 0.25 * width^2)",
    "RooLandau": "TMath::Landau(x, mean, sigma)",
    "RooGamma": "(x - mu)^(gamma - 1) * exp(-(x - mu) / beta)",
    "RooArgusBG": "m < m0 ? m * (1 - (m / m0)^2)^p * exp(c * (1 - (m / m0)^2)) : 0",
    "GaussExp": "exp((x - p0) / p1 < p2 ? -0.5 * ((x - p0) / p1)^2"
    " : p2 * (p2 / 2 - (x - p0) / p1))",
    "RooErfExpPdf": f"exp(c * x) * {_TURN_ON}",
    "RooErfPowPdf": f"(x / 13000)^c * {_TURN_ON}",
    "RooErfPow2Pdf": f"(x / 13000)^(-c0 - c1 * log(x / 13000)) * {_TURN_ON}",
    "RooErfPowExpPdf": f"(x / 13000)^(-c1 * log(x / 13000)) * exp(-c0 * x / 13000) * {_TURN_ON}",
    "RooGausExpPdf": "exp(c * x) + exp(-0.5 * ((x - mean) / max(sigma, 0.01))^2)",
    "RooPow2Pdf": "(x / 13000)^(-p0 - p1 * log(x / 13000))",
    "RooQCDPdf": "(1 - x / 13000)^p0 * (x / 13000)^(-p1 - p2 * log(x / 13000))",
    "RooUser1Pdf": "(1 - x / 500)^p0 * (x / 500)^(-p1)",
    "RooExpNPdf": "exp(c * x + n / x)",
    "RooExpTailPdf": "exp(-x / (s + a * x))",
    "Roo2ExpPdf": "exp(c0 * x) + min(max(frac, 0.), 1.) * exp(c1 * x)",
    "RooBWRunPdf": "x^2 / ((x^2 - mean^2)^2 + (x^2 * width / mean)^2)",
    "RooPowerExpPdf": "x^power * exp(c * x)",
    "RooFermi": "1 / (1 + exp((cutOff - x) / beta))",
    "RooRelBW": "x^(2 * n) / ((x^2 - mean^2)^2 + (x / mean)^(4 * n) * (mean * width)^2)",
    "RooLevelledExp": "exp(-abs(x - m) / (cos(theta) * sigma - sin(theta) * alpha"
    " + (sin(theta) * sigma + cos(theta) * alpha) * abs(x - m)))",
    "RooggZZPdf_v2": _ZZ,
    "RooqqZZPdf_v2": f"{_ZZ} + (1 + erf((m4l - a10) / a11)) * a13 / (1 + exp((m4l - a10) / a12))",
}


def _from_formula(text: str) -> Callable[[Scope], Curve]:
    return lambda scope: Curve(parse_formula(text, lambda member: scope[str(member)]))


def _is_plain(x: Term, *arguments: Term) -> bool:
    """Say whether x is the observable itself, and nothing else depends on it."""
    return x.operation == "axis" and not any(argument.axes for argument in arguments)


def _mean_of_exp(z: Term) -> Term:
    """Return (e^z - 1) / z, which is 1 at z = 0."""
    series = power_series([1, 1 / 2, 1 / 6, 1 / 24, 1 / 120], z)
    return where(abs(z) < _SMALL_EXPONENT, series, apply("expm1", z) / z)


def _uniform(scope: Scope) -> Curve:
    if len(observables := scope.terms("x")) != 1:
        scope.component.refuse("it must have one observable")
    lo, hi = scope.axis(observables[0]).ends
    return Curve(term_of(1), term_of(hi - lo), Shape("uniform", {}))


def _gaussian(scope: Scope) -> Curve:
    x, mean, sigma = scope["x"], scope["mean"], scope["sigma"]
    x, mean = (mean, x) if mean.axes and not x.axes else (x, mean)
    value = exp(-0.5 * ((x - mean) / sigma) ** 2)
    if not _is_plain(x, mean, sigma):
        return Curve(value)
    below, above = (erf((end - mean) / (math.sqrt(2) * sigma)) for end in scope.axis(x).ends)
    shape = Shape("gaussian", {"mean": mean, "sigma": sigma if sigma.value > 0 else abs(sigma)})
    return Curve(value, math.sqrt(math.pi / 2) * sigma * (above - below), shape)


def _exponential(scope: Scope, x: Term, slope: Term) -> Curve:
    if not _is_plain(x, slope):
        return Curve(exp(slope * x))
    lo, hi = scope.axis(x).ends
    integral = (hi - lo) * exp(slope * lo) * _mean_of_exp(slope * (hi - lo))
    return Curve(exp(slope * x), integral, Shape("exponential", {"slope": slope}))


def _roo_exponential(scope: Scope) -> Curve:
    slope = scope["c"]
    negated = scope.component.number("_negateCoefficient", 0)
    return _exponential(scope, scope["x"], -slope if negated else slope)


def _power_law(scope: Scope, x: Term, exponent: Term, origin: Operand = 0) -> Curve:
    origin = term_of(origin)
    if not _is_plain(x, exponent, origin) or scope.axis(x).ends[0] <= origin.value:
        return Curve((x - origin) ** exponent)
    lo, hi = (end - origin for end in scope.axis(x).ends)
    integral = lo ** (exponent + 1) * log(hi / lo) * _mean_of_exp((exponent + 1) * log(hi / lo))
    is_named = origin.is_number and not origin.value
    shape = Shape("power_law", {"exponent": exponent}) if is_named else None
    return Curve((x - origin) ** exponent, integral, shape)


def _power(exponent: str) -> Callable[[Scope], Curve]:
    return lambda scope: _power_law(scope, scope["x"], scope[exponent])


def _power_sum(scope: Scope) -> Curve:
    x, coefficients, exponents = scope["_x"], scope.terms("_coefList"), scope.terms("_expList")
    if len(coefficients) != len(exponents):
        scope.component.refuse("its coefficients do not match its exponents")
    return Curve(total(c * x**power for c, power in zip(coefficients, exponents, strict=True)))


def _roo_power(scope: Scope) -> Curve:
    """Combine's `RooPower` is x^c. ROOT 6.28 and 6.30 gave that name to their `RooPowerSum`."""
    return _power("c")(scope) if scope.component.optional("c") else _power_sum(scope)


def _voigtian(scope: Scope) -> Curve:
    arguments = {key: scope[key] for key in ("mean", "sigma", "width")}
    if scope.component.number("_doFast", 0):
        scope.component.refuse("with doFast it is an approximation, which bernhf does not have")
    if not _is_plain(scope["x"], *arguments.values()):
        scope.component.refuse("bernhf's Voigtian is in the observable itself, and this is not")
    return Curve(None, shape=Shape("voigtian", arguments))


Tail = tuple[Term, Term] | None


def _crystal_ball(
    scope: Scope, x: Term, mean: Term, sigmas: tuple[Term, Term], tails: tuple[Tail, Tail]
) -> Curve:
    """Return a Gaussian with a width, and perhaps a power-law tail (alpha, n), on each side."""
    # Only the size of alpha counts here.
    lo, hi = (tail and (tail[0] if tail[0].value > 0 else -tail[0], tail[1]) for tail in tails)

    def side(t: Term, tail: Tail) -> Term:
        if not tail:
            return exp(-0.5 * t**2)
        alpha, n = tail
        beyond = maximum(t - alpha, 0)
        return exp(-0.5 * minimum(t, alpha) ** 2) * (1 + beyond * alpha / n) ** -n

    def area(t: Term, tail: Tail) -> Term:
        if not tail:
            return math.sqrt(math.pi / 2) * erf(t / math.sqrt(2))
        alpha, n = tail
        reach = log(1 + maximum(t - alpha, 0) * alpha / n)
        beyond = exp(-0.5 * alpha**2) * n / alpha * reach * _mean_of_exp((1 - n) * reach)
        return area(minimum(t, alpha), None) + beyond

    def from_mean(end: float) -> Term:
        below = -sigmas[0] * area((mean - end) / sigmas[0], lo)
        return where(mean > end, below, sigmas[1] * area((end - mean) / sigmas[1], hi))

    value = where(x < mean, side((mean - x) / sigmas[0], lo), side((x - mean) / sigmas[1], hi))
    if not _is_plain(x, mean, *sigmas, *(lo or ()), *(hi or ())):
        return Curve(value)
    start, end = map(from_mean, scope.axis(x).ends)
    shape, core = None, {"mean": mean, "sigma": sigmas[0]}
    if sigmas[0] is sigmas[1] and lo and hi:
        keys = {"alpha_lo": lo[0], "n_lo": lo[1], "alpha_hi": hi[0], "n_hi": hi[1]}
        shape = Shape("crystal_ball", core | keys)
    elif sigmas[0] is sigmas[1] and lo:
        shape = Shape("crystal_ball_lo", core | {"alpha": lo[0], "n": lo[1]})
    return Curve(value, end - start, shape)


def _one_tail(alpha: Term, n: Term) -> tuple[Tail, Tail]:
    """A single tail is below the peak, unless its alpha is negative."""
    return (None, (alpha, n)) if alpha.value < 0 else ((alpha, n), None)


def _cb_shape(scope: Scope) -> Curve:
    sigma, tails = scope["sigma"], _one_tail(scope["alpha"], scope["n"])
    return _crystal_ball(scope, scope["m"], scope["m0"], (sigma, sigma), tails)


def _roo_crystal_ball(scope: Scope) -> Curve:
    lower = scope["alphaL_"], scope["nL_"]
    has_two = scope.component.optional("alphaR_")
    tails = (lower, (scope["alphaR_"], scope["nR_"])) if has_two else _one_tail(*lower)
    sigmas = scope["sigmaL_"], scope["sigmaR_"]
    return _crystal_ball(scope, scope["x_"], scope["x0_"], sigmas, tails)


def _double_crystal_ball(scope: Scope) -> Curve:
    x, sigma = scope.get("x", 0) - scope.get("xp", 0), scope["width"]
    tails = (scope["alpha1"], scope["n1"]), (scope["alpha2"], scope["n2"])
    return _crystal_ball(scope, x, scope["mean"], (sigma, sigma), tails)


def _lognormal(scope: Scope) -> Curve:
    x, centre, width = scope["x"], scope["m0"], scope["k"]
    if not scope.component.number("_useStandardParametrization", 0):
        centre, width = log(centre), log(width)
    return Curve(exp(-0.5 * ((log(x) - centre) / width) ** 2) / x)


def _johnson(scope: Scope) -> Curve:
    x = scope["_mass"]
    z = (x - scope["_mu"]) / scope["_lambda"]
    root = (1 + z * z) ** 0.5
    arsinh = where(z < 0, -log(root - z), log(root + z))
    value = exp(-0.5 * (scope["_gamma"] + scope["_delta"] * arsinh) ** 2) / root
    threshold = scope.component.number("_massThreshold", -math.inf)
    is_cut = x.operation != "axis" or threshold > scope.axis(x).ends[0]
    return Curve(where(x < threshold, 0, value) if is_cut and threshold > -1e100 else value)


def _novosibirsk(scope: Scope) -> Curve:
    t, tail = (scope["x"] - scope["peak"]) / scope["width"], scope["tail"]
    fwhm = 2 * math.sqrt(math.log(4))
    spread = (2 / fwhm * log(tail * fwhm / 2 + (1 + (tail * fwhm / 2) ** 2) ** 0.5)) ** 2
    skewed = exp(-0.5 * log(1 - t * tail) ** 2 / spread - 0.5 * spread)
    # ROOT's own thresholds: a Gaussian for a tiny tail, and nothing beyond the curve's end.
    return Curve(where(abs(tail) < 1e-7, exp(-0.5 * t**2), where(1 - t * tail < 1e-7, 0, skewed)))


def _coefficients(scope: Scope, member: str) -> list[Term]:
    if len(scope.component.arguments(member)) > MAX_ORDER + 1:
        scope.component.refuse(f"its order is over the limit of {MAX_ORDER}")
    return scope.terms(member)


def _unit(scope: Scope, x: Term) -> Term:
    """Return the observable, scaled to run from 0 to 1."""
    if scope.component.text("_refRangeName"):
        scope.component.refuse("it is defined on a named range, which bernhf does not read")
    lo, hi = scope.axis(x).ends
    return (x - lo) / (hi - lo)


def _with_integral(scope: Scope, x: Term, value: Term, order: int) -> Curve:
    """Return a polynomial with its integral, from a Gauss-Legendre rule that is exact for it."""
    if x.operation != "axis":
        return Curve(value)
    (lo, hi), (nodes, weights) = scope.axis(x).ends, np.polynomial.legendre.leggauss(order // 2 + 1)
    points = zip((lo + (hi - lo) * (nodes + 1) / 2).tolist(), weights.tolist(), strict=True)
    return Curve(value, (hi - lo) / 2 * total(w * at_point(value, node) for node, w in points))


def _polynomial(scope: Scope) -> Curve:
    lowest, count = scope.component.number("_lowestOrder"), len(_coefficients(scope, "_coefList"))
    if not 0 <= lowest <= MAX_ORDER:
        scope.component.refuse(f"its lowest order must be from 0 to {MAX_ORDER}")
    value = polynomial_of(scope) + (1 if lowest else 0)
    return _with_integral(scope, scope["_x"], value, int(lowest) + count)


def _chebychev(x: str, coefficients: str) -> Callable[[Scope], Curve]:
    def curve(scope: Scope) -> Curve:
        series = [term_of(1), *_coefficients(scope, coefficients)]
        value = chebychev_series(series, 2 * _unit(scope, scope[x]) - 1)
        return _with_integral(scope, scope[x], value, len(series))

    return curve


def _bernstein(scope: Scope, coefficients: list[Term]) -> Curve:
    if not coefficients:
        scope.component.refuse("it has no coefficients")
    x = scope["_x"]
    value = bernstein_series(coefficients, _unit(scope, x))
    if not _is_plain(x, *coefficients):
        return Curve(value)
    integral = float(np.ptp(scope.axis(x).ends)) / len(coefficients) * total(coefficients)
    return Curve(value, integral, polynomial=Polynomial(scope.component.name, coefficients))


def _fast_bernstein(scope: Scope) -> Curve:
    """The first coefficient is 1, and the order in the class's name says how many others count."""
    order, coefficients = scope.component.kind[len("RooBernsteinFast<") : -1], [term_of(1)]
    coefficients += _coefficients(scope, "_coefList")
    if not order.isdigit() or len(order) > 2 or int(order) >= len(coefficients):
        scope.component.refuse("it has fewer coefficients than its order")
    return _bernstein(scope, coefficients[: int(order) + 1])


def _step_bernstein(scope: Scope) -> Curve:
    u, step = _unit(scope, scope["_x"]), scope["_stepThresh"]
    series = bernstein_series(_coefficients(scope, "_coefList"), (u - step) / (1 - step))
    return Curve(where(u < step, 0, series))


def _exponential_polynomial(scope: Scope) -> Curve:
    if scope.component.optional("x"):  # Combine's class of this name, and not ROOT's
        return Curve(exp(power_series([0, *_coefficients(scope, "coefs")], scope["x"])))
    return Curve(exp(polynomial_of(scope)))


def _modified_z(scope: Scope) -> Curve:
    x, mass, power = scope["x"], scope.get("m", _Z_MASS), scope.get("c", 2)
    falling = exp(scope["a"] * x + scope.get("b", 0) * x * x)
    value = falling / ((x * x - mass * mass) ** power + (scope.get("w", _Z_WIDTH) * mass) ** power)
    if not (coefficients := _coefficients(scope, "bernCoef")):
        return Curve(value)
    series = [-total(coefficients), *((len(coefficients) + 1) * c for c in coefficients[::-1])]
    return Curve(value * (1 + bernstein_series(series, _unit(scope, x))))


def _shifted_power(scope: Scope) -> Curve:
    origin = scope.get("m", _Z_MASS) if scope.component.number("offset") else 0
    return _power_law(scope, scope["x"], scope["a1"], origin)


def _sum_of_two(scope: Scope, first: Curve, second: Curve) -> Mixture:
    parts = [Part("1", scope["f"], first), Part("2", 1 - scope["f"], second)]
    return Mixture(parts, always_normalised=True)


def _of_unit_area(curve: Curve) -> Curve:
    """Combine's dimuon pdfs divide themselves by their integrals."""
    if curve.value is None or curve.integral is None:
        return curve
    return replace(curve, value=curve.value / curve.integral, integral=term_of(1))


CURVES: dict[str, Callable[[Scope], Density]] = {
    **{kind: _from_formula(text) for kind, text in _FORMULAS.items()},
    "RooUniform": _uniform,
    "RooGaussian": _gaussian,
    "RooVoigtian": _voigtian,
    "RooCBShape": _cb_shape,
    "RooCrystalBall": _roo_crystal_ball,
    **dict.fromkeys(
        ("RooDoubleCB", "RooDoubleCBFast", "RooDoubleCrystalBall"), _double_crystal_ball
    ),
    "RooLognormal": _lognormal,
    "RooJohnson": _johnson,
    "RooNovosibirsk": _novosibirsk,
    "RooExponential": _roo_exponential,
    "RooPower": _roo_power,
    "RooPowerSum": _power_sum,
    "RooPowerLaw": _power("power"),
    "RooPowerFunction": _power("r"),
    "RooPowPdf": _power("p0"),
    "RooPolynomial": _polynomial,
    "RooChebychev": _chebychev("_x", "_coefList"),
    "RooChebyshevPDF": _chebychev("x", "coefs"),
    "RooBernstein": lambda scope: _bernstein(scope, _coefficients(scope, "_coefList")),
    "RooBernsteinFast": _fast_bernstein,
    "RooStepBernstein": _step_bernstein,
    **dict.fromkeys(("RooExpPoly", "RooLegacyExpPoly"), _exponential_polynomial),
    "RooModZPdf": _modified_z,
    "RooExpPdf": lambda scope: _of_unit_area(_exponential(scope, scope["x"], scope["a1"])),
    "RooPowerLawPdf": lambda scope: _of_unit_area(_shifted_power(scope)),
    "RooSumTwoExpPdf": lambda scope: _sum_of_two(
        scope, *(_exponential(scope, scope["x"], scope[slope]) for slope in ("a1", "a2"))
    ),
    "RooSumTwoPowerLawPdf": lambda scope: _sum_of_two(
        scope, _shifted_power(scope), _power("a2")(scope)
    ),
}
