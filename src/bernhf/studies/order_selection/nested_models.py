"""The nested models among which an order is chosen, and their fits to a batch of datasets."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.backends import Minima
from bernhf.bernstein import coefficient_names, elevation
from bernhf.errors import InputError, Problem, suggest
from bernhf.infer.estimation.goodness_of_fit import bin_count, saturated_deviance
from bernhf.infer.estimation.identifiability import flatness, generic_point
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.local_fitter import keep_lower
from bernhf.infer.options import check_count
from bernhf.model import Data, Model
from bernhf.model.data import take
from bernhf.spec import MAX_ORDER, Workspace
from bernhf.studies.categories import Category, find_categories

#: One model: for each polynomial, its order along each axis, or None if it is switched off.
Orders = tuple[tuple[int, ...] | None, ...]
#: A polynomial, by position in the key, and one of its axes.
Direction = tuple[int, int]


class NestedModels:
    """A workspace at every order of some polynomials, by default all.

    Each member has the base fitter's data, fixed values and bounds on all other parameters. If
    the base is one category alone, `shared` names what other channels have too.
    """

    def __init__(
        self,
        base: Fitter,
        modifiers: Sequence[str] = (),
        max_order: int = defaults.MAX_ORDER,
        shared: Collection[str] = (),
    ) -> None:
        check_count("max_order", max_order, 0, MAX_ORDER - 1)
        known = base.model.workspace.polynomials
        if not known:
            remedy = "Add one with `bernhf add-polynomial`."
            raise InputError(Problem("workspace", "has no bernstein modifier", remedy))
        if unknown := [name for name in modifiers if name not in known]:
            cause = "is not a bernstein modifier"
            raise InputError(
                *(Problem(f"modifier {n!r}", cause, suggest(n, known)) for n in unknown)
            )
        self.base, self.max_order, self._shared_names = base, max_order, shared
        self.names = tuple(dict.fromkeys(modifiers)) or tuple(known)
        self._polynomials = [known[name] for name in self.names]
        self.root: Orders = (None,) * len(self.names)
        self.directions = [(k, a) for k, p in enumerate(self._polynomials) for a in range(p.n_axes)]
        self._fitters: dict[Orders, Fitter] = {}
        self._ranks: dict[Orders, int] = {}
        self._lines: dict[tuple[Orders, Direction], list[Orders]] = {}
        firsts = {coefficient_names(p.name, [0] * p.n_axes)[0] for p in self._polynomials}
        for name in base.settings.fixed or {}:
            if name.partition("[")[0] in self.names and name not in firsts:
                cause = "means something else at each order, so it cannot be fixed along a ladder"
                raise InputError(Problem(f"parameter {name!r}", cause))
        if base.model.stated_poi.partition("[")[0] in self.names:
            raise InputError("the POI is a coefficient of a polynomial whose order is to be chosen")
        #: The simplest member that may be chosen.
        self.floor: Orders = tuple(map(self._least, range(len(self.names))))
        if not self.within(self.floor):
            cause = f"is {max_order}, below a polynomial's min_order"
            raise InputError(Problem("max_order", cause, "Raise it."))

    def _least(self, k: int) -> tuple[int, ...] | None:
        """Return one polynomial's lowest order. Null is no special case of one that cannot be 1.

        Nor can a category alone test null against a factor that it shares with others.
        """
        polynomial = self._polynomials[k]
        lowest = tuple((p.min_order or 0,) * p.n_axes for p in self._polynomials)
        if polynomial.min_order is not None:
            return lowest[k]
        own = self.fitter(lowest)
        span = own.model.parameters.sets[polynomial.name]
        nearest = np.where(own.fixed, own.start, np.clip(1, own.lower, own.upper))[span]
        return None if (nearest == 1).all() and not self._mimics_shared(own, span) else lowest[k]

    def _mimics_shared(self, fitter: Fitter, coefficients: slice) -> bool:
        names = fitter.model.parameters.names
        if not (shared := set(self._shared_names) - {fitter.model.poi}):
            return False
        return any(
            coefficients.start in members and any(names[i] in shared for i in members)
            for members in flatness(fitter, generic_point(fitter, fitter.start)).directions
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return NestedModels, (self.base, self.names, self.max_order, self._shared_names)

    @classmethod
    def of_category(cls, category: Category, max_order: int) -> "NestedModels":
        """Return the models of one category, fitted alone."""
        return cls(category.selecting, category.polynomials, max_order, category.shared)

    @cached_property
    def categories(self) -> dict[str, "NestedModels"]:
        """Each category's own models, if there are too many to search their orders together."""
        if len(self.names) <= defaults.MOST_CATEGORIES_TOGETHER:
            return {}
        if (
            len(found := find_categories(self.base, self.names))
            <= defaults.MOST_CATEGORIES_TOGETHER
        ):
            return {}
        return {one.name: self.of_category(one, self.max_order) for one in found}

    def joined(self, keys: Sequence[Orders]) -> Orders:
        """Return the member that has one member of each of the `categories`."""
        orders: dict[str, tuple[int, ...] | None] = {}
        for own, key in zip(self.categories.values(), keys, strict=True):
            orders.update(zip(own.names, key, strict=True))
        return tuple(orders[name] for name in self.names)

    @cached_property
    def bins(self) -> int:
        """The number of bins that can hold an event."""
        return bin_count(self.base)

    def orders(self, key: Orders) -> dict[str, Any]:
        """Return each polynomial's order as a workspace states it."""
        stated = (None if o is None else o[0] if len(o) == 1 else list(o) for o in key)
        return dict(zip(self.names, stated, strict=True))

    def workspace(self, key: Orders) -> Workspace:
        """Return the workspace at some orders, less other measurements that cannot follow."""
        whole, orders = self.base.model.workspace, self.orders(key)
        kept = [
            measurement
            for measurement in whole["measurements"]
            if measurement["name"] == self.base.model.measurement
            or _can_follow(whole, measurement, orders)
        ]
        if len(kept) < len(whole["measurements"]):
            whole = Workspace({**whole, "measurements": kept})
        return whole.with_orders(orders)

    def fitter(self, key: Orders) -> Fitter:
        """Return the fitter of one member."""
        if key not in self._fitters:
            self._fitters[key] = self.new_fitter(key)
        return self._fitters[key]

    def new_fitter(self, key: Orders) -> Fitter:
        """Return the same without keeping it, for a member that is unlikely to be met again."""
        base = self.base
        model = base.model.relative(self.workspace(key))
        places = model.parameters.positions
        stated = {n: v for n, v in (base.settings.fixed or {}).items() if n in places}
        own = Fitter.of(model, base.data, replace(base.settings, fixed=stated))
        new, same = self._shared(model, base.model)
        columns = {name: getattr(own, name).copy() for name in ("start", "fixed", "lower", "upper")}
        for name, column in columns.items():
            column[new] = getattr(base, name)[same]
        return replace(own, tolerance=base.tolerance, **columns)

    def _shared(self, one: Model, other: Model) -> list[Any]:
        """Return where two members keep the parameters that are not coefficients in question."""
        places = []
        for parameters in (one.parameters, other.parameters):
            keep = np.ones(len(parameters), dtype=bool)
            for name in self.names:
                keep[parameters.sets.get(name, slice(0))] = False
            places.append(np.flatnonzero(keep))
        return places

    def rank(self, key: Orders) -> int:
        """Return how many independent things the free, unconstrained parameters can change."""
        if key not in self._ranks:
            fitter = self.fitter(key)
            self._ranks[key] = flatness(fitter, generic_point(fitter, fitter.start)).rank
        return self._ranks[key]

    def n_par(self, key: Orders) -> int:
        """Return the number of free coefficients."""
        fitter = self.fitter(key)
        sets = fitter.model.parameters.sets
        return sum(int((~fitter.fixed[sets[name]]).sum()) for name in self.names if name in sets)

    def within(self, key: Orders) -> bool:
        """Say whether no order is above the maximum."""
        return all(max(orders) <= self.max_order for orders in key if orders)

    def line(self, key: Orders, direction: Direction) -> list[Orders]:
        """Return the members beyond one in a direction, up to one past the maximum order."""
        if (key, direction) not in self._lines:
            k, axis = direction
            orders = key[k] or (0,) * self._polynomials[k].n_axes
            higher = range(orders[axis] + (key[k] is not None), self.max_order + 2)
            raised = ((*orders[:axis], order, *orders[axis + 1 :]) for order in higher)
            self._lines[key, direction] = [(*key[:k], own, *key[k + 1 :]) for own in raised]
        return self._lines[key, direction]

    def gains(self, key: Orders, direction: Direction) -> Iterator[Orders]:
        """Yield the members on a line that add rank. The first is the next step."""
        return (far for far in self.line(key, direction) if self.rank(far) > self.rank(key))

    def carry(self, values: Floats, low: Orders, high: Orders) -> Floats:
        """Return a batch of points of one member as points of a higher one, by degree elevation."""
        source, target = self.fitter(low).model, self.fitter(high).model
        out = np.empty((len(values), len(target.parameters)))
        new, old = self._shared(target, source)
        out[:, new] = values[:, old]
        for polynomial, before, after in zip(self._polynomials, low, high, strict=True):
            if after is not None:
                span = target.parameters.sets[polynomial.name]
                if before is None:
                    out[:, span] = polynomial.neutral
                else:
                    matrix = elevation(before, after, polynomial.normalized)
                    out[:, span] = values[:, source.parameters.sets[polynomial.name]] @ matrix.T
        return out


