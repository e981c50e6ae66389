"""Several edits of one workspace, stored in it as alternative forms. See `bernhf.spec.forms`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from bernhf.spec import Workspace
from bernhf.spec.editing.base import Part
from bernhf.spec.editing.parameters import set_name
from bernhf.spec.forms import parameter_names
from bernhf.spec.nominal import with_substitutes


class Edit(NamedTuple):
    """One form: its `name`, a `workspace` of one measurement that has it, and its `size`.

    That is the number of parameters that its penalty counts.
    """

    name: str
    workspace: Workspace
    size: int


class Alternatives(NamedTuple):
    """One choice among `edits` of some `channels`. Each form gets its own copy of `polynomials`."""

    name: str
    channels: Collection[str]
    polynomials: Collection[str]
    edits: Sequence[Edit]


class _Contents:
    """A workspace's samples by channel and name, and its settings by the name of their set."""

    def __init__(self, workspace: Workspace) -> None:
        self.channels = {channel["name"]: channel for channel in workspace["channels"]}
        self.settings: dict[str, list[Part]] = defaultdict(list)
        (measurement,) = workspace["measurements"]
        for setting in measurement["config"]["parameters"]:
            self.settings[set_name(setting["name"])].append(setting)

    def samples(self, channel: str) -> dict[str, Part]:
        return {sample["name"]: sample for sample in self.channels[channel]["samples"]}


class _Writer:
    """Gathers the samples and settings of forms, and gives clashing parameters new names."""

    def __init__(self, workspace: Workspace, penalty: float) -> None:
        self._workspace, self._base, self._penalty = workspace, _Contents(workspace), penalty
        self._poi = workspace.measurement()["config"]["poi"]
        self._contents: dict[int, _Contents] = {}
        self._stated = _parameters_of(workspace["channels"])
        self._taken = {*self._stated, *self._base.settings}
        #: The samples that stand in place of each stated one, by its channel and name.
        self._forms: dict[str, dict[str, list[Part]]] = defaultdict(lambda: defaultdict(list))
        self._settings: list[Part] = []
        self._copies: dict[str, list[str]] = defaultdict(list)

    def _of(self, edit: Edit) -> _Contents:
        if id(edit.workspace) not in self._contents:
            self._contents[id(edit.workspace)] = _Contents(edit.workspace)
        return self._contents[id(edit.workspace)]

    def unused(self, wish: str) -> str:
        """Return a name that nothing has, and take it."""
        while wish in self._taken:
            wish += "_"
        self._taken.add(wish)
        return wish

    def _is_private(self, name: str, contents: _Contents, polynomials: Collection[str]) -> bool:
        """Say whether a parameter means something else in a form than in the workspace."""
        if name in polynomials or name not in self._stated:
            return name != self._poi
        return name != self._poi and contents.settings[name] != self._base.settings[name]

    def varied_samples(self, choice: Alternatives) -> set[tuple[str, str]]:
        """Return the (channel, sample) of all that some edit changes, adds or removes."""
        varied = set()
        for channel in choice.channels:
            stated = self._base.samples(channel)
            for contents in map(self._of, choice.edits):
                edited = contents.samples(channel)
                for name in stated.keys() | edited.keys():
                    if (channel, name) in varied:
                        continue
                    if stated.get(name) != edited.get(name) or any(
                        self._is_private(parameter, contents, choice.polynomials)
                        for parameter in parameter_names(edited[name], contents.channels[channel])
                    ):
                        varied.add((channel, name))
        return varied

    def add(
        self, choice: Alternatives, places: set[tuple[str, str]], first: int, **keys: Part
    ) -> None:
        """Store each edit's samples at some places, as the forms from index `first` on."""
        for index, edit in enumerate(choice.edits, first):
            form: dict[str, Any] = {"choice": choice.name, "index": index, "name": edit.name}
            form |= {"penalty": self._penalty * edit.size, **keys}
            contents, names = self._of(edit), dict[str, str]()
            for channel_name in choice.channels:
                channel = contents.channels[channel_name]
                for sample in (
                    s for s in channel["samples"] if (channel_name, s["name"]) in places
                ):
                    sample = _without_polynomials_that_are_off(sample)
                    for name in sorted(parameter_names(sample, channel) - names.keys()):
                        if self._is_private(name, contents, choice.polynomials):
                            names[name] = self._copy(name, sample, contents, index)
                    stored = {**_renamed(sample, channel, names), "form": form}
                    self._forms[channel_name][sample["name"]].append(stored)

    def _copy(self, name: str, sample: Part, contents: _Contents, index: int) -> str:
        """Give a form's parameter a name of its own, and the settings that it has there."""
        wish = f"{name}_form{index}" if name in self._taken else name
        for modifier in sample["modifiers"]:
            if (modifier["name"], modifier["type"]) == (name, "bernstein"):
                orders = modifier["data"]["order"]
                words = "_".join(map(str, orders)) if isinstance(orders, list) else orders
                wish = f"{name}_order{words}"
        new = self.unused(f"{wish}_form{index}" if wish in self._taken else wish)
        for setting in contents.settings[name]:
            self._settings.append({**setting, "name": new + setting["name"][len(name) :]})
        self._copies[name].append(new)
        return new

    def workspace(self) -> Workspace:
        """Return the workspace, with the forms where the samples that they replace were."""
        channels = []
        for name, channel in self._base.channels.items():
            forms = dict(self._forms[name])
            samples = [one for s in channel["samples"] for one in forms.pop(s["name"], [s])]
            channels.append({**channel, "samples": [*samples, *chain(*forms.values())]})
        gone = self._stated - _parameters_of(channels)
        measurement = self._workspace.measurement()
        config = dict(measurement["config"])
        kept = (s for s in config["parameters"] if set_name(s["name"]) not in gone)
        config["parameters"] = [*kept, *self._settings]
        if "groups" in config:
            config["groups"] = {
                group: [
                    *(n for n in members if n not in gone),
                    *chain(*map(self._copies.__getitem__, members)),
                ]
                for group, members in config["groups"].items()
            }
        parts = {"channels": channels, "measurements": [{**measurement, "config": config}]}
        return Workspace({**self._workspace, **parts})


