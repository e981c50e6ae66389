"""The Newton backend behind the `Backend` protocol."""

from dataclasses import replace

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.feasible_start import into_domain
from bernhf.backends.newton.local_minima import lowest_dip
from bernhf.backends.newton.quasi_newton import QuasiNewton
from bernhf.backends.newton.solver import Solver
from bernhf.backends.newton.state import Box, some
from bernhf.backends.protocol import Curvature, FitBatch, Minima
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, PreparedData
from bernhf.model.polynomials import rebase

#: This power stands for infinity. Derivatives by 1/n lose their digits beyond it.
_HIGHEST_POWER = 1e6
#: A Hessian with fewer elements costs little more than a gradient.
_WORTH_SHARING = 900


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
        lower, upper, centre = problems.lower, problems.upper, problems.centre
        inverse = replace(
            problems,
            start=np.where(powers, 1 / problems.start, problems.start),
            centre=None if centre is None else np.where(powers, 1 / centre, centre),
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
        cheap_hessians = likelihood.linear or self.model.hessian_size < _WORTH_SHARING
        if problems.centre is None or cheap_hessians or likelihood.unbinned:
            minima = self._by_newton(likelihood, replace(problems, start=start))
        else:
            centre = rebase(problems.centre[None], transform, inverse=True)
            minima = self._near_centre(likelihood, replace(problems, start=start), centre)
        if transform is not None:
            values = np.where(problems.fixed, problems.start, rebase(minima.values, transform))
            minima = minima._replace(values=values)
        return minima

    def _by_newton(self, likelihood: Likelihood, problems: FitBatch) -> Minima:
        size, pieces = self.model.batch_size(problems.data), []
        for first in range(0, len(problems.start), size):
            data, start, fixed = take(
                (problems.data, problems.start, problems.fixed), slice(first, first + size)
            )
            pieces.append(_solve(likelihood, likelihood.observe(data), start, fixed, problems))
        return _joined(pieces)

    def _near_centre(self, likelihood: Likelihood, problems: FitBatch, centre: Floats) -> Minima:
        """Share the Hessian at the centre. Newton's method finishes what that leaves."""
        box, observed = Box(problems.lower, problems.upper), likelihood.observe(problems.data)
        always_fixed = np.logical_and.reduce(problems.fixed)
        shared = QuasiNewton(likelihood, box, observed, centre, always_fixed)
        size, pieces = self.model.batch_size(problems.data, hessians=False), []
        for first in range(0, len(problems.start), size):
            start, fixed = take((problems.start, problems.fixed), slice(first, first + size))
            pieces.append(shared.run(start, fixed, problems.tolerance))
            if problems.explore and likelihood.cells.has_systematics:
                lowest_dip(likelihood, box, problems.tolerance, observed, fixed, pieces[-1])
        minima = _joined(pieces)
        if some(left := ~minima.converged):
            rest = replace(problems, start=minima.values[left], fixed=problems.fixed[left])
            for whole, part in zip(minima, self._by_newton(likelihood, rest), strict=True):
                whole[left] = part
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


def _joined(pieces: list[Minima]) -> Minima:
    if len(pieces) == 1:
        return pieces[0]
    return Minima(*map(np.concatenate, zip(*pieces, strict=True)))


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
