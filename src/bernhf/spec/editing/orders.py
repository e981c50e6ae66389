"""Changing a polynomial's order, and carrying the settings of its coefficients along."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from typing import Any, Self

import numpy as np

from bernhf.arrays import Floats
from bernhf.bernstein import coefficient_names, elevation
from bernhf.errors import InputError, Problem
from bernhf.keywords import public
from bernhf.spec.editing.base import (
    Editable,
    Part,
    each_config,
    each_modifier,
    unknown,
)
from bernhf.spec.editing.parameters import set_name
from bernhf.spec.geometry import Polynomial
from bernhf.spec.locations import refuse
from bernhf.spec.size_limits import MAX_ORDER

Orders = tuple[int, ...]
Order = int | Sequence[int] | None


def order_as_json(order: Any) -> Any:
    """Return an order as a workspace holds it: null, an integer, or one integer per axis."""
    if order is None:
        return None
    orders = list(order) if isinstance(order, Sequence | np.ndarray) else [order]
    whole = all(isinstance(m, Integral) and not isinstance(m, bool) for m in orders)
    if not (whole and all(0 <= m <= MAX_ORDER for m in orders)):
        remedy = f"Give a whole number from 0 to {MAX_ORDER} for each axis, or None."
        raise InputError(Problem("", f"{order!r} is not an order", remedy))
    return int(orders[0]) if len(orders) == 1 else [int(m) for m in orders]


def carried_curve(starts: Floats, old: Orders, new: Orders, normalized: bool) -> Floats:
    """Return the coefficients at `new` orders of the curve that has `starts` at `old` orders.

    Raising an order keeps the curve. Lowering it takes the least-squares solution c of
    elevation(new, top) c = elevation(old, top) starts, which is the nearest curve in L2.
    """
    top = tuple(map(max, old, new))
    level = 0.0 if normalized else starts[0]  # taken out, so that a constant stays exact
    curve = elevation(old, top, normalized) @ (starts - level)
    if top != new:
        curve = np.linalg.lstsq(elevation(new, top, normalized), curve)[0].astype(float)
    return curve + level


@dataclass(frozen=True)
class _Settings:
    """What one measurement says about one polynomial: about the set, and about single members."""

    name: str
    normalized: bool
    neutral: float
    first: str | None
    whole: Part
    single: dict[str, Part]

    @classmethod
    def read(cls, settings: Sequence[Part], polynomial: Polynomial) -> Self:
        name, normalized = polynomial.name, polynomial.normalized
        first = None if normalized else coefficient_names(name, [0] * polynomial.n_axes)[0]
        by_name = {setting["name"]: setting for setting in settings}
        single = {key: value for key, value in by_name.items() if set_name(key) == name != key}
        return cls(name, normalized, polynomial.neutral, first, by_name.get(name, {}), single)

    def coefficients(self, orders: Orders) -> list[str]:
        return coefficient_names(self.name, orders, self.normalized)

    def written_for(self, new: Orders) -> Orders | None:
        """Tell from the number of stated values which orders a switched-off polynomial had."""
        count = max(len(self.whole.get(key, ())) for key in ("inits", "bounds"))
        if count and count == len(self.coefficients(new)):
            return new
        order = count - 1 + self.normalized
        return (order,) if count and len(new) == 1 and order <= MAX_ORDER else None

    def starts(self, orders: Orders) -> Floats:
        names = self.coefficients(orders)
        stated = self.whole.get("inits", ())
        default = [self.neutral] * len(names)
        starts = np.array(stated if len(stated) == len(names) else default, dtype=float)
        for k, name in enumerate(names):
            starts[k] = self.single.get(name, {}).get("inits", starts[k:])[0]
        return starts

    def obstacles(self, measurement: str) -> list[Problem]:
        """Report the settings that have no meaning at another order."""
        stated = []
        if len({tuple(pair) for pair in self.whole.get("bounds", ())}) > 1:
            stated.append((self.name, "bounds that differ between coefficients"))
        if "auxdata" in self.whole:
            stated.append((self.name, "a constraint on the coefficients"))
        if self.whole.get("fixed"):
            stated.append((self.name, "'fixed' on all the coefficients"))
        for name, setting in self.single.items():
            keys = [key for key in setting if key not in ("name", "inits") and setting[key]]
            if keys and name != self.first:
                stated.append((name, f"{' and '.join(map(repr, keys))} on this coefficient"))
        kept = f"starts, uniform bounds and settings on {self.first}"
        remedy = (
            f"Remove it: only {kept if self.first else 'starts and uniform bounds'} carry over."
        )
        return [
            Problem(
                f"measurement {measurement!r}, parameter {name!r}",
                f"{what} cannot be carried to another order, where each has another meaning",
                remedy,
            )
            for name, what in stated
        ]

    def switched_off(self, old: Orders) -> list[Part]:
        """Keep everything. Settings on later coefficients need a full list to mark their order."""
        if set(self.single) <= {self.first} or not self.coefficients(old):
            return [setting for setting in (self.whole, *self.single.values()) if setting]
        whole = {"name": self.name, **self.whole, "inits": self.starts(old).tolist()}
        return [whole, *self.single.values()]

    def carried(self, old: Orders | None, new: Orders) -> list[Part]:
        """Return the settings at the new orders. `old` is None where it cannot be told."""
        count = len(self.coefficients(new))
        first = self.single.get(self.first or "")
        whole: dict[str, Any] = {}
        if count and (starts := self._carried_starts(old, new)) is not None:
            if first:
                starts[0] = self.starts(old)[0] if old else first.get("inits", starts)[0]
            bounds = np.array([self.whole.get("bounds", [(-np.inf, np.inf)])[0]] * count, float)
            if first and "bounds" in first:
                bounds[0] = first["bounds"][0]
            starts = np.clip(starts, bounds[:, 0], bounds[:, 1])
            whole["inits"] = starts.tolist()
        if count and "bounds" in self.whole:
            whole["bounds"] = [self.whole["bounds"][0]] * count
        return [s for s in (whole and {"name": self.name, **whole}, first) if s]

    def _carried_starts(self, old: Orders | None, new: Orders) -> Floats | None:
        stated = self.whole.get("inits", ())
        if old is None:
            constant = len(set(stated)) == 1 and not self.normalized
            return np.full(len(self.coefficients(new)), float(stated[0])) if constant else None
        if not self.coefficients(old):
            return None
        if stated or any("inits" in setting for setting in self.single.values()):
            return carried_curve(self.starts(old), old, new, self.normalized)
        return None


def _per_axis(polynomial: Polynomial, order: Order) -> Orders | None:
    """Return a polynomial's order along each of its axes, or None if it is to be off."""
    if (value := order_as_json(order)) is None:
        return None
    if np.size(value) != polynomial.n_axes:
        cause = f"needs one order for each of its {polynomial.n_axes} axes, not {value}"
        raise InputError(Problem(f"polynomial {polynomial.name!r}", cause))
    return tuple(np.atleast_1d(value).tolist())


