"""Where a formula's peak lies and how wide it is, and which parameter moves it.

A peak's location may be an expression such as MH * (1 + 0.003 * scale). Its `position` is then the
unconstrained parameter, whose values are not quite places on the axis. A free form is a peak if it
starts as one, and its position is a parameter that acts on it as a shift does.
"""

from collections.abc import Mapping

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.formula import Formula
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.integration import fractions
from bernhf.shapes.quantities import is_derived
from bernhf.shapes.scales import weighted_nodes

#: A free form is a peak if it has fallen by this many e-folds at both ends of the axis, and a
#: parameter shifts it if their effects on ln(density) have this correlation.
_PEAKED, _LIKE_A_SHIFT = 2.0, 0.9
_SECANT_STEPS = 12
_QUANTILES = (0.1587, 0.5, 0.8413)


class PeakMotion:
    """A peak of one of the named shapes. `points` is always (points, parameters).

    It is `rigid` if its position is its location, and changes nothing else.
    """

    def __init__(self, formula: Formula) -> None:
        self.formula, self._start = formula, formula.parameters.start
        self._ends = formula.sample.channel.edges[0][[0, -1]]
        self.position = self._position()
        stated, shape = formula.given.get(formula.shape.location or ""), formula.shape
        others = formula.indices_of(key for key in shape.keys if key != shape.location)
        derived = shape.free_form or is_derived(stated) or formula.sample.functions
        self.rigid = not derived and self.position not in others

    @property
    def stated(self) -> str | float:
        """The name of the position, or with none the location at the start."""
        if self.position is None:
            return float(self.location(self._start[None])[0])
        return self.formula.parameters.names[self.position]

    def _slopes(self) -> Mapping[int, float]:
        """Return the derivative of the location by each parameter, at the start."""
        arguments = self.formula.arguments(self._start[None])
        return lift(arguments[self.formula.shape.location or ""]).first

    def _position(self) -> int | None:
        """Prefer a free parameter with no constraint, and then the one that reaches furthest."""
        parameters, slopes = self.formula.parameters, self._slopes()
        if isinstance(self.formula.given.get(self.formula.shape.location or ""), str):
            return next(iter(slopes))
        width = self.width(self._start[None])[0]

        def rank(i: int) -> tuple[bool, bool, float]:
            reach = min(
                parameters.upper[i] - parameters.lower[i], parameters.width[i] or np.inf
            ) * abs(slopes[i])
            return not parameters.fixed[i], not parameters.is_constrained[i], reach

        # A fit finds its way along a systematic that moves the peak by less than its width.
        far = [i for i in slopes if rank(i)[1] or (rank(i)[0] and rank(i)[2] > width)]
        return max((i for i in reversed(far) if slopes[i]), key=rank, default=None)

    def location(self, points: Floats) -> Floats:
        """Return where the peak lies on the axis."""
        location = self.formula.numbers(points)[self.formula.shape.location or ""]
        return np.ravel(location) + np.zeros(len(points))

    def width(self, points: Floats) -> Floats:
        """Return the distance over which the peak changes much."""
        return np.ravel(self.formula.shape.width(self.formula.numbers(points))) + np.zeros(
            len(points)
        )

    def cumulative(self, point: Floats, offsets: Floats) -> Floats:
        """Return the share of the peak below some offsets from its location, at one point."""
        shape = self.formula.shape
        centred = self.formula.numbers(point[None]) | {shape.location or "": np.float64(0)}
        return np.append(0, fractions(shape, centred, offsets).value[0].cumsum())

    def moved(self, point: Floats, positions: Floats) -> Floats:
        """Return a copy of one point for each value of the position."""
        points = np.tile(point, (len(positions), 1))
        if self.position is not None:
            points[:, self.position] = positions
        return points

    @np.errstate(all="ignore")
    def positions_at(self, locations: Floats) -> Floats:
        """Return the positions that put the peak at some places, with all else at its start."""
        if self.position is None or self.rigid:
            return locations
        now = np.full(len(locations), self._start[self.position])
        miss = self.location(self._start[None]) - locations
        step = -miss / self._slopes()[self.position]
        for _ in range(_SECANT_STEPS):
            new = self.location(self.moved(self._start, now + step)) - locations
            nearer = np.abs(new) < np.abs(miss)
            now = np.where(nearer, now + step, now)
            step = np.nan_to_num(np.where(nearer, step * new / (miss - new), step / 2))
            miss = np.where(nearer, new, miss)
        return now


class FreeFormMotion(PeakMotion):
    """A peak that an expression in x makes. It is taken to keep the width that it starts with."""

    def __init__(self, formula: Formula, x: Floats, weight: Floats) -> None:
        below, self._centre, above = np.interp(_QUANTILES, weight.cumsum() - weight / 2, x)
        self._width = (above - below) / 2
        start = formula.arguments(formula.parameters.start[None])
        first = lift(formula.shape.log_density(Jet.variable(-1, x), **start)).first
        scores = {i: np.nan_to_num(score + 0 * x) for i, score in first.items()}
        scores = {i: score - weight @ score for i, score in scores.items()}
        shift = -scores.pop(-1)
        size = weight @ shift**2
        self._shifts = {
            i: float(weight @ (score * shift) / size)
            for i, score in scores.items()
            if (weight @ (score * shift)) ** 2 > _LIKE_A_SHIFT**2 * size * (weight @ score**2)
        }
        super().__init__(formula)

    def _slopes(self) -> Mapping[int, float]:
        return self._shifts

    def location(self, points: Floats) -> Floats:
        """See `PeakMotion`."""
        moved = (points - self._start)[:, list(self._shifts)]
        return self._centre + moved @ np.array(list(self._shifts.values()))

    def width(self, points: Floats) -> Floats:
        """See `PeakMotion`."""
        return np.full(len(points), self._width)

    def cumulative(self, point: Floats, offsets: Floats) -> Floats:
        """See `PeakMotion`."""
        arguments = self.formula.numbers(self._start[None])
        lo, hi = self._ends
        x, weight = weighted_nodes(self.formula.shape, arguments, lo, hi, pieces=64)
        return np.interp(self._centre + offsets, x, (weight.cumsum() - weight / 2) / weight.sum())


@np.errstate(all="ignore")
def _motion(formula: Formula) -> PeakMotion | None:
    """Return how a formula's peak moves, or None if it is no peak."""
    if not formula.shape.free_form:
        return PeakMotion(formula) if formula.shape.location else None
    arguments = formula.arguments_at(formula.parameters.start)
    ends = formula.sample.channel.edges[0][[0, -1]]
    x, weight = weighted_nodes(formula.shape, arguments, *ends)
    log = formula.shape.log_density(x, **arguments).value
    if not log.max() > max(log[0], log[-1]) + _PEAKED:
        return None
    return FreeFormMotion(formula, x, weight / weight.sum())


def peak_motions(formulas: list[Formula]) -> list[PeakMotion]:
    """Return how each formula that is a peak moves along its axis."""
    return [motion for formula in formulas if (motion := _motion(formula))]
