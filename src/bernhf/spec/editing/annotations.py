"""Keeping display labels and groups of parameters in step with the names that they refer to."""

from collections.abc import Callable, Collection, Mapping

from bernhf.spec.editing.base import Part, changed, each_config, modifiers_of, names_of, samples_of


def _with(part: Part, key: str, entries: Mapping[str, object]) -> Part:
    """Set an object that is optional, and is left out if it is empty."""
    if entries == part.get(key, {}):
        return part
    return changed(part, **{key: entries}) if entries else {k: part[k] for k in part if k != key}


def _with_members(workspace: Part, new_name: Callable[[str], str | None]) -> Part:
    """Rename the members of each group, or drop them. A group that loses them all goes too."""

    def in_config(_: str, config: Part) -> Part:
        groups = {
            group: [name for name in dict.fromkeys(map(new_name, members)) if name is not None]
            for group, members in config.get("groups", {}).items()
        }
        return _with(config, "groups", {group: names for group, names in groups.items() if names})

    return each_config(workspace, in_config)


def _part_names(workspace: Part) -> set[str]:
    """Return the names of the channels, samples, axes and modifiers."""
    axes = (axis for channel in workspace["channels"] for axis in channel.get("axes", ()))
    parts = [*workspace["channels"], *samples_of(workspace), *modifiers_of(workspace)]
    return {*names_of(parts), *(axis["name"] for axis in axes if "name" in axis)}


def without_parameters(workspace: Part, is_gone: Callable[[str], bool]) -> Part:
    """Take the parameters that an edit removed out of the groups."""
    return _with_members(workspace, lambda name: None if is_gone(name) else name)


def without_lost_labels(
    edited: Part, before: Part, parameters: Collection[str], lost: Collection[str]
) -> Part:
    """Drop the labels of names that nothing has any longer.

    `parameters` remain, and `lost` ones do not. A label that named nothing before stays, as a
    setting does, since a patch may bring its name.
    """
    if "labels" not in edited:
        return edited
    gone = {*_part_names(before), *lost} - _part_names(edited) - set(parameters)
    labels = edited["labels"].items()
    kept = {n: label for n, label in labels if n not in gone and n.rpartition("[")[0] not in gone}
    return _with(edited, "labels", kept)


def with_renamed_annotations(
    edited: Part,
    parameters: Collection[str],
    new_parameter: Callable[[str], str],
    parts: Collection[Mapping[str, str]],
) -> Part:
    """Let labels and groups follow new names, in a workspace whose parts already have them.

    `parts` has the {old: new} of channels and of samples. A name that something else still has,
    among the parts or the `parameters`, keeps its label too.
    """
    edited = _with_members(edited, new_parameter)
    if "labels" not in edited:
        return edited
    present = _part_names(edited) | set(parameters)
    labels: dict[str, str] = {}
    moved: dict[str, str] = {}
    for name, label in edited["labels"].items():
        new_names = {new_parameter(name), *(renames.get(name, name) for renames in parts)} - {name}
        moved |= dict.fromkeys(sorted(new_names), label)
        if not new_names or name in present:
            labels[name] = label
    return _with(edited, "labels", labels | moved)


def with_joined_annotations(joined: Part, first: Part, second: Part) -> Part:
    """Give a join the labels of both sides, `first`'s where they differ, and the groups of both.

    Groups of one name are pooled. A measurement that only one side has takes the groups of the
    other side's first measurement.
    """

    def pooled(measurement: str, config: Part) -> Part:
        groups: dict[str, list[str]] = {}
        for side in (first, second):
            configs = {m["name"]: m["config"] for m in side["measurements"]}
            source = configs.get(measurement, side["measurements"][0]["config"])
            for group, members in source.get("groups", {}).items():
                groups[group] = list(dict.fromkeys([*groups.get(group, ()), *members]))
        return _with(config, "groups", groups)

    labels = {**second.get("labels", {}), **first.get("labels", {})}
    return each_config(_with(joined, "labels", labels), pooled)
