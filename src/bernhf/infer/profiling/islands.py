"""Contours that rays from one best fit cannot find: islands, folds and holes.

They arise when the likelihood has several minima in the plane, as with a coupling that enters
squared or a peak that could lie at several masses. Each minimum's island is followed along its
shore, by marching squares on a lattice that is fitted only where the shore passes. Every point of
a line is then moved along its lattice edge onto the level itself.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.backends import Minimum
from bernhf.errors import ResultError
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.peak_scan import PeakScan
from bernhf.infer.minimization.turning_points import other_minima
from bernhf.infer.profiling.root_finding import crossings
from bernhf.infer.profiling.settings import MOST_MINIMA, MOST_SHORE_CELLS, SAME_MINIMUM

Node = tuple[int, int]
#: A lattice edge that the shore crosses: its node inside, and its node outside.
Edge = tuple[Node, Node]

#: A cell's corners, anticlockwise, and the cell beyond the side that leaves each of them.
_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))
_BEYOND = ((0, -1), (1, 0), (0, 1), (-1, 0))


def _peak_places(fitter: Fitter, pair: list[int], below: float) -> Iterator[Floats]:
    """Yield the other minima along the position of a peak, if that is one of the pair."""
    best = fitter.valid_best_fit().values
    for position, peak in product(pair, fitter.peaks):
        if peak.position != position:
            continue
        scan = PeakScan(fitter.model, peak, best, fitter.fixed, fitter.lower, fitter.upper)
        along = fitter.solve(best, {position: scan.positions(best)}, retry=False)
        heights = np.pad(
            np.where(along.converged, along.deviance, np.inf), 1, constant_values=np.inf
        )
        dips = (heights[1:-1] < heights[:-2] - 1e-6) & (heights[1:-1] <= heights[2:])
        if len(starts := along.values[dips & (heights[1:-1] < below + 2)]):  # a fit may gain 2
            fits = fitter.solve(starts, retry=False)
            yield from fits.values[fits.converged & (fits.deviance < below)]


def minima_in_plane(fitter: Fitter, pair: list[int], below: float) -> list[Minimum]:
    """Return the best fit, and the other minima with a deviance `below` a value, lowest first."""
    points = [fitter.valid_best_fit().values]
    reach = SAME_MINIMUM * fitter.model.parameters.scale[pair]

    def add(candidates: Iterator[Floats]) -> None:
        for point in candidates:
            is_new = all((np.abs(point - known)[pair] > reach).any() for known in points)
            if is_new and len(points) < MOST_MINIMA:
                points.append(point)

    add(_peak_places(fitter, pair, below))
    for point in points:  # the list grows meanwhile
        for index in range(fitter.model.parameters.n_global if fitter.model.functions else 0):
            add(iter(other_minima(fitter, index, point, below)))
    if len(points) == 1:
        return [fitter.valid_best_fit()]
    fits = fitter.solve(np.array(points[1:]), warm=True)
    return [fitter.valid_best_fit(), *map(fits.member, np.argsort(fits.deviance).tolist())]


def encloses(line: Floats, point: Floats) -> bool:
    """Say whether a closed line, (points, 2), winds about a point."""
    return abs(_turns_about(line, point).sum()) > np.pi


def _turns_about(line: Floats, point: Floats) -> Floats:
    offsets = (line - point) @ [1, 1j]
    return np.angle(np.roll(offsets, -1) * offsets.conj())


def is_seen_whole(line: Floats, point: Floats) -> bool:
    """Say whether each ray from a point meets a closed line just once."""
    turns = _turns_about(line, point)
    return bool((turns > -1e-9).all() or (turns < 1e-9).all())


class Shore:
    """The lines at which -2 ln L is `rise` above the best fit, on a lattice about one minimum.

    `steps` is (2, parameters): how all parameters move with one step along each lattice axis.
    """

    def __init__(
        self, fitter: Fitter, pair: list[int], origin: Floats, steps: Floats, rise: float
    ) -> None:
        self._fitter, self._pair, self._origin, self._steps = fitter, pair, origin, steps
        self._rise = rise
        self._excess: dict[Node, float] = {}
        self._fits: dict[Node, Floats] = {}

    def _in_plane(self, places: Floats) -> Floats:
        return self._origin[self._pair] + places @ self._steps[:, self._pair]

    def _fit(self, places: Floats, starts: Floats) -> tuple[Floats, Floats]:
        """Return by how many sigma some places are outside, infinitely beyond a bound, and fits."""
        fitter, pair, points = self._fitter, self._pair, self._in_plane(places)
        allowed = ((points >= fitter.lower[pair]) & (points <= fitter.upper[pair])).all(axis=1)
        excess, fits = np.full(len(places), np.inf), starts.copy()
        if allowed.any():
            held = dict(zip(pair, points[allowed].T, strict=True))
            fitted = fitter.profile(held, starts[allowed])
            rise = (fitted.deviance - fitter.valid_best_fit().deviance).clip(0)
            excess[allowed] = np.sqrt(rise) - np.sqrt(self._rise)
            fits[allowed] = np.where(fitted.converged[:, None], fitted.values, starts[allowed])
        return excess, fits

    def _follow(self, cells: dict[Node, Floats]) -> dict[Edge, Edge]:
        """Spread from some cells, each with a start for its fits. Return each edge's successor."""
        visited, successor = set(cells), {}
        while cells:
            if len(visited) > MOST_SHORE_CELLS:
                raise ResultError("a contour does not close. Give its parameters bounds")
            nodes = {(i + di, j + dj): cells[i, j] for i, j in cells for di, dj in _CORNERS}
            if new := [node for node in nodes if node not in self._excess]:
                excess, fits = self._fit(np.array(new), np.array([nodes[node] for node in new]))
                self._excess.update(zip(new, excess.tolist(), strict=True))
                self._fits.update(zip(new, fits, strict=True))
            reached = {}
            for i, j in cells:
                corners = [(i + di, j + dj) for di, dj in _CORNERS]
                inside = [self._excess[corner] < 0 for corner in corners]
                crossed = [side for side in range(4) if inside[side] != inside[(side + 1) % 4]]
                edges = {
                    side: (corners[side], corners[(side + 1) % 4])[:: 1 if inside[side] else -1]
                    for side in crossed
                }
                for side, following in zip(crossed, crossed[1:] + crossed[:1], strict=True):
                    if inside[side]:
                        successor[edges[side]] = edges[following]
                    reached[i + _BEYOND[side][0], j + _BEYOND[side][1]] = self._fits[edges[side][0]]
            cells = {cell: start for cell, start in reached.items() if cell not in visited}
            visited.update(cells)
        return successor  # type: ignore[return-value]

    def lines(self, seeds: Floats) -> Iterator[tuple[Floats, Bools]]:
        """Yield the closed lines near some `seeds` in the plane, and which points are clipped."""
        places = np.linalg.solve(self._steps[:, self._pair].T, (seeds - self._origin[self._pair]).T)
        cells = [(i, j) for i, j in np.floor(places.T).astype(int).tolist()]
        starts = self._origin + places.T @ self._steps
        successor = self._follow(dict(zip(cells, starts, strict=True)))
        while successor:
            loop = [next(iter(successor))]
            while (edge := successor.pop(loop[-1])) != loop[0]:
                loop.append(edge)
            yield self._onto_the_level(loop)

    def _onto_the_level(self, edges: list[Edge]) -> tuple[Floats, Bools]:
        inner, outer = np.array(edges, dtype=float).swapaxes(0, 1)
        starts = np.array([self._fits[node] for node, _ in edges])
        inside, outside = np.array([[self._excess[node] for node in edge] for edge in edges]).T
        first, change = self._in_plane(inner), (outer - inner) @ self._steps[:, self._pair]
        bound = np.where(change > 0, self._fitter.upper[self._pair], self._fitter.lower[self._pair])
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(change == 0, np.inf, (bound - first) / change).min(axis=1)

        def excess(t: Floats, which: Ints) -> Floats:
            return self._fit(inner[which] + t[:, None] * (outer - inner)[which], starts[which])[0]

        guess = np.where(np.isfinite(outside), inside / (inside - outside), 1)
        ends = crossings(excess, inside, guess, np.minimum(room * (1 - 1e-9), 1), tolerance=1e-4)
        return first + ends.t[:, None] * change, ends.at_end | ends.at_edge
