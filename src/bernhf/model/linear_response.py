"""How yields and constraint terms respond to some parameters, for fits that solve for the rest."""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.model.binned.separable import SeparableCells
from bernhf.model.data import Data
from bernhf.model.model import Model


class ConstraintTerms(NamedTuple):
    """A `deviance`, (batch,), with its `gradient` and diagonal `curvature`, (batch, parameters)."""

    deviance: Floats
    gradient: Floats
    curvature: Floats

    def parabola(self, columns: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the deviance, with its gradient and Hessian by some parameters."""
        hessian = self.curvature[:, columns, None] * np.eye(len(columns))
        return self.deviance, self.gradient[:, columns], hessian


@np.errstate(all="ignore")
def constraint_terms(model: Model, points: Floats, data: Data, members: Bools) -> ConstraintTerms:
    """Return the constraint terms of some parameters alone."""
    constraints = model.likelihood.constraints
    aux = np.where(members[constraints.index], data.aux, constraints.expected(points))
    prepared = constraints.prepare(aux)
    return ConstraintTerms(
        2 * constraints.value(points, prepared),
        2 * constraints.gradient(points, prepared),
        2 * constraints.curvature(points, prepared) * members,
    )


@np.errstate(all="ignore")
def yields_and_slopes(model: Model, points: Floats, directions: Floats) -> tuple[Floats, Floats]:
    """Return the yields of a binned model, and their derivatives along some directions.

    `directions` is (directions, parameters). The results are (points, bins) and (points,
    directions, bins).
    """
    held = np.broadcast_to(~directions.any(axis=0), points.shape)
    likelihood = model.likelihood.specialised(points, held)
    observed = likelihood.observe(model.data._replace(counts=np.ones_like(model.data.counts)))
    yields = np.empty((len(points), model.layout.n_rows))
    slopes = np.empty((len(points), len(directions), model.layout.n_rows))
    size = model.batch_size(model.data)
    for piece in (slice(first, first + size) for first in range(0, len(points), size)):
        point = likelihood.at(points[piece], observed)
        yields[piece] = point.rates
        if len(directions):
            derivatives = likelihood.first_derivatives(point)
            jacobian = point.cells
            if not isinstance(likelihood.binned, SeparableCells):
                _, jacobian = likelihood.hessian(point, derivatives, observed, None)
            for k, direction in enumerate(directions):
                step = np.broadcast_to(direction, point.x.shape)
                slopes[piece, k] = likelihood.change(point, derivatives, jacobian, step)
    return yields, slopes
