"""Which parameters a workspace has, and keeping the measurements in step when that changes."""

from collections.abc import Mapping

from bernhf.errors import Problem
from bernhf.modifiers import PER_BIN
from bernhf.spec.checks.parameters import coefficient_count
from bernhf.spec.editing.annotations import without_parameters
from bernhf.spec.editing.base import Part, each, each_config
from bernhf.spec.forms import choices_of
from bernhf.spec.geometry import bin_count, polynomial_of
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import parameters_in

# For each parameter, one label per component: (channel, bin) for a staterror, else ("", index).
Components = dict[str, list[tuple[str, int]]]
LISTS = ("inits", "bounds", "auxdata", "sigmas", "factors")


def set_name(parameter: str) -> str:
    """Return `shape` for `shape[2]` or `shape[1,0]`, and any other name as it is."""
    stem, bracket, index = parameter.rpartition("[")
    is_member = bracket and index.endswith("]") and index[:-1].replace(",", "").isdigit()
    return stem if is_member else parameter


def owner(parameter: str, known: Mapping[str, object]) -> str:
    """Return the name under which a parameter, or one member of a set, is known."""
    return parameter if parameter in known else set_name(parameter)


def components_of(workspace: Part) -> Components:
    """Return the components of every parameter. A staterror's follow the channels' sorted names."""
    components: Components = {name: [("", 0)] for name in choices_of(workspace)}
    for channel in sorted(workspace["channels"], key=lambda channel: channel["name"]):
        bins, staterrors = bin_count(channel), set()
        for sample in channel["samples"]:
            components.update({name: [("", 0)] for name in parameters_in(sample, channel)})
            for modifier in sample["modifiers"]:
                if modifier["type"] == "staterror":
                    staterrors.add(modifier["name"])
                elif modifier["type"] != "factor":
                    size = _size(channel, modifier, bins)
                    components[modifier["name"]] = [("", k) for k in range(size)]
        for name in staterrors:
            components.setdefault(name, []).extend((channel["name"], k) for k in range(bins))
    return components


def named_parameters(workspace: Part) -> list[str]:
    """Return the parameters that shapes, yields and `factor` modifiers name."""
    samples = ((s, channel) for channel in workspace["channels"] for s in channel["samples"])
    return list(dict.fromkeys(name for pair in samples for name in parameters_in(*pair)))


def _size(channel: Part, modifier: Part, bins: int) -> int:
    if modifier["type"] != "bernstein":
        return bins if modifier["type"] in PER_BIN else 1
    return coefficient_count(polynomial_of(channel, modifier))


def update_settings(edited: Part, before: Components, background_only: bool = False) -> Part:
    """Drop the parameters that an edit removed from settings and groups, and realign staterrors.

    Losing the POI is refused. With `background_only` its name and settings stay instead, as they
    do in a published background-only workspace.
    """
    after, problems = components_of(edited), []
    lost = {name: labels for name, labels in before.items() if name not in after}

    def settle(measurement: str, config: Part) -> Part:
        poi = owner(config["poi"], before)
        if poi in lost and not background_only:
            remedy = "Choose another POI first, or ask for a background-only workspace."
            cause = f"this would remove the POI {config['poi']!r}"
            problems.append(Problem(f"measurement {measurement!r}", cause, remedy))

        def keep(setting: Part) -> Part | None:
            name = setting["name"]
            if owner(name, before) in lost:
                return setting if owner(name, before) == poi else None
            return _realigned(setting, before.get(name, []), after.get(name, []))

        return each(config, "parameters", keep)

    result = each_config(edited, settle)
    refuse(problems)
    return without_parameters(result, lambda name: owner(name, before) in lost)


def _realigned(setting: Part, old: list[tuple[str, int]], new: list[tuple[str, int]]) -> Part:
    if old == new or not (new and new[0][0]) or not set(new) <= set(old):
        return setting
    position = {label: k for k, label in enumerate(old)}
    lists = [key for key in LISTS if len(setting.get(key, ())) == len(old)]
    return {**setting, **{key: [setting[key][position[label]] for label in new] for key in lists}}
