"""Which version of the format a workspace needs. It states the lowest that can hold it.

To add a feature to a format, add its key, type or value to the table of the part that holds it.
"""

from collections.abc import Iterator

from bernhf.shapes.expression import format_of
from bernhf.shapes.quantities import is_derived
from bernhf.spec.geometry import Json, is_unbinned
from bernhf.spec.nominal import needs_format_3

FORMAT_VERSION = 3

#: The version that brought each key of a part. Those of format 1 are left out.
_KEYS: dict[str, dict[str, int]] = {
    "workspace": {"labels": 3},
    "channel": {"kinematic_mask": 2},
    "observation": {"variances": 2, "weights": 2},
    "config": {"groups": 3},
    "setting": {"constraint": 2, "sigmas_below": 3, "covariance": 3},
    "sample": {"clip": 2, "morphing": 3, "form": 3, "definitions": 3, "in_bins": 3},
    "function": {"expr": 2, "of": 2, "interpolation": 3, "beyond": 3, "bins": 3},
    # The `data` of modifiers, by type.
    "bernstein": {"coordinates": 2, "exponential": 2, "bin_position": 3},
    "normsys": {"interpolation": 3},
    "histosys": {"smoothing": 3},
}
#: The version that brought each type of shape, and of modifier.
_SHAPES = {"formula": 2, "crystal_ball_lo": 2, "double_gaussian": 2, "triple_gaussian": 2}
_MODIFIERS = {"factor": 2, "binshift": 3, "bincount": 3}
#: Up to format 2, the keys of a setting that each type of modifier refused.
_CONSTRAINT_KEYS = {
    "normfactor": {"auxdata", "constraint"},
    "bernstein": {"auxdata"},
    "normsys": {"sigmas", "constraint"},
    "histosys": {"sigmas", "constraint"},
}


def _version_of_keys(part: Json, kind: str) -> int:
    return max((version for key, version in _KEYS[kind].items() if key in part), default=1)


def _sample_versions(sample: Json) -> Iterator[int]:
    yield _version_of_keys(sample, "sample")
    yield 3 if needs_format_3(sample) else 1
    shape = sample.get("shape", {})
    yield _SHAPES.get(shape.get("type"), 1)
    for quantity in filter(is_derived, [sample.get("yield", 0), shape, *shape.values()]):
        yield _version_of_keys(quantity, "function")
    for modifier in sample["modifiers"]:
        kind, data = modifier["type"], modifier["data"]
        if kind in _MODIFIERS:
            yield _MODIFIERS[kind]
        if kind == "bernstein":
            yield from map(format_of, data.get("coordinates", ()))
        if kind == "factor":
            yield _version_of_keys(data, "function")
        elif kind in _KEYS and not _KEYS[kind].keys().isdisjoint(data):
            yield _version_of_keys(data, kind)


def sample_version(sample: Json) -> int:
    """Return the lowest version that can hold a sample."""
    return max(_sample_versions(sample))


def _setting_versions(document: Json) -> Iterator[int]:
    """Format 3 lets any one parameter have any kind of constraint."""
    settings = [s for m in document["measurements"] for s in m["config"]["parameters"]]
    yield from (_version_of_keys(setting, "setting") for setting in settings)
    stated = [s for s in settings if s.keys() & {"auxdata", "sigmas", "constraint"}]
    if not stated:
        return
    summaries = (
        sample.summary for channel in document["channels"] for sample in channel["samples"]
    )
    kinds = dict(set().union(*(summary.uses for summary in summaries)))
    for setting in stated:
        name = setting["name"]
        kind = kinds.get(name) or kinds.get(name.rpartition("[")[0], "")
        if setting.keys() & _CONSTRAINT_KEYS.get(kind, ()):
            yield 3
        elif "constraint" in setting and kind != "staterror":
            # In format 2 a setting for an absent staterror may say "poisson", and nothing more.
            yield 3 if kind or "inits" in setting or setting["constraint"] != "poisson" else 2


def _versions(document: Json) -> Iterator[int]:
    yield _version_of_keys(document, "workspace")
    for channel in document["channels"]:
        yield _version_of_keys(channel, "channel")
        yield 2 if "mask" in channel and is_unbinned(channel) else 1
        yield from (sample.summary.version for sample in channel["samples"])
    yield from (_version_of_keys(seen, "observation") for seen in document["observations"])
    yield from (_version_of_keys(m["config"], "config") for m in document["measurements"])
    yield from _setting_versions(document)


def needed_version(document: Json) -> int:
    """Return the lowest version for a validated document, whose samples have their summaries."""
    return max(_versions(document))
