"""Where a measurement starts its parameters, and what a sample depends on and yields there."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.modifiers import MODIFIERS
from bernhf.shapes import SHAPES, Shape
from bernhf.shapes.expression import substitute
from bernhf.shapes.free_form import free_form
from bernhf.shapes.quadrature import fractions
from bernhf.shapes.quantities import Quantity, is_derived, names_in, substituted, value_of
from bernhf.spec.geometry import Json, axis_edges, axis_ranges, axis_variables


def stated_starts(settings: Iterable[Json]) -> dict[str, float]:
    """Return the first of the `inits` of each setting that has some."""
    return {entry["name"]: entry["inits"][0] for entry in settings if entry.get("inits")}


def modifier_kinds(channels: Iterable[Json]) -> dict[str, str]:
    """Return the type of each modifier that has parameters of its own, as a `factor` has not."""
    modifiers = (m for c in channels for sample in c["samples"] for m in sample["modifiers"])
    return {m["name"]: m["type"] for m in modifiers if m["type"] != "factor"}


class Starts(dict[str, float]):
    """A measurement's starts. A modifier's default is found when asked for; with none it is NaN."""

    def __init__(self, channels: Iterable[Json], settings: Iterable[Json]) -> None:
        self._channels, settings = channels, list(settings)
        self._bounds = {
            entry["name"]: entry["bounds"][0] for entry in settings if "bounds" in entry
        }
        super().__init__(stated_starts(settings))

    @cached_property
    def _defaults(self) -> dict[str, float]:
        return {
            name: MODIFIERS[kind].start for name, kind in modifier_kinds(self._channels).items()
        }

    def __missing__(self, name: str) -> float:
        lo, hi = self._bounds.get(name, (-np.inf, np.inf))
        return np.clip(self._defaults.get(name, np.nan), lo, hi)


def shape_of(sample: Json, channel: Json) -> tuple[Shape, dict[str, Quantity]]:
    """Return a formula sample's shape, and what the workspace gives for each of its arguments."""
    stated = sample["shape"]
    if stated["type"] != "formula":
        return SHAPES[stated["type"]], {k: value for k, value in stated.items() if k != "type"}
    shape = free_form(stated["expr"], axis_variables(channel)[0], *axis_ranges(channel)[0])
    return shape, {name: name for name in shape.keys}


def shape_parameters(sample: Json) -> dict[str, str]:
    """Return {key: parameter name} for the keys of a sample's shape that are plain names."""
    shape = sample.get("shape", {})
    return {k: v for k, v in shape.items() if k not in ("type", "expr") and isinstance(v, str)}


def scale_functions(sample: Json) -> list[Quantity]:
    """Return the expressions and tables that scale a sample: its yield, and `factor` modifiers."""
    factors = [m["data"] for m in sample["modifiers"] if m["type"] == "factor"]
    return [sample["yield"], *factors] if is_derived(sample.get("yield")) else factors


def parameters_in(sample: Json, channel: Json) -> list[str]:
    """Return the names in a sample's shape, yield and `factor` modifiers, each once."""
    arguments = shape_of(sample, channel)[1].values() if "shape" in sample else ()
    quantities = [*arguments, *scale_functions(sample)]
    return list(dict.fromkeys(name for quantity in quantities for name in names_in(quantity)))


def with_substitutes(sample: Json, channel: Json, new: Mapping[str, Any]) -> Json:
    """Return a sample that has other names, or numbers, for some of `parameters_in` it."""
    if not (new := {name: new[name] for name in parameters_in(sample, channel) if name in new}):
        return sample

    def in_modifier(modifier: Json) -> Json:
        if modifier["type"] != "factor":
            return modifier
        data = substituted(modifier["data"], new)
        return {**modifier, "data": data if is_derived(data) else {"expr": repr(data)}}

    edited = {**sample, "modifiers": [in_modifier(modifier) for modifier in sample["modifiers"]]}
    if shape := sample.get("shape"):
        arguments = shape_of(sample, channel)[1]
        if "expr" in shape:
            own = {name: new[name] for name in arguments if name in new}
            keys = {"expr": substitute(shape["expr"], own, reserved=axis_variables(channel)[0])}
        else:
            keys = {key: substituted(value, new) for key, value in arguments.items()}
        edited |= {"shape": {**shape, **keys}, "yield": substituted(sample["yield"], new)}
    return edited


def start_arguments(sample: Json, channel: Json, starts: Starts) -> tuple[Shape, dict[str, Any]]:
    """Return a formula sample's shape, and its arguments at the starts."""
    shape, given = shape_of(sample, channel)
    return shape, {key: value_of(quantity, starts).value for key, quantity in given.items()}


def nominal_total(sample: Json, starts: Starts) -> float:
    """Return a formula's nominal yield. One that varies is taken at its start, or as 1 if at 0."""
    total = float(value_of(sample["yield"], starts).value)
    return 1.0 if total == 0 and is_derived(sample["yield"]) else total


@np.errstate(all="ignore")
def yields_at_start(sample: Json, channel: Json, starts: Starts) -> Floats:
    """Return a template, or a formula's yields at the starts. A missing start gives NaN."""
    if "data" in sample:
        return np.array(sample["data"], dtype=float)
    shares = fractions(*start_arguments(sample, channel, starts), axis_edges(channel)[0]).value[0]
    return nominal_total(sample, starts) * shares
