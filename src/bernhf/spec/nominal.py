"""Where a measurement starts its parameters, and what a sample depends on and yields there."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError
from bernhf.modifiers import MODIFIERS
from bernhf.shapes import SHAPES, Shape
from bernhf.shapes.expression import format_of, substitute
from bernhf.shapes.free_form import free_form
from bernhf.shapes.integration import fractions
from bernhf.shapes.quantities import (
    Definitions,
    Quantity,
    closed,
    direct_names,
    is_derived,
    number_of,
    parameters_behind,
    substituted,
)
from bernhf.spec.geometry import Json, axis_edges, axis_ranges, axis_variables
from bernhf.spec.locations import place_of, quoted

#: A formula's nominal yields are remembered if it has at most this many bins.
_MOST_REMEMBERED_BINS = 2000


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


def definitions_of(sample: Json) -> Definitions:
    """Return a sample's named sub-expressions."""
    return sample.get("definitions") or {}


def at_centres(sample: Json) -> bool:
    """Say whether a formula is taken at the centres of its bins, and not integrated over them."""
    return sample.get("in_bins") == "centre"


def shape_of(sample: Json, channel: Json) -> tuple[Shape, dict[str, Quantity]]:
    """Return a formula sample's shape, and what the workspace gives for each of its arguments."""
    stated, definitions = sample["shape"], definitions_of(sample)
    if stated["type"] != "formula":
        given = {key: closed(q, definitions) for key, q in stated.items() if key != "type"}
        return SHAPES[stated["type"]], given
    variables, (lo, hi) = axis_variables(channel)[0], axis_ranges(channel)[0]
    shape = free_form(stated["expr"], variables, lo, hi, definitions)
    return shape, {name: closed(name, definitions) for name in shape.keys}


def shape_parameters(sample: Json) -> dict[str, str]:
    """Return {key: parameter name} for the keys of a sample's shape that are plain names."""
    names = ((key, name) for key, name in sample.get("shape", {}).items() if isinstance(name, str))
    definitions = definitions_of(sample)
    return {key: n for key, n in names if key not in ("type", "expr") and n not in definitions}


def _factors(sample: Json) -> list[Json]:
    return [modifier["data"] for modifier in sample["modifiers"] if modifier["type"] == "factor"]


def scale_functions(sample: Json) -> list[Quantity]:
    """Return the expressions and tables that scale a whole sample: its yield, and its factors."""
    functions = [data for data in _factors(sample) if "bins" not in data]
    if is_derived(sample.get("yield")):
        functions.insert(0, sample["yield"])
    return [closed(function, definitions_of(sample)) for function in functions]


def bin_functions(sample: Json) -> list[list[Quantity]]:
    """Return a quantity for each bin, for each `factor` modifier that has one for each bin."""
    definitions = definitions_of(sample)
    per_bin = (data["bins"] for data in _factors(sample) if "bins" in data)
    return [[closed(q, definitions) for q in bins] if definitions else bins for bins in per_bin]


def parameters_in(sample: Json, channel: Json) -> list[str]:
    """Return the names in a sample's shape, yield and `factor` modifiers, each once."""
    arguments = shape_of(sample, channel)[1].values() if "shape" in sample else ()
    in_bins = (q for data in _factors(sample) for q in data.get("bins", ()))
    quantities = [*arguments, *scale_functions(sample), *in_bins]
    return parameters_behind(quantities, definitions_of(sample))


def quantities_in_yields(sample: Json, *, bins: bool = True) -> Iterator[tuple[str, Quantity]]:
    """Yield a sample's shape arguments, yield and factors as they stand, each after its place."""
    if "expr" in (shape := sample.get("shape", {})):
        yield "shape, expr", shape
    elif shape:
        yield from ((f"shape, {key}", q) for key, q in shape.items() if key != "type")
    if shape:
        yield "yield", sample["yield"]
    for modifier in (m for m in sample["modifiers"] if m["type"] == "factor"):
        place, data = place_of(modifier=modifier["name"]), modifier["data"]
        if "bins" not in data:
            yield place, data
        elif bins:
            yield from ((f"{place}, bin {k}", q) for k, q in enumerate(data["bins"]))


def stated_quantities(sample: Json) -> Iterator[tuple[str, Quantity]]:
    """Yield each expression and table of a sample, definitions too, after its place."""
    defined = ((f"definition {quoted(name)}", q) for name, q in definitions_of(sample).items())
    return (pair for pair in chain(quantities_in_yields(sample), defined) if is_derived(pair[1]))


