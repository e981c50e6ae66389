"""What inference needs from a fit engine. All arrays follow the model's parameter order."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.linalg.arrowhead import Arrow
from bernhf.linalg.transform import Transform
from bernhf.model import Data, Model
from bernhf.model.data import take

#: An edge is held by the curvature of a logarithmic barrier, as if it had this many counts.
EDGE_COUNT = 1e-8


@dataclass(frozen=True)
class FitBatch:
    """A batch of minimisations.

    `start` and `fixed` are (batch, parameters), and a fixed parameter stays at its start. `data`
    has one dataset per problem, or one for all. `lower` and `upper` are (parameters,), may be
    infinite, and bind the free parameters alone. The rest are hints, which a backend may ignore:
    `warm` says that the starts are close to the minima, `explore` asks for a look for lower minima
    nearby, and `tolerance` is the distance to the minimum, in -ln L, that is close enough. `centre`
    is the free fit to the one dataset, if all minima are within a few errors of it.
    """

    data: Data
    start: Floats
    fixed: Bools
    lower: Floats
    upper: Floats
    warm: bool = False
    explore: bool = False
    tolerance: float = 1e-11
    centre: Floats | None = None

    def part(self, which: Any) -> "FitBatch":
        """Return some of the problems."""
        data = take(self.data, which)
        return replace(self, data=data, start=self.start[which], fixed=self.fixed[which])


class Minimum(NamedTuple):
    """Where one fit ended: one member of `Minima`."""

    values: Floats
    deviance: float
    converged: bool


class Minima(NamedTuple):
    """Where each fit of a batch ended.

    `values` is (batch, parameters). `deviance` is -2 ln L less `model.deviance_offset(data)`, which
    depends on the data alone: for a binned model it is measured against the saturated model,
    constraint terms included. `converged` is true only at a minimum inside the domain.
    Where it is false the first two mean nothing. `retried` marks fits whose first attempt failed.
    """

    values: Floats
    deviance: Floats
    converged: Bools
    retried: Bools

    @classmethod
    def unsolved(cls, start: Floats) -> "Minima":
        """Return a batch that is still at its starts, for a backend to fill in."""
        return cls(
            values=np.array(start, dtype=float),
            deviance=np.full(len(start), np.inf),
            converged=np.zeros(len(start), dtype=bool),
            retried=np.zeros(len(start), dtype=bool),
        )

    def update(self, which: Any, others: "Minima") -> None:
        """Overwrite some members with other fits, in place."""
        for whole, part in zip(self, others, strict=True):
            whole[which] = part

    def member(self, index: int) -> Minimum:
        """Return one fit of the batch."""
        deviance, converged = float(self.deviance[index]), bool(self.converged[index])
        return Minimum(self.values[index].copy(), deviance, converged)


class Curvature(NamedTuple):
    """Second derivatives of -ln L, as a batch of arrow matrices; `Arrow(dense)` is a plain one.

    Rows of fixed parameters may hold anything finite. If there is a `transform` T, the matrix is
    in coordinates u, and the global parameters are T u. With weighted events, the variance of the
    gradient is the matrix plus `excess`, which is over the global parameters.
    """

    matrix: Arrow
    transform: Transform | None = None
    excess: Floats | None = None


class Backend(Protocol):
    """A fit engine for one model."""

    model: Model
    #: Whether the fits of one batch may differ in the parameters of formula shapes.
    varies_shapes: bool

    def minimize(self, problems: FitBatch) -> Minima:
        """Solve a batch of problems."""

    def expected(self, values: Floats) -> Floats:
        """Return the expected counts, (batch, unmasked bins), at values, (batch, parameters)."""

    def curvature(
        self, values: Floats, data: Data, fixed: Bools, *, hold_edges: bool = False
    ) -> Curvature:
        """Return the curvature at values, (batch, parameters). `fixed` is (parameters,).

        With `hold_edges` it is all but infinite across any edge of the domain that a point lies
        on, which is an empty bin's yield or a polynomial at 0. Its inverse then holds those.
        """
