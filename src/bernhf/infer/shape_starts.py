"""Other starts for a model in which a polynomial and a free shape can stand in for each other."""

from collections.abc import Iterator

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.model import Model
from bernhf.model.arrow import HUGE, Factorisation

_STEPS = (0.5, 1.3, 4.0)  # of a shape parameter, in units of its scale
_TILTS = (4.0, 1.5)  # of a polynomial: ln of the ratio of its ends


@np.errstate(all="ignore")
def other_starts(
    model: Model, origin: Floats, fixed: Bools, shapes: list[int], thorough: bool
) -> tuple[Floats, Bools]:
    """Return (starts x batch, parameters), and which parameters lead in each.

    Either one shape parameter is moved, or the polynomials are tilted. A first fit should hold the
    leaders, so that the others follow them along the valley.
    """
    steps = _STEPS[: 3 if thorough and len(shapes) > 1 else 2]
    pairs = [
        *_moved(model, origin, fixed, shapes, steps),
        *_tilted(model, origin, _TILTS[: 1 + thorough]),
    ]
    leaders = np.array([led for _, led in pairs]).repeat(len(origin), axis=0)
    return np.vstack([start for start, _ in pairs]), leaders


def _moved(
    model: Model, origin: Floats, fixed: Bools, shapes: list[int], steps: tuple[float, ...]
) -> Iterator[tuple[Floats, Bools]]:
    matrix, _ = model.information(origin[0], fixed)
    factor = Factorisation(matrix.plus_diagonal(1e-11 * matrix.diagonal() + 1e-30 + HUGE * fixed))
    for leader in shapes:
        led = np.arange(len(fixed)) == leader
        column = factor.solve(1.0 * led[None])[0] * model.parameters.shapes
        follow = np.nan_to_num(column / column[leader]) if factor.ok[0] else led
        for step in (*steps, *np.negative(steps)):
            yield origin + step * model.parameters.scale[leader] * follow, led


def _tilted(
    model: Model, origin: Floats, tilts: tuple[float, ...]
) -> Iterator[tuple[Floats, Bools]]:
    ramp = np.zeros(origin.shape[1])
    for factor in model.factors:
        if "shape" in factor.sample.spec and factor.mean is None:
            ramp[factor.coefficients] = np.linspace(0, 1, len(ramp[factor.coefficients]))
    if ramp.any():
        for tilt in (*tilts, *np.negative(tilts)):
            yield np.where(ramp > 0, np.abs(origin) * np.exp(tilt * ramp), origin), ramp > 0
