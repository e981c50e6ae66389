"""The Newton backend behind the `Backend` protocol."""

from dataclasses import replace

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.feasible_start import into_domain
from bernhf.backends.newton.local_minima import lowest_dip
from bernhf.backends.newton.solver import Solver
from bernhf.backends.newton.state import Box, some
from bernhf.backends.protocol import Curvature, FitBatch, Minima
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, PreparedData
from bernhf.model.polynomials import rebase

#: This power stands for infinity. Derivatives by 1/n lose their digits beyond it.
_HIGHEST_POWER = 1e6


class NewtonBackend:
    """Fits a `Model` by its own arithmetic."""

    varies_shapes = True

    def __init__(self, model: Model) -> None:
        self.model = model

    @np.errstate(all="ignore")
    def minimize(self, problems: FitBatch) -> Minima:
        """Solve a batch of problems.

        A tail's power n is fitted as 1/n, in which ln L is smooth up to the exponential tail.
        """
        if not (powers := self.model.likelihood.powers).any():
            return self._in_pieces(problems, inverse_powers=False)
        lower, upper = problems.lower, problems.upper
        inverse = replace(
            problems,
            start=np.where(powers, 1 / problems.start, problems.start),
            lower=np.where(powers, 1 / np.clip(_HIGHEST_POWER, lower, upper), lower),
            upper=np.where(powers, 1 / lower, upper),
        )
        minima = self._in_pieces(inverse, inverse_powers=True)
        values = np.where(powers, (1 / minima.values).clip(lower, upper), minima.values)
        return minima._replace(values=np.where(problems.fixed, problems.start, values))

    def _in_pieces(self, problems: FitBatch, inverse_powers: bool) -> Minima:
        """Solve a batch in pieces that fit the cache."""
        loose = np.isinf(problems.lower) & np.isinf(problems.upper) & ~problems.fixed.any(axis=0)
        inside = np.minimum(np.maximum(problems.start, problems.lower), problems.upper)
        start = np.where(problems.fixed, problems.start, inside)
        lowest = np.minimum(start, problems.lower)
        likelihood, transform = self.model.variant(loose, lowest, inverse_powers)
        start = rebase(start, transform, inverse=True)
        likelihood = likelihood.specialised(start, problems.fixed)
        size, pieces = self.model.batch_size(problems.data), []
        for first in range(0, len(start), size):
            which = slice(first, first + size)
            observed = likelihood.observe(take(problems.data, which))
            fixed = problems.fixed[which]
            pieces.append(_solve(likelihood, observed, start[which], fixed, problems))
        minima = pieces[0]
        if len(pieces) > 1:
            minima = Minima(*map(np.concatenate, zip(*pieces, strict=True)))
        if transform is not None:
            values = np.where(problems.fixed, problems.start, rebase(minima.values, transform))
            minima = minima._replace(values=values)
        return minima

    @np.errstate(all="ignore")
    def expected(self, values: Floats) -> Floats:
        """Return the expected counts."""
        return self.model.likelihood.cells.at(values).rates

    @np.errstate(all="ignore")
    def curvature(self, values: Floats, data: Data, fixed: Bools) -> Curvature:
        """Return the exact Hessian."""
        likelihood, transform = self.model.variant(~fixed)
        values = rebase(values, transform, inverse=True)
        observed = likelihood.observe(data)
        point = likelihood.at(values, observed)
        count_ratio = observed.counts / point.rates
        derivatives = likelihood.first_derivatives(point)
        matrix, _ = likelihood.hessian(point, derivatives, observed, count_ratio)
        return Curvature(matrix, transform, likelihood.excess_variance(point, data))


def _solve(
    likelihood: Likelihood, observed: PreparedData, start: Floats, fixed: Bools, problems: FitBatch
) -> Minima:
    box, tolerance = Box(problems.lower, problems.upper), problems.tolerance
    minima = Solver(likelihood, box, tolerance, observed, start, fixed).run(problems.warm)
    if some(outside := np.isinf(minima.deviance)):
        seen, held = take(observed, outside), fixed[outside]
        x = into_domain(likelihood, box, seen, start[outside], held)
        found = Solver(likelihood, box, tolerance, seen, x, held).run(warm=False)
        for whole, part in zip(minima, found, strict=True):
            whole[outside] = part
    if problems.explore and likelihood.cells.has_systematics:
        lowest_dip(likelihood, box, tolerance, observed, fixed, minima)
    return minima