def _parameters_of(channels: Sequence[Part]) -> set[str]:
    return {name for c in channels for s in c["samples"] for name in parameter_names(s, c)}


def _without_polynomials_that_are_off(sample: Part) -> Part:
    modifiers = sample["modifiers"]
    kept = [m for m in modifiers if m["type"] != "bernstein" or m["data"]["order"] is not None]
    return {**sample, "modifiers": kept}


def _renamed(sample: Part, channel: Part, names: Mapping[str, str]) -> Part:
    modifiers = [{**m, "name": names.get(m["name"], m["name"])} for m in sample["modifiers"]]
    return with_substitutes({**sample, "modifiers": modifiers}, channel, names)


def with_alternatives(
    workspace: Workspace,
    categories: Sequence[Alternatives],
    whole: Alternatives | None,
    penalty: float,
) -> tuple[Workspace, dict[str, list[int]]]:
    """Return a workspace of one measurement with these forms, and their sizes by choice and index.

    The `categories` choose one by one. The edits of the `whole` are rivals to all of that: if
    there are categories too, those are within its form 0, and its own follow. Each form adds the
    `penalty` for each of its parameters.
    """
    writer = _Writer(workspace, penalty)
    categories = [choice._replace(name=writer.unused(choice.name)) for choice in categories]
    whole = whole and whole._replace(name=writer.unused(whole.name))
    within = {"within": {"choice": whole.name, "index": 0}} if whole else {}
    places = [writer.varied_samples(choice) for choice in categories]
    for choice, varied in zip(categories, places, strict=True):
        writer.add(choice, varied, 0, **within)
    sizes = {choice.name: [edit.size for edit in choice.edits] for choice in categories}
    if whole:
        everywhere = writer.varied_samples(whole).union(*places)
        if not everywhere:  # the edits are all alike, and still need a sample to stand on
            first = workspace["channels"][0]
            everywhere = {(first["name"], first["samples"][0]["name"])}
        stated = [Edit("", workspace, 0)] if categories else []
        writer.add(whole._replace(edits=stated, polynomials=()), everywhere.difference(*places), 0)
        writer.add(whole, everywhere, len(stated))
        sizes[whole.name] = [edit.size for edit in (*stated, *whole.edits)]
    return writer.workspace(), sizes
