"""The margin: the orders that results use, above those that the data ask for.

A ladder cannot see a distortion of one or two sigma, and such a distortion still moves the POI.
So intervals at the selected order are too short. Three more orders restore their coverage.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from bernhf import defaults
from bernhf.infer.curvature.identifiability import flatness, generic_point
from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec import MAX_ORDER
from bernhf.studies.order_selection.ladder import Direction, LadderFits, Orders
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.order_selection.settings import BINS_PER_COEFFICIENT
from bernhf.studies.related_fitter import related_fitter


class Used(NamedTuple):
    """The model that results use, and each reason why it has less than the whole margin."""

    key: Orders
    stops: list[str]


class Margin:
    """Adds `size` orders to each polynomial and axis of one of the nested models.

    `poi_held` says that the POI is held only because masks hide the signal. It must then
    stay measurable once they are lifted. A category need not `keep_poi` measurable if another does.
    """

    def __init__(
        self,
        nested: NestedModels,
        size: int = defaults.MARGIN,
        *,
        poi_held: bool = False,
        keep_poi: bool = True,
    ) -> None:
        self.nested, self.size, self.poi_held = nested, size, poi_held
        self._keep_poi = keep_poi
        self._paths: dict[Orders, tuple[list[Orders], list[str]]] = {}

    def used(self, selected: Orders, fits: LadderFits, member: int = 0) -> Used:
        """Return the highest model on the way up from `selected` whose fit to a dataset works."""
        if selected not in self._paths:
            path, stops = self._path(selected, keep_poi=False)
            if self._keep_poi and not self._measurable(path[-1]):
                path, stops = self._path(selected, keep_poi=True)
            self._paths[selected] = path, stops
        path, stops = self._paths[selected]
        for key in reversed(path[1:]):
            if fits[key].converged[member]:
                return Used(key, stops)
            failed = describe(self.nested.orders(key))
            stops = [*stops, f"The margin stops below {failed}, where the fit has no minimum."]
        return Used(selected, stops)

    @cached_property
    def categories(self) -> dict[str, "Margin"]:
        """The margin of each category, if their orders are chosen one by one."""
        margin = partial(Margin, size=self.size, poi_held=self.poi_held)
        ladders = self.nested.categories
        keep_poi = not any(margin(ladder)._always_measures() for ladder in ladders.values())
        return {name: margin(ladder, keep_poi=keep_poi) for name, ladder in ladders.items()}

    def _always_measures(self) -> bool:
        """Say whether the POI can be measured at the highest orders that there may be."""
        model, order = self.nested.base.model, min(self.nested.max_order + self.size, MAX_ORDER)
        highest = tuple((order,) * axes for axes in self.nested.axes)
        return model.poi is not None and self._measurable(highest)

    def measuring(self, key: Orders) -> Fitter:
        """Return the fitter that will measure the POI: with every bin, if masks now hide it."""
        fitter = self.nested.fitter(key)
        if not self.poi_held:
            return fitter
        return related_fitter(fitter, fitter.model.unmasked.workspace, None, unmasked=True)

    def _path(self, selected: Orders, keep_poi: bool) -> tuple[list[Orders], list[str]]:
        """Raise the directions in turn, so that a limit that they share is shared evenly."""
        path: list[Orders] = [selected]
        stops: dict[Direction, str] = {}
        for _ in range(self.size):
            for direction in list(self._open_directions(path[-1])):
                if direction in stops:
                    continue
                higher = self.nested.raised(path[-1], direction)
                if obstacle := self._obstacle(higher, direction, keep_poi):
                    stops[direction] = f"{self._stop(path[-1], direction)}: {obstacle}."
                else:
                    path.append(higher)
        return path, list(stops.values())

    def _open_directions(self, key: Orders) -> Iterator[Direction]:
        """Null counts as order -1 on every axis, so one step switches a polynomial on."""
        return ((k, axis) for k, axis in self.nested.directions if key[k] or axis == 0)

    def _stop(self, key: Orders, direction: Direction) -> str:
        k, axis = direction
        name, orders = self.nested.names[k], key[k]
        if orders is None:
            return f"The margin leaves {name} off"
        along = f" along axis {axis}" if len(orders) > 1 else ""
        return f"The margin stops at order {orders[axis]} for {name}{along}"

    def _obstacle(self, key: Orders, direction: Direction, keep_poi: bool) -> str:
        """Say why the margin cannot reach a member, or return nothing if it can."""
        k, axis = direction
        order = (key[k] or ())[axis]
        # Order 0 is one coefficient for all the axes, so the longest decides.
        bins = self.nested.axis_bins[k][axis] if order else max(self.nested.axis_bins[k])
        if order > MAX_ORDER:
            return "that is the highest order there is"
        if order + 1 > bins / BINS_PER_COEFFICIENT:
            return f"it would have more coefficients than half its unmasked bins ({bins:g})"
        if keep_poi and not self._measurable(key):
            return f"{self.nested.base.model.poi} could not be measured beyond that"
        return ""

    def _measurable(self, key: Orders) -> bool:
        if self.nested.base.model.poi is None:
            return True
        fitter = self.measuring(key)
        flat = flatness(fitter, generic_point(fitter, fitter.start))
        return not flat.touches(fitter.model.poi_index())