def _can_follow(workspace: Workspace, measurement: Any, orders: dict[str, Any]) -> bool:
    """Say whether a measurement's settings on coefficients have a meaning at other orders."""
    settings = measurement["config"]["parameters"]
    if not any(setting["name"].partition("[")[0] in orders for setting in settings):
        return True
    try:
        Workspace({**workspace, "measurements": [measurement]}).with_orders(orders)
    except InputError:
        return False
    return True


def is_nested(low: Orders, high: Orders) -> bool:
    """Say whether one member is a special case of another."""
    return all(
        a is None or (b is not None and all(i <= j for i, j in zip(a, b, strict=True)))
        for a, b in zip(low, high, strict=True)
    )


class Fits:
    """The fits of members to the data, or to a batch of toys, each made when first needed.

    A fit starts from the best one nested in it. `starts` gives starts for those that have none.
    """

    def __init__(
        self,
        nested: NestedModels,
        toys: Data | None = None,
        starts: dict[Orders, Floats] | None = None,
    ) -> None:
        self.nested, self._toys, self._starts = nested, toys, starts or {}
        self.done: dict[Orders, Minima] = {}
        self._saturated: dict[Orders, Floats] = {}

    def __getitem__(self, key: Orders) -> Minima:
        if key not in self.done:
            below = [
                low for low in self.done if is_nested(low, key) and self.done[low].converged.any()
            ]
            start = self._starts.get(key)
            if below:
                low = max(below, key=self.nested.rank)
                start = self.nested.carry(self.done[low].values, low, key)
            self.done[key] = self.nested.fitter(key).search(start, toys=self._toys)
        return self.done[key]

    def saturated(self, key: Orders) -> Floats:
        """Return a member's deviances against the saturated model."""
        if key not in self._saturated:
            fitter = self.nested.fitter(key)
            data = fitter.data if self._toys is None else self._toys
            self._saturated[key] = saturated_deviance(fitter, self[key], data)
        return self._saturated[key]

    def q(self, low: Orders, high: Orders) -> Floats:
        """Return -2 ln of the likelihood ratio, or NaN where a fit has failed."""
        small, large = self[low], self[high]
        if len(worse := np.flatnonzero(small.converged & (large.deviance > small.deviance + 1e-5))):
            toys = None if self._toys is None else take(self._toys, worse)
            start = self.nested.carry(small.values[worse], low, high)
            keep_lower(large, self.nested.fitter(high).search(start, toys=toys, warm=True), worse)
            self._saturated.pop(high, None)
        ok = small.converged & large.converged
        return np.subtract(
            small.deviance, large.deviance, out=np.full(len(ok), np.nan), where=ok
        ).clip(0)
