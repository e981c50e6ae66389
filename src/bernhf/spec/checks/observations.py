"""Observed counts and events. No message here quotes a masked count, or depends on a valid one."""

from collections.abc import Iterable, Iterator

import numpy as np

from bernhf.errors import Problem, suggest
from bernhf.spec.checks.magnitudes import too_large
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.checks.samples import wrong_length
from bernhf.spec.geometry import Json, axis_ranges
from bernhf.spec.locations import flagged, place_of


def observation_problems(parts: PartialWorkspace) -> Iterator[Problem]:
    """Check each channel's observation. As in pyhf, one that has no channel is ignored."""
    observations = {o["name"]: o for o in parts.document["observations"]}
    names = {channel.json["name"] for channel in parts.channels}
    spare = [name for name in observations if name not in names]
    for channel in parts.channels:
        name = channel.json["name"]
        if name in observations:
            yield from _data_problems(observations[name], channel, parts.whole)
        elif parts.whole:
            hint = f" Others have no channel. {suggest(name[:200], spare)}" if spare else ""
            remedy = f"Add one of the same name to 'observations'.{hint}"
            yield Problem(channel.place(), "has no observation", remedy)


def _data_problems(observation: Json, channel: ChannelView, whole: bool) -> Iterable[Problem]:
    binned = channel.n_bins > 0
    if ("data" in observation) == binned:
        return (_count_problems if binned else _event_problems)(observation, channel, whole)
    found, kind = ("events", "binned") if binned else ("counts", "unbinned")
    remedy = "Counts in 'data' go with an axis that has 'edges', and 'events' with a 'range'."
    cause = f"has {found}, but its channel is {kind}"
    return [Problem(place_of(observation=observation["name"]), cause, remedy)]


def _count_problems(observation: Json, channel: ChannelView, whole: bool) -> Iterator[Problem]:
    place = place_of(observation=observation["name"])
    if len(observation["data"]) != channel.n_bins:
        yield wrong_length(place, observation["data"], channel.n_bins)
        return
    yield from too_large(observation["data"], place)
    counts, unmasked = np.array(observation["data"], dtype=float), channel.unmasked()
    if (negative := counts < 0).any():
        first = negative.argmax()
        value = f" ({counts[first]:g})" if unmasked[first] else ""
        remedy = "Give the raw counts, and make what was subtracted a sample."
        yield Problem(f"{place}, {flagged(negative)}", f"the count is negative{value}", remedy)
    if whole and not any(summary.fills is True for _, summary in channel.samples):
        stranded = unmasked & (counts > 0)
        for _, summary in channel.samples:
            stranded &= np.logical_not(summary.fills)
        if stranded.any():
            cause = "has events, but no sample can have a yield there"
            remedy = "Give a sample a yield there, or merge or mask the bin."
            yield Problem(f"{channel.place()}, {flagged(stranded)}", cause, remedy)


def _event_problems(observation: Json, channel: ChannelView, whole: bool) -> Iterator[Problem]:
    place = place_of(observation=observation["name"])
    events = np.array(observation["events"], dtype=float)
    lo, hi = axis_ranges(channel.json)[0]
    if lo < hi and (outside := (events < lo) | (events > hi)).any():
        cause = f"{events[outside.argmax()]:.12g} is outside the range [{lo:.12g}, {hi:.12g}]"
        remedy = "Remove such events, or widen the range."
        yield Problem(f"{place}, {flagged(outside, 'event')}", cause, remedy)
    if whole and len(events) and not any(summary.fills for _, summary in channel.samples):
        cause = "has events, but every sample's yield is 0"
        yield Problem(channel.place(), cause, "Give a sample a yield.")