def table_ranges(samples: Iterable[Json]) -> dict[str, tuple[float, float]]:
    """Return the range of each parameter that has a table which refuses to go beyond its points.

    So does the table of a review's spurious-signal term, which format 2 had no way to say.
    """
    ranges: dict[str, tuple[float, float]] = {}
    for sample in samples:
        default = "refuse" if {"expr": "spurious_signal"} in _factors(sample) else None
        for place, table in stated_quantities(sample):
            beyond = table.get("beyond", default if place == "yield" and "of" in table else None)
            if beyond == "refuse" and table["of"] not in definitions_of(sample):
                lo, hi = ranges.get(table["of"], (-np.inf, np.inf))
                ranges[table["of"]] = max(lo, table["at"][0]), min(hi, table["at"][-1])
    return ranges


def needs_format_3(sample: Json) -> bool:
    """Say whether any of a sample's expressions has a function or comparison of format 3."""
    return any(format_of(q["expr"]) > 2 for _, q in stated_quantities(sample) if "expr" in q)


def with_substitutes(sample: Json, channel: Json, new: Mapping[str, Any]) -> Json:
    """Return a sample that has other names, or numbers, for some of `parameters_in` it."""
    if not (new := {name: new[name] for name in parameters_in(sample, channel) if name in new}):
        return sample
    variables = axis_variables(channel)[0] if "expr" in sample.get("shape", {}) else ()
    definitions = definitions_of(sample)
    if taken := [name for name in new.values() if name in definitions]:
        raise InputError(f"{taken[0]!r} is already a definition in the sample {sample['name']!r}")

    def in_definition(quantity: Quantity) -> Quantity:
        if is_derived(quantity) and "expr" in quantity and {*direct_names(quantity)} & {*variables}:
            return {"expr": substitute(quantity["expr"], new, reserved=variables)}
        return substituted(quantity, new)

    def in_modifier(modifier: Json) -> Json:
        if modifier["type"] != "factor":
            return modifier
        if "bins" in (data := modifier["data"]):
            return {**modifier, "data": {"bins": [substituted(q, new) for q in data["bins"]]}}
        data = substituted(data, new)
        return {**modifier, "data": data if is_derived(data) else {"expr": repr(data)}}

    edited = {**sample, "modifiers": [in_modifier(modifier) for modifier in sample["modifiers"]]}
    if definitions:
        edited["definitions"] = {name: in_definition(q) for name, q in definitions.items()}
    if shape := sample.get("shape"):
        if "expr" in shape:
            keys = {"expr": substitute(shape["expr"], new, reserved=variables)}
        else:
            keys = {key: substituted(value, new) for key, value in shape.items() if key != "type"}
        edited |= {"shape": {**shape, **keys}, "yield": substituted(sample["yield"], new)}
    return edited


def start_arguments(sample: Json, channel: Json, starts: Starts) -> tuple[Shape, dict[str, Any]]:
    """Return a formula sample's shape, and its arguments at the starts."""
    shape, given = shape_of(sample, channel)
    return shape, {key: number_of(quantity, starts) for key, quantity in given.items()}


def nominal_total(sample: Json, starts: Starts) -> float:
    """Return a formula's nominal yield. One that varies is taken at its start, or as 1 if at 0."""
    total = float(number_of(closed(sample["yield"], definitions_of(sample)), starts))
    return 1.0 if total == 0 and is_derived(sample["yield"]) else total


@lru_cache(maxsize=1024)
def _shares(
    shape: Shape, arguments: tuple[tuple[str, float], ...], edges: bytes, centres: bool
) -> Floats:
    """Studies make many models that differ in one sample, and need not integrate the rest again."""
    numbers = {key: np.float64(value) for key, value in arguments}
    return fractions(shape, numbers, np.frombuffer(edges), centres).value[0]


@np.errstate(all="ignore")
def yields_at_start(sample: Json, channel: Json, starts: Starts) -> Floats:
    """Return a template, or a formula's yields at the starts. A missing start gives NaN."""
    if "data" in sample:
        return np.array(sample["data"], dtype=float)
    shape, arguments = start_arguments(sample, channel, starts)
    edges = np.asarray(axis_edges(channel)[0], dtype=float)
    shares_of = _shares if len(edges) <= _MOST_REMEMBERED_BINS else _shares.__wrapped__
    numbers = tuple((key, float(value)) for key, value in arguments.items())
    shares = shares_of(shape, numbers, edges.tobytes(), at_centres(sample))
    return nominal_total(sample, starts) * shares
