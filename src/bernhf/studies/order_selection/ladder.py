"""A ladder: models that differ in their orders, and their fits to a batch of datasets.

Polynomials, the other families of functions, and the distortion that categories share are all
selected along a ladder, by the same rules.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.backends import Minima
from bernhf.infer.curvature.identifiability import flatness, generic_point
from bernhf.infer.goodness.goodness_of_fit import bin_count, saturated_deviance
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.local_fitter import keep_lower
from bernhf.model import Data
from bernhf.model.data import take
from bernhf.studies.order_selection.settings import GUARD, MISSED_MINIMUM

#: One model: for each function, its order along each axis, or None if it is switched off.
Orders = tuple[tuple[int, ...] | None, ...]
#: A function, by its position in the `Orders`, and one of its axes.
Direction = tuple[int, int]


def order_along(key: Orders, direction: Direction) -> int:
    """Return one order of a model. A function that is off counts as order -1."""
    orders = key[direction[0]]
    return -1 if orders is None else orders[direction[1]]


def is_nested(low: Orders, high: Orders) -> bool:
    """Say whether one model is a special case of another."""
    return all(
        a is None or (b is not None and all(i <= j for i, j in zip(a, b, strict=True)))
        for a, b in zip(low, high, strict=True)
    )


class Ladder(ABC):
    """The models from the `floor` up to `max_order`, of some functions with so many `axes` each."""

    #: The p-value below which the guard rejects a model.
    guard_cut = GUARD
    #: How many steps ahead the guard looks. With None it looks up to the maximum order.
    guard_reach: int | None = None
    #: Whether a higher model whose fit fails just rejects nothing. Otherwise it stops the search.
    forgiving = False

    def __init__(
        self, names: Sequence[str], axes: Sequence[int], floor: Orders, max_order: int
    ) -> None:
        self.names, self.axes = tuple(names), tuple(axes)
        self.floor, self.max_order = floor, max_order
        self.directions = [(k, axis) for k, count in enumerate(axes) for axis in range(count)]
        self._lines: dict[tuple[Orders, Direction, int], list[Orders]] = {}

    @abstractmethod
    def rank(self, key: Orders) -> int:
        """Return how many independent things a model's free, unconstrained parameters change."""

    @property
    @abstractmethod
    def bins(self) -> int:
        """The number of bins that can hold an event."""

    def orders(self, key: Orders) -> dict[str, Any]:
        """Return each function's order as a workspace states it."""
        stated = (None if o is None else o[0] if len(o) == 1 else list(o) for o in key)
        return dict(zip(self.names, stated, strict=True))

    def within(self, key: Orders) -> bool:
        """Say whether no order is above the maximum."""
        return all(max(orders) <= self.max_order for orders in key if orders)

    def moved(self, key: Orders, orders: Mapping[Direction, int]) -> Orders:
        """Return a model with other orders in some directions. Order -1 switches a function off.

        A function that is switched on has order 0 along its other axes.
        """
        out = list(key)
        for (k, axis), order in orders.items():
            before = out[k] or (0,) * self.axes[k]
            out[k] = (*before[:axis], order, *before[axis + 1 :])
        return tuple(None if along is None or min(along) < 0 else along for along in out)

    def raised(self, key: Orders, *directions: Direction) -> Orders:
        """Return the model that is one order higher in some directions, by default in all."""
        return self.moved(key, {d: order_along(key, d) + 1 for d in directions or self.directions})

    def line(self, key: Orders, direction: Direction) -> list[Orders]:
        """Return the models beyond one in a direction, up to one past the maximum order."""
        if (place := (key, direction, self.max_order)) not in self._lines:
            higher = range(order_along(key, direction) + 1, self.max_order + 2)
            self._lines[place] = [self.moved(key, {direction: order}) for order in higher]
        return self._lines[place]

    def gains(self, key: Orders, direction: Direction) -> Iterator[Orders]:
        """Yield the models on a line that add rank. The first is the next step."""
        rank = self.rank(key)
        line = self.line(key, direction)[: self.guard_reach]
        return (far for far in line if self.rank(far) > rank)


