"""The checks that concern one sample alone, and the summary that the others need of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import hypot

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.errors import Problem
from bernhf.modifiers import MODIFIERS, PER_BIN
from bernhf.shapes.quantities import is_derived
from bernhf.spec.checks.magnitudes import too_large, too_small
from bernhf.spec.checks.quantities import quantity_problems
from bernhf.spec.geometry import Json
from bernhf.spec.locations import counted, flagged, place_of
from bernhf.spec.size_limits import MAX_MAGNITUDE, MIN_SCALE
from bernhf.spec.versions import sample_version

_SIDES = ("lo_data", "hi_data")
#: The modifiers whose data are one number for each bin.
_LISTS = ("staterror", "shapesys", "binshift", "bincount")


@dataclass(frozen=True)
class SampleSummary:
    """A sample in a channel of `n_bins` bins (0 if unbinned), reduced to what other checks read."""

    n_bins: int
    uses: frozenset[tuple[str, str]]  # the (name, type) of every modifier
    vectors: tuple[Json, ...]  # the modifiers that have several parameters
    nominal: Floats | None  # None for a formula
    negative: bool  # whether any nominal yield is below zero
    fills: Bools | bool  # where it can have a yield
    problems: tuple[Problem, ...]  # their places are within the sample
    version: int  # the lowest format that holds it
    readable: bool  # whether its expressions can be parsed

    @property
    def format_2(self) -> bool:
        """Whether it needs more than format 1, and so may have expressions."""
        return self.version > 1

    def of_type(self, *types: str) -> list[Json]:
        """Return the per-bin or `bernstein` modifiers of these types."""
        return [modifier for modifier in self.vectors if modifier["type"] in types]


def summary_of(sample: Json, n_bins: int) -> SampleSummary:
    """Summarise and check a sample, unless that has been done."""
    known = getattr(sample, "summary", None)
    if known is not None and known.n_bins == n_bins:
        return known
    modifiers = sample["modifiers"]
    uses = frozenset((modifier["name"], modifier["type"]) for modifier in modifiers)
    vectors = tuple(m for m in modifiers if m["type"] in PER_BIN or m["type"] == "bernstein")
    version = sample_version(sample)
    unreadable = tuple(quantity_problems(sample, n_bins)) if version > 1 else ()
    problems = (*unreadable, *_problems(sample, n_bins, len(uses)))
    nominal: Floats | None = None
    fills: Bools | bool
    if "shape" in sample:
        total = 1 if is_derived(sample["yield"]) else sample["yield"]
        negative, fills = total < 0, total != 0
    else:
        nominal = np.array(sample["data"], dtype=float)
        negative = bool(nominal.min() < 0)
        fills = True if problems or not n_bins or nominal.all() else _fills(nominal, modifiers)
    return SampleSummary(
        n_bins, uses, vectors, nominal, negative, fills, problems, version, not unreadable
    )


def _fills(nominal: Floats, modifiers: list[Json]) -> Bools:
    histosys = (m["data"] for m in modifiers if m["type"] == "histosys")
    templates = [data[side] for data in histosys for side in _SIDES]
    return np.count_nonzero(np.array([nominal, *templates], dtype=float), axis=0) > 0


def wrong_length(place: str, values: list[object], n_bins: int) -> Problem:
    """Report a list that should have one entry per bin."""
    cause = f"has {counted(len(values), 'value')}, but the channel has {counted(n_bins, 'bin')}"
    return Problem(place, cause, "Give one for each bin.")


def _problems(sample: Json, n_bins: int, n_distinct: int) -> Iterator[Problem]:
    if "data" in sample and n_bins and len(sample["data"]) != n_bins:
        yield wrong_length("data", sample["data"], n_bins)
    yield from too_large(sample.get("data", ()), "data")
    if not is_derived(total := sample.get("yield", 0)):
        yield from too_large([total], "yield")
    yield from _modifier_magnitudes(sample["modifiers"])
    if "morphing" in sample:
        yield from _morphing_problems(sample)
    if any(modifier["type"] == "binshift" for modifier in sample["modifiers"]):
        yield from _shift_problems(sample["modifiers"], n_bins)
    if n_distinct < len(sample["modifiers"]):
        uses = Counter((modifier["name"], modifier["type"]) for modifier in sample["modifiers"])
        for (name, kind), count in uses.items():
            if count > 1:
                cause = f"is on this sample {count} times as a {kind}"
                yield Problem(place_of(modifier=name), cause, "Keep one, or rename the others.")
    for modifier in sample["modifiers"]:
        for within, cause, remedy in _modifier_problems(modifier, n_bins, "shape" in sample):
            yield Problem(place_of(modifier=modifier["name"]) + within, cause, remedy)


def _morphing_problems(sample: Json) -> Iterator[Problem]:
    if sample["morphing"].get("normalized") and not sum(sample["data"]) > 0:
        cause = "the nominal total is not above 0, so the sample cannot be normalized to it"
        yield Problem("morphing", cause, "Remove 'normalized'.")
    if "floor" in sample["morphing"] and "clip" in sample:
        yield Problem("morphing", "'floor' and 'clip' both set the least yield", "Keep one.")


def _shift_problems(modifiers: list[Json], n_bins: int) -> Iterator[Problem]:
    """A bin of a sample that a binshift moves can have no other per-bin parameter."""
    counts, shifted = np.zeros(n_bins), np.zeros(n_bins, dtype=bool)
    for modifier in (m for m in modifiers if m["type"] in PER_BIN):
        if not MODIFIERS[modifier["type"]].sparse:
            counts += 1
        elif len(modifier["data"]) == n_bins:
            present = np.array(modifier["data"]) > 0
            counts += present
            shifted |= present & (modifier["type"] == "binshift")
    if (crowded := shifted & (counts > 1)).any():
        cause = "has a binshift and another per-bin parameter"
        yield Problem(flagged(crowded), cause, "Keep one: a binshift leaves out bins that have 0.")


def _modifier_magnitudes(modifiers: list[Json]) -> Iterator[Problem]:
    """Check all of a sample's numbers at once, and look for the culprits only if there are any."""
    numbers: list[float] = []
    factors: list[float] = [1]
    for modifier in modifiers:
        kind, data = modifier["type"], modifier["data"]
        if kind == "normsys":
            factors += data["lo"], data["hi"]
        elif kind == "histosys":
            numbers += data["lo_data"]
            numbers += data["hi_data"]
        elif kind in _LISTS:
            numbers += data
    if hypot(*numbers, *factors) <= MAX_MAGNITUDE and min(factors) >= MIN_SCALE:
        return
    for modifier in modifiers:
        kind, data, place = modifier["type"], modifier["data"], place_of(modifier=modifier["name"])
        if kind in _LISTS:
            yield from too_large(data, place)
        elif kind == "histosys":
            for side in _SIDES:
                yield from too_large(data[side], f"{place}, {side}")
        elif kind == "normsys":
            for side in ("lo", "hi"):
                yield from too_large([data[side]], f"{place}, {side}")
                yield from too_small([data[side]], f"{place}, {side}")


