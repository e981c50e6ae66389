"""Minima on kinks, where the gradient jumps and so never vanishes.

A template's floor makes a kink, and so do `abs`, `min` and `max`. Newton's method stalls on one,
and hands the fit over to a bundle method, which needs to know nothing of where the kinks are.

Each step that fails shows the slope on the far side of some kink. That slope is kept as a plane,
and -ln L is modelled as the highest of the planes plus the Hessian's quadratic. The minimum of the
model follows any number of kinks at once. Its dual is a small quadratic program for a mixture of
the slopes, and the fit has converged once that mixture all but vanishes, as a gradient would.

Bounds and the edges of the domain join the same program, as walls, when a step runs into them.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton import settings
from bernhf.backends.newton.line_search import round_off
from bernhf.backends.newton.solver import Abandon, Solver
from bernhf.backends.newton.state import Box
from bernhf.backends.protocol import Minima
from bernhf.linalg.arrowhead import factorise
from bernhf.linalg.quadratic_program import lowest_mixture
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, Point, PreparedData


class _Slope(NamedTuple):
    """-ln L and its gradient at a point that has been visited."""

    x: Floats
    value: float
    gradient: Floats


class _ModelStep(NamedTuple):
    """The step to the model's minimum, what it should `gain`, and the slopes' `mixture` there."""

    direction: Floats
    gain: float
    mixture: Floats


def minimise(
    likelihood: Likelihood,
    box: Box,
    tolerance: float,
    observed: PreparedData,
    start: Floats,
    fixed: Bools,
    *,
    warm: bool,
    abandon: Abandon | None = None,
) -> Minima:
    """Run Newton's method on a batch, and finish the fits that stall on a kink."""
    solver = Solver(likelihood, box, tolerance, observed, start, fixed, stop_on_kinks=True)
    minima = solver.run(warm, abandon=abandon)
    if not len(stalled := np.flatnonzero(solver.on_kink)):
        return minima
    for i in stalled:
        bundle = _Bundle(likelihood, box, take(observed, [i]), minima.values[i], fixed[i])
        minima.converged[i] = bundle.run(max(tolerance, settings.ROUGH_EDM))
        minima.values[i], minima.deviance[i] = bundle.point.x[0], 2 * bundle.point.value[0]
    if len(left := stalled[~minima.converged[stalled]]):
        seen = take(observed, left)
        solver = Solver(likelihood, box, tolerance, seen, minima.values[left], fixed[left])
        minima.update(left, solver.run(warm=True, abandon=abandon))
    return minima


