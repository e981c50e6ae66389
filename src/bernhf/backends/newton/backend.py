"""The Newton backend behind the `Backend` protocol.

Few fits bring a polynomial near 0, so each is first done without the rows that keep it positive. A
minimum at which no polynomial is negative is a minimum with them too. The other fits start again.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.feasible_start import into_domain
from bernhf.backends.newton.kinks import minimise
from bernhf.backends.newton.local_minima import lowest_dip
from bernhf.backends.newton.merged_events import merged_events
from bernhf.backends.newton.quasi_newton import QuasiNewton
from bernhf.backends.newton.settings import MERGED_EDM
from bernhf.backends.newton.solver import Abandon
from bernhf.backends.newton.state import Box, some
from bernhf.backends.protocol import EDGE_COUNT, Curvature, FitBatch, Minima
from bernhf.linalg.transform import Transform
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood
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
        """Solve a batch of problems."""
        if problems.data.events and not problems.warm:
            problems = self._warmed_up(problems)
        return self._with_inverse_powers(problems)

    def _warmed_up(self, problems: FitBatch) -> FitBatch:
        """Return the problems with starts from fits to merged events, if there are many events."""
        if (merged := merged_events(self.model, problems.data, problems.start)) is None:
            return problems
        rough = replace(problems, data=merged, tolerance=MERGED_EDM, explore=False, centre=None)
        minima = self._with_inverse_powers(rough)
        start = np.where(minima.converged[:, None], minima.values, problems.start)
        return replace(problems, start=start, warm=bool(minima.converged.all()))

    def _with_inverse_powers(self, problems: FitBatch) -> Minima:
        """Fit a tail's power n as 1/n, in which ln L is smooth up to the exponential tail."""
        if not (powers := self.model.likelihood.powers).any():
            return self._minimize(problems, inverse_powers=False)
        lower, upper, centre = problems.lower, problems.upper, problems.centre
        inverse = replace(
            problems,
            start=np.where(powers, 1 / problems.start, problems.start),
            centre=None if centre is None else np.where(powers, 1 / centre, centre),
            lower=np.where(powers, 1 / np.clip(_HIGHEST_POWER, lower, upper), lower),
            upper=np.where(powers, 1 / lower, upper),
        )
        minima = self._minimize(inverse, inverse_powers=True)
        values = np.where(powers, (1 / minima.values).clip(lower, upper), minima.values)
        return minima._replace(values=np.where(problems.fixed, problems.start, values))

    def _minimize(self, problems: FitBatch, inverse_powers: bool) -> Minima:
        loose = np.isinf(problems.lower) & np.isinf(problems.upper) & ~problems.fixed.any(axis=0)
        start = _within_bounds(problems.start, problems)
        lowest = np.minimum(start, problems.lower)
        likelihood, transform = self.model.variant(loose, lowest, inverse_powers)
        likelihood = likelihood.specialised(start, problems.fixed)
        minima = self._in_coordinates(likelihood, transform, replace(problems, start=start))
        polynomials = self.model.positive_polynomials
        if some(negative := polynomials.negative(minima.values)):
            again = problems.part(negative)
            start = _within_bounds(polynomials.well_inside(start[negative]), again)
            likelihood = likelihood.with_rows_for(polynomials.in_coordinates(transform))
            again = replace(again, start=start, warm=False, centre=None)
            minima.update(negative, self._in_coordinates(likelihood, transform, again))
        return minima

    def _in_coordinates(
        self, likelihood: Likelihood, transform: Transform | None, problems: FitBatch
    ) -> Minima:
        """Fit in the likelihood's coordinates u, given and returning the parameters x = T u."""
        polynomials = self.model.positive_polynomials

        def has_negative_polynomial(coordinates: Floats) -> Bools:
            return polynomials.negative(rebase(coordinates, transform))

        abandon = None
        if polynomials.size and not likelihood.polynomials:
            abandon = has_negative_polynomial
        rebased = replace(problems, start=rebase(problems.start, transform, inverse=True))
        cheap_hessians = likelihood.linear or self.model.hessian_size < _WORTH_SHARING
        if problems.centre is None or cheap_hessians or likelihood.unbinned:
            minima = self._by_newton(likelihood, rebased, abandon)
        else:
            centre = rebase(problems.centre[None], transform, inverse=True)
            minima = self._near_centre(likelihood, rebased, centre)
        if transform is not None:
            values = np.where(problems.fixed, problems.start, rebase(minima.values, transform))
            minima = minima._replace(values=values)
        return minima

    def _by_newton(
        self, likelihood: Likelihood, problems: FitBatch, abandon: Abandon | None = None
    ) -> Minima:
        """Solve a batch in pieces that fit the cache."""
        size = self.model.batch_size(problems.data)
        if len(problems.start) <= size:
            return _solve(likelihood, problems, abandon)
        pieces = (problems.part(slice(i, i + size)) for i in range(0, len(problems.start), size))
        return _joined([_solve(likelihood, piece, abandon) for piece in pieces])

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
            minima.update(left, self._by_newton(likelihood, rest))
        return minima

    @np.errstate(all="ignore")
    def expected(self, values: Floats) -> Floats:
        """Return the expected counts."""
        return self.model.likelihood.cells.at(values, values_only=True).rates

    @np.errstate(all="ignore")
    def curvature(
        self, values: Floats, data: Data, fixed: Bools, *, hold_edges: bool = False
    ) -> Curvature:
        """Return the exact Hessian."""
        likelihood, transform = self.model.variant(~fixed, values if hold_edges else None)
        if hold_edges and some(self.model.positive_polynomials.binds(values)):
            polynomials = self.model.positive_polynomials.in_coordinates(transform)
            likelihood = likelihood.with_rows_for(polynomials)
        values = rebase(values, transform, inverse=True)
        observed = likelihood.observe(data)
        point, counts = likelihood.at(values, observed), observed.counts
        if hold_edges and observed.lift is not None:
            rates = np.where(counts > 0, point.rates, np.maximum(point.rates, EDGE_COUNT))
            point, counts = point._replace(rates=rates), np.where(counts > 0, counts, EDGE_COUNT)
        count_ratio = counts / point.rates
        derivatives = likelihood.first_derivatives(point)
        matrix, _ = likelihood.hessian(point, derivatives, observed, count_ratio)
        return Curvature(matrix, transform, likelihood.excess_variance(point, data))


def _joined(pieces: list[Minima]) -> Minima:
    if len(pieces) == 1:
        return pieces[0]
    return Minima(*map(np.concatenate, zip(*pieces, strict=True)))


def _within_bounds(start: Floats, problems: FitBatch) -> Floats:
    inside = np.minimum(np.maximum(start, problems.lower), problems.upper)
    return np.where(problems.fixed, problems.start, inside)


def _solve(likelihood: Likelihood, problems: FitBatch, abandon: Abandon | None) -> Minima:
    box, tolerance = Box(problems.lower, problems.upper), problems.tolerance
    observed, start, fixed = likelihood.observe(problems.data), problems.start, problems.fixed
    run = partial(minimise, likelihood, box, tolerance, abandon=abandon)
    minima = run(observed, start, fixed, warm=problems.warm)
    if some(outside := np.isinf(minima.deviance)):
        seen, held = take(observed, outside), fixed[outside]
        x = into_domain(likelihood, box, seen, start[outside], held)
        minima.update(outside, run(seen, x, held, warm=False))
    if problems.explore and likelihood.cells.has_systematics:
        lowest_dip(likelihood, box, tolerance, observed, fixed, minima)
    return minima
