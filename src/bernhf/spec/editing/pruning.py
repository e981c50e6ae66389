"""Removing and renaming by name, with pyhf's options."""

from collections import Counter
from collections.abc import Mapping
from typing import Self

from bernhf.errors import Problem
from bernhf.keywords import public
from bernhf.spec.editing.base import (
    Editable,
    Names,
    Part,
    as_list,
    changed,
    each,
    each_config,
    each_modifier,
    each_sample,
    modifiers_of,
    names_of,
    samples_of,
    unknown,
)
from bernhf.spec.editing.parameters import components_of, owner, update_settings
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import shape_parameters

Renames = Mapping[str, str]


def emptied(workspace: Part) -> list[Problem]:
    """Report what an edit has left empty that may not be."""
    return [
        Problem("", f"this would remove all the {key}")
        for key in ("channels", "measurements")
        if not workspace[key]
    ] + [
        Problem(f"channel {c['name']!r}", "this would remove all its samples", "Remove it too.")
        for c in workspace["channels"]
        if not c["samples"]
    ]


def _without(part: Part, key: str, names: set[str]) -> Part:
    return each(part, key, lambda item: None if item["name"] in names else item)


def _renamed(part: Part, names: Renames) -> Part:
    return changed(part, name=names.get(part["name"], part["name"]))


def _collisions(
    place: str, kind: str, present: list[str], names: Renames, remedy: str = ""
) -> list[Problem]:
    counts = Counter(names.get(name, name) for name in present)
    return [
        Problem(place, f"renaming would give {count} {kind}s the name {name!r}", remedy)
        for name, count in counts.items()
        if count > 1
    ]


def _with_renamed_parameters(workspace: Part, names: Renames) -> Part:
    """Rename modifiers and shape parameters, in samples and in measurements."""
    known, problems = {**components_of(workspace), **names}, []

    def new_name(name: str) -> str:
        stem = owner(name, known)
        return names[stem] + name[len(stem) :] if stem in names else name

    def in_shape(_: Part, sample: Part) -> Part:
        keys = {key: names[old] for key, old in shape_parameters(sample).items() if old in names}
        return {**sample, "shape": {**sample["shape"], **keys}} if keys else sample

    def in_config(measurement: str, config: Part) -> Part:
        settings: dict[str, Part] = {}
        for setting in config["parameters"]:
            new = changed(setting, name=new_name(setting["name"]))
            if settings.setdefault(new["name"], new) != new:
                cause = f"renaming would give {new['name']!r} two different settings"
                problems.append(Problem(f"measurement {measurement!r}", cause, "Make them agree."))
        return {**config, "poi": new_name(config["poi"]), "parameters": list(settings.values())}

    edited = each_sample(each_modifier(workspace, lambda m: _renamed(m, names)), in_shape)
    edited = each_config(edited, in_config)
    refuse(problems)
    return edited


class PruningEdits(Editable):
    """pyhf's `prune` and `rename`."""

    @public
    def prune(
        self,
        modifiers: Names | None = None,
        modifier_types: Names | None = None,
        samples: Names | None = None,
        channels: Names | None = None,
        measurements: Names | None = None,
        *,
        background_only: bool = False,
    ) -> Self:
        """Return the workspace without the named parts, wherever they occur.

        The settings of parameters that vanish go too. Removing the POI is refused, unless
        `background_only` is set: the measurement then still names it, ready for a signal patch.
        """
        modifiers, kinds, samples = as_list(modifiers), as_list(modifier_types), as_list(samples)
        channels, measurements = as_list(channels), as_list(measurements)
        refuse(
            unknown("modifier", modifiers, names_of(modifiers_of(self)))
            + unknown("modifier type", kinds, sorted({m["type"] for m in modifiers_of(self)}))
            + unknown("sample", samples, names_of(samples_of(self)))
            + unknown("channel", channels, names_of(self["channels"]))
            + unknown("measurement", measurements, names_of(self["measurements"]))
        )
        gone_modifiers, gone_samples = set(modifiers), set(samples)
        edited = _without(self, "measurements", set(measurements))
        for key in ("channels", "observations"):
            edited = _without(edited, key, set(channels))
        edited = each(edited, "channels", lambda c: _without(c, "samples", gone_samples))
        edited = each_modifier(
            edited, lambda m: None if m["name"] in gone_modifiers or m["type"] in kinds else m
        )
        refuse(emptied(edited))
        return self._rebuilt(update_settings(edited, components_of(self), background_only))

    @public
    def rename(
        self,
        modifiers: Renames | None = None,
        samples: Renames | None = None,
        channels: Renames | None = None,
        measurements: Renames | None = None,
        *,
        correlate: bool = False,
    ) -> Self:
        """Return the workspace with parts renamed, each argument being {old: new}.

        `modifiers` renames shape parameters too, and the POI and settings follow. Giving two
        parameters one name makes them one parameter, and is refused unless `correlate` is set.
        """
        modifiers, samples = modifiers or {}, samples or {}
        channels, measurements = channels or {}, measurements or {}
        parameters, pois = (
            list(components_of(self)),
            [m["config"]["poi"] for m in self["measurements"]],
        )
        problems = unknown("modifier", modifiers, dict.fromkeys([*parameters, *filter(None, pois)]))
        problems += unknown("sample", samples, names_of(samples_of(self)))
        for kind, names in (("channel", channels), ("measurement", measurements)):
            present = names_of(self[f"{kind}s"])
            problems += unknown(kind, names, present) + _collisions("", kind, present, names)
        for channel in self["channels"]:
            place = f"channel {channel['name']!r}"
            problems += _collisions(place, "sample", names_of(channel["samples"]), samples)
        if not correlate:
            remedy = "To make them one parameter, pass correlate=True (--correlate)."
            problems += _collisions("", "parameter", parameters, modifiers, remedy)
        refuse(problems)

        edited = _with_renamed_parameters(self, modifiers) if modifiers else self
        before = {
            name: [(channel and channels.get(channel, channel), k) for channel, k in labels]
            for name, labels in components_of(edited).items()
        }
        edited = each_sample(edited, lambda _, sample: _renamed(sample, samples))
        for key in ("channels", "observations"):
            edited = each(edited, key, lambda part: _renamed(part, channels))
        edited = each(edited, "measurements", lambda part: _renamed(part, measurements))
        return self._rebuilt(update_settings(edited, before))
