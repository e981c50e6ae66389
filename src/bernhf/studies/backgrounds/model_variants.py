"""Alternative models and truths: the workspace with a patch, at other orders, or both."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.spec import Workspace
from bernhf.spec.editing.orders import order_as_json
from bernhf.spec.json_patch import apply_patches
from bernhf.studies.order_selection.nested_models import Direction, NestedModels, Orders, is_nested
from bernhf.studies.order_selection.rules import describe


@dataclass(frozen=True)
class Variant:
    """`orders` is as a workspace states them. A truth that is not `fitted` is at its starts."""

    name: str
    orders: Mapping[str, Any]
    patch: Sequence[Any] = ()
    fitted: bool = True

    @classmethod
    def at(cls, orders: Mapping[str, Any]) -> "Variant":
        """Return the unpatched workspace at some orders."""
        return cls(describe(dict(orders)) or "the workspace", orders)

    @property
    def key(self) -> Orders:
        """The orders, as `NestedModels` takes them."""
        return tuple(
            None if o is None else tuple(np.atleast_1d(o).tolist()) for o in self.orders.values()
        )

    def within(self, other: "Variant") -> bool:
        """Say whether this is another variant at the same or at lower orders."""
        alike = self.patch == other.patch and list(self.orders) == list(other.orders)
        return alike and is_nested(self.key, other.key)

    def patched(self, workspace: Workspace) -> Workspace:
        """Apply the patch, which must leave the data alone."""
        if not self.patch:
            return workspace
        out = Workspace(apply_patches(workspace, [(f"model {self.name!r}", self.patch)]))
        if _data(out) != _data(workspace):
            cause = "changes the observations, channels, axes or masks"
            remedy = "Models are compared on the same data: patch samples and settings alone."
            raise InputError(Problem(f"model {self.name!r}", cause, remedy))
        return out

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
    workspace = Variant(entry.get("name", "patched"), {}, patch).patched(workspace)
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
    return Variant(entry.get("name", name), orders, patch, entry.get("fitted", True))


def distinct(variants: Iterable[Variant]) -> list[Variant]:
    """Drop repeats, and refuse two variants of one name."""
    found: dict[str, Variant] = {}
    for variant in variants:
        if found.setdefault(variant.name, variant) != variant:
            cause = "names two different models"
            raise InputError(Problem(repr(variant.name), cause, 'Give each its own "name".'))
    return list(found.values())


def raised(nested: NestedModels, key: Orders) -> Orders:
    """Return the next model that has more freedom, one order up on every axis."""
    known = nested.base.model.workspace.polynomials
    axes = [known[name].n_axes for name in nested.names]

    def up(low: Orders) -> Orders:
        pairs = zip(low, axes, strict=True)
        return tuple(tuple(m + 1 for m in orders or (-1,) * n) for orders, n in pairs)

    return up(key) if nested.rank(up(key)) > nested.rank(key) else up(up(key))


def ladder(nested: NestedModels, key: Orders, *, above: bool = True) -> list[Variant]:
    """Return a model and those that differ from it along one direction, the simplest first.

    They go from the lowest that may be selected up to this model or, with `above`, the maximum.
    Categories that are selected one by one all move together, each as far as it can.
    """
    known = nested.base.model.workspace.polynomials
    now = [own or (-1,) * known[name].n_axes for name, own in zip(nested.names, key, strict=True)]
    least = [(own or (-1,))[0] for own in nested.floor]

    def moved(orders: Mapping[Direction, int]) -> Orders:
        out = list(key)
        for (k, axis), order in orders.items():
            own = out[k] or (0,) * len(now[k])
            out[k] = (*own[:axis], order, *own[axis + 1 :])
        return tuple(None if own is None or min(own) < 0 else own for own in out)

    def shifted(k: int, axis: int, shift: int) -> int:
        return min(max(now[k][axis] + shift, least[k]), max(nested.max_order, now[k][axis]))

    keys = {key}
    if nested.categories:
        for shift in range(-max(map(max, now)) - 1, nested.max_order + 2 if above else 0):
            keys.add(moved({d: shifted(*d, shift) for d in nested.directions}))
    else:
        for k, axis in nested.directions:
            last = nested.max_order if above else max(now[k][axis], 0)
            keys.update(moved({(k, axis): order}) for order in range(least[k], last + 1))

    def size(one: Orders) -> tuple[int, list[tuple[int, ...]]]:
        return sum(int(np.prod(np.add(o, 1))) for o in one if o), [o or () for o in one]

    return [Variant.at(nested.orders(one)) for one in sorted(keys, key=size)]
