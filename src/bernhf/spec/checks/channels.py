"""A channel's axes and mask, and whether its samples suit them."""

from collections.abc import Iterator

import numpy as np

from bernhf.errors import Problem
from bernhf.spec.checks.forms import rivals_by_name
from bernhf.spec.checks.magnitudes import too_large, too_small
from bernhf.spec.checks.partial_workspace import ChannelView, repeated_names
from bernhf.spec.checks.samples import wrong_length
from bernhf.spec.geometry import Json, axis_ranges, masked_ranges
from bernhf.spec.locations import flagged, quoted


def channel_problems(channel: ChannelView) -> Iterator[Problem]:
    """Check one channel, and report the problems that its samples have by themselves."""
    for i, axis in enumerate(channel.json.get("axes", ())):
        label = quoted(axis["name"]) if "name" in axis else f"at index {i}"
        yield from _axis_problems(axis, f"{channel.place()}, axis {label}")
    yield from _binned_problems(channel) if channel.n_bins else _unbinned_problems(channel)
    yield from repeated_names(rivals_by_name(channel.json["samples"]), "sample", channel.place())
    for sample, summary in channel.samples:
        for problem in summary.problems:
            place = f"{channel.place(sample)}, {problem.place}"
            yield Problem(place, problem.cause, problem.remedy)


def interval_problems(lo: float, hi: float, place: str) -> Iterator[Problem]:
    """Check an axis range or a polynomial's domain."""
    if lo >= hi:
        yield Problem(place, f"[{lo:g}, {hi:g}] is empty", "Write [lo, hi] with lo below hi.")
    else:
        yield from too_large([max(abs(lo), abs(hi))], place)
        yield from too_small([hi - lo], f"{place}, width")


def _axis_problems(axis: Json, place: str) -> Iterator[Problem]:
    key = "edges" if "edges" in axis else "range"
    points = np.array(axis[key], dtype=float)
    if key == "edges" and (unsorted := points[1:] <= points[:-1]).any():
        first = unsorted.argmax()
        cause = f"the edges do not increase: {points[first]:g} is followed by {points[first + 1]:g}"
        yield Problem(f"{place}, {flagged(unsorted)}", cause, "Sort them and remove repeats.")
    else:
        yield from interval_problems(points[0], points[-1], f"{place}, {key}")


def _binned_problems(channel: ChannelView) -> Iterator[Problem]:
    mask = channel.json.get("mask")
    if mask is not None and not all(isinstance(flag, bool) for flag in mask):
        cause = "ranges mask an unbinned channel, and this one has bins"
        yield Problem(f"{channel.place()}, mask", cause, "Give true or false for each bin.")
    elif mask is not None and len(mask) != channel.n_bins:
        yield wrong_length(f"{channel.place()}, mask", mask, channel.n_bins)
    if (kinematic := channel.json.get("kinematic_mask")) is not None:
        place = f"{channel.place()}, kinematic_mask"
        if len(kinematic) != channel.n_bins:
            yield wrong_length(place, kinematic, channel.n_bins)
        elif (seen := channel.unmasked() & kinematic).any():
            yield Problem(f"{place}, {flagged(seen)}", "is not in 'mask'", "Mark it in both.")
    if not channel.json.get("extended", True):
        cause = '"extended": false applies only to unbinned channels'
        yield Problem(channel.place(), cause, "Remove it, and let a normfactor free the total.")


def range_mask_problems(channel: ChannelView) -> Iterator[Problem]:
    """Check the mask of an unbinned channel. Its ranges may overlap, and pass the axis's ends."""
    mask, place = channel.json.get("mask", ()), f"{channel.place()}, mask"
    if any(isinstance(entry, bool) for entry in mask):
        cause = "a flag needs a bin, and this channel is unbinned"
        yield Problem(place, cause, "Give ranges, such as [[120, 130]], or give the axis edges.")
        return
    start, end = axis_ranges(channel.json)[0]
    for i, (lo, hi) in enumerate(mask):
        if lo >= hi:
            yield from interval_problems(lo, hi, f"{place}[{i}]")
        elif start < end and (hi <= start or lo >= end):
            cause = f"[{lo:g}, {hi:g}] is outside the range [{start:g}, {end:g}]"
            yield Problem(f"{place}[{i}]", cause, "Check the unit, or remove it.")
    if masked_ranges(channel.json) == [(start, end)]:
        cause = f"leaves nothing of the range [{start:g}, {end:g}]"
        yield Problem(place, cause, "Narrow it, or remove the channel.")


def _unbinned_problems(channel: ChannelView) -> Iterator[Problem]:
    if len(channel.json["axes"]) > 1:
        remedy = "Give both axes edges, or keep only one."
        yield Problem(channel.place(), "an unbinned channel can have only one axis", remedy)
    if "mask" in channel.json:
        yield from range_mask_problems(channel)
    if "kinematic_mask" in channel.json:
        cause = "a kinematic mask needs bins, and this channel is unbinned"
        yield Problem(channel.place(), cause, "Remove it, and narrow the range.")
    for sample, _ in channel.samples:
        if "data" in sample:
            cause = "a template needs bins, and this channel is unbinned"
            remedy = "Give 'shape' and 'yield' in place of 'data', or give the axis edges."
            yield Problem(channel.place(sample), cause, remedy)
