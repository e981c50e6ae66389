"""Flat directions: combinations of parameters that no data could measure.

They are the null space of the Fisher information. A constrained parameter is measured by its
auxiliary datum, so only the free, unconstrained ones can be part of one.
"""

from dataclasses import dataclass

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.infer.minimization.fitter import Fitter
from bernhf.linalg.null_space import null_space
from bernhf.model import Data
from bernhf.model.sample_yields import turning_parameters


@dataclass(frozen=True)
class Flatness:
    """The parameters on each flat direction, one `anchor` per direction, and the rank.

    Holding the anchors removes the flat directions and changes nothing that can be measured.
    The rank counts the free, unconstrained parameters, less the flat directions.
    """

    directions: list[Ints]
    anchors: list[int]
    rank: int
    #: (directions, parameters), for the directions that involve a global parameter.
    vectors: Floats

    @classmethod
    def none(cls, size: int) -> "Flatness":
        """Return the answer for a model with nothing free."""
        return cls([], [], 0, np.empty((0, size)))

    def touches(self, index: int | np.intp) -> bool:
        """Say whether a parameter lies on a flat direction."""
        return any(index in direction for direction in self.directions)


def generic_point(fitter: Fitter, values: Floats) -> Floats:
    """Return a point near `values` at which no factor is 0 and no two are equal."""
    parameters = fitter.model.parameters
    jog = 0.1 + 0.2 * np.random.default_rng(0).random(len(values))
    polynomial = np.array(parameters.kinds) == "bernstein"
    moved = np.where(polynomial, parameters.start + jog, np.where(values == 0, jog, values))
    turning = turning_parameters(fitter.model)  # a factor has no slope at its turning point
    moved[turning] = np.minimum(values + jog * parameters.scale, fitter.upper)[turning]
    movable = parameters.linear | np.isin(np.arange(len(values)), turning)
    return np.where(fitter.fixed | ~movable, values, moved)


def flatness(fitter: Fitter, values: Floats, fitted: bool = False) -> Flatness:
    """Find the flat directions at a point. If it was `fitted`, the events may rule them out."""
    if fitted and fitter.data.events:
        found = _flatness(fitter, values, fitter.data)
        if not found.directions:
            return found
    return _flatness(fitter, values, None)


@np.errstate(all="ignore")
def _flatness(fitter: Fitter, values: Floats, seen: Data | None) -> Flatness:
    model = fitter.model
    free = ~fitter.fixed
    free[model.parameters.constrained] = False
    if not free.any():
        return Flatness.none(len(values))
    matrix, transform = model.information(values, fitter.fixed, seen)
    found, null = null_space(matrix, free, transform)
    rank = int(free.sum()) - len(found)
    return Flatness([members for members, _ in found], [a for _, a in found], rank, null)
