"""What a sweep's parabolas predict: the minimum of any combination, and which may be lowest.

A combination is one slot in each category, so its parabola is a sum. Arrays have the problem first.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.minimization.envelope import settings
from bernhf.infer.minimization.envelope.sweep import NONE, Problems, Sweep, in_slots
from bernhf.infer.minimization.local_fitter import LocalFitter
from bernhf.linalg.scatter import diagonal

#: Added to every curvature, in units of itself or of the parameter's scale, so that none is 0.
RIDGE = 1e-9


class Room(NamedTuple):
    """How far each of some parameters may move `down` and `up`: not at all if it is held.

    `scale` is a move over which the model stays roughly linear.
    """

    down: Floats
    up: Floats
    scale: Floats

    @classmethod
    def of(cls, fitter: LocalFitter, problems: Problems, columns: Ints) -> "Room":
        """Return the room that a fitter's bounds, and one step's reach, leave some parameters."""
        parameters, at = fitter.model.parameters, problems.points[:, columns]
        held = problems.held[:, columns] | (columns == NONE)
        reach = np.where(held, 0, parameters.longest_step[columns])
        down = np.clip(fitter.lower[columns] - at, -reach, 0)
        return cls(down, np.clip(fitter.upper[columns] - at, 0, reach), parameters.scale[columns])


class Prediction(NamedTuple):
    """A combination's lowest `deviance`, the `doubt` on that, and the `step` which leads there.

    `gain` is how far that is below its deviance at the point.
    """

    deviance: Floats
    doubt: Floats
    step: Floats
    gain: Floats


def _positive_definite(matrices: Floats) -> Floats:
    """Turn any negative curvature, as a parabola far from its minimum may have, into positive."""
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrices)
        return vectors * np.maximum(np.abs(values), RIDGE)[..., None, :] @ vectors.mT
    return matrices


def lowest_points(gradient: Floats, hessian: Floats, room: Room) -> tuple[Floats, Floats]:
    """Return the step to the minimum of parabolas, (problems, any, ...), and what it gains."""
    step = np.zeros(gradient.shape)
    if not (size := gradient.shape[-1]):
        return step, step.sum(axis=-1)
    unit = (np.abs(diagonal(hessian)) + RIDGE / room.scale[..., None, :] ** 2) ** -0.5
    down, up = room.down[..., None, :] / unit, room.up[..., None, :] / unit
    pinned = down == up
    if size == 1:
        step = (-gradient * unit**2).clip(room.down[..., None, :], room.up[..., None, :])
        return step, -(gradient * step + (step / unit) ** 2 / 2)[..., 0]
    slope, matrix = gradient * unit, hessian * unit[..., None] * unit[..., None, :]
    matrix = np.where(pinned[..., None] | pinned[..., None, :], np.eye(size), matrix)
    matrix = _positive_definite(matrix + RIDGE * np.eye(size))
    # A parameter that leaves its room is pinned on the edge, and freed again if it pulls back.
    on_edge = np.zeros(pinned.shape, dtype=bool)
    for _ in range(2 * size + 1):
        system = np.where(on_edge[..., None], np.eye(size), matrix)
        target = np.where(on_edge, step, np.where(pinned, 0, -slope))
        free_step = np.linalg.solve(system, target[..., None])[..., 0]
        step = free_step.clip(down, up)
        outside = (step != free_step) & ~on_edge & ~pinned
        pull = np.where(step <= down, -1, 1) * (slope + np.matvec(matrix, step))
        released = on_edge & (pull > RIDGE) & ~outside.any(axis=-1, keepdims=True)
        if not (outside.any() or released.any()):
            break
        on_edge = on_edge & ~released | outside
    gain = -np.vecdot(slope + np.matvec(matrix, step) / 2, step)
    edges = room.down[..., None, :], room.up[..., None, :]
    return np.select([step <= down, step >= up], edges, step * unit), gain.clip(0)


class Parabolas:
    """The parabolas of one sweep."""

    def __init__(self, sweep: Sweep, room: Room) -> None:
        self.sweep, self.room = sweep, room
        possible = np.isfinite(sweep.score)
        local_gain = np.subtract(sweep.value, sweep.score, where=possible, out=0 * sweep.error)
        self._terms = sweep.score, local_gain, sweep.error, sweep.gradient, sweep.hessian

    def _sums(self, slots: Ints) -> list[Floats]:
        value, gradient, hessian = self.sweep.base
        sums = [in_slots(term, slots).sum(axis=1) for term in self._terms]
        for k, base in ((0, value), (3, gradient), (4, hessian)):
            sums[k] += base[:, None]
        return sums

    def _minimum(self, sums: list[Floats]) -> Prediction:
        score, local_gain, error, gradient, hessian = sums
        step, gain = lowest_points(gradient, hessian, self.room)
        return Prediction(
            score - gain, error + settings.DOUBT * (gain + local_gain), step, gain + local_gain
        )

    def of(self, slots: Ints) -> Prediction:
        """Predict some combinations, (problems, categories, any)."""
        return self._minimum(self._sums(slots))

    @np.errstate(invalid="ignore")
    def of_swaps(self, slots: Ints) -> Prediction:
        """Predict each change of one category in a combination: (problems, categories x slots)."""
        sums = []
        for term, total in zip(self._terms, self._sums(slots), strict=True):
            swapped = total[:, None] + (term - in_slots(term, slots))
            sums.append(swapped.reshape(len(term), term.shape[1] * term.shape[2], *term.shape[3:]))
        sums[0] = np.where(np.isnan(sums[0]), np.inf, sums[0])
        return self._minimum(sums)

    def scores_at(self, steps: Floats) -> Floats:
        """Return (problems, categories, slots, steps) for steps (problems, steps, columns)."""
        sweep, moves = self.sweep, steps.mT[:, None, None]
        bent = sweep.gradient[..., None] + sweep.hessian @ moves / 2
        return sweep.score[..., None] + (bent * moves).sum(axis=3)

    def base_at(self, steps: Floats) -> Floats:
        """Return the remaining constraint terms, (problems, steps)."""
        value, gradient, hessian = self.sweep.base
        return value[:, None] + np.vecdot(gradient[:, None] + steps @ hessian / 2, steps)

    def hessian(self, slots: Ints) -> Floats:
        """Return the second derivatives of one combination, (problems, columns, columns)."""
        return self._sums(slots)[4][:, 0]

    def _distances(self, slots: Ints, swaps: Prediction) -> tuple[Prediction, Floats, Floats]:
        """Return a combination's minimum, the way to each swap's, and its length in errors."""
        centre = self.of(slots)
        ways = swaps.step - centre.step
        squares = np.abs(np.vecdot(ways @ self.hessian(slots), ways)) / 2
        return centre, ways, np.where(np.isfinite(swaps.deviance), np.sqrt(squares), 0)

    @np.errstate(invalid="ignore")
    def contenders(self, reach: float = 1, *, helped: bool = True) -> Bools:
        """Mark the slots that may be part of a combination within some `reach` of the lowest.

        If `helped`, other categories may change too, and move the shared parameters their way.
        """
        sweep = self.sweep
        slots = (sweep.score + sweep.error).argmin(axis=2)[..., None]
        swaps = self.of_swaps(slots)
        centre, _, distance = self._distances(slots, swaps)
        relief = 2 * settings.HELP_FROM_OTHERS * distance * (helped and sweep.score.shape[1] > 1)
        loss = (swaps.deviance - centre.deviance - relief).reshape(sweep.score.shape)
        doubt = sweep.error + settings.DOUBT * (self._terms[1] + distance.reshape(loss.shape) ** 2)
        return loss - doubt - in_slots(doubt, slots) < reach

    def promising(self) -> Ints:
        """Return combinations that are lowest at or near the point: (problems, categories, any)."""
        slots = self.sweep.score.argmin(axis=2)[..., None]
        if not len(self.sweep.columns) or slots.shape[1] == 1:
            return slots
        centre, ways, distance = self._distances(slots, self.of_swaps(slots))
        far = np.argsort(-distance, axis=1)[:, : min(settings.PROBED_DIRECTIONS, ways.shape[2])]
        units = np.take_along_axis(ways / (distance[..., None] + RIDGE), far[..., None], axis=1)
        lengths = np.array([0, *settings.PROBES, *np.negative(settings.PROBES)])
        steps = centre.step + (lengths[:, None, None] * units[:, None]).reshape(
            len(units), -1, units.shape[2]
        )
        steps = steps.clip(self.room.down[:, None], self.room.up[:, None])
        probed = self.scores_at(steps).argmin(axis=2)
        settled = self.scores_at(self.of(probed).step).argmin(axis=2)
        return np.concatenate([slots, settled], axis=2)

    def beyond_rises(self, slots: Ints, column: int, level: float) -> Ints:
        """Return the combinations that dip to about a level again along one shared parameter.

        This is for one problem, whose point is the minimum of the combination in `slots`.
        """
        hessian = _positive_definite(self.hessian(slots)[0] + np.diag(RIDGE / self.room.scale**2))
        covariance = 2 * np.linalg.inv(hessian)[column]
        lengths = np.linspace(-settings.MINIMA_REACH, settings.MINIMA_REACH, settings.MINIMA_STEPS)
        steps = (lengths[:, None] * covariance / covariance[column] ** 0.5)[None]
        scores = self.scores_at(steps)
        curve = (self.base_at(steps) + scores.min(axis=2).sum(axis=1))[0]
        middle = len(curve) // 2
        highest = np.append(
            np.maximum.accumulate(curve[middle::-1])[:0:-1], np.maximum.accumulate(curve[middle:])
        )
        beside = np.pad(curve, 1, constant_values=np.inf)
        dips = (curve <= beside[:-2]) & (curve <= beside[2:]) & (curve < highest)
        near = (curve < level + settings.NEAR_A_LEVEL) & (highest > level - settings.NEAR_A_LEVEL)
        return scores.argmin(axis=2)[:, :, dips & near]
