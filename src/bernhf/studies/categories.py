"""Categories: the parts of a workspace that each have a continuum of their own.

A category is the channels that are tied together by a polynomial or by per-bin parameters. Each is
fitted alone, so the cost of choosing its continuum does not depend on how many others there are.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bernhf.infer.minimization.datasets import blinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.column_groups import tied_together
from bernhf.model.model import restricted
from bernhf.modifiers import PER_BIN
from bernhf.spec import Workspace
from bernhf.spec.editing.parameters import set_name
from bernhf.spec.nominal import parameters_in


def own_measurement(fitter: Fitter) -> Workspace:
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
    model = base.model.relative(workspace)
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
class Whole:
    """The `fitter` of all channels, with what each category needs to know of it."""

    fitter: Fitter

    @cached_property
    def held_to_select(self) -> dict[str, float]:
        """The values that are held while a category's continuum is selected.

        What masks hide is held. So is a signal's free shape, at the fit of the whole model: in one
        category alone, a peak would go to a fluctuation.
        """
        whole = blinded(self.fitter)
        held = {
            i: whole.start[i] for i in np.flatnonzero(whole.fixed & ~self.fitter.fixed).tolist()
        }
        for i in whole.signal_shape():
            held[i] = whole.best.values[i] if whole.best.converged else whole.start[i]
        return {whole.model.parameters.names[i]: value for i, value in held.items()}

    @cached_property
    def names(self) -> dict[str, set[str]]:
        """For each channel, the names of its modifiers and of its formulas' parameters."""
        found: dict[str, set[str]] = defaultdict(set)
        for sample in self.fitter.model.layout.samples:
            found[sample.channel.name].update(m["name"] for m in sample.spec["modifiers"])
            found[sample.channel.name].update(parameters_in(sample.spec, sample.channel.spec))
        return dict(found)

    @cached_property
    def channel_counts(self) -> Counter[str]:
        """In how many channels each of those names is."""
        return Counter(name for own in self.names.values() for name in own)


@dataclass(frozen=True)
class Category:
    """Some `channels` of the `whole` model, and the `polynomials` that act in them alone."""

    whole: Whole
    channels: tuple[str, ...]
    polynomials: tuple[str, ...]

    @property
    def name(self) -> str:
        """The names of its channels."""
        return " + ".join(self.channels)

    @cached_property
    def fitter(self) -> Fitter:
        """The fitter of these channels alone."""
        workspace = own_measurement(self.whole.fitter)
        if len(self.channels) == len(workspace["channels"]):
            return self.whole.fitter
        parts = {
            key: [part for part in workspace[key] if part["name"] in self.channels]
            for key in ("channels", "observations")
        }
        (measurement,) = workspace["measurements"]
        names = {name for channel in self.channels for name in self.whole.names[channel]}
        settings = [s for s in measurement["config"]["parameters"] if set_name(s["name"]) in names]
        config = {**measurement["config"], "parameters": settings}
        parts["measurements"] = [{**measurement, "config": config}]
        return refitted(self.whole.fitter, Workspace({**workspace, **parts}))

    @cached_property
    def selecting(self) -> Fitter:
        """The fitter with which a continuum is selected.

        A shared signal strength has no bounds here: they hold for all categories together.
        """
        fitter, held = self.fitter, self.whole.held_to_select
        model, places = fitter.model, fitter.model.parameters.positions
        if model.poi in self.shared and model.signal.proportional:
            fitter = fitter.bounded(model.poi_index(), -np.inf, np.inf)
        return fitter.holding({places[name]: held[name] for name in places.keys() & held.keys()})

    @property
    def shared(self) -> set[str]:
        """The names that other channels have too."""
        here = Counter(name for channel in self.channels for name in self.whole.names[channel])
        return {name for name, count in here.items() if count < self.whole.channel_counts[name]}


def find_categories(fitter: Fitter, polynomials: Sequence[str]) -> list[Category]:
    """Return the categories of some polynomials, in the order of the workspace's channels."""
    whole, place = Whole(fitter), {name: k for k, name in enumerate(polynomials)}
    ties: dict[str, set[str]] = {}
    for channel in fitter.model.workspace["channels"]:
        modifiers = (m for sample in channel["samples"] for m in sample["modifiers"])
        ties[channel["name"]] = {
            m["name"] for m in modifiers if m["type"] in PER_BIN or m["name"] in place
        }
    groups = defaultdict(list)
    for name, group in zip(ties, tied_together(list(ties.values())), strict=True):
        groups[group].append(name)
    found = []
    for channels in groups.values():
        if own := {tie for name in channels for tie in ties[name] if tie in place}:
            found.append(
                Category(whole, tuple(channels), tuple(sorted(own, key=place.__getitem__)))
            )
    return found
