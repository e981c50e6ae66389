"""What MIGRAD minimises: the deviance, with the domain's inequalities as an augmented Lagrangian.

Those are the empty bins' yields, the polynomials and the bounds. Each inequality c >= 0, with
multiplier m and stiffness r, adds max(0, m - r c)^2 / (2 r). After a minimisation the force
max(0, m - r c) becomes the new multiplier, and the violation tends to 0.
MINUIT's own limits cannot hold a yield, and their transformation has false minima at the ends.

MIGRAD sees coordinates in which the curvature at its start is about 2 in every direction, so that
it needs few steps however correlated the parameters are.
"""

from dataclasses import dataclass

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.pyhf_minuit.deviance import Deviance
from bernhf.backends.pyhf_minuit.finite_differences import Differences

EMPTY = 1e-7  # the search treats fewer counts than this as none
MARGIN = 1e-8  # an empty bin's yield is held this many of its standard deviations above 0
FLAT = 1e-8  # a direction with a smaller singular value has no scale of its own


@dataclass(frozen=True)
class Task:
    """One fit. `lower` and `upper` may be infinite, and `free` marks what may move.

    If there are `polynomials`, as (offsets, slopes), it keeps offsets + x @ slopes >= 0.
    """

    differences: Differences
    deviance: Deviance
    free: Bools
    lower: Floats
    upper: Floats
    polynomials: tuple[Floats, Floats] | None = None

    def expected(self, point: Floats) -> Floats:
        """Return the expected data at one point."""
        return self.differences.model.expected(point[None])[0]


def _whitening(roots: Floats) -> Floats:
    """Return T such that T' (roots roots') T is the identity, flat directions aside."""
    norms = np.linalg.norm(roots, axis=1)
    norms[norms == 0] = 1
    axes, singular, _ = np.linalg.svd(roots / norms[:, None], full_matrices=False)
    return axes / np.where(singular > FLAT, singular, 1) / norms[:, None]


class Lagrangian:
    """The objective of one round, as a function of the whitened step z from `origin`.

    The `proximal` weight is added for each parameter that moves by its own size, or by 1.
    """

    def __init__(
        self, task: Task, origin: Floats, forces: Floats | None, stiffness: float, proximal: float
    ) -> None:
        self._task, self._origin = task, origin
        self._proximal = proximal / np.maximum(np.abs(origin), 1) ** 2
        n, poisson = task.deviance.observed, task.deviance.sigmas == 0
        self._empty = poisson & (n < EMPTY)
        self._deviance = Deviance(np.where(self._empty, 0, n), task.deviance.sigmas)
        self._has_lower = task.free & np.isfinite(task.lower)
        self._has_upper = task.free & np.isfinite(task.upper)

        self._offsets, self._slopes = task.polynomials or (np.empty(0), np.empty((len(origin), 0)))

        expected, jacobian = task.differences.first(origin)
        self._filled = poisson & ~self._empty
        floor = np.where(expected > 0, np.minimum(expected, n) / 100, n / stiffness)
        self._floor = np.where(self._filled, floor, -np.inf)
        curvature = self._deviance.terms(np.where(poisson & (expected <= 0), n, expected))[2]
        weights = np.maximum(curvature / 2, poisson / np.maximum(expected, 1))
        roots = np.hstack([jacobian * np.sqrt(weights), np.diag(np.sqrt(self._proximal))])[
            task.free
        ]

        normals = self._normals(jacobian)
        spreads = np.linalg.norm(_whitening(roots).T @ normals, axis=0)
        self._spreads = np.where(spreads > 0, spreads, 1)  # each inequality's standard deviation
        edges = self._empty.sum() + len(self._offsets)
        self._margins = MARGIN * spreads * (np.arange(len(spreads)) < edges)
        self._stiffness = stiffness / self._spreads**2
        self._multipliers = np.zeros(len(spreads)) if forces is None else forces
        pressed = self.forces(origin, expected) > 0
        walls = normals[:, pressed] * np.sqrt(self._stiffness[pressed] / 2)
        self._transform = _whitening(np.hstack([roots, walls]))
        self._offset = self._value(origin, expected)

    def _normals(self, jacobian: Floats) -> Floats:
        """Return the gradients of the inequalities, (free parameters, inequalities)."""
        unit = np.eye(len(jacobian))
        bounds = unit[:, self._has_lower], -unit[:, self._has_upper]
        return np.hstack([jacobian[:, self._empty], self._slopes, *bounds])[self._task.free]

    def forces(self, point: Floats, expected: Floats) -> Floats:
        """Return the force on each inequality: empty bins, polynomials, lower bounds, upper."""
        above, below = point - self._task.lower, self._task.upper - point
        edges = expected[self._empty], self._offsets + point @ self._slopes
        room = np.hstack([*edges, above[self._has_lower], below[self._has_upper]])
        return np.maximum(0, self._multipliers - self._stiffness * (room - self._margins))

    def holds(self, point: Floats, expected: Floats) -> bool:
        """Say whether each inequality is met, with no force unless the point is on its edge."""
        distances = np.abs(self.forces(point, expected) - self._multipliers) / self._stiffness
        on_edges = (distances < MARGIN / 2 * self._spreads).all()
        return bool(on_edges and (expected[self._filled] > 0).all())

    def point(self, z: Floats) -> Floats:
        """Return all the parameters at the step z."""
        point = self._origin.copy()
        point[self._task.free] += self._transform @ z
        return point

    def _value(self, point: Floats, expected: Floats) -> float:
        penalties = self.forces(point, expected) ** 2 / (2 * self._stiffness)
        deviance = self._deviance.continued(expected, self._floor)[0].sum()
        return float(deviance + penalties.sum() + self._proximal @ (point - self._origin) ** 2)

    def value(self, z: Floats) -> float:
        """Return the change of the objective from its origin; huge where pyhf overflows."""
        point = self.point(z)
        change = self._value(point, self._task.expected(point)) - self._offset
        return change if np.isfinite(change) else 1e100

    def gradient(self, z: Floats) -> Floats:
        """Return the gradient of `value`."""
        point = self.point(z)
        expected, jacobian = self._task.differences.first(point)
        slope = self._deviance.continued(expected, self._floor)[1]
        push = self._normals(jacobian) @ self.forces(point, expected)
        gradient = jacobian @ slope + 2 * self._proximal * (point - self._origin)
        return np.nan_to_num(self._transform.T @ (gradient[self._task.free] - push))

    def hessian(self) -> Floats:
        """Return the second derivatives of `value` at the origin, less the proximal term."""
        task, transform = self._task, self._transform
        expected, jacobian = task.differences.first(self._origin)
        _, slope, curvature = self._deviance.continued(expected, self._floor)
        forces = self.forces(self._origin, expected)
        slope[self._empty] -= forces[: self._empty.sum()]
        second = task.differences.second(self._origin, slope)[np.ix_(task.free, task.free)]
        roots = transform.T @ jacobian[task.free] * np.sqrt(curvature)
        walls = transform.T @ self._normals(jacobian) * np.sqrt(self._stiffness * (forces > 0))
        return roots @ roots.T + walls @ walls.T + transform.T @ second @ transform

    def tighten(self) -> None:
        """Shorten the coordinates along which the full Hessian curves more than they assumed."""
        curvatures, axes = np.linalg.eigh(self.hessian())
        self._transform = self._transform @ axes / np.sqrt(np.maximum(np.abs(curvatures) / 2, 1))
