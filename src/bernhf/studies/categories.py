"""Categories: the parts of a workspace that each have a continuum of their own.

A category is the channels that are tied together by a polynomial or by per-bin parameters. Each is
fitted alone, so the cost of choosing its continuum does not depend on how many others there are.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.infer.datasets import blinded
from bernhf.infer.fitter import Fitter
from bernhf.model import Model
from bernhf.model.model import restricted
from bernhf.modifiers import PER_BIN
from bernhf.spec import Workspace
from bernhf.spec.editing.base import Part, each_config, each_sample
from bernhf.studies.model_variants import Variant
from bernhf.studies.order_selection.nested_models import at_orders


@dataclass(frozen=True)
class Continuum:
    """A choice for the continuum of one category, or of several together.

    It sets the `orders` of polynomials, and replaces `samples`, which are keyed by the names of
    their channel and their own. `settings` has the starts of new parameters. `n_tuned` counts the
    constants that were estimated from the data.
    """

    name: str
    orders: Mapping[str, Any] = field(default_factory=dict)
    samples: Mapping[tuple[str, str], Part] = field(default_factory=dict)
    settings: Sequence[Part] = ()
    n_tuned: int = 0

    @classmethod
    def joined(cls, name: str, parts: Sequence["Continuum"]) -> "Continuum":
        """Return the choices of several categories as one."""
        return cls(
            name,
            orders={key: order for part in parts for key, order in part.orders.items()},
            samples={key: sample for part in parts for key, sample in part.samples.items()},
            settings=[setting for part in parts for setting in part.settings],
            n_tuned=sum(part.n_tuned for part in parts),
        )

    def applied(self, workspace: Workspace) -> Workspace:
        """Return a workspace with this continuum."""
        if self.samples:
            edited = each_sample(
                workspace, lambda c, s: self.samples.get((c["name"], s["name"]), s)
            )
            edited = each_config(
                edited, lambda _, own: {**own, "parameters": [*own["parameters"], *self.settings]}
            )
            workspace = Workspace(edited)
        return at_orders(workspace, self.orders)

    def variant(self, workspace: Workspace) -> Variant:
        """Return this as a variant of a workspace, which a plan can state."""
        patch = [
            {"op": "replace", "path": f"/channels/{c}/samples/{s}", "value": self.samples[key]}
            for c, channel in enumerate(workspace["channels"])
            for s, sample in enumerate(channel["samples"])
            if (key := (channel["name"], sample["name"])) in self.samples
        ]
        patch += [
            {"op": "add", "path": f"/measurements/{m}/config/parameters/-", "value": setting}
            for m in range(len(workspace["measurements"]))
            for setting in self.settings
        ]
        return Variant(self.name, self.orders, patch)

    def fitter(self, base: Fitter) -> Fitter:
        """Return the fitter of this continuum, for the data of another."""
        return refitted(base, self.applied(_own_measurement(base)), renewed=self.orders)


def _own_measurement(fitter: Fitter) -> Workspace:
    """Return a fitter's workspace without its other measurements."""
    workspace = fitter.model.workspace
    if len(workspace["measurements"]) == 1:
        return workspace
    return Workspace(
        {**workspace, "measurements": [workspace.measurement(fitter.model.measurement)]}
    )


def refitted(base: Fitter, workspace: Workspace, renewed: Collection[str] = ()) -> Fitter:
    """Return the fitter of a related workspace, with the data, starts and bounds of `base`.

    The coefficients of the `renewed` polynomials take theirs from the workspace.
    """
    model = Model(workspace, base.model.measurement, masks=base.model.masks)
    places, known = model.parameters.positions, base.model.parameters.positions
    stated = {name: value for name, value in (base.settings.fixed or {}).items() if name in places}
    data = restricted(base.data, base.model, model)
    own = Fitter.of(model, data, replace(base.settings, fixed=stated))
    kept = [name for name in places if name in known and name.partition("[")[0] not in renewed]
    new, old = [places[name] for name in kept], [known[name] for name in kept]
    columns = {key: getattr(own, key).copy() for key in ("start", "fixed", "lower", "upper")}
    for key, column in columns.items():
        column[new] = getattr(base, key)[old]
    return replace(own, **columns)


@dataclass(frozen=True)
class Category:
    """Some `channels` of the `whole` model, and the `polynomials` that act in them alone."""

    whole: Fitter
    channels: tuple[str, ...]
    polynomials: tuple[str, ...]

    @property
    def name(self) -> str:
        """The names of its channels."""
        return " + ".join(self.channels)

    @cached_property
    def fitter(self) -> Fitter:
        """The fitter of these channels alone."""
        workspace = _own_measurement(self.whole)
        if len(self.channels) == len(workspace["channels"]):
            return self.whole
        parts = {
            key: [part for part in workspace[key] if part["name"] in self.channels]
            for key in ("channels", "observations")
        }
        return refitted(self.whole, Workspace({**workspace, **parts}))

    @cached_property
    def selecting(self) -> Fitter:
        """The fitter with which a continuum is selected.

        What masks hide is held. So is a signal's free shape, at the fit of the whole model: in one
        category alone, a peak would go to a fluctuation.
        """
        whole, held = blinded(self.whole), {}
        names, places = whole.model.parameters.names, self.fitter.model.parameters.positions
        for i in np.flatnonzero(whole.fixed & ~self.whole.fixed).tolist():
            held[names[i]] = whole.start[i]
        for i in whole.signal_shape():
            held[names[i]] = whole.best.values[i] if whole.best.converged else whole.start[i]
        return self.fitter.holding({places[n]: value for n, value in held.items() if n in places})


def find_categories(fitter: Fitter, polynomials: Sequence[str]) -> list[Category]:
    """Return the categories of some polynomials, in the order of the workspace's channels."""
    ties: dict[str, set[str]] = {}
    for channel in fitter.model.workspace["channels"]:
        modifiers = (m for sample in channel["samples"] for m in sample["modifiers"])
        ties[channel["name"]] = {
            m["name"] for m in modifiers if m["type"] in PER_BIN or m["name"] in polynomials
        }
    groups: list[tuple[set[str], set[str]]] = []  # the channels, and the modifiers that tie them
    for name, tied in ties.items():
        channels = {name}
        for other in [group for group in groups if group[1] & ties[name]]:
            groups.remove(other)
            channels, tied = channels | other[0], tied | other[1]
        groups.append((channels, tied))
    found = [
        Category(
            fitter,
            channels=tuple(name for name in ties if name in channels),
            polynomials=tuple(name for name in polynomials if name in tied),
        )
        for channels, tied in groups
        if not tied.isdisjoint(polynomials)
    ]
    return sorted(found, key=lambda category: list(ties).index(category.channels[0]))