class OrderEdits(Editable):
    """Edits to the order of a polynomial."""

    @public
    def with_order(self, name: str, order: Order) -> Self:
        """Put a polynomial at another order, in every measurement.

        Starts are carried by degree elevation (least squares when lowering). Uniform bounds and
        settings on the first coefficient apply at every order; any other setting is refused.

        Parameters
        ----------
        name
            The polynomial's name.
        order
            An integer, one integer per axis, or None to switch the polynomial off.

        Returns
        -------
        Workspace

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/peak_search.json")
        >>> workspace.with_order("shape", 4).polynomials["shape"].orders
        (4,)
        """
        return self.with_orders({name: order})

    @public
    def with_orders(self, orders: Mapping[str, Order]) -> Self:
        """Put several polynomials at other orders, as `with_order` does for one.

        Parameters
        ----------
        orders
            The order of each polynomial, by name.

        Returns
        -------
        Workspace

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/peak_search.json")
        >>> workspace.with_orders({"shape": None}).polynomials["shape"].orders is None
        True
        """
        known = self.polynomials
        refuse(unknown("polynomial", orders, known))
        wanted = {name: _per_axis(known[name], order) for name, order in orders.items()}
        if not (wanted := {name: new for name, new in wanted.items() if new != known[name].orders}):
            return self

        def reorder(modifier: Part) -> Part:
            if modifier["type"] != "bernstein" or modifier["name"] not in wanted:
                return modifier
            order = order_as_json(wanted[modifier["name"]])
            return {**modifier, "data": {**modifier["data"], "order": order}}

        problems: list[Problem] = []

        def resettle(measurement: str, config: Part) -> Part:
            stated, carried = defaultdict(list), {}
            for setting in config["parameters"]:
                for name in {setting["name"], set_name(setting["name"])}:
                    stated[name].append(setting)
            for name, new in ((name, new) for name, new in wanted.items() if name in stated):
                settings = _Settings.read(stated[name], known[name])
                if new is None:
                    carried[name] = settings.switched_off(known[name].orders or ())
                elif (old := known[name].orders or settings.written_for(new)) != new:
                    problems.extend(settings.obstacles(measurement))
                    carried[name] = settings.carried(old, new)
            if not carried:
                return config
            others = [
                s
                for s in config["parameters"]
                if not {s["name"], set_name(s["name"])} & carried.keys()
            ]
            return {**config, "parameters": [*others, *chain(*carried.values())]}

        edited = each_config(each_modifier(self, reorder), resettle)
        refuse(problems)
        return self._rebuilt(edited)
