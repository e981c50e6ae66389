"""Choose the bins of each compiled channel.

Masked bins are left out. A channel is otherwise kept whole, unless one of pyhf's two rules for
per-bin parameters forces a cut: a shapefactor is shared by position, so channels that share one
must keep the same bins; and `fixed` holds for a whole parameter set.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from bernhf.compiler.naming import Json, Namer
from bernhf.compiler.per_bin import PerBin


@dataclass(frozen=True)
class Segment:
    """The compiled channel `name`, which holds some `bins` of the user's `channel`."""

    name: str
    channel: str
    bins: tuple[int, ...]

    def take(self, values: list[Any]) -> list[Any]:
        """Return this segment's entries of a list that has one for each of the channel's bins."""
        return [values[i] for i in self.bins]


def _families(per_bin: dict[str, list[PerBin]]) -> list[set[str]]:
    """Group the channels that shapefactors tie together, directly or through others."""
    family = {channel: {channel} for channel in per_bin}
    first_user: dict[tuple[str, int], str] = {}
    for channel, modifiers in per_bin.items():
        for modifier in modifiers:
            if modifier.kind == "shapefactor":
                first = first_user.setdefault((modifier.name, modifier.offset), channel)
                joined = family[channel] | family[first]
                family |= dict.fromkeys(joined, joined)
    return [members for channel, members in family.items() if channel == min(members)]


def _bin_labels(channel: Json, modifiers: list[PerBin]) -> list[tuple[bool, ...] | None]:
    """Label each bin by which modifiers are dead in it, or with None if it is masked."""
    mask = channel.get("mask") or [False] * len(channel["samples"][0]["data"])
    dead = [modifier.dead.tolist() for modifier in modifiers if modifier.dead is not None]
    return [None if masked else tuple(flags) for masked, *flags in zip(mask, *dead, strict=True)]


def cut_channels(
    channels: list[Json], per_bin: dict[str, list[PerBin]], name_channel: Namer
) -> list[Segment]:
    """Return the segments in the order of their channels."""
    labels = {c["name"]: _bin_labels(c, per_bin[c["name"]]) for c in channels}
    kept = {}
    for family in _families(per_bin):
        alike = defaultdict(list)
        for i, label in enumerate(zip(*(labels[name] for name in family), strict=True)):
            alike[label].append(i)
        for name in family:
            kept[name] = [tuple(b) for b in alike.values() if labels[name][b[0]] is not None]
    return [
        Segment(name if len(kept[name]) == 1 else name_channel(f"{name}_part{n}"), name, bins)
        for name in labels
        for n, bins in enumerate(kept[name], 1)
    ]
