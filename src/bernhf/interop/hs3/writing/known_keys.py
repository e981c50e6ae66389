"""The keys of a workspace that the writer knows. Any other is refused, and never left out."""

from collections.abc import Iterator, Mapping
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.spec.forms import refuse_forms
from bernhf.spec.locations import place_of, quoted

_CHANNEL = {"name", "axes", "mask", "kinematic_mask", "extended", "samples"}
_SAMPLE = {"name", "data", "shape", "yield", "clip", "morphing", "in_bins", "definitions"}
_SETTING = {"name", "inits", "bounds", "fixed", "constraint", "auxdata", "factors"}
_SETTING |= {"sigmas", "sigmas_below", "covariance"}
_POLYNOMIAL = {"order", "domain", "coordinates", "bin_position", "exponential", "normalized"}
#: The keys of the `data` of each type of modifier.
_MODIFIERS: dict[str, set[str]] = {
    **{kind: set() for kind in ("normfactor", "lumi", "shapefactor", "shapesys", "staterror")},
    **{kind: set() for kind in ("bincount", "binshift")},
    "normsys": {"lo", "hi", "interpolation"},
    "histosys": {"lo_data", "hi_data", "smoothing"},
    "bernstein": _POLYNOMIAL | {"min_order"},
    "factor": {"expr", "of", "at", "values", "interpolation", "beyond", "bins"},
}


def _unknown(workspace: Mapping[str, Any]) -> Iterator[tuple[str, set[str]]]:
    for channel in workspace["channels"]:
        yield place_of(channel=channel["name"]), channel.keys() - _CHANNEL
        for sample in channel["samples"]:
            place = place_of(channel=channel["name"], sample=sample["name"])
            yield place, sample.keys() - _SAMPLE - {"modifiers"}
            yield place, sample.get("morphing", {}).keys() - {"floor", "normalized", "logarithmic"}
            for modifier in sample["modifiers"]:
                kind, data = modifier["type"], modifier["data"]
                if kind not in _MODIFIERS:
                    yield place, {kind}
                elif isinstance(data, Mapping):
                    yield place, data.keys() - _MODIFIERS[kind]
    for setting in workspace["measurements"][0]["config"]["parameters"]:
        yield place_of(parameter=setting["name"]), setting.keys() - _SETTING


def refuse_what_hs3_lacks(workspace: Mapping[str, Any]) -> None:
    """Refuse a workspace whose first measurement has something that cannot be written."""
    refuse_forms(workspace, "HS3 has no discrete choice of pdf")
    for place, keys in _unknown(workspace):
        if keys:
            raise InputError(Problem(place, f"its {quoted(min(keys))} cannot be written as HS3"))
