"""The profile likelihood along straight rays from the best fit."""

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.backends import Minimum
from bernhf.errors import ResultError
from bernhf.infer.curvature.covariance import covariance_at
from bernhf.infer.curvature.identifiability import flatness, generic_point
from bernhf.infer.estimation.mle import unmeasurable
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.turning_points import other_minima
from bernhf.infer.profiling.root_finding import Crossings, crossings


def require_measurable(fitter: Fitter, *indices: int) -> None:
    """Refuse parameters that lie on a flat direction."""
    flat = flatness(fitter, generic_point(fitter, fitter.start))
    for index in indices:
        if flat.touches(index):
            raise ResultError(unmeasurable(fitter, flat, index))


def linear_response(
    fitter: Fitter, groups: list[list[int]], at: Floats | None = None
) -> list[tuple[Floats, Floats]]:
    """For each group, return how all parameters follow it, (group, parameters), and its covariance.

    That is `at` a minimum, by default the best fit. Where the curvature gives no covariance, as at
    a bound, a rough size stands in for it.
    """
    values = fitter.valid_best_fit().values if at is None else at
    anchors = flatness(fitter, values, fitted=True).anchors
    covariance, out = covariance_at(fitter, values[None], anchors), []
    rough = np.maximum(np.abs(values), fitter.model.parameters.scale) / 2
    for group in groups:
        columns = np.array([covariance.column(index)[0] for index in group])
        if np.linalg.eigvalsh(columns[:, group])[0] <= 0:
            columns = np.zeros_like(columns)
            columns[np.arange(len(group)), group] = rough[group] ** 2
        out.append((np.linalg.solve(columns[:, group], columns), columns[:, group]))
    return out


class Rays:
    """Ray k holds the parameters `held[k]` at the best fit + t moves[k], and profiles the others.

    Each fit starts from an extrapolation of the last two on its ray. The rays may start from
    another minimum, their `origin`.
    """

    def __init__(
        self, fitter: Fitter, held: Ints, moves: Floats, origin: Minimum | None = None
    ) -> None:
        self.fitter, self._held, self._moves = fitter, held, moves
        self._origin, self._deviance_at_origin, _ = origin or fitter.valid_best_fit()
        self._t, self.last_fits = np.zeros(len(moves)), np.tile(self._origin, (len(moves), 1))
        self._slope = moves.copy()

    def reach(self) -> Floats:
        """Return the t at which each ray meets a bound."""
        moves = np.take_along_axis(self._moves, self._held, axis=1)
        room = np.where(moves > 0, self.fitter.upper[self._held], self.fitter.lower[self._held])
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(moves == 0, np.inf, (room - self._origin[self._held]) / moves).min(
                axis=1
            )

    def deviance(self, t: Floats, which: Ints) -> Floats:
        """Fit at one t on each of some rays."""
        fixed = np.zeros((len(which), len(self._origin)), dtype=bool)
        np.put_along_axis(fixed, self._held[which], True, axis=1)
        start = self.last_fits[which] + (t - self._t[which])[:, None] * self._slope[which]
        start = np.where(fixed, self._origin + t[:, None] * self._moves[which], start)
        found = self.fitter.profile({}, start, fixed)
        ok = found.converged & (np.abs(t - self._t[which]) > 1e-3 * t)
        moved = which[ok]
        self._slope[moved] = (found.values[ok] - self.last_fits[moved]) / (t[ok] - self._t[moved])[
            :, None
        ]
        self.last_fits[which[found.converged]] = found.values[found.converged]
        self._t[which[found.converged]] = t[found.converged]
        return found.deviance

    def crossings(self, delta_twice_nll: Floats) -> Crossings:
        """Find where each ray reaches its `delta_twice_nll`. t = 1 should be about one sigma."""
        target, floor = np.sqrt(delta_twice_nll), self.fitter.valid_best_fit().deviance

        passed, at_zero = (
            np.zeros(len(target)),
            np.sqrt(max(self._deviance_at_origin - floor, 0)) - target,
        )
        for ray, (index, *more) in enumerate(self._held.tolist()):
            # A second minimum is inside too, and the search starts from the furthest.
            below = floor + delta_twice_nll[ray]
            for fit in () if more else other_minima(self.fitter, index, self._origin, below):
                passed[ray] = max(
                    passed[ray], (fit - self._origin)[index] / self._moves[ray, index]
                )

        def excess(t: Floats, which: Ints) -> Floats:
            deviance = self.deviance(passed[which] + t, which)
            return np.sqrt((deviance - floor).clip(0)) - target[which]

        if len(moved := np.flatnonzero(passed)):
            at_zero[moved] = excess(np.zeros(len(moved)), moved)
        found = crossings(excess, at_zero, target, self.reach() - passed)
        return found._replace(t=found.t + passed)
