"""The pdfs that are made of other pdfs or of functions: sums, products, choices and formulas."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.interop.roofit.components import Component
from bernhf.interop.roofit.densities import Choice, Curve, Density, Mixture, Part, Steps
from bernhf.interop.roofit.functions import formula_of, step_function, weighted_sum
from bernhf.interop.roofit.terms import Term, parts_of, product, term_of, total, upwards
from bernhf.interop.roofit.translator import Scope, Translator

#: A product of more factors than this is not looked into.
_MOST_FACTORS = 1000


def as_curve(translator: Translator, density: Density, *, normalised: bool = False) -> Term:
    """Return a density as one expression. A sum needs closed forms for its parts' integrals."""
    if isinstance(density, Mixture):
        curves = (as_curve(translator, part.density, normalised=True) for part in density.parts)
        return total(part.weight * curve for part, curve in zip(density.parts, curves, strict=True))
    if isinstance(density, Steps):
        axis = density.axes[0]
        if normalised and not np.allclose(axis.ends, translator.axes[axis.name].ends):
            raise InputError("it adds a histogram whose range is not that of the data")
        bins = zip(density.contents, np.diff(axis.edges).tolist(), strict=False)
        heights = [content / width for content, width in bins]
        return step_function(translator, density.axes, heights) / (
            total(density.contents) if normalised else 1
        )
    if isinstance(density, Choice) or density.value is None or density.integrated:
        cause = "it builds on a RooMultiPdf, a Voigtian or a pdf that is integrated over bins"
        raise InputError(f"{cause}, which bernhf holds only alone or in a sum")
    if not normalised:
        return density.value
    if density.integral is None:
        cause = "it builds on a sum of pdfs, one of which has no closed form for its integral"
        raise InputError(Problem("", cause, "Write it as a sum of products."))
    return density.value / density.integral


def _unnormalised(translator: Translator, density: Density) -> Term:
    """Return a factor of a `RooProdPdf` as Combine has it.

    It evaluates the factors with no observables to normalise over. A sum then weighs the bare
    values of its parts, so its coefficients are no longer fractions.
    """
    if not isinstance(density, Mixture) or density.always_normalised:
        return as_curve(translator, density)
    for part in density.parts:
        inner = part.density
        if isinstance(inner, Curve) and inner.integral is None and not inner.has_roofits_scale:
            cause = f"Combine does not normalise {part.name!r} here, and its own scale is not known"
            raise InputError(Problem("", cause, "Write it as a sum of products."))
    return total(part.weight * _unnormalised(translator, part.density) for part in density.parts)


def _factor(scope: Scope, pdf: Component) -> Term:
    return as_curve(scope.translator, scope.translator.density(pdf))


def expected_events(translator: Translator, pdf: Component) -> Term | None:
    """Return the number of events that a pdf expects, or None if it is not extended."""
    if pdf.identity not in translator.expected:
        translator.expected[pdf.identity] = _expected_events(translator, pdf)
    return translator.expected[pdf.identity]


def _expected_events(translator: Translator, pdf: Component) -> Term | None:
    with translator.inside(pdf) as scope:
        if pdf.kind == "RooExtendPdf":
            if pdf.text("_rangeName"):
                pdf.refuse(
                    "its number of events is that in a named range, which bernhf does not read"
                )
            return scope["_n"] * (expected_events(translator, pdf.argument("_pdf")) or 1)
        if pdf.kind == "RooAddPdf":
            numbers = _numbers(scope)
            return None if numbers is None else total(numbers)
        if pdf.kind == "RooProdPdf":
            factors = (expected_events(translator, factor) for factor in pdf.arguments("_pdfList"))
            return next(filter(None, factors), None)
        if pdf.kind == "RooBinSamplingPdf":
            return expected_events(translator, pdf.argument("_pdf"))
        if pdf.kind == "RooRealSumPdf" and pdf.number("_extended", 0):
            pdf.refuse(
                "it expects its own integral as its number of events, which bernhf cannot hold"
            )
    return None


def _numbers(scope: Scope) -> list[Term] | None:
    """Return the events of each pdf of a sum, or None if its coefficients are fractions."""
    pdfs, coefficients = scope.component.arguments("_pdfList"), scope.terms("_coefList")
    if len(coefficients) == len(pdfs):
        return None if scope.component.number("_recursive", 0) else coefficients
    if len(coefficients) == len(pdfs) - 1 and (
        coefficients or not scope.component.number("_allExtendable", 0)
    ):
        return None
    numbers = [expected_events(scope.translator, pdf) for pdf in pdfs]
    if coefficients or None in numbers:
        scope.component.refuse("its coefficients do not match its pdfs")
    return list(filter(None, numbers))