class ModelLadder(Ladder):
    """A ladder whose models each have a fitter, for the data of the `base`."""

    def __init__(
        self, base: Fitter, names: Sequence[str], axes: Sequence[int], floor: Orders, max_order: int
    ) -> None:
        super().__init__(names, axes, floor, max_order)
        self.base = base
        #: The fitters that have been made so far.
        self.built: dict[Orders, Fitter] = {}
        self._ranks: dict[Orders, int] = {}

    @abstractmethod
    def new_fitter(self, key: Orders) -> Fitter:
        """Make the fitter of a model, and do not keep it."""

    def n_tuned(self, key: Orders) -> int:
        """Count a model's constants that were estimated from the data."""
        return 0

    def carry(self, values: Floats, low: Orders, high: Orders) -> Floats | None:
        """Return a batch of one model's points as points of a higher one, if that can be done."""
        return None

    def fitter(self, key: Orders) -> Fitter:
        """Return the fitter of a model."""
        if key not in self.built:
            self.built[key] = self.new_fitter(key)
        return self.built[key]

    def rank(self, key: Orders) -> int:
        """Return how many independent things a model's free, unconstrained parameters change."""
        if key not in self._ranks:
            fitter = self.fitter(key)
            rank = flatness(fitter, generic_point(fitter, fitter.start)).rank
            self._ranks[key] = rank + self.n_tuned(key)
        return self._ranks[key]

    @cached_property
    def bins(self) -> int:
        """The number of bins that can hold an event."""
        return bin_count(self.base)


class LadderFits(ABC):
    """The fits of a `ladder`'s models to a batch of datasets, each made when first needed."""

    def __init__(self, ladder: Ladder) -> None:
        self.ladder = ladder
        self.done: dict[Orders, Minima] = {}

    @abstractmethod
    def _fit(self, key: Orders) -> Minima: ...

    def __getitem__(self, key: Orders) -> Minima:
        if key not in self.done:
            self.done[key] = self._fit(key)
        return self.done[key]

    def saturated(self, key: Orders) -> Floats:
        """Return a model's deviances against the saturated model."""
        return self[key].deviance

    def failure(self, key: Orders, member: int) -> str:
        """Say why a fit did not converge."""
        return "it did not converge"

    def q(self, low: Orders, high: Orders) -> Floats:
        """Return -2 ln of the likelihood ratio, or NaN where a fit has failed."""
        small, large = self[low], self[high]
        ok = small.converged & large.converged
        q = np.subtract(small.deviance, large.deviance, out=np.full(len(ok), np.nan), where=ok)
        return np.where(small.converged & ~ok & self.ladder.forgiving, 0, q.clip(0))


class Fits(LadderFits):
    """Fits to the data, or to a batch of toys.

    A fit starts from the best one nested in it. `starts` gives starts for those that have none.
    """

    ladder: ModelLadder

    def __init__(
        self,
        ladder: ModelLadder,
        toys: Data | None = None,
        starts: Mapping[Orders, Floats] | None = None,
    ) -> None:
        super().__init__(ladder)
        self._toys, self._starts = toys, starts or {}
        self._saturated: dict[Orders, Floats] = {}

    def _fit(self, key: Orders) -> Minima:
        below = [low for low in self.done if is_nested(low, key) and self.done[low].converged.any()]
        start, fitter = self._starts.get(key), self.ladder.fitter(key)
        if below:
            low = max(below, key=self.ladder.rank)
            start = self.ladder.carry(self.done[low].values, low, key)
        fits = fitter.search(start, toys=self._toys)
        if start is None and self._toys is None:  # this is the fitter's own free fit
            fitter.best = fits.member(0)
        return fits

    def saturated(self, key: Orders) -> Floats:
        """Return a model's deviances against the saturated model."""
        if key not in self._saturated:
            fitter = self.ladder.fitter(key)
            data = fitter.data if self._toys is None else self._toys
            self._saturated[key] = saturated_deviance(fitter, self[key], data)
        return self._saturated[key]

    def coefficients(self, key: Orders, k: int) -> Floats:
        """Return one polynomial's fitted coefficients, less their neutral value."""
        model, name = self.ladder.fitter(key).model, self.ladder.names[k]
        values = self[key].values[:, model.parameters.sets.get(name, slice(0))]
        return values - model.workspace.polynomials[name].neutral

    def failure(self, key: Orders, member: int) -> str:
        """Say why a fit did not converge."""
        return self.ladder.fitter(key).failure(self[key].deviance[member], self[key].values[member])

    def q(self, low: Orders, high: Orders) -> Floats:
        """Return -2 ln of the likelihood ratio. A higher model that ended above is fitted again."""
        small, large = self[low], self[high]
        above = small.converged & (large.deviance > small.deviance + MISSED_MINIMUM)
        if len(worse := np.flatnonzero(above)):
            start = self.ladder.carry(small.values[worse], low, high)
            if start is not None:
                toys = None if self._toys is None else take(self._toys, worse)
                again = self.ladder.fitter(high).search(start, toys=toys, warm=True)
                keep_lower(large, again, worse)
                self._saturated.pop(high, None)
        return super().q(low, high)
