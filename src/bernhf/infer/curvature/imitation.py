"""Whether the polynomials can imitate the signal, so that no result on it means anything.

A polynomial of high order can follow a wide peak almost exactly. A fit then trades the one for the
other, may put the peak anywhere, and still converges. The measure is the factor by which freeing
the coefficients widens the expected error on the signal's strength. Except in sparse tails it
depends on the shapes alone. With a Gaussian peak on a falling spectrum it is:

    width / range     order 3   order 5   order 8   order 8, mass and width free
    2%                1.1       1.2       1.3       1.5
    5%                1.4       1.7       2.3       4.4
    11%               2.6       4.4       18        128
"""

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.curvature.settings import CLEARLY_FOUND, MOST_INFLATION, RIDGE
from bernhf.infer.minimization.fitter import Fitter
from bernhf.linalg.arrowhead import factorise


@np.errstate(all="ignore")
def _errors(fitter: Fitter, values: Floats, strength: int) -> tuple[float, float]:
    """Return a strength's expected error with the polynomials free, and with them held."""
    point, fixed = values.copy(), fitter.fixed.copy()
    point[strength] = abs(point[strength]) or 1e-3  # at 0 the signal's shape would have no effect
    fixed[strength] = False
    matrix, _ = fitter.model.information(point, fixed)
    diagonal = matrix.diagonal()
    fixed |= ~(diagonal[0] > 0)
    coefficients = np.array(fitter.model.parameters.kinds) == "bernstein"
    unit = (np.arange(len(point)) == strength)[None].astype(float)
    variances = []
    for held in (fixed, fixed | coefficients):
        solver = factorise(matrix, held=held[None], ridge=RIDGE * diagonal)
        variances.append(float(solver.solve(unit)[0, strength]) if solver.ok[0] else np.nan)
    return float(np.sqrt(variances[0])), float(np.sqrt(variances[1]))


def _tested_strengths(fitter: Fitter) -> list[int]:
    """Return the POI if it is a strength, or else the strengths of the peaks that it shapes."""
    model = fitter.model
    if model.signal.strength is not None:
        return [model.signal.strength]
    shaped = {f.sample.index for f in model.formulas if model.poi_index() in f.indices}
    peaks = shaped & model.signal.with_other_signals
    return [
        index
        for index, strength in model.strengths.items()
        if any(sample.index in peaks for sample in strength.samples)
    ]


def _inflation(fitter: Fitter, values: Floats, strength: int) -> tuple[float, float]:
    """Return the factor by which the polynomials widen a strength's error, and that error.

    In an empty tail the error with the polynomials held is a small fraction of an event, which no
    Poisson count can give. So a large factor is measured again, with a signal that could be seen.
    """
    free, held = _errors(fitter, values, strength)
    if free > MOST_INFLATION * held and abs(values[strength]) < CLEARLY_FOUND * free:
        visible = values.copy()
        visible[strength] = CLEARLY_FOUND * free
        free, held = _errors(fitter, visible, strength)
    return free / held if held > 0 else np.nan, free


def error_inflation(fitter: Fitter, values: Floats, strength: int) -> float:
    """Return the factor by which the polynomials widen a strength's error, or NaN if it has none.

    A peak whose shape is free is taken as it was fitted. Unless the fit has clearly found it, the
    stated shape is tried too: the polynomial may have taken the peak, and left it a fluctuation.
    """
    inflation, error = _inflation(fitter, values, strength)
    if (shape := fitter.signal_shape()) and not values[strength] > CLEARLY_FOUND * error:
        stated = values.copy()
        stated[shape] = fitter.start[shape]
        return float(np.fmax(inflation, _inflation(fitter, stated, strength)[0]))
    return inflation


def imitated_signal(fitter: Fitter, values: Floats) -> tuple[str, ...]:
    """Return the failure of a fit, at `values`, whose polynomials can imitate the signal.

    It costs one matrix of second derivatives, and nothing in a model without a polynomial. A
    strength that is fixed, as it is while masks hide the signal, is not tested.
    """
    model = fitter.model
    coefficients = np.array(model.parameters.kinds) == "bernstein"
    if model.poi is None or not (coefficients & ~fitter.fixed).any():
        return ()
    free = [index for index in _tested_strengths(fitter) if not fitter.fixed[index]]
    # A shared mass is measured as long as one of its peaks is.
    inflations = {index: error_inflation(fitter, values, index) for index in free}
    if not inflations or not all(factor > MOST_INFLATION for factor in inflations.values()):
        return ()
    index = min(inflations, key=inflations.__getitem__)
    return (
        f"the polynomial can imitate the signal: it widens the error on "
        f"{model.parameters.names[index]} by a factor of {inflations[index]:,.0f}, so the fit "
        "cannot tell signal from background. The range is too narrow for a signal this wide: "
        "widen it, fix the signal's shape, or describe the background with fewer orders",
    )
