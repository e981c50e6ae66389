"""The ladder of a workspace's polynomials, on which each model is nested in those above it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.bernstein import coefficient_names, elevation
from bernhf.errors import InputError, Problem, suggest
from bernhf.infer.curvature.identifiability import flatness, generic_point
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Model
from bernhf.model.layout import Json
from bernhf.spec import MAX_ORDER, Workspace, axis_edges
from bernhf.spec.editing.base import names_of
from bernhf.spec.forms import form_samples, refuse_forms
from bernhf.spec.geometry import is_unbinned
from bernhf.studies.categories import Category, find_categories
from bernhf.studies.order_selection.ladder import ModelLadder, Orders
from bernhf.studies.order_selection.settings import BINS_PER_COEFFICIENT, HIGHEST_OF_SEVERAL
from bernhf.studies.related_fitter import related_fitter


def selectable(model: Model) -> list[str]:
    """Return the polynomials whose order the data choose.

    One with constrained coefficients was measured elsewhere, at the order that it has. One in an
    alternative form is a candidate of an envelope, whose other orders are other forms.
    """
    parameters, in_forms = model.parameters, form_samples(model.workspace)
    stated = {parameters.names[i].partition("[")[0] for i in parameters.constrained}
    stated.update(name for _, sample in in_forms for name in names_of(sample["modifiers"]))
    return [name for name in model.workspace.polynomials if name not in stated]


def _chosen(base: Fitter, modifiers: Sequence[str]) -> tuple[str, ...]:
    """Return the polynomials that are named, or by default all that can be selected."""
    known = base.model.workspace.polynomials
    if unknown := [name for name in modifiers if known and name not in known]:
        cause = "is not a bernstein modifier"
        raise InputError(*(Problem(f"modifier {n!r}", cause, suggest(n, known)) for n in unknown))
    if not known or not (names := tuple(dict.fromkeys(modifiers or selectable(base.model)))):
        refuse_forms(base.model.workspace, "their envelope takes the place of a selected order")
        cause = "has no bernstein modifier" + (" without a constraint" if known else "")
        raise InputError(Problem("workspace", cause, "Add one with `bernhf add-polynomial`."))
    firsts = {coefficient_names(name, [0] * known[name].n_axes)[0] for name in names}
    for name in base.settings.fixed or {}:
        if name.partition("[")[0] in names and name not in firsts:
            cause = "means something else at each order, so it cannot be fixed along a ladder"
            raise InputError(Problem(f"parameter {name!r}", cause))
    if base.model.stated_poi.partition("[")[0] in names:
        raise InputError("the POI is a coefficient of a polynomial whose order is to be chosen")
    return names


class NestedModels(ModelLadder):
    """A workspace at every order of some polynomials, by default all.

    Each model has the base fitter's data, fixed values and bounds on all other parameters. If
    the base is one category alone, `shared` names what other channels have too. Without a
    `max_order` the ladder ends at the default one, or at the highest `min_order`.
    """

    def __init__(
        self,
        base: Fitter,
        modifiers: Sequence[str] = (),
        max_order: int | None = None,
        shared: Collection[str] = (),
    ) -> None:
        names, known = _chosen(base, modifiers), base.model.workspace.polynomials
        self.polynomials, self._shared_names = [known[name] for name in names], shared
        lowest = tuple((p.min_order or 0,) * p.n_axes for p in self.polynomials)
        if max_order is None:
            max_order = min(max(defaults.MAX_ORDER, *map(max, lowest)), MAX_ORDER - 1)
        super().__init__(base, names, [p.n_axes for p in self.polynomials], lowest, max_order)
        #: The model with every polynomial off.
        self.root: Orders = (None,) * len(names)
        if not self.within(lowest):
            cause = f"is {max_order}, below a polynomial's min_order"
            raise InputError(Problem("max_order", cause, "Raise it."))
        self.floor = tuple(
            None if self._may_be_off(k, lowest) else orders for k, orders in enumerate(lowest)
        )

    def _may_be_off(self, k: int, lowest: Orders) -> bool:
        """Say whether the search starts with a polynomial off, as a special case of order 0.

        It is none if the polynomial cannot be 1. Nor can a category alone test it against a factor
        that it shares with others.
        """
        polynomial = self.polynomials[k]
        if polynomial.min_order is not None or polynomial.name in self._transfer_factors:
            return False
        fitter = self.fitter(lowest)
        span = fitter.model.parameters.sets[polynomial.name]
        nearest = np.where(fitter.fixed, fitter.start, np.clip(1, fitter.lower, fitter.upper))
        return bool((nearest[span] == 1).all()) and not self._mimics_shared(fitter, span)

    @cached_property
    def _transfer_factors(self) -> set[str]:
        """The polynomials on a sample whose bins another channel measures.

        Its template holds the ratio of the regions, which is taken from the data and so must float.
        """
        uses, channels = self.base.model.layout.uses["shapefactor"], defaultdict(set)
        for sample, modifier in uses:
            channels[modifier["name"]].add(sample.channel.name)
        shared = (sample for sample, modifier in uses if len(channels[modifier["name"]]) > 1)
        return {name for sample in shared for name in names_of(sample.spec["modifiers"])}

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
    def of_category(cls, category: Category, max_order: int | None) -> "NestedModels":
        """Return the models of one category, fitted alone."""
        return cls(category.selecting, category.polynomials, max_order, category.shared)

    @cached_property
    def categories(self) -> dict[str, "NestedModels"]:
        """Each category's own models, if there are too many to search their orders together."""
        together = defaults.MOST_CATEGORIES_TOGETHER
        categories = find_categories(self.base, self.names) if len(self.names) > together else []
        if len(categories) <= together:
            return {}
        return {one.name: self.of_category(one, self.max_order) for one in categories}

    def joined(self, keys: Sequence[Orders]) -> Orders:
        """Return the model that is made of one model of each of the `categories`."""
        orders: dict[str, tuple[int, ...] | None] = {}
        for category, key in zip(self.categories.values(), keys, strict=True):
            orders.update(zip(category.names, key, strict=True))
        return tuple(orders[name] for name in self.names)

    @cached_property
    def axis_bins(self) -> list[list[float]]:
        """For each polynomial and axis, the places where it meets an unmasked bin."""
        model, channels = self.base.model, defaultdict(list)
        for channel in model.workspace["channels"]:
            modifiers = (m for sample in channel["samples"] for m in sample["modifiers"])
            for name in {m["name"] for m in modifiers if m["type"] == "bernstein"}:
                channels[name].append(channel)
        return [_unmasked_bins(channels[name], model.masks) for name in self.names]

    @property
    def highest_allowed(self) -> int:
        """The highest maximum order that the bins allow. Events count as their own bins do."""
        bins = min(max(map(max, self.axis_bins)), self.bins)
        ceiling = MAX_ORDER - 1 if len(self.directions) == 1 else HIGHEST_OF_SEVERAL
        return min(int(bins // BINS_PER_COEFFICIENT) - 1, ceiling)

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

    def new_fitter(self, key: Orders) -> Fitter:
        """Make the fitter of a model, and do not keep it."""
        return related_fitter(self.base, self.workspace(key), renewed=self.names)

    def other_parameters(self, model: Model) -> Any:
        """Return where a model keeps the parameters that are not coefficients in question."""
        keep = np.ones(len(model.parameters), dtype=bool)
        for name in self.names:
            keep[model.parameters.sets.get(name, slice(0))] = False
        return np.flatnonzero(keep)

    def n_par(self, key: Orders) -> int:
        """Return the number of free coefficients."""
        fitter = self.fitter(key)
        sets = fitter.model.parameters.sets
        return sum(int((~fitter.fixed[sets[name]]).sum()) for name in self.names if name in sets)

    def carry(self, values: Floats, low: Orders, high: Orders) -> Floats:
        """Return a batch of one model's points as points of a higher one, by degree elevation."""
        source, target = self.fitter(low).model, self.fitter(high).model
        out = np.empty((len(values), len(target.parameters)))
        out[:, self.other_parameters(target)] = values[:, self.other_parameters(source)]
        for polynomial, before, after in zip(self.polynomials, low, high, strict=True):
            if after is not None:
                span = target.parameters.sets[polynomial.name]
                if before is None:
                    out[:, span] = polynomial.neutral
                else:
                    matrix = elevation(before, after, polynomial.normalized)
                    out[:, span] = values[:, source.parameters.sets[polynomial.name]] @ matrix.T
        return out


def _unmasked_bins(channels: list[Json], masks: bool) -> list[float]:
    """Count, along each axis, the places where a polynomial meets an unmasked bin.

    Channels that share it count once where their bins coincide. Events set no limit.
    """
    centres: list[set[float]] = [set() for _ in axis_edges(channels[0])]
    for channel in channels:
        if is_unbinned(channel):
            return [np.inf] * len(centres)
        axes = axis_edges(channel)
        seen = np.ones([len(edges) - 1 for edges in axes], dtype=bool)
        if mask := channel.get("mask" if masks else "kinematic_mask"):
            seen = ~np.reshape(mask, seen.shape).astype(bool)
        for places, edges, indices in zip(centres, axes, np.nonzero(seen), strict=True):
            places.update(((edges[:-1] + edges[1:]) / 2)[indices].tolist())
    return [len(places) for places in centres]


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
