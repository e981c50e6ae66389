"""RooFit's and Combine's functions, as terms."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from bernhf.errors import InputError
from bernhf.interop.roofit.components import Axis, Component, Histogram
from bernhf.interop.roofit.densities import Steps
from bernhf.interop.roofit.special_functions import power_series, smooth_sign
from bernhf.interop.roofit.terms import (
    Operand,
    Term,
    exp,
    log,
    product,
    table,
    term_of,
    total,
    where,
)
from bernhf.interop.roofit.tformula import parse_formula
from bernhf.interop.roofit.translator import Scope, Translator

_SPLINES = {"CSPLINE": "cubic", "LINEAR": "linear"}


def formula_of(scope: Scope, term_for: Callable[[Component], Term]) -> Term:
    """Return the formula of a `RooFormulaVar` or `RooGenericPdf`. Unused arguments are not read."""
    component = scope.component
    arguments = component.arguments("_actualVars")
    known: dict[int | str, Component] = dict(enumerate(arguments))
    known |= {argument.name: argument for argument in arguments}
    return parse_formula(
        component.text("_formExpr"),
        lambda key: term_for(known[key]) if key in known else None,
        truncate=bool(component.number("truncates", 1)),
    )


def _product(scope: Scope) -> Term:
    if scope.component.arguments("_compCSet"):
        scope.component.refuse("one of its factors is a category")
    return product(scope.terms("_compRSet"))


def _recursive_fraction(scope: Scope) -> Term:
    fractions = scope.terms("_list")
    return product([*fractions[:1], *(1 - fraction for fraction in fractions[1:])])


def polynomial_of(scope: Scope) -> Term:
    """Return the sum of a `RooPolyVar` or `RooPolynomial`, from its lowest order up."""
    x = scope["_x"]
    return x ** scope.component.number("_lowestOrder") * power_series(scope.terms("_coefList"), x)


def weighted_sum(scope: Scope) -> Term:
    """Return a `RooRealSumPdf` or `RooRealSumFunc`. A last coefficient may be left to make up 1."""
    functions, coefficients = scope.terms("_funcList"), scope.terms("_coefList")
    if len(coefficients) == len(functions) - 1:
        coefficients.append(1 - total(coefficients))
    if len(coefficients) != len(functions):
        scope.component.refuse("its coefficients do not match its functions")
    value = total(c * function for c, function in zip(coefficients, functions, strict=True))
    return where(value < 0, 0, value) if scope.component.number("_doFloor", 0) else value


def _spline(scope: Scope) -> Term:
    component = scope.component
    at, values, kind = component.numbers("x_"), component.numbers("y_"), component.text("type_")
    if kind not in _SPLINES:
        component.refuse(f"bernhf has the splines {' and '.join(_SPLINES)}, and no {kind!r}")
    is_finite = np.isfinite(at).all() and np.isfinite(values).all()
    if not (is_finite and len(at) == len(values) > 1 and (np.diff(at) > 0).all()):
        component.refuse("needs two or more finite points, in increasing order")
    of = scope["xvar_"]
    if not of.axes and not at[0] <= of.value <= at[-1]:
        name = component.argument("xvar_").name
        cause = f"reaches from {at[0]:g} to {at[-1]:g}, and has no value at {name} = {of.value:g}"
        component.refuse(cause)
    if (values == values[0]).all():
        return term_of(values[0])
    return table(of, at, values, **({"interpolation": "linear"} if kind == "LINEAR" else {}))


def _asymmetric_log(theta: Term, log_lo: Term | float, log_hi: Term | float) -> Term:
    """Return the logarithm of a factor that is lo at theta = -1 and hi at 1, as Combine has it."""
    return theta * ((log_hi - log_lo) + smooth_sign(2 * theta) * (log_hi + log_lo)) / 2


def _process_normalization(scope: Scope) -> Term:
    component = scope.component
    thetas, slopes = scope.terms("thetaList_"), component.numbers("logKappa_").tolist()
    asymmetric, ends = scope.terms("asymmThetaList_"), component.numbers("logAsymmKappa_")
    if len(thetas) != len(slopes) or 2 * len(asymmetric) != ends.size:
        component.refuse("its factors do not match its parameters")
    logs = [theta * slope for theta, slope in zip(thetas, slopes, strict=True)]
    pairs = zip(asymmetric, ends.reshape(-1, 2).tolist(), strict=True)
    logs += [_asymmetric_log(theta, lo, hi) for theta, (lo, hi) in pairs]
    others = scope.terms("otherFactorList_")
    return product([component.number("nominalValue_"), exp(total(logs)), *others])


def steps_of_histogram(histogram: Histogram) -> Steps:
    """Return a histogram as a pdf, which RooFit does not let go below 0."""
    contents, clipped = histogram.counts.clip(0).tolist(), bool((histogram.counts < 0).any())
    return Steps(histogram.observables, contents, is_histogram=True, clipped=clipped)


def mapped_histogram(scope: Scope, observables: str) -> Histogram:
    """Return the bins of a `RooHistPdf` or `RooHistFunc`, on the model's observables."""
    component = scope.component
    histogram, inner = component.histogram("_dataHist"), component.arguments("_histObsList")
    outer = [scope.axis(x).name for x in scope.terms(observables)]
    names = dict(zip((variable.name for variable in inner), outer, strict=False))
    if len(inner) != len(outer) or set(names) != {axis.name for axis in histogram.observables}:
        component.refuse("its observables are not those of its histogram")
    axes = tuple(Axis(names[axis.name], axis.edges) for axis in histogram.observables)
    return Histogram(axes, histogram.counts, histogram.variances)


