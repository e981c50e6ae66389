"""Observed counts and events. No message here quotes a masked count, or depends on a valid one."""

from collections.abc import Iterable, Iterator

import numpy as np

from bernhf.errors import Problem, suggest
from bernhf.spec.checks.channels import range_mask_problems
from bernhf.spec.checks.magnitudes import too_large
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace
from bernhf.spec.checks.samples import wrong_length
from bernhf.spec.geometry import Json, axis_ranges
from bernhf.spec.locations import flagged, place_of
from bernhf.spec.observed import seen_events
from bernhf.spec.size_limits import MAX_WEIGHT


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
    if (stray := "weights" if "data" in observation else "variances") in observation:
        remedy = "'variances' go beside counts in 'data', and 'weights' beside 'events'."
        return [Problem(place_of(observation=observation["name"]), f"has {stray!r}", remedy)]
    if ("data" in observation) == binned:
        return (_count_problems if binned else _event_problems)(observation, channel, whole)
    given, kind = ("events", "binned") if binned else ("counts", "unbinned")
    remedy = "Counts in 'data' go with an axis that has 'edges', and 'events' with a 'range'."
    cause = f"has {given}, but its channel is {kind}"
    return [Problem(place_of(observation=observation["name"]), cause, remedy)]


def _count_problems(observation: Json, channel: ChannelView, whole: bool) -> Iterator[Problem]:
    place = place_of(observation=observation["name"])
    if len(observation["data"]) != channel.n_bins:
        yield wrong_length(place, observation["data"], channel.n_bins)
        return
    yield from too_large(observation["data"], place)
    counts, unmasked = np.array(observation["data"], dtype=float), channel.unmasked()
    if "variances" in observation:
        yield from _variance_problems(observation, channel, place)
    elif (negative := counts < 0).any():
        first = negative.argmax()
        value = f" ({counts[first]:g})" if unmasked[first] else ""
        remedy = "Give 'variances' if these are sums of weights, or else the raw counts."
        yield Problem(f"{place}, {flagged(negative)}", f"the count is negative{value}", remedy)
    if whole and not any(summary.fills is True for _, summary in channel.samples):
        stranded = unmasked & (counts > 0)
        for _, summary in channel.samples:
            stranded &= np.logical_not(summary.fills)
        if stranded.any():
            cause = "has events, but no sample can have a yield there"
            remedy = "Give a sample a yield there, or merge or mask the bin."
            yield Problem(f"{channel.place()}, {flagged(stranded)}", cause, remedy)


def _variance_problems(observation: Json, channel: ChannelView, place: str) -> Iterator[Problem]:
    """Check weighted counts. A masked bin may hold any sums, as its events may have any weights."""
    if len(observation["variances"]) != channel.n_bins:
        yield wrong_length(f"{place}, variances", observation["variances"], channel.n_bins)
        return
    yield from too_large(observation["variances"], f"{place}, variances")
    sums, squares = (np.array(observation[key], dtype=float) for key in ("data", "variances"))
    unmasked, wanted = channel.unmasked(), "Give the sum of the squared weights."
    if (total := sums[unmasked].sum()) < 0:
        cause = f"the sum of all weights is negative ({total:g}), and no yield can be"
        yield Problem(place, cause, "Make what was subtracted a sample.")
    if (negative := unmasked & (squares < 0)).any():
        yield Problem(f"{place}, variances, {flagged(negative)}", "is negative", wanted)
    filled = unmasked & (sums != 0) & (squares >= 0)
    if (exact := filled & (squares == 0)).any():
        yield Problem(f"{place}, variances, {flagged(exact)}", "is 0, but the count is not", wanted)
    # Weights of both signs may all but cancel, and one of them is then at most the root.
    weights = np.minimum(squares / np.abs(sums), np.sqrt(squares))
    if (odd := filled & ~exact & ((weights < 1 / MAX_WEIGHT) | (weights > MAX_WEIGHT))).any():
        cause = f"implies a weight outside the limits of {1 / MAX_WEIGHT:g} and {MAX_WEIGHT:g}"
        yield Problem(f"{place}, variances, {flagged(odd)}", cause, wanted)


def _event_problems(observation: Json, channel: ChannelView, whole: bool) -> Iterator[Problem]:
    place = place_of(observation=observation["name"])
    events = np.array(observation["events"], dtype=float)
    lo, hi = axis_ranges(channel.json)[0]
    if lo < hi and (outside := (events < lo) | (events > hi)).any():
        cause = f"{events[outside.argmax()]:.12g} is outside the range [{lo:.12g}, {hi:.12g}]"
        remedy = "Remove such events, or widen the range."
        # An event's number would tell how many masked ones come before it.
        where = place if "mask" in channel.json else f"{place}, {flagged(outside, 'event')}"
        yield Problem(where, cause, remedy)
    if "weights" in observation and len(observation["weights"]) != len(events):
        which = "more" if len(observation["weights"]) > len(events) else "fewer"
        yield Problem(place, f"has {which} weights than events", "Give one for each event.")
        return
    if any(range_mask_problems(channel)):
        return
    events, weights = seen_events(channel.json, observation)
    if np.abs(weights).max(initial=0) > MAX_WEIGHT:
        cause = f"a weight is over the limit of {MAX_WEIGHT:g}"
        yield Problem(f"{place}, weights", cause, "Check the number, or change its unit.")
    elif weights.any() and weights.sum() <= 0:
        cause = f"the sum of weights is not positive ({weights.sum():g}), so no density fits"
        yield Problem(f"{place}, weights", cause, "Make what was subtracted a sample.")
    if whole and len(events) and not any(summary.fills for _, summary in channel.samples):
        cause = "has events, but every sample's yield is 0"
        yield Problem(channel.place(), cause, "Give a sample a yield.")
