"""The yields as linear functions of the parameters, and the counts as Gaussian.

Where events are many, that approximation is as good as a fit: it is the one on which chi-square
rests. Every model of a ladder is then a subspace of the highest one, and its fits to a whole batch
of toys are one projection. The same slopes say where the events are too few.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.backends import Minima
from bernhf.bernstein import elevation
from bernhf.infer.goodness.goodness_of_fit import counted
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Data
from bernhf.spec import MAX_ORDER
from bernhf.studies.order_selection import settings
from bernhf.studies.order_selection.ladder import Ladder, LadderFits, Orders
from bernhf.studies.order_selection.nested_models import NestedModels

#: Of a finite difference, in a parameter's scale. Yields are linear in the coefficients.
_STEP = 1e-5
#: A singular value below this share of the largest is round-off in those differences.
_FLAT = 1e-8


def _slopes(fitter: Fitter, values: Floats, indices: Ints) -> tuple[Floats, Floats]:
    """Return the expected counts at a point, and their derivatives, (bins, `indices`)."""
    steps = _STEP * np.maximum(fitter.model.parameters.scale, np.abs(values))[indices]
    points = np.tile(values, (len(indices) + 1, 1))
    points[np.arange(1, len(points)), indices] += steps
    expected = counted(fitter, points, fitter.data).expected
    return expected[0], (expected[1:] - expected[0]).T / steps


def _least_squares(columns: Floats) -> tuple[Floats, Floats]:
    """Return an orthonormal basis of some columns, and the matrix that fits them to a vector."""
    norms = np.linalg.norm(columns, axis=0)
    norms[norms == 0] = 1
    basis, sizes, rotation = np.linalg.svd(columns / norms, full_matrices=False)
    kept = sizes > _FLAT
    return basis[:, kept], (rotation[kept].T / sizes[kept] / norms[:, None]) @ basis[:, kept].T


def has_few_events(fitter: Fitter, values: Floats) -> bool:
    """Say whether the polynomials rest on too few events for chi-square, anywhere on their axes.

    A bin with leverage h and yield nu has a fitted yield whose relative variance is h / nu.
    """
    coefficients = np.array(fitter.model.parameters.kinds) == "bernstein"
    if not len(indices := np.flatnonzero(coefficients & ~fitter.fixed)):
        return False
    rates, slopes = _slopes(fitter, values, indices)
    reached = slopes.any(axis=1)
    if not (rates[reached] > 0).all():
        return True
    rates = rates[reached]
    leverage = (_least_squares(slopes[reached] / np.sqrt(rates)[:, None])[0] ** 2).sum(axis=1)
    return bool((leverage**2 / rates).sum() > settings.MOST_RELATIVE_VARIANCE * leverage.sum())


class _Subspace(NamedTuple):
    """One model: an orthonormal `basis` of what its parameters can change, and their `inverse`.

    `offset` is the change of the yields where all coefficients are neutral. `coefficients` says
    where each polynomial's are among the parameters.
    """

    basis: Floats
    inverse: Floats
    offset: Floats
    coefficients: dict[str, slice]


@dataclass(frozen=True)
class _Expansion:
    """The highest model of a ladder, expanded about its `point`, where it expects some `rates`.

    Bins and constraints are in units of their errors. `axes` spans what the parameters can change
    there, and `slopes`, (axes, parameters), are the derivatives along them.
    """

    fitter: Fitter
    point: Floats
    rates: Floats
    axes: Floats
    slopes: Floats

    @classmethod
    def at(cls, fitter: Fitter, point: Floats) -> Self:
        parameters, free = fitter.model.parameters, np.flatnonzero(~fitter.fixed)
        rates, in_bins = _slopes(fitter, point, free)
        in_constraints = (parameters.constrained[:, None] == free) * 1.0
        errors = cls._errors(fitter, rates)[:, None]
        axes, triangle = np.linalg.qr(np.vstack([in_bins, in_constraints]) / errors)
        slopes = np.zeros((len(triangle), len(point)))
        slopes[:, free] = triangle
        return cls(fitter, point, rates, axes, slopes)

    @staticmethod
    def _errors(fitter: Fitter, rates: Floats) -> Floats:
        parameters = fitter.model.parameters
        in_bins = np.sqrt(np.where(rates > 0, rates, np.inf))
        return np.concatenate([in_bins, parameters.width[parameters.constrained]])

    def residuals(self, data: Data) -> Floats:
        """Return each dataset less the expected one, in errors."""
        model = self.fitter.model
        centres = model.constraint_centres(data)
        parts = data.counts - self.rates, centres - self.point[model.parameters.constrained]
        return np.hstack(parts) / self._errors(self.fitter, self.rates)


class LinearLadder(Ladder):
    """Some nested models in the linear approximation, up to a `margin` above their maximum order.

    `point` is a fit of the model `key` to the expected data of the toys.
    """

    def __init__(self, nested: NestedModels, key: Orders, point: Floats, margin: int) -> None:
        super().__init__(nested.names, nested.axes, nested.floor, nested.max_order)
        self._nested, self._key = nested, key
        highest = max(nested.max_order + max(margin, 1), *(max(o) for o in key if o), 0)
        self._top = self.moved(key, dict.fromkeys(self.directions, min(highest, MAX_ORDER)))
        at_top = nested.carry(point[None], key, self._top)[0]
        self.expansion = _Expansion.at(nested.fitter(self._top), at_top)
        self._subspaces: dict[Orders, _Subspace] = {}
        parameters = self.expansion.fitter.model.parameters
        self._n_constrained = int(parameters.is_constrained[self._others].sum())

    @classmethod
    def if_accurate(
        cls, nested: NestedModels, key: Orders, point: Floats, margin: int
    ) -> Self | None:
        """Return the linear ladder, or None if the toys need fits in full."""
        fitter = nested.fitter(key)
        model, free = fitter.model, ~fitter.fixed
        coefficients = np.array(model.parameters.kinds) == "bernstein"
        limited = np.isfinite(fitter.lower) | np.isfinite(fitter.upper) | fitter.fixed
        added = sum((nested.max_order + margin + 1) ** axes for axes in nested.axes)
        if (
            fitter.data.events
            or (free & ~coefficients).sum() + added > settings.MOST_LINEARISED_PARAMETERS
            or (coefficients & (limited | model.parameters.is_constrained)).any()
            or free[model.shape_parameters_under_polynomial].any()
            or nested.rank(key) < (free & ~model.parameters.is_constrained).sum()
            or has_few_events(fitter, point)
        ):
            return None
        ladder = cls(nested, key, point, margin)
        return ladder if ladder._is_gaussian() else None

    def _is_gaussian(self) -> bool:
        """Say whether every bound is far away, and the POI rests on many events."""
        fitter, point = self.expansion.fitter, self.expansion.point
        space, others = self.subspace(self._key), self._others
        errors = np.linalg.norm(space.inverse[: len(others)], axis=1)
        room = np.minimum(point - fitter.lower, fitter.upper - point)[others]
        if (room < settings.NEAREST_BOUND * errors).any():
            return False
        if fitter.model.poi is None or fitter.fixed[fitter.model.poi_index()]:
            return True
        rates = self.expansion.rates
        weights = (self.expansion.axes @ self.poi_weights(self._key))[: len(rates)]
        reached = rates > 0
        # This is the N for which a count of N events has the same kurtosis as the fitted POI.
        events = (weights**2).sum() ** 2 / (weights[reached] ** 4 / rates[reached]).sum()
        return bool(events > settings.FEWEST_EVENTS_FOR_POI)

    @cached_property
    def _others(self) -> Ints:
        """The free parameters of the highest model that are not coefficients in question."""
        fitter = self.expansion.fitter
        others = self._nested.other_parameters(fitter.model)
        return others[~fitter.fixed[others]]

    def subspace(self, key: Orders) -> _Subspace:
        """Return one model. Its parameters are changes to the others, and then its coefficients."""
        if key not in self._subspaces:
            if self._nested.categories:  # hardly two toys choose alike, so only the last is kept
                self._subspaces.clear()
            self._subspaces[key] = self._new_subspace(key)
        return self._subspaces[key]

    def _new_subspace(self, key: Orders) -> _Subspace:
        slopes, point = self.expansion.slopes, self.expansion.point
        sets = self.expansion.fitter.model.parameters.sets
        columns, offset, places = [slopes[:, self._others]], np.zeros(len(slopes)), {}
        for polynomial, orders, top in zip(self._nested.polynomials, key, self._top, strict=True):
            span = sets[polynomial.name]
            offset += slopes[:, span] @ (polynomial.neutral - point[span])
            if orders is not None and top is not None:
                first = sum(part.shape[1] for part in columns)
                columns.append(slopes[:, span] @ elevation(orders, top, polynomial.normalized))
                places[polynomial.name] = slice(first, first + columns[-1].shape[1])
        return _Subspace(*_least_squares(np.hstack(columns)), offset, places)

    def poi_weights(self, key: Orders) -> Floats:
        """Return the weights of the residuals, along the axes, in a model's fitted POI."""
        place = np.searchsorted(self._others, self.expansion.fitter.model.poi_index())
        return self.subspace(key).inverse[place]

    def rank(self, key: Orders) -> int:
        """Return how many independent things a model's free, unconstrained parameters change."""
        return self.subspace(key).basis.shape[1] - self._n_constrained

    @property
    def bins(self) -> int:
        """The number of bins that can hold an event."""
        return int((self.expansion.rates > 0).sum())


