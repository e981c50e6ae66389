"""Categories: the parts of a workspace that each have a continuum of their own.

A category is the channels that are tied together by a polynomial or by per-bin parameters. Each is
fitted alone, so the cost of choosing its continuum does not depend on how many others there are.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bernhf.infer.minimization.datasets import blinded
from bernhf.infer.minimization.fitter import Fitter
from bernhf.linalg.scatter import tied_together
from bernhf.model import Model
from bernhf.modifiers import PER_BIN
from bernhf.spec import Workspace
from bernhf.spec.editing.parameters import set_name
from bernhf.spec.nominal import parameters_in
from bernhf.studies.related_fitter import own_measurement, related_fitter

#: The peaks that categories share are placed by a fit of all of them at this order. It is not the
#: stated order, so that selecting again changes nothing.
_PLACING_ORDER = 4


def peak_strengths(model: Model) -> list[int]:
    """Return the unconstrained strengths to which nothing but signals are proportional."""
    return [
        index
        for index, strength in model.strengths.items()
        if strength.power == 1
        and not model.parameters.is_constrained[index]
        and all(sample.index in model.signal.with_other_signals for sample in strength.samples)
    ]


def peak_shapes(fitter: Fitter) -> list[int]:
    """Return the signal's free shape, and what it has of it in common with other signals alone.

    A weak signal cannot measure these, and would take them to a fluctuation.
    """
    model = fitter.model
    peaks, parameters = model.signal.with_other_signals, model.parameters
    shapes = {index for formula in model.signal.formulas for index in formula.indices}
    if model.signal.strength is None and model.poi is not None:  # the POI is a mass or a width
        shapes = {model.poi_index()}.intersection(i for f in model.formulas for i in f.indices)
    shapes -= {i for f in model.formulas if f.sample.index not in peaks for i in f.indices}
    shapes -= {i for f in model.functions if f.sample.index not in peaks for i in f.indices}
    free = parameters.shapes & ~fitter.fixed & ~parameters.is_constrained
    return sorted({index for index in shapes if free[index]}.union(fitter.signal_shape()))


@dataclass(frozen=True)
class Whole:
    """The `fitter` of all channels, with what each category needs to know of it."""

    fitter: Fitter
    polynomials: Sequence[str]

    @cached_property
    def held_to_select(self) -> dict[str, float]:
        """The values that are held while a category's continuum is selected.

        What masks hide is held. So are the free shapes of the signals, at the fit of the whole
        model: in one category alone, a peak would go to a fluctuation. The other signals' shared
        strengths are held there too, as one category cannot tell them from the POI.
        """
        whole = blinded(self.fitter)
        names = whole.model.parameters.names
        held = {names[i]: whole.start[i] for i in np.flatnonzero(whole.fixed & ~self.fitter.fixed)}
        if placed := [names[i] for i in self._peak_parameters(whole)]:
            known = whole.model.workspace.polynomials
            orders = {
                name: [max(_PLACING_ORDER, known[name].min_order or 0)] * known[name].n_axes
                for name in self.polynomials
            }
            placing = related_fitter(whole, own_measurement(whole).with_orders(orders), orders)
            values = placing.best.values if placing.best.converged else placing.start
            held |= {name: values[placing.model.parameters.index(name)] for name in placed}
        return held

    def _peak_parameters(self, fitter: Fitter) -> list[int]:
        """Return the signals' free shapes, and the other strengths that several channels have."""
        model = fitter.model
        shared = (
            index
            for index in peak_strengths(model)
            if index != model.signal.strength
            and not fitter.fixed[index]
            and self.channel_counts[model.parameters.names[index]] > 1
        )
        return [*peak_shapes(fitter), *shared]

    @cached_property
    def names(self) -> dict[str, set[str]]:
        """For each channel, the names of its modifiers and of its formulas' parameters."""
        names: dict[str, set[str]] = defaultdict(set)
        for sample in self.fitter.model.layout.samples:
            names[sample.channel.name].update(m["name"] for m in sample.spec["modifiers"])
            names[sample.channel.name].update(parameters_in(sample.spec, sample.channel.spec))
        return dict(names)

    @cached_property
    def channel_counts(self) -> Counter[str]:
        """In how many channels each of those names is."""
        return Counter(name for names in self.names.values() for name in names)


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
        return related_fitter(self.whole.fitter, Workspace({**workspace, **parts}))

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
    whole, place = Whole(fitter, polynomials), {name: k for k, name in enumerate(polynomials)}
    ties: dict[str, set[str]] = {}
    for channel in fitter.model.workspace["channels"]:
        modifiers = (m for sample in channel["samples"] for m in sample["modifiers"])
        ties[channel["name"]] = {
            m["name"] for m in modifiers if m["type"] in PER_BIN or m["name"] in place
        }
    groups = defaultdict(list)
    for name, group in zip(ties, tied_together(list(ties.values())), strict=True):
        groups[group].append(name)
    categories = []
    for channels in groups.values():
        if acting := {tie for name in channels for tie in ties[name] if tie in place}:
            categories.append(
                Category(whole, tuple(channels), tuple(sorted(acting, key=place.__getitem__)))
            )
    return categories