def step_function(translator: Translator, axes: tuple[Axis, ...], heights: list[Operand]) -> Term:
    """Return the function of one observable that has a height in each bin, and is 0 outside."""
    if len(axes) != 1:
        raise InputError("it has several observables, and bernhf's formulas have one")
    (axis,) = axes
    x, edges = translator.observables[axis.name], axis.edges.tolist()
    lo, hi = translator.axes[axis.name].ends
    if lo < edges[0]:
        edges, heights = [lo, *edges], [0, *heights]
    if hi > edges[-1]:
        edges, heights = [*edges, hi], [*heights, 0]
    terms = list(map(term_of, heights))
    if all(term.is_number for term in terms):
        return table(x, edges, [term.value for term in (*terms, terms[-1])], interpolation="step")
    bins = zip(pairwise(edges), terms, strict=True)
    return total(height * (1 - (x < left)) * (x < right) for (left, right), height in bins)


def _histogram_function(scope: Scope) -> Term:
    if scope.component.number("_intOrder"):
        scope.component.refuse("it interpolates its histogram, and bernhf reads order 0 alone")
    histogram = mapped_histogram(scope, "_depList")
    return step_function(scope.translator, histogram.observables, histogram.counts.tolist())


FUNCTIONS: dict[str, Callable[[Scope], Term]] = {
    "RooConstVar": lambda scope: term_of(scope.component.number("_value")),
    "RooFormulaVar": lambda scope: formula_of(scope, scope.translator.term),
    "RooAddition": lambda scope: total(scope.terms("_set")),
    "RooProduct": _product,
    "RooCheapProduct": lambda scope: product(
        [scope.component.number("offset_"), *scope.terms("terms_")]
    ),
    "RooRatio": lambda scope: scope["_numerator"] / scope["_denominator"],
    "RooLinearVar": lambda scope: scope["_offset"] + scope["_var"] * scope["_slope"],
    "RooPolyVar": polynomial_of,
    "RooRecursiveFraction": _recursive_fraction,
    "RooRealSumFunc": weighted_sum,
    "RooHistFunc": _histogram_function,
    "RooSpline1D": _spline,
    "AsymPow": lambda scope: exp(
        _asymmetric_log(scope["theta_"], log(scope["kappaLow_"]), log(scope["kappaHigh_"]))
    ),
    "ProcessNormalization": _process_normalization,
}
