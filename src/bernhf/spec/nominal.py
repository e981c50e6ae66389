"""Where a measurement starts its parameters, and what a sample yields there."""

from collections.abc import Iterable, Mapping

import numpy as np

from bernhf.arrays import Floats
from bernhf.shapes import bin_fractions
from bernhf.spec.geometry import Json


def stated_starts(settings: Iterable[Json]) -> dict[str, float]:
    """Return the first of the `inits` of each setting that has some."""
    return {entry["name"]: entry["inits"][0] for entry in settings if entry.get("inits")}


def shape_parameters(sample: Json) -> dict[str, str]:
    """Return {key: parameter name} for the keys of a sample's formula that are not constants."""
    shape = sample.get("shape", {})
    return {key: value for key, value in shape.items() if key != "type" and isinstance(value, str)}


def nominal_yields(sample: Json, edges: Floats, starts: Mapping[str, float]) -> Floats:
    """Return a template, or a formula's yields at the starts. A missing start gives NaN."""
    if "data" in sample:
        return np.array(sample["data"], dtype=float)
    values = {key: value for key, value in sample["shape"].items() if key != "type"}
    values |= {key: starts.get(name, np.nan) for key, name in shape_parameters(sample).items()}
    return float(sample["yield"]) * bin_fractions(sample["shape"]["type"], values, edges)
