"""Which version of the format a workspace needs. It states the lowest that can hold it."""

from bernhf.shapes.quantities import is_derived
from bernhf.spec.geometry import Json, is_unbinned

FORMAT_VERSION = 2

# What format 2 added.
_SHAPES = {"formula", "crystal_ball_lo", "double_gaussian", "triple_gaussian"}
_POLYNOMIAL_KEYS = {"coordinates", "exponential"}


def sample_needs_format_2(sample: Json) -> bool:
    """Say whether a sample uses anything that format 1 lacks."""
    if "clip" in sample:
        return True
    shape = sample.get("shape", {})
    if shape.get("type") in _SHAPES or any(map(is_derived, [sample.get("yield"), *shape.values()])):
        return True
    return any(
        m["type"] == "factor" or (m["type"] == "bernstein" and _POLYNOMIAL_KEYS & m["data"].keys())
        for m in sample["modifiers"]
    )


def needed_version(document: Json) -> int:
    """Return the lowest version for a validated document, whose samples have their summaries."""
    samples = (sample for channel in document["channels"] for sample in channel["samples"])
    if any("kinematic_mask" in channel for channel in document["channels"]):
        return 2
    if any("mask" in channel and is_unbinned(channel) for channel in document["channels"]):
        return 2
    if any("variances" in seen or "weights" in seen for seen in document["observations"]):
        return 2
    settings = (s for m in document["measurements"] for s in m["config"]["parameters"])
    if any("constraint" in setting for setting in settings):
        return 2
    return 2 if any(sample.summary.format_2 for sample in samples) else 1