class LinearFits(LadderFits):
    """Least-squares fits to a batch of toys. A deviance is Pearson's chi-square."""

    ladder: LinearLadder

    def __init__(self, ladder: LinearLadder, toys: Data) -> None:
        super().__init__(ladder)
        residuals = ladder.expansion.residuals(toys)
        self._along = residuals @ ladder.expansion.axes
        self._beyond = (residuals**2).sum(axis=1) - (self._along**2).sum(axis=1)

    def _fit(self, key: Orders) -> Minima:
        space = self.ladder.subspace(key)
        residuals = self._along - space.offset
        left = residuals - residuals @ space.basis @ space.basis.T
        converged = np.ones(len(left), dtype=bool)
        deviance = self._beyond + (left**2).sum(axis=1)
        return Minima(residuals @ space.inverse.T, deviance, converged, ~converged)

    def coefficients(self, key: Orders, k: int) -> Floats:
        """Return one polynomial's fitted coefficients, less their neutral value."""
        return self[key].values[:, self.ladder.subspace(key).coefficients[self.ladder.names[k]]]

    def shifts(self, key: Orders, members: Ints) -> tuple[Floats, Floats]:
        """Return, for some toys, the fitted POI less its expanded value, and that in errors."""
        weights = self.ladder.poi_weights(key)
        shifts = (self._along[members] - self.ladder.subspace(key).offset) @ weights
        return shifts, shifts / np.linalg.norm(weights)