def _modifier_problems(
    modifier: Json, n_bins: int, formula: bool
) -> Iterator[tuple[str, str, str]]:
    kind, data = modifier["type"], modifier["data"]
    if kind == "normsys":
        for side in ("lo", "hi"):
            if data[side] <= 0:
                cause = f"{side!r} is {data[side]:g}, but a normsys factor must be positive"
                yield "", cause, "Give a small positive factor, or use a histosys to reach zero."
    elif kind == "histosys" and formula:
        remedy = "Give the formula a free parameter, constrained by auxdata and sigmas."
        yield "", "a histosys needs a template, and this sample is a formula", remedy
    elif kind in PER_BIN and not n_bins:
        remedy = "Use normfactor, normsys, lumi, factor or bernstein, or give the axis edges."
        yield "", f"a {kind} needs bins, and this channel is unbinned", remedy
    elif kind in ("histosys", *_LISTS) and n_bins:
        lists = {side: data[side] for side in _SIDES} if kind == "histosys" else {"data": data}
        for key, values in lists.items():
            if len(values) != n_bins:
                problem = wrong_length(f", {key}", values, n_bins)
                yield problem.place, problem.cause, problem.remedy
        if kind == "shapesys" and min(data) < 0:
            cause = "the uncertainty is negative, so pyhf would ignore it"
            yield f", {flagged(np.array(data, dtype=float) < 0)}", cause, "Give its absolute value."
