"""Which of a workspace's alternative forms a model has. See `bernhf.spec.forms`."""

from collections.abc import Container, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

from bernhf.spec.editing.parameters import set_name
from bernhf.spec.forms import (
    choices_of,
    form_samples,
    parameter_names,
    stored_indices,
    with_chosen_forms,
)
from bernhf.spec.geometry import Json

#: What stands between the forms in the name of a combination.
SEPARATOR = "; "


class Forms:
    """A workspace's `choices`, the `indices` of one model's forms, and the choices that are `held`.

    It is false for a workspace that has no alternative forms.
    """

    def __init__(self, workspace: Json, measurement: Json) -> None:
        self._workspace = workspace
        self.choices = choices_of(workspace)
        self.indices = stored_indices(self.choices, measurement)
        settings = measurement["config"]["parameters"] if self.choices else ()
        self.held = frozenset(self.choices).intersection(
            s["name"] for s in settings if s.get("fixed")
        )
        #: What fits have prepared. All models of this workspace and measurement share it.
        self.prepared: dict[Any, Any] = {}

    def __bool__(self) -> bool:
        return bool(self.choices)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "prepared": {}}

    def at(self, values: Mapping[str, float], *, held: bool = False) -> "Forms":
        """Return other forms, by the names of their choices. Other names are ignored."""
        given = {n: self.choices[n].index_of(v) for n, v in values.items() if n in self.choices}
        other = copy(self)
        other.indices, other.prepared = self.indices | given, self.prepared
        other.held = self.held.union(given) if held else self.held
        return other

    def in_row(self, indices: Sequence[int]) -> "Forms":
        """Return other forms, given the index of every choice in turn."""
        return self.at(dict(zip(self.choices, indices, strict=True)))

    def carried_to(self, workspace: Json, measurement: str) -> "Forms":
        """Return these forms in an edited workspace, as far as it has them."""
        other = Forms(
            workspace, next(m for m in workspace["measurements"] if m["name"] == measurement)
        )
        kept = {
            name: index
            for name, index in self.indices.items()
            if name in other.choices and index in other.choices[name].forms
        }
        other.indices |= kept
        other.held |= self.held.intersection(kept)
        return other

    @property
    def active(self) -> list[str]:
        """The choices that are not within a form that was not chosen."""
        outer = {name: choice.within for name, choice in self.choices.items()}
        return [
            name for name, form in outer.items() if not form or self.indices[form[0]] == form[1]
        ]

    @property
    def free(self) -> list[str]:
        """The choices that a fit makes."""
        names = (name for name in self.active if name not in self.held)
        return [name for name in names if len(self.choices[name].forms) > 1]

    @property
    def outer(self) -> list[str]:
        """Those of the free choices that have others within one of their forms."""
        hosts = {choice.within[0] for choice in self.choices.values() if choice.within}
        return [name for name in self.free if name in hosts]

    @property
    def chosen(self) -> dict[str, str]:
        """The name of each choice's form."""
        names = {name: self.choices[name].forms[self.indices[name]].name for name in self.active}
        return {choice: name for choice, name in names.items() if name}

    @property
    def name(self) -> str:
        """The name of the combination of forms."""
        chosen = self.chosen
        if len(chosen) == 1:
            return next(iter(chosen.values()))
        return SEPARATOR.join(f"{choice}: {name}" for choice, name in chosen.items())

    @property
    def penalty(self) -> float:
        """What the forms add to -2 ln L."""
        return self.penalty_without(())

    def penalty_without(self, choices: Container[str]) -> float:
        """Return what the forms of all other choices add to -2 ln L."""
        others = (name for name in self.active if name not in choices)
        return sum(self.choices[name].forms[self.indices[name]].penalty for name in others)

    def document(self) -> Json:
        """Return the workspace's JSON with these forms alone."""
        return with_chosen_forms(self._workspace, self.indices) if self else self._workspace

    @cached_property
    def _names(self) -> set[str]:
        pairs = form_samples(self._workspace)
        return {*self.choices}.union(*(parameter_names(s, channel) for channel, s in pairs))

    def knows(self, name: str) -> bool:
        """Say whether a name is that of a choice, or of a parameter of any form."""
        return bool(self) and (name in self._names or set_name(name) in self._names)
