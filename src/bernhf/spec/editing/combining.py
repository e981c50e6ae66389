"""Joining two workspaces, with pyhf's joins."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.modifiers import PER_BIN
from bernhf.spec.editing.annotations import with_joined_annotations
from bernhf.spec.editing.base import Part, each_config, modifiers_of, unknown
from bernhf.spec.editing.parameters import components_of, named_parameters, owner
from bernhf.spec.forms import choices_of, conditions
from bernhf.spec.locations import refuse

JOINS = ("none", "outer", "left outer", "right outer")
Merge = Callable[[str, Part, Part], Part]


@dataclass
class _Join:
    """One join in progress. `first` is always the side that a one-sided join prefers."""

    how: str
    problems: list[Problem] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)

    def lists(
        self, kind: str, first: Iterable[Part], second: Iterable[Part], merge: Merge | None = None
    ) -> list[Part]:
        joined = {(part["name"], *conditions(part)): part for part in first}
        for part in second:
            name, place = (part["name"], *conditions(part)), f"{kind} {part['name']!r}"
            if name not in joined:
                joined[name] = part
            elif self.how == "none":
                remedy = "Rename one, or choose the join 'outer'."
                self.problems.append(Problem(place, "is in both workspaces", remedy))
            elif joined[name] != part:
                joined[name] = (merge or self.conflict)(place, joined[name], part)
        return list(joined.values())

    def conflict(self, place: str, first: Part, second: Part) -> Part:
        if self.how == "outer":
            remedy = "Rename one, or say which to keep with the join 'left outer' or 'right outer'."
            self.problems.append(Problem(place, "differs between the workspaces", remedy))
        self.dropped.append(place)
        return first

    def channels(self, place: str, first: Part, second: Part) -> Part:
        """Merge samples. Axes or a mask on one side apply to both."""
        defaults = {"axes": None, "mask": None, "kinematic_mask": None, "extended": True}
        for key, default in defaults.items():
            one, other = first.get(key, default), second.get(key, default)
            if None not in (one, other) and one != other:
                cause = f"cannot be merged: its {key!r} differs between the workspaces"
                self.problems.append(Problem(place, cause))
        samples = self.lists(f"{place}, sample", first["samples"], second["samples"])
        return {**second, **first, "samples": samples}

    def measurements(self, place: str, first: Part, second: Part) -> Part:
        if self.how != "outer":
            return self.conflict(place, first, second)
        one, other = first["config"], second["config"]
        if one["poi"] and other["poi"] and one["poi"] != other["poi"]:
            cause = f"has the POI {one['poi']!r} in one workspace and {other['poi']!r} in the other"
            self.problems.append(Problem(place, cause, "Rename one POI, or one measurement."))
        settings = self.lists(f"{place}, parameter", one["parameters"], other["parameters"])
        return {**first, "config": {"poi": one["poi"] or other["poi"], "parameters": settings}}


def _with_needed_settings(joined: Part, source: Part, other: Part) -> Part:
    """Give every measurement `source`'s settings for its shapes, polynomials and constraints."""
    needy = {*named_parameters(source), *choices_of(source)}
    scalars = {m["name"] for m in modifiers_of(source) if m["type"] not in PER_BIN}
    needy |= {m["name"] for m in modifiers_of(source) if m["type"] in ("bernstein", "lumi")}
    configs = {m["name"]: m["config"] for m in source["measurements"]}
    settings = (setting for config in configs.values() for setting in config["parameters"])
    needy |= {s["name"] for s in settings if s.keys() & {"constraint", "sigmas"}} & scalars
    known = components_of(joined)
    needy = (needy & set(known)) - set(components_of(other))

    def lend(measurement: str, config: Part) -> Part:
        stated = {owner(setting["name"], known) for setting in config["parameters"]}
        lender = configs.get(measurement, source["measurements"][0]["config"])
        lent = [s for s in lender["parameters"] if owner(s["name"], known) in needy - stated]
        return {**config, "parameters": [*config["parameters"], *lent]} if lent else config

    return each_config(joined, lend)


def combined(left: Part, right: Part, how: str, merge_channels: bool) -> Part:
    """Return the join of two valid workspaces, itself not yet validated."""
    refuse(unknown("join", [how], JOINS))
    if merge_channels and how == "none":
        raise InputError("merging channels needs the join 'outer', 'left outer' or 'right outer'")
    first, second = (right, left) if how == "right outer" else (left, right)
    join = _Join(how)
    merges = {
        "channel": join.channels if merge_channels else None,
        "measurement": join.measurements,
    }
    joined: dict[str, Any] = {**second, **first}
    for kind in ("channel", "observation", "measurement"):
        key = f"{kind}s"
        joined[key] = join.lists(kind, first[key], second[key], merges.get(kind))
    refuse(join.problems)
    if "metadata" in left and "metadata" in right and left["metadata"] != right["metadata"]:
        joined["metadata"] = {"combined": [left["metadata"], right["metadata"]]}
    if join.dropped:
        side = how.split()[0]
        message = (
            f"the workspaces differ, and the {side} one was kept, in: {'; '.join(join.dropped)}"
        )
        warnings.warn(message, stacklevel=4)
    annotated = with_joined_annotations(joined, first, second)
    return _with_needed_settings(_with_needed_settings(annotated, first, second), second, first)
