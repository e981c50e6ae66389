"""Alternative models and truths: the workspace edited, at other orders, or both."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec import Workspace
from bernhf.spec.editing.base import Part, each_config, each_sample
from bernhf.spec.editing.orders import order_as_json
from bernhf.spec.json_patch import apply_patches
from bernhf.studies.order_selection.ladder import Orders, is_nested, order_along
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.related_fitter import own_measurement, related_fitter


@dataclass(frozen=True)
class Variant:
    """An edit of a workspace, for one category or for all.

    It applies a JSON `patch`, replaces `samples`, which are keyed by the names of their channel and
    their own, and then sets the `orders` of polynomials, as a workspace states them. `settings` has
    the starts of the new samples' parameters, and `n_tuned` counts their constants that were
    estimated from the data. A truth that is not `fitted` is at its starts.
    """

    name: str
    orders: Mapping[str, Any] = field(default_factory=dict)
    patch: Sequence[Any] = ()
    samples: Mapping[tuple[str, str], Part] = field(default_factory=dict)
    settings: Sequence[Part] = ()
    n_tuned: int = 0
    fitted: bool = True

    @classmethod
    def at(cls, orders: Mapping[str, Any]) -> "Variant":
        """Return the unedited workspace at some orders."""
        return cls(describe(dict(orders)) or "the workspace", orders)

    @classmethod
    def joined(cls, name: str, parts: Sequence["Variant"]) -> "Variant":
        """Return the variants of several categories as one."""
        return cls(
            name,
            orders={key: order for part in parts for key, order in part.orders.items()},
            samples={key: sample for part in parts for key, sample in part.samples.items()},
            settings=[setting for part in parts for setting in part.settings],
            n_tuned=sum(part.n_tuned for part in parts),
        )

    @property
    def edit(self) -> tuple[Any, ...]:
        """All that it does but set orders. That is empty if it only sets orders."""
        parts = list(self.patch), dict(self.samples), list(self.settings)
        return parts if any(parts) else ()

    @property
    def key(self) -> Orders:
        """The orders, as `NestedModels` takes them."""
        return tuple(
            None if o is None else tuple(np.atleast_1d(o).tolist()) for o in self.orders.values()
        )

    def within(self, other: "Variant") -> bool:
        """Say whether this is another variant at the same or at lower orders."""
        alike = self.edit == other.edit and list(self.orders) == list(other.orders)
        return alike and is_nested(self.key, other.key)

    def patched(self, workspace: Workspace) -> Workspace:
        """Apply the patch, which must leave the data alone, and replace the samples."""
        if self.patch:
            before = _data(workspace)
            workspace = Workspace(apply_patches(workspace, [(f"model {self.name!r}", self.patch)]))
            if _data(workspace) != before:
                cause = "changes the observations, channels, axes or masks"
                remedy = "Models are compared on the same data: patch samples and settings alone."
                raise InputError(Problem(f"model {self.name!r}", cause, remedy))
        if not self.samples:
            return workspace
        edited = each_sample(workspace, lambda c, s: self.samples.get((c["name"], s["name"]), s))
        return Workspace(each_config(edited, self._with_settings))

    def _with_settings(self, _: str, config: Part) -> Part:
        return {**config, "parameters": [*config["parameters"], *self.settings]}

    def applied(self, workspace: Workspace) -> Workspace:
        """Return the edited workspace, at this variant's orders."""
        return self.patched(workspace).with_orders(self.orders)

    def fitter(self, base: Fitter) -> Fitter:
        """Return the fitter of this variant, for the data of another."""
        return related_fitter(base, self.applied(own_measurement(base)), renewed=self.orders)

    def to_json(self) -> dict[str, Any]:
        """Return the entry of a plan."""
        out: dict[str, Any] = {"name": self.name}
        out.update({"order": dict(self.orders)} if self.orders else {})
        out.update({"patch": list(self.patch)} if self.patch else {})
        return out if self.fitted else {**out, "fitted": False}


def _data(workspace: Workspace) -> list[Any]:
    keys = ("name", "axes", "mask", "extended")
    return [workspace["observations"], [list(map(c.get, keys)) for c in workspace["channels"]]]


def stated_orders(workspace: Workspace, names: Iterable[str]) -> dict[str, Any]:
    """Return the orders of those of some polynomials that a workspace has."""
    known = workspace.polynomials
    return {name: order_as_json(known[name].orders) for name in names if name in known}


def read_variant(entry: Mapping[str, Any], workspace: Workspace, names: Sequence[str]) -> Variant:
    """Read an entry of a plan. A bare order is for each polynomial in `names`, on every axis."""
    patch = entry.get("patch", ())
    workspace = Variant(entry.get("name", "patched"), patch=patch).patched(workspace)
    orders, given = stated_orders(workspace, names), entry.get("order", {})
    if not isinstance(given, Mapping):
        if not (known := workspace.polynomials):
            raise InputError(Problem(f"order {given}", "the workspace has no bernstein modifier"))
        axes = {name: known[name].n_axes for name in orders or known}
        given = {n: [given] * k if np.isscalar(given) else given for n, k in axes.items()}
    whole = {
        n: None if order is None else np.array(order, int).tolist() for n, order in given.items()
    }
    orders.update(stated_orders(workspace.with_orders(whole), whole))
    name = Variant.at(orders).name if not patch else "patched"
    return Variant(entry.get("name", name), orders, patch=patch, fitted=entry.get("fitted", True))


def distinct(variants: Iterable[Variant]) -> list[Variant]:
    """Drop repeats, and refuse two variants of one name."""
    by_name: dict[str, Variant] = {}
    for variant in variants:
        if by_name.setdefault(variant.name, variant) != variant:
            cause = "names two different models"
            raise InputError(Problem(repr(variant.name), cause, 'Give each its own "name".'))
    return list(by_name.values())


def ladder(nested: NestedModels, key: Orders, *, above: bool = True) -> list[Variant]:
    """Return a model and those that differ from it along one direction, the simplest first.

    They go from the lowest that may be selected up to this model or, with `above`, the maximum.
    Categories that are selected one by one all move together, each as far as it can.
    """
    now = {d: order_along(key, d) for d in nested.directions}
    least = {d: order_along(nested.floor, d) for d in nested.directions}
    keys = {key}
    if nested.categories:
        most = {d: max(nested.max_order, order) for d, order in now.items()}
        for shift in range(-max(now.values()) - 1, nested.max_order + 2 if above else 0):
            shifted = {d: min(max(now[d] + shift, least[d]), most[d]) for d in now}
            keys.add(nested.moved(key, shifted))
    else:
        for d in nested.directions:
            last = nested.max_order if above else max(now[d], 0)
            keys.update(nested.moved(key, {d: order}) for order in range(least[d], last + 1))

    def size(one: Orders) -> tuple[int, list[tuple[int, ...]]]:
        return sum(int(np.prod(np.add(o, 1))) for o in one if o), [o or () for o in one]

    return [Variant.at(nested.orders(one)) for one in sorted(keys, key=size)]
