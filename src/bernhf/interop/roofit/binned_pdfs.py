"""The pdfs that are constant in each bin: histograms, and those whose bins are functions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import isclose

import numpy as np

from bernhf.arrays import Floats
from bernhf.interop.roofit.components import Axis
from bernhf.interop.roofit.densities import Curve, Density, Steps
from bernhf.interop.roofit.functions import mapped_histogram, steps_of_histogram
from bernhf.interop.roofit.terms import Operand, Term, parts_of, table, term_of, total
from bernhf.interop.roofit.translator import Scope


def _axis(scope: Scope, member: str, edges: Floats) -> Axis:
    if len(edges) < 2 or not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        scope.component.refuse("its edges must be finite, and increase")
    return Axis(scope.axis(scope[member]).name, edges)


def _histogram(scope: Scope) -> Density:
    steps = steps_of_histogram(mapped_histogram(scope, "_pdfObsList"))
    if not (order := scope.component.number("_intOrder")):
        return steps
    # ROOT divides an interpolated histogram by the sum of its bins, and not by its integral. For
    # straight lines between the centres of equal bins, with level ends, the two are the same.
    (axis, *others), widths = steps.axes, np.diff(steps.axes[0].edges)
    is_equal = np.allclose(widths, widths[0], rtol=1e-9, atol=0)
    is_whole = np.allclose(axis.ends, scope.translator.axes[axis.name].ends, rtol=1e-9, atol=0)
    if (
        order != 1
        or others
        or not (is_equal and is_whole)
        or scope.component.number("_cdfBoundaries")
    ):
        cause = f"its interpolation of order {order:g} is not normalised, so bernhf cannot hold it"
        scope.component.refuse(cause, "It reads order 0, and order 1 on equal bins of one axis.")
    heights = [term_of(content).value for content in steps.contents]
    at = [axis.ends[0], *(axis.edges[:-1] + widths / 2), axis.ends[1]]
    x = scope.translator.observables[axis.name]
    value = table(x, at, [heights[0], *heights, heights[-1]], interpolation="linear")
    return Curve(value, term_of(sum(heights) * widths[0]))


def _parametric_histogram(scope: Scope) -> Steps:
    component = scope.component
    axis, contents = _axis(scope, "x", component.numbers("bins")), scope.terms("pars")
    if component.number("_hasMorphs", 0):
        component.refuse("it was saved with morphs", "Give them as shape lines of the card.")
    if len(contents) != len(axis.edges) - 1:
        component.refuse("it does not have one parameter for each bin")
    return Steps((axis,), list(contents))


def _parametric_histogram_2d(scope: Scope) -> Steps:
    x, y = (_axis(scope, name, scope.component.numbers(f"bins_{name}")) for name in "xy")
    if len(contents := scope.terms("pars")) != (len(x.edges) - 1) * (len(y.edges) - 1):
        scope.component.refuse("it does not have one parameter for each bin")
    return Steps((y, x), list(contents))


def is_sum_of(whole: Term, contents: Sequence[Operand]) -> bool:
    """Say whether a term is written as the sum of some others, in any order."""

    def counted(terms: Sequence[Term]) -> Counter[Term | float]:
        return Counter(term.value if term.is_number else term for term in terms)

    most = 100 * len(contents)  # a bin may be a sum itself
    ours, theirs = parts_of(total(contents), "+", most), parts_of(whole, "+", most)
    if ours is None or theirs is None:
        return False
    # Constant bins are added up at once, so only their sums can be compared.
    sums = (sum(term.value for term in terms if term.is_number) for terms in (ours, theirs))
    free = (counted([term for term in terms if not term.is_number]) for terms in (ours, theirs))
    return isclose(*sums, rel_tol=1e-12) and next(free) == next(free)


def _bins_of_shares(heights: list[Term], widths: list[float]) -> list[Operand] | None:
    """Return the bins, if each height is bin / width / the sum of bins, as in rhalphalib."""
    wholes = {height.operands[1] for height in heights if height.operation == "/"}
    if len(wholes) != 1 or any(height.operation != "/" for height in heights):
        return None
    bins: list[Operand] = []
    for height, width in zip(heights, widths, strict=False):
        density = height.operands[0]
        divisor = density.operands[1] if density.operation == "/" else term_of(1)
        if divisor.is_number and isclose(divisor.value, width, rel_tol=1e-12):
            bins.append(density.operands[0] if density.operation == "/" else density)
        else:
            bins.append(density * width)
    (whole,) = wholes
    if len(bins) < len(widths):  # the last bin is what the sum has besides
        parts = parts_of(whole, "+", 100 * len(widths)) or []
        bins.append(total(part for part in parts if all(part is not other for other in bins)))
    return bins if is_sum_of(whole, bins) else None


def _step_function(scope: Scope) -> Steps:
    """Each coefficient is a bin's density, but the last bin has whatever the others leave of 1."""
    axis = _axis(scope, "_x", scope.component.numbers("_limits"))
    widths, heights = np.diff(axis.edges).tolist(), scope.terms("_coefList")
    if len(heights) < len(widths) - 1:
        scope.component.refuse("it has too few coefficients for its bins")
    if bins := _bins_of_shares(heights[: len(widths)], widths):
        return Steps((axis,), bins)
    shares = [height * width for height, width in zip(heights, widths[:-1], strict=False)]
    return Steps((axis,), [*shares, 1 - total(shares)])


def _integrated(scope: Scope, pdf: str, axis: Axis) -> Density:
    density = scope.translator.density(scope.component.argument(pdf))
    if not isinstance(density, Curve):
        scope.component.refuse("bernhf integrates a single formula over its bins, and this is none")
    return replace(density, integrated=axis)


def _binned_shape(scope: Scope) -> Density:
    edges = scope.component.numbers("xArray")[: max(int(scope.component.number("xBins")), 0) + 1]
    return _integrated(scope, "mypdf", _axis(scope, "x", edges))


BINNED_PDFS: dict[str, Callable[[Scope], Density]] = {
    "RooHistPdf": _histogram,
    "RooParametricHist": _parametric_histogram,
    "RooParametricHist2D": _parametric_histogram_2d,
    "RooParametricStepFunction": _step_function,
    "RooParametricShapeBinPdf": _binned_shape,
    "RooBinSamplingPdf": lambda scope: _integrated(scope, "_pdf", scope.axis(scope["_observable"])),
}
