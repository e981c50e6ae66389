"""Samples that are alternatives to one another: the envelope, as a workspace stores it.

A sample's `form` names a *choice*, and its own index in that choice. The samples with one index are
one *form*. A model has one form of each choice, and fits take the forms at which -2 ln L plus their
penalties is lowest. A choice `within` a form of another exists only where that form is chosen.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bernhf.errors import InputError, Problem
from bernhf.spec.geometry import Json
from bernhf.spec.locations import place_of
from bernhf.spec.nominal import parameters_in

#: The index of the form that each choice takes, by the choice's name.
Indices = Mapping[str, int]


class Form(NamedTuple):
    """One alternative: its name for people, and what it adds to -2 ln L."""

    name: str
    penalty: float


@dataclass
class Choice:
    """The `forms` of one choice by index, the `channels` that they are in, and its outer form."""

    name: str
    within: tuple[str, int] | None
    forms: dict[int, Form] = field(default_factory=dict)
    channels: list[str] = field(default_factory=list)

    def index_of(self, value: float) -> int:
        """Return a value as the index of one of the forms, or refuse it."""
        if value not in self.forms:
            remedy = f"Give one of {', '.join(map(str, self.forms))}."
            raise InputError(Problem(f"choice {self.name!r}", f"has no form {value:g}", remedy))
        return int(value)


def conditions(sample: Json) -> list[tuple[str, int]]:
    """Return each (choice, index) that must be chosen for a sample to be part of the model."""
    if not (form := sample.get("form")):
        return []
    return [(part["choice"], int(part["index"])) for part in (form, form.get("within")) if part]


def is_chosen(sample: Json, indices: Indices) -> bool:
    """Say whether a sample is part of the model with some forms."""
    return all(indices[choice] == index for choice, index in conditions(sample))


def are_alternatives(one: Json, other: Json) -> bool:
    """Say whether two samples are never in the model together."""
    indices = dict(conditions(one))
    return any(indices.get(choice, index) != index for choice, index in conditions(other))


def form_samples(workspace: Json) -> Iterator[tuple[Json, Json]]:
    """Yield (channel, sample) for each sample that is part of a form."""
    for channel in workspace["channels"]:
        yield from ((channel, sample) for sample in channel["samples"] if "form" in sample)


def choices_of(workspace: Json) -> dict[str, Choice]:
    """Return a workspace's choices by name, in order of appearance."""
    choices: dict[str, Choice] = {}
    for channel, sample in form_samples(workspace):
        (name, index), *outer = conditions(sample)
        form = Form(sample["form"].get("name", f"form {index}"), sample["form"].get("penalty", 0))
        choices.setdefault(name, Choice(name, outer[0] if outer else None)).forms[index] = form
        for name, index in outer:
            choices.setdefault(name, Choice(name, None)).forms.setdefault(index, Form("", 0))
        for name, _ in conditions(sample):
            if choices[name].channels[-1:] != [channel["name"]]:
                choices[name].channels.append(channel["name"])
    for choice in choices.values():
        choice.forms = dict(sorted(choice.forms.items()))
    return choices


def stored_indices(choices: Mapping[str, Choice], measurement: Json) -> dict[str, int]:
    """Return the form at which a measurement starts each choice: by default the first."""
    indices = {name: next(iter(choice.forms)) for name, choice in choices.items()}
    for setting in measurement["config"]["parameters"] if choices else ():
        if setting["name"] in choices and "inits" in setting:
            indices[setting["name"]] = int(setting["inits"][0])
    return indices


def with_chosen_forms(workspace: Json, indices: Indices) -> Json:
    """Return a workspace's JSON without the samples of other forms. It is not validated again."""
    channels = [
        {**channel, "samples": [s for s in channel["samples"] if is_chosen(s, indices)]}
        for channel in workspace["channels"]
    ]
    return {**workspace, "channels": channels}


def with_renamed_choices(sample: Json, names: Mapping[str, str]) -> Json:
    """Return a sample whose choices have other names."""
    if not any(choice in names for choice, _ in conditions(sample)):
        return sample

    def renamed(form: Json) -> Json:
        within = {"within": renamed(form["within"])} if "within" in form else {}
        return {**form, "choice": names.get(form["choice"], form["choice"]), **within}

    return {**sample, "form": renamed(sample["form"])}


def as_plain_workspace(workspace: Json, indices: Indices) -> Json:
    """Return the JSON of an ordinary workspace that has one form of each choice."""
    chosen = with_chosen_forms(workspace, indices)
    for channel in chosen["channels"]:
        channel["samples"] = [
            {k: v for k, v in s.items() if k != "form"} for s in channel["samples"]
        ]
    return chosen


def parameter_names(sample: Json, channel: Json) -> set[str]:
    """Return the names of a sample's parameters. A polynomial or a per-bin set has one name."""
    modifiers = (m["name"] for m in sample["modifiers"] if m["type"] != "factor")
    return {*modifiers, *parameters_in(sample, channel)}


def names_of_some_forms(workspace: Json) -> dict[str, set[str]]:
    """Return, for each choice, the parameters that exist only with some of its forms."""
    always: set[str] = set()
    in_form: dict[tuple[str, int], set[str]] = defaultdict(set)
    for channel in workspace["channels"]:
        for sample in channel["samples"]:
            names = parameter_names(sample, channel)
            always.update(() if "form" in sample else names)
            for condition in conditions(sample):
                in_form[condition] |= names
    by_choice = {
        name: [in_form[name, index] for index in choice.forms]
        for name, choice in choices_of(workspace).items()
    }
    return {
        name: set.union(*sets) - set.intersection(*sets) - always
        for name, sets in by_choice.items()
    }


def refuse_forms(workspace: Json, why: str) -> None:
    """Refuse a workspace that has alternative forms. `why` says what cannot take them."""
    remedy = "`bernhf prune --other-forms` keeps the stored form alone, and so drops the envelope."
    for channel, sample in form_samples(workspace):
        place = place_of(channel=channel["name"], sample=sample["name"])
        raise InputError(Problem(place, f"has alternative forms, and {why}", remedy))
