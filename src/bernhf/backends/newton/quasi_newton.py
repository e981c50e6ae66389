"""Many fits that all end near one known minimum, as a ranking's do, with one Hessian between them.

That Hessian's inverse is the first guess of L-BFGS, so a step costs only a gradient. A fit has
converged once the EDM that this implies is within tolerance, as in MIGRAD. One that meets a bound
or does not get there quickly is left to Newton's method, from where it has got to.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import TINY, Bools, Floats
from bernhf.backends.newton import settings
from bernhf.backends.newton.line_search import round_off
from bernhf.backends.newton.state import Box, every, some
from bernhf.backends.protocol import Minima
from bernhf.linalg.arrowhead import Factorisation, factorise
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, PreparedData


class _History(NamedTuple):
    """What corrects the shared inverse for each fit.

    `held` takes out the parameters that this fit alone holds. `steps` has, for each step so far,
    the step, the gradient's change, and one over their product.
    """

    held: tuple[Floats, ...]
    steps: tuple[tuple[Floats, Floats, Floats], ...]


class QuasiNewton:
    """Fits to one dataset near its minimum `centre`, (1, parameters), which holds the `fixed`."""

    def __init__(
        self, likelihood: Likelihood, box: Box, observed: PreparedData, centre: Floats, fixed: Bools
    ) -> None:
        self._likelihood, self._box, self._observed = likelihood, box, observed
        point = likelihood.at(centre, observed)
        derivatives = likelihood.first_derivatives(point)
        hessian, _ = likelihood.hessian(point, derivatives, observed, observed.counts / point.rates)
        self._pinned = fixed | (centre <= box.lower) | (centre >= box.upper)
        self._factor: Factorisation = factorise(hessian, held=self._pinned)

    def _inverse(self, history: _History, gradient: Floats) -> Floats:
        """Multiply by each fit's estimate of the inverse Hessian: the two loops of L-BFGS."""
        shares = []
        for step, change, scale in reversed(history.steps):
            shares.append(scale * np.vecdot(step, gradient))
            gradient = gradient - shares[-1][:, None] * change
        out = self._factor.solve_free(gradient, self._pinned)
        for column in history.held:
            out -= column * np.vecdot(column, gradient)[:, None]
        for (step, change, scale), share in zip(history.steps, reversed(shares), strict=True):
            out += (share - scale * np.vecdot(change, out))[:, None] * step
        return out

    def _holding(self, fixed: Bools) -> _History:
        """To hold a parameter is to take its column's outer product out of the inverse."""
        history, left, each = _History((), ()), fixed & ~self._pinned, np.arange(len(fixed))
        while some(left):
            index, unit = left.argmax(axis=1), np.zeros(fixed.shape)
            unit[each, index], left[each, index] = left[each, index], False
            column = self._inverse(history, unit)
            column /= np.sqrt(np.vecdot(column, unit).clip(TINY))[:, None]
            history = history._replace(held=(*history.held, column))
        return history

    def run(self, start: Floats, fixed: Bools, tolerance: float) -> Minima:
        """Minimise from (batch, parameters). Fits that have not `converged` are no worse off."""
        likelihood, observed, out = self._likelihood, self._observed, Minima.unsolved(start)
        if not every(self._factor.ok):
            return out
        member, history = np.arange(len(start)), self._holding(fixed)
        point = likelihood.at(start, observed)
        gradient, going = likelihood.gradient_at(point, observed), np.isfinite(point.value)
        x, value = point.x, point.value
        for _ in range(settings.MAX_QUASI_NEWTON_STEPS):
            pressed = self._box.pressed(x, gradient)
            going &= (pressed | fixed[member] | ~self._pinned).all(axis=1)
            moving = ~(fixed[member] | self._pinned)
            step = -self._inverse(history, gradient * moving) * moving
            done = going & (np.vecdot(gradient, step) * -0.5 < tolerance * settings.EDM_SAFETY)
            out.deviance[member[done]], out.converged[member[done]] = 2 * value[done], True
            going &= ~done & (
                (x + step >= self._box.lower) & (x + step <= self._box.upper) | ~moving
            ).all(axis=1)
            if not some(going):
                break
            if not every(going):
                member, x, value, gradient, step, moving, history = take(
                    (member, x, value, gradient, step, moving, history), going
                )
            point = likelihood.at(x + step, observed)
            new_gradient = likelihood.gradient_at(point, observed)
            change = (new_gradient - gradient) * moving
            curvature = np.vecdot(step, change)
            going = (curvature > 0) & np.isfinite(point.value)
            history = history._replace(steps=(*history.steps, (step, change, 1 / curvature)))
            # A step that rises is not taken, but it has measured the curvature for the next.
            lower = going & (point.value <= value + round_off(point, observed))
            x, value = np.where(lower[:, None], point.x, x), np.where(lower, point.value, value)
            out.values[member], gradient = x, np.where(lower[:, None], new_gradient, gradient)
        return out
