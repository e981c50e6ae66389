"""The lowest order of every category: that of the distortion which the categories share.

A distortion that is too small for any one category to see adds up over all of them, while the
error on the POI falls. So a polynomial that all share is selected too, and no category goes lower.

That takes no further fit. In each category the step to order m gains q, and z = +-sqrt(q) is a unit
Gaussian, with the sign of the new highest power of x. The same relative distortion gives a z that
grows as the root of the events, so the best test of a shared step is the sum of the z with those
weights. Its square is what one shared coefficient would gain.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.backends import Minima
from bernhf.studies.order_selection.ladder import (
    Direction,
    Fits,
    Ladder,
    LadderFits,
    Orders,
    order_along,
)
from bernhf.studies.order_selection.linearised import LinearFits
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import LikelihoodRatioTests, Rule, choose
from bernhf.studies.order_selection.settings import SHARED_GUARD


class CategoryFits(NamedTuple):
    """The `models` of one category, and their `fits` to a batch of datasets."""

    models: NestedModels
    fits: Fits | LinearFits


def _events(models: NestedModels, k: int) -> float:
    """Count the events in the channels where a polynomial acts."""
    model, data = models.base.model, models.base.data
    channels = {
        channel.name: channel
        for channel in model.layout.channels
        for sample in channel.spec["samples"]
        if any(modifier["name"] == models.names[k] for modifier in sample["modifiers"])
    }
    in_bins = sum(data.counts[0, channel.rows].sum() for channel in channels.values())
    lists = zip(model.unbinned_channels, data.events, strict=True)
    return float(in_bins + sum(e.weight.sum() for c, e in lists if c.name in channels))


def _signed_step(category: CategoryFits, direction: Direction, order: int) -> Floats:
    """Return z for the step to one order in one category, or 0 where a fit has failed."""
    (models, fits), (k, axis) = category, direction
    low, high = (models.moved(models.floor, {direction: m}) for m in (order - 1, order))
    q = fits.q(low, high)
    polynomial, orders = models.polynomials[k], high[k] or ()
    coefficients = fits.coefficients(high, k)
    if polynomial.normalized:
        coefficients = np.pad(coefficients, [(0, 0), (1, 0)])
    # The m-th difference of Bernstein coefficients is proportional to the coefficient of x^m.
    grid = coefficients.reshape(len(q), *np.add(orders, 1))
    highest = np.diff(grid, order, axis=axis + 1).reshape(len(q), -1).sum(axis=1)
    return np.nan_to_num(np.sign(highest) * np.sqrt(q))


class _SharedLadder(Ladder):
    """The orders of one shared polynomial. It starts where the first category does."""

    guard_cut = SHARED_GUARD

    def __init__(self, categories: Sequence[CategoryFits], direction: Direction) -> None:
        lowest = min(order_along(one.models.floor, direction) for one in categories)
        highest = min(one.models.max_order for one in categories)
        super().__init__(["shared"], [1], ((lowest,) if lowest >= 0 else None,), highest)
        self._bins = sum(one.models.bins for one in categories)

    def rank(self, key: Orders) -> int:
        return order_along(key, (0, 0)) + 1

    @property
    def bins(self) -> int:
        return self._bins


class _SharedFits(LadderFits):
    """What each order of the shared polynomial gains, counted from the ladder's floor."""

    def __init__(self, categories: Sequence[CategoryFits], direction: Direction, size: int) -> None:
        super().__init__(_SharedLadder(categories, direction))
        self._categories, self._direction, self._size = categories, direction, size
        self._weights = [_events(one.models, direction[0]) ** 0.5 for one in categories]

    def _fit(self, key: Orders) -> Minima:
        deviance, order = np.zeros(self._size), order_along(key, (0, 0))
        if key != self.ladder.floor:
            total, norm = np.zeros(self._size), 0.0
            for category, weight in zip(self._categories, self._weights, strict=True):
                if order > order_along(category.models.floor, self._direction):
                    total += weight * _signed_step(category, self._direction, order)
                    norm += weight**2
            below = self.ladder.moved(key, {(0, 0): order - 1})
            deviance = self[below].deviance - total**2 / (norm or 1)
        converged = np.ones(self._size, dtype=bool)
        return Minima(np.empty((self._size, 0)), deviance, converged, ~converged)


def shared_orders(
    categories: Sequence[CategoryFits], rule: Rule, size: int = 1
) -> list[dict[Direction, int]]:
    """Return, for each of `size` datasets, the shared distortion's order in each direction.

    The first polynomials of the categories are compared with each other, then the second, and so
    on. Only directions in which the data show a shared distortion are listed.
    """
    sharing = defaultdict(list)
    for category in categories:
        for direction in category.models.directions:
            sharing[direction].append(category)
    # F divides by the deviance of one model of all categories, and no such model is fitted.
    rule = Rule("sequential", rule.p_cut) if rule.name == "f-test" else rule
    orders: list[dict[Direction, int]] = [{} for _ in range(size)]
    for direction, members in sharing.items():
        if len(members) > 1:
            tests = LikelihoodRatioTests(_SharedFits(members, direction, size), rule)
            for dataset, by_direction in enumerate(orders):
                key = choose(tests, dataset) or ((tests.ladder.max_order,),)
                if key != tests.ladder.floor:
                    by_direction[direction] = order_along(key, (0, 0))
    return orders


def lowest_model(models: NestedModels, shared: dict[Direction, int]) -> Orders:
    """Return the model at which a category's search starts, given the shared orders.

    No axis is given more coefficients than it has bins.
    """
    raised = {
        (k, axis): int(min(order, models.axis_bins[k][axis] - 1))
        for (k, axis), order in shared.items()
        if (k, axis) in models.directions and order > order_along(models.floor, (k, axis))
    }
    return models.moved(models.floor, raised)
