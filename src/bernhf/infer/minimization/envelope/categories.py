"""The groups of channels that choose their forms together, and the parameters between them."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.minimization.envelope.settings import MOST_CANDIDATES
from bernhf.model import Model
from bernhf.model.column_groups import tied_together
from bernhf.model.forms import Forms
from bernhf.modifiers import PER_BIN
from bernhf.spec.forms import Indices, conditions, parameter_names
from bernhf.spec.geometry import Json


class Category(NamedTuple):
    """Some `channels`, the `candidates` for their choices, and the `penalties` of those.

    `names` are all the parameters that act in it. A category with no choice has one candidate.
    """

    channels: list[Json]
    candidates: list[Indices]
    penalties: Floats
    names: set[str]

    def place_of(self, indices: Indices) -> int:
        """Return the place of the candidate that has some forms."""
        return self.candidates.index({choice: indices[choice] for choice in self.candidates[0]})


class Partition(NamedTuple):
    """The `categories`, and the names of the parameters that are `shared` between them.

    `common` has the names that every combination has. The categories make the `choices`, and those
    that are `settled` are the same in every combination.
    """

    categories: list[Category]
    shared: set[str]
    common: set[str]
    choices: list[str]
    settled: set[str]


def possible_samples(channel: Json, forms: Forms, settled: set[str]) -> list[Json]:
    """Return a channel's samples, less those that the `settled` choices rule out."""
    return [
        sample
        for sample in channel["samples"]
        if all(forms.indices[name] == k for name, k in conditions(sample) if name in settled)
    ]


def partition(model: Model, forms: Forms, *, one_remainder: bool) -> Partition:
    """Split a model's channels into categories.

    Channels are tied by a choice, by per-bin parameters, and by a parameter that only some forms
    have. With `one_remainder`, the channels that have no choice are one category, or join the only
    other one. A choice that has others within it ties all channels, and is the only one made.
    """
    free = set(forms.free)
    settled = [index for name, index in forms.indices.items() if name not in free]
    if (
        key := ("partition", model.masks, one_remainder, *forms.free, *settled)
    ) not in forms.prepared:
        forms.prepared[key] = _partition(model, forms, one_remainder)
    return forms.prepared[key]


def _partition(model: Model, forms: Forms, one_remainder: bool) -> Partition:
    outer = forms.outer
    choices = outer[:1] or forms.free
    free = set(forms.free)
    inner = {name for name, c in forms.choices.items() if c.within and c.within[0] in outer}
    settled = set(forms.active) - free - inner
    channels = [
        channel
        for channel, laid_out in zip(
            model.workspace["channels"], model.layout.channels, strict=True
        )
        if laid_out.unbinned or len(laid_out.kept)
    ]
    names: list[set[str]] = []
    ties: list[set[Hashable]] = []
    common: set[str] = set()
    by_form: dict[tuple[str, int], set[str]] = defaultdict(set)
    for channel in channels:
        names.append(set())
        ties.append({"all"} if outer else set())
        for sample in possible_samples(channel, forms, settled):
            names[-1] |= (used := parameter_names(sample, channel))
            made = [condition for condition in conditions(sample) if condition[0] not in settled]
            (by_form[made[0]] if made else common).update(used)
            ties[-1].update(("choice", name) for name, _ in made)
            ties[-1].update(
                ("bins", m["name"]) for m in sample["modifiers"] if m["type"] in PER_BIN
            )
    for name in choices:
        common |= set.intersection(*(by_form[name, k] for k in forms.choices[name].forms))
    for tie, used in zip(ties, names, strict=True):
        tie.update(("parameter", name) for name in used - common)

    groups: dict[int, list[int]] = defaultdict(list)
    for place, group in enumerate(tied_together(ties).tolist()):
        groups[group].append(place)
    made_in = {
        group: [name for name in choices if any(("choice", name) in ties[i] for i in places)]
        if not outer
        else choices
        for group, places in groups.items()
    }
    if one_remainder and (plain := [group for group in groups if not made_in[group]]):
        choosing = [group for group in groups if made_in[group]]
        host = choosing[0] if len(choosing) == 1 else plain.pop()
        groups[host] = sorted([*groups[host], *(i for group in plain for i in groups.pop(group))])
    categories = [
        _category([channels[i] for i in places], made_in[group], forms, [names[i] for i in places])
        for group, places in groups.items()
    ]
    users = Counter(name for category in categories for name in category.names)
    shared = {name for name, count in users.items() if count > 1}
    return Partition(categories, shared, common, choices, settled)


def _category(
    channels: list[Json], choices: list[str], forms: Forms, names: list[set[str]]
) -> Category:
    options = [forms.choices[name].forms for name in choices]
    if (count := prod(map(len, options))) > MOST_CANDIDATES:
        cause = (
            f"these choices share a channel or a parameter of some of their forms, so all "
            f"{count:,} combinations would be fitted, over the limit of {MOST_CANDIDATES:,}"
        )
        remedy = "Give the samples one choice, or each form parameters of its own."
        raise InputError(Problem(", ".join(map(repr, choices[:4])), cause, remedy))
    candidates: list[Indices] = [dict(zip(choices, ks, strict=True)) for ks in product(*options)]
    penalties = [
        sum(forms.choices[name].forms[k].penalty for name, k in candidate.items())
        for candidate in candidates
    ]
    return Category(channels, candidates, np.array(penalties, float), set().union(*names))
