"""Removing and renaming by name, with pyhf's options."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Self

from bernhf.errors import Problem
from bernhf.keywords import public
from bernhf.modifiers import MODIFIERS, constraint_of
from bernhf.spec.editing.annotations import with_renamed_annotations, without_lost_labels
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
from bernhf.spec.editing.parameters import components_of, named_parameters, owner, update_settings
from bernhf.spec.forms import as_plain_workspace, choices_of, stored_indices, with_renamed_choices
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import Starts, modifier_kinds, with_substitutes
from bernhf.spec.size_limits import MAX_MAGNITUDE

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


def _parameter_renamer(workspace: Part, names: Renames) -> Callable[[str], str]:
    """Return the function that gives the new name of a parameter, or of one member of a set."""
    known = {**components_of(workspace), **names}

    def new_name(name: str) -> str:
        stem = owner(name, known)
        return names[stem] + name[len(stem) :] if stem in names else name

    return new_name


def _with_renamed_parameters(workspace: Part, names: Renames) -> Part:
    """Rename modifiers and shape parameters, in samples and in measurements."""
    new_name, problems = _parameter_renamer(workspace, names), []

    def in_config(measurement: str, config: Part) -> Part:
        settings: dict[str, Part] = {}
        for setting in config["parameters"]:
            new = changed(setting, name=new_name(setting["name"]))
            if settings.setdefault(new["name"], new) != new:
                cause = f"renaming would give {new['name']!r} two different settings"
                problems.append(Problem(f"measurement {measurement!r}", cause, "Make them agree."))
        return {**config, "poi": new_name(config["poi"]), "parameters": list(settings.values())}

    edited = each_modifier(workspace, lambda m: _renamed(m, names))
    edited = each_sample(edited, lambda channel, sample: with_substitutes(sample, channel, names))
    edited = each_sample(edited, lambda _, sample: with_renamed_choices(sample, names))
    edited = each_config(edited, in_config)
    refuse(problems)
    return edited


def _with_orphans(edited: Part, before: Part, names: set[str], kinds: list[str]) -> Part:
    """Settle the parameters of expressions whose modifiers are gone.

    One that was pruned itself becomes a constant at its start. One that went with its sample keeps
    its start, bounds and constraint, which become settings.
    """
    if not (named := set(named_parameters(edited))):
        return edited
    old, left = modifier_kinds(before["channels"]), modifier_kinds(edited["channels"])
    orphans = {name: kind for name, kind in old.items() if name in named and name not in left}
    starts = Starts(before["channels"], before["measurements"][0]["config"]["parameters"])
    pruned = {n: float(starts[n]) for n, kind in orphans.items() if n in names or kind in kinds}

    def with_defaults(_: str, config: Part) -> Part:
        measurement_starts = Starts(before["channels"], config["parameters"])
        settings = {setting["name"]: setting for setting in config["parameters"]}
        for name, kind in orphans.items():
            facts, defaults = (
                MODIFIERS[kind],
                {"name": name, "inits": [float(measurement_starts[name])]},
            )
            if facts.constraint and constraint_of(settings.get(name, {}), facts) != "none":
                defaults |= {"auxdata": [facts.start], "sigmas": [1.0]}
            else:
                defaults["bounds"] = [[max(facts.bounds[0], -MAX_MAGNITUDE), MAX_MAGNITUDE]]
            settings[name] = {**defaults, **settings.get(name, {})}
        return {**config, "parameters": list(settings.values())}

    edited = each_config(edited, with_defaults) if orphans else edited
    return each_sample(edited, lambda channel, sample: with_substitutes(sample, channel, pruned))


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
        other_forms: bool = False,
    ) -> Self:
        """Return the workspace without the named parts, wherever they occur.

        The settings of parameters that vanish go too. Removing the POI is refused, unless
        `background_only` is set: the measurement then still names it, ready for a signal patch.
        With `other_forms`, each choice keeps only the form that the first measurement stores.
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
        if other_forms:
            edited = as_plain_workspace(
                edited, stored_indices(choices_of(self), self.measurement())
            )
        for key in ("channels", "observations"):
            edited = _without(edited, key, set(channels))
        edited = each(edited, "channels", lambda c: _without(c, "samples", gone_samples))
        edited = each_modifier(
            edited, lambda m: None if m["name"] in gone_modifiers or m["type"] in kinds else m
        )
        refuse(emptied(edited))
        before, edited = components_of(self), _with_orphans(edited, self, gone_modifiers, kinds)
        edited = update_settings(edited, before, background_only)
        if not background_only:  # else a patch is about to bring the names back
            edited = without_lost_labels(edited, self, components_of(edited), before)
        return self._rebuilt(edited)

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

        `modifiers` renames the parameters of shapes and expressions too, and the POI, settings,
        groups and labels follow. Giving two parameters one name makes them one, and is refused
        without `correlate`.
        """
        modifiers, samples = modifiers or {}, samples or {}
        channels, measurements = channels or {}, measurements or {}
        parameters = list(components_of(self))
        pois = [m["config"]["poi"] for m in self["measurements"]]
        known = [*parameters, *names_of(modifiers_of(self)), *filter(None, pois)]
        problems = unknown("modifier", modifiers, dict.fromkeys(known))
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
        new_name = _parameter_renamer(self, modifiers)
        edited = with_renamed_annotations(edited, before, new_name, [channels, samples])
        return self._rebuilt(update_settings(edited, before))