def _sum(scope: Scope) -> Density:
    component = scope.component
    pdfs, shares = component.arguments("_pdfList"), scope.terms("_coefList")
    if not pdfs:
        component.refuse("it has no pdfs")
    if component.text("_refCoefRangeName"):
        component.refuse("its coefficients are those of a named range, which bernhf does not read")
    if (numbers := _numbers(scope)) is not None:
        whole = total(numbers)
        shares = [number / whole for number in numbers]
    elif len(shares) < len(pdfs):
        shares.append(1 - total(shares))
    if any(share.axes for share in shares):
        component.refuse("its coefficients depend on the observable")
    densities = list(map(scope.translator.density, pdfs))
    parts = list(map(Part, (pdf.name for pdf in pdfs), shares, densities))
    is_normalised = bool(component.number("normalises", 0) or component.arguments("_refCoefNorm"))
    return densities[0] if len(pdfs) == 1 else Mixture(parts, is_normalised)


def _product(scope: Scope) -> Density:
    component = scope.component
    pdfs = component.arguments("_pdfList")
    if component.number("_cutOff", 0):
        component.refuse("it has a cut-off, which bernhf cannot hold")
    densities = list(map(scope.translator.density, pdfs))
    if len(densities) == 1:
        return densities[0]
    factors = [_unnormalised(scope.translator, density) for density in densities]
    for pdf, factor in zip(pdfs, factors, strict=True):
        if not factor.axes and not factor.is_number:
            remedy = "A constraint belongs in a param line, or in aux_distributions."
            component.refuse(f"its factor {pdf.name!r} does not depend on the observable", remedy)
    curve = Curve(product(factors))
    for i, density in enumerate(densities):
        if isinstance(density, Curve) and density.polynomial and not density.polynomial.rest:
            other = densities[1 - i] if len(densities) == 2 else None
            rest = (
                other
                if isinstance(other, Curve)
                else Curve(product(factors[:i] + factors[i + 1 :]))
            )
            return replace(curve, polynomial=density.polynomial._replace(rest=rest))
    return curve


def _generic(scope: Scope) -> Curve:
    """A pdf among the arguments must be a factor of the whole, so that its norm does not matter."""
    stand_ins: dict[Term, str] = {}

    def term_for(argument: Component) -> Term:
        if not argument.is_pdf:
            return scope.translator.term(argument)
        stand_ins[term := replace(_factor(scope, argument))] = argument.name
        return term

    value = formula_of(scope, term_for)
    for factor in (parts_of(value, "*", _MOST_FACTORS) or [value]) if stand_ins else ():
        if factor not in stand_ins and (inner := stand_ins.keys() & set(upwards(factor))):
            cause = (
                f"the pdf {stand_ins[inner.pop()]!r} in its formula is not a factor of the whole"
            )
            scope.component.refuse(cause, "Use a RooAddPdf or a RooProdPdf.")
    return Curve(value, has_roofits_scale=not stand_ins)


def _choice(scope: Scope) -> Choice:
    """Combine adds `cFactor` times a pdf's entry in `corr`, its number of variables, to -ln L."""
    component, index = scope.component, scope.component.argument("x")
    pdfs, counts, state = component.arguments("c"), scope.terms("corr"), index.variable()
    if len(counts) != len(pdfs) or not 0 <= state.value < len(pdfs):
        component.refuse("its index or its corrections do not match its pdfs")
    penalty = 2 * term_of(component.number("cFactor", 0.5))
    parts = [
        Part(pdf.name, penalty * count, scope.translator.density(pdf))
        for pdf, count in zip(pdfs, counts, strict=True)
    ]
    return Choice(parts, index.name, int(state.value))


COMPOSITE_PDFS: dict[str, Callable[[Scope], Density]] = {
    "RooAddPdf": _sum,
    "RooProdPdf": _product,
    "RooEffProd": lambda scope: Curve(
        _factor(scope, scope.component.argument("_pdf")) * scope["_eff"]
    ),
    "RooExtendPdf": lambda scope: scope.translator.density(scope.component.argument("_pdf")),
    "RooGenericPdf": _generic,
    "RooWrapperPdf": lambda scope: Curve(scope["_func"]),
    "RooRealSumPdf": lambda scope: Curve(weighted_sum(scope)),
    "RooMultiPdf": _choice,
}
