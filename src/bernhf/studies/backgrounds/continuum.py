"""A choice of function for the continuum, in one category or in several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bernhf.infer.minimization.fitter import Fitter
from bernhf.spec import Workspace
from bernhf.spec.editing.base import Part, each_config, each_sample
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.categories import own_measurement, refitted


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
        return workspace.with_orders(self.orders)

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
        return refitted(base, self.applied(own_measurement(base)), renewed=self.orders)
