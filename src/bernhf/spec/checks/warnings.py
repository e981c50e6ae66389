"""What is valid, as it is in pyhf and in published workspaces, but may not be meant."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from bernhf.spec.checks.parameters import DeclaredParameters, member_of
from bernhf.spec.forms import choices_of
from bernhf.spec.geometry import Json
from bernhf.spec.locations import place_of, quoted


def notes(
    workspace: Json, sets: dict[str, DeclaredParameters], measurements: list[Json]
) -> Iterator[str]:
    """Point out the parts that have no effect, and the names that look like a slip."""
    channels = {channel["name"] for channel in workspace["channels"]}
    if spare := [o["name"] for o in workspace["observations"] if o["name"] not in channels]:
        yield f"These observations have no channel, and are ignored: {_some(spare)}."
    for names in _look_alikes(sets):
        yield f"These names look alike, but are independent parameters: {_some(names)}."
    samples = [sample for channel in workspace["channels"] for sample in channel["samples"]]
    factors = {
        m["name"] for sample in samples for m in sample["modifiers"] if m["type"] == "factor"
    }
    sets = {**sets, **dict.fromkeys(choices_of(workspace), DeclaredParameters())}
    for measurement in measurements:
        yield from _absences(measurement, sets, factors)
    axes = [axis for channel in workspace["channels"] for axis in channel.get("axes", ())]
    groups = (group for m in workspace["measurements"] for group in m["config"].get("groups", ()))
    known = {*channels, *sets, *factors, *groups, *(part.get("name") for part in samples + axes)}
    labelled = workspace.get("labels", ())
    if unused := [name for name in labelled if name not in known and not member_of(name, sets)]:
        yield f"These labels match no name, and are ignored: {_some(unused)}."


def _look_alikes(names: Iterable[str]) -> list[list[str]]:
    """Group names that differ only in case, spaces, a final stop or Unicode form."""
    groups = defaultdict(list)
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold()
        groups["".join(folded.split()).rstrip(".")].append(name)
    return [group for group in groups.values() if len(group) > 1]


def _absences(
    measurement: Json, sets: dict[str, DeclaredParameters], factors: set[str]
) -> Iterator[str]:
    def is_absent(name: str) -> bool:
        return name not in sets and member_of(name, sets) is None

    place, config = place_of(measurement=measurement["name"]), measurement["config"]
    if (poi := config["poi"]) and is_absent(poi):
        near = "".join(
            f", or {quoted(n)} is meant" for n in get_close_matches(poi[:200], sets, 1, 0.8)
        )
        yield f"In {place}, no sample has the POI {quoted(poi)}: a signal patch is missing{near}."
    if unused := [s["name"] for s in config["parameters"] if is_absent(s["name"])]:
        yield f"In {place}, these settings match no parameter, and are ignored: {_some(unused)}."
    for group, members in config.get("groups", {}).items():
        if unknown := [name for name in members if is_absent(name) and name not in factors]:
            yield f"In {place}, the group {quoted(group)} has unknown members: {_some(unknown)}."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(quoted, names[:8])) + more