class _Bundle:
    """One fit. Vectors are (parameters,), but the likelihood's own arrays keep their batch of 1."""

    def __init__(
        self, likelihood: Likelihood, box: Box, observed: PreparedData, x: Floats, fixed: Bools
    ) -> None:
        self._likelihood, self._box, self._observed, self._fixed = likelihood, box, observed, fixed
        self._slopes: list[_Slope] = []
        #: Whether each slope was in the last mixture, or is new.
        self._used: list[bool] = []
        self._edge_rows: list[int] = []
        self._bounded = np.zeros(len(x), dtype=bool)
        self._held = fixed
        self._move_to(likelihood.at(x[None], observed))
        self._factorise(self._here.gradient)

    def _slope_at(self, point: Point, derivatives: object) -> _Slope:
        ratio = self._observed.counts / point.rates
        gradient = self._likelihood.gradient(point, derivatives, self._observed, ratio)
        return _Slope(point.x[0], float(point.value[0]), gradient[0])

    def _add_slope(self, slope: _Slope) -> None:
        if len(self._slopes) > settings.SPARE_SLOPES + sum(self._used):
            kept = zip(self._slopes, self._used, strict=True)
            self._slopes = [one for one, used in kept if used or one is self._here]
            self._used = [True] * len(self._slopes)
        self._slopes.append(slope)
        self._used.append(True)

    def _move_to(self, point: Point) -> None:
        self.point, self._derivatives = point, self._likelihood.first_derivatives(point)
        self._here = self._slope_at(point, self._derivatives)
        self._add_slope(self._here)
        self._jacobian: object = None

    def _pressed(self, gradient: Floats) -> Bools:
        return self._fixed | self._box.pressed(self.point.x[0], gradient)

    def _factorise(self, gradient: Floats) -> None:
        """Take the Hessian here, damped until it is positive definite."""
        point, parameters = self.point, self._likelihood.parameters
        ratio = self._observed.counts / point.rates
        self._hessian, self._jacobian = self._likelihood.hessian(
            point, self._derivatives, self._observed, ratio
        )
        self._metric = np.maximum(np.abs(point.x) * parameters.linear, parameters.scale) ** -2.0
        self._held, self._damping, self._drift = self._pressed(gradient), settings.KINK_DAMPING, 0.0
        while self._damping < settings.MAX_KINK_DAMPING:
            ridge = self._damping * self._metric
            self._factor = factorise(self._hessian, held=self._held[None], ridge=ridge)
            if self._factor.ok[0]:
                break
            self._damping *= 10

    def _planes(self, slopes: list[_Slope]) -> tuple[Floats, Floats]:
        """Carry slopes here along the Hessian. Return them, and how far below -ln L each lies.

        A plane from afar is lowered, so that only those from close by can certify a minimum.
        """
        x, values, gradients = (np.array(part) for part in zip(*slopes, strict=True))
        away = x - self.point.x
        curved = self._hessian.times(away)
        squares = np.vecdot(away, curved)
        below = self.point.value - (values - np.vecdot(gradients, away) + squares / 2)
        distance = np.abs(squares) + np.vecdot(away * self._metric, away)
        return gradients - curved, np.maximum(np.abs(below), settings.KINK_LOCALITY * distance)

    def _walls(self) -> tuple[Floats, Floats]:
        """Return the outward normal of each wall that a step has met, and the room before it."""
        x, rates = self.point.x[0], self.point.rates
        normals, room = [np.empty((0, len(x)))], [np.empty(0)]
        for side, bound in zip((-1, 1), self._box, strict=True):
            which = np.flatnonzero(self._bounded & np.isfinite(bound))
            normals.append(side * (which[:, None] == np.arange(len(x))))
            room.append(side * (bound - x)[which])
        for row in self._edge_rows:
            unit = 1.0 * (np.arange(rates.shape[1]) == row)[None]
            normals.append(-self._likelihood.rate_gradient(self.point, self._derivatives, unit))
            room.append((1 - settings.YIELD_MARGIN) * rates[:, row] - settings.ROUGH_EDM)
        return np.vstack(normals), np.concatenate(room)

    def _model_step(self) -> _ModelStep:
        (planes, below), (normals, room) = self._planes(self._slopes), self._walls()
        vectors, costs = np.vstack([planes, normals]), np.append(below, room)
        solved = self._factor.solve_free(vectors, self._held[None])
        weights = lowest_mixture(vectors @ solved.T, costs, len(planes), np.array(self._used))
        self._used = (weights[: len(planes)] > 0).tolist()
        mixture, direction = weights @ vectors, -weights @ solved
        gain = float(weights @ costs - mixture @ direction / 2)
        return _ModelStep(direction, gain, mixture)

    def _add_wall(self, direction: Floats) -> bool:
        """Add the walls that a step would cross first, and say whether there were any."""
        aim, (lower, upper) = self.point.x[0] + direction, self._box
        if (crossed := ((aim < lower) | (aim > upper)) & ~self._bounded & ~self._held).any():
            self._bounded |= crossed
            return True
        if self._observed.lift is None:
            return False
        if self._jacobian is None and not self._likelihood.linear:
            self._jacobian = self._likelihood.hessian(
                self.point, self._derivatives, self._observed, None
            )[1]
        change = self._likelihood.change(
            self.point, self._derivatives, self._jacobian, direction[None]
        )
        fall = (-change / self.point.rates * (self._observed.counts == 0))[0]
        fall[self._edge_rows] = 0
        if crosses := bool(fall.max() > 1):
            self._edge_rows.append(int(fall.argmax()))
        return crosses

    def _follow(self, step: _ModelStep) -> bool:
        """Move along a step, or learn the slope that spoils it. Say whether either was possible."""
        start, fraction = self.point, 1.0
        ceiling = (start.value + round_off(start, self._observed))[0]
        for _ in range(settings.MAX_BACKTRACKS):
            x = self._box.moved(start.x, fraction * step.direction[None])
            trial = self._likelihood.at(x, self._observed)
            if trial.value[0] < ceiling - settings.SUFFICIENT_DECREASE * fraction * step.gain:
                self._drift += fraction * step.gain
                self._move_to(trial)
                return True
            if np.isfinite(trial.value[0]):
                slope = self._slope_at(trial, self._likelihood.first_derivatives(trial))
                plane, below = self._planes([slope])
                if (plane @ step.direction - below)[0] > -step.gain:
                    self._add_slope(slope)
                    return True
            fraction *= settings.BACKTRACK
        return False

    def run(self, tolerance: float) -> bool:
        """Descend, and say whether that ended at a minimum on a kink."""
        for _ in range(
            settings.MAX_STEPS + settings.KINK_STEPS_EACH * np.count_nonzero(~self._fixed)
        ):
            if not self._factor.ok[0]:
                return False
            step = self._model_step()
            if self._add_wall(step.direction):
                continue
            released = (self._held & ~self._pressed(step.mixture)).any()
            if released or self._drift > settings.KINK_REFRESH:
                self._factorise(step.mixture)
                continue
            on_kink = sum(self._used) > 1
            if step.gain < tolerance:
                return bool(on_kink or self._damping == settings.KINK_DAMPING)
            if not self._follow(step):
                return bool(on_kink and step.gain < settings.STALLED_EDM)
        return False
