"""The part of a document that is sound enough to check, arranged for the checks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bernhf.arrays import Bools
from bernhf.errors import InputError, Problem
from bernhf.spec.checks.samples import SampleSummary, summary_of
from bernhf.spec.geometry import Json, bin_count
from bernhf.spec.locations import Steps, Violation, place_of, quoted
from bernhf.spec.size_limits import MAX_BINS, MAX_CELLS

_PARTS = ("channels", "samples", "modifiers", "observations", "measurements", "parameters")
_TOP = ("channels", "observations", "measurements")


@dataclass(frozen=True)
class ChannelView:
    """A channel's JSON, its number of bins (0 if unbinned), and its samples with summaries."""

    json: Json
    n_bins: int
    samples: list[tuple[Json, SampleSummary]]

    def place(self, sample: Json | None = None, modifier: Json | None = None) -> str:
        """Name the channel, or a sample or a modifier in it."""
        parts = {"channel": self.json, "sample": sample, "modifier": modifier}
        return place_of(**{kind: part["name"] for kind, part in parts.items() if part})

    def unmasked(self) -> Bools:
        """Return which bins are in the likelihood. A faulty mask is taken to hide them all."""
        mask = self.json.get("mask")
        if mask is None or len(mask) != self.n_bins or set(map(type, mask)) != {bool}:
            return np.full(self.n_bins, mask is None)
        return ~np.array(mask, dtype=bool)


@dataclass(frozen=True)
class PartialWorkspace:
    """A workspace under check. Unless it is `whole`, nothing follows from a part's absence."""

    document: Json
    channels: list[ChannelView]
    whole: bool

    def modifiers(self, *types: str) -> Iterator[tuple[ChannelView, Json, Json]]:
        """Yield (channel, sample, modifier) for the per-bin or `bernstein` types given."""
        for channel in self.channels:
            for sample, summary in channel.samples:
                for modifier in summary.of_type(*types):
                    yield channel, sample, modifier


def well_formed_part(document: Json, violations: list[Violation]) -> Json:
    """Drop the smallest named part around each malformed violation."""
    if not violations:
        return document
    dropped = {_part_around(violation.steps) for violation in violations if violation.malformed}
    above = {steps[:n] for steps in dropped for n in range(len(steps))}

    def kept(node: Any, steps: Steps) -> Any:
        if steps not in above:
            return node
        if isinstance(node, dict):
            return {key: kept(item, (*steps, key)) for key, item in node.items()}
        return [kept(v, (*steps, i)) for i, v in enumerate(node) if (*steps, i) not in dropped]

    lists = {key: document[key] for key in _TOP if isinstance(document.get(key), list)}
    return {key: kept(lists[key], (key,)) if key in lists else [] for key in _TOP}


def _part_around(steps: Steps) -> Steps:
    end = 0
    for i, step in enumerate(steps):
        if isinstance(step, int) and i and steps[i - 1] in _PARTS:
            end = i + 1
        elif step not in (*_PARTS, "config"):
            break
    return steps[:end]


def partial_workspace(document: Json, whole: bool = True) -> PartialWorkspace:
    """Arrange a sound document. One with too many bins is refused before any array is made."""
    counts = {o["name"]: len(o["data"]) for o in document["observations"] if "data" in o}
    sized = [(c, _likely_bins(c, counts.get(c["name"]))) for c in document["channels"]]
    totals = [
        (sum(n for _, n in sized), MAX_BINS, "bins"),
        (sum(n * len(c["samples"]) for c, n in sized), MAX_CELLS, "bins summed over samples"),
    ]
    for total, limit, what in totals:
        if total > limit:
            cause = f"there are {total:,} {what}, over the limit of {limit:,}"
            raise InputError(Problem("channels", cause, "Merge bins, or use an unbinned channel."))
    channels = [ChannelView(c, n, [(s, summary_of(s, n)) for s in c["samples"]]) for c, n in sized]
    return PartialWorkspace(document, channels, whole)


def _likely_bins(channel: Json, observed: int | None) -> int:
    """Count a channel's bins. Without axes the majority decides, so the odd one out is blamed."""
    if "axes" in channel:
        return bin_count(channel)
    lengths = [len(sample["data"]) for sample in channel["samples"] if "data" in sample]
    return Counter([*lengths, observed or (lengths or [1])[0]]).most_common(1)[0][0]


def repeated_names(parts: Iterable[Json], kind: str, place: str = "") -> Iterator[Problem]:
    """Report the names that more than one of these parts have."""
    for name, count in Counter(part["name"] for part in parts).items():
        if count > 1:
            cause = f"{count} {kind}s are named {quoted(name)}"
            yield Problem(place, cause, "Give each its own name, or merge them.")
