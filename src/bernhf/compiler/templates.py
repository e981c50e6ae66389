"""Turn formula samples into templates, and refuse what stock pyhf cannot hold."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from bernhf.compiler.naming import Json
from bernhf.compiler.products import NoProducts, Products, expanded
from bernhf.errors import Problem
from bernhf.shapes.quantities import is_derived, names_in, substituted
from bernhf.spec import is_unbinned
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import (
    Starts,
    bin_functions,
    modifier_kinds,
    nominal_total,
    parameters_in,
    scale_functions,
    shape_of,
    yields_at_start,
)

_FREEZE = (
    "Hold it at its best fit with --freeze-shapes (Workspace.freeze_shapes), "
    "which is an approximation."
)


def _is_constrained(setting: Mapping[str, Any]) -> bool:
    return bool({"auxdata", "sigmas"} & setting.keys())


def shape_constants(
    channels: Sequence[Json], settings: Mapping[str, Json]
) -> dict[str, float | None]:
    """Return the value of each parameter of shapes, yields and factors that is no modifier's.

    It is None if the parameter is free or has a constraint.
    """
    names = [name for c in channels for s in c["samples"] for name in parameters_in(s, c)]
    modifiers = modifier_kinds(channels) if names else {}

    def constant(setting: Mapping[str, Any]) -> float | None:
        held = setting.get("fixed") and not _is_constrained(setting)
        return setting["inits"][0] if held else None

    return {name: constant(settings.get(name, {})) for name in names if name not in modifiers}


class Templates:
    """What one measurement's settings let the compiler make of formulas and functions."""

    def __init__(self, channels: Sequence[Json], settings: Mapping[str, Json]) -> None:
        self._channels, self._settings = channels, settings
        values = shape_constants(channels, settings)
        self.constants = {name: value for name, value in values.items() if value is not None}
        self._normfactors = {name for name in values if not _is_constrained(settings[name])}
        self._normfactors |= {n for n, t in modifier_kinds(channels).items() if t == "normfactor"}

    @np.errstate(all="ignore")
    def _products(self, sample: Json) -> Products:
        on_sample = {m["name"] for m in sample["modifiers"] if m["type"] == "normfactor"}
        functions = (substituted(function, self.constants) for function in scale_functions(sample))
        in_bins = ([substituted(q, self.constants) for q in bins] for bins in bin_functions(sample))
        return expanded(functions, in_bins, self._normfactors - on_sample)

    def obstacles(self) -> Iterator[tuple[str, Problem]]:
        """Yield each parameter that stock pyhf cannot hold where it stands, with the reason."""
        for channel, sample in ((c, s) for c in self._channels for s in c["samples"]):
            place = f"channel {channel['name']!r}, sample {sample['name']!r}"
            arguments = shape_of(sample, channel)[1].values() if "shape" in sample else ()
            for name in self._varying(arguments):
                cause = f"stock pyhf cannot hold the free or constrained shape parameter {name!r}"
                yield name, Problem(place, cause, _FREEZE)
            try:
                if functions := _functions(sample):
                    self._products(sample)
            except NoProducts:
                for name in self._varying(functions):
                    cause = (
                        f"stock pyhf cannot hold this function of {name!r}, but only sums of "
                        "products of distinct, unconstrained factors"
                    )
                    yield name, Problem(place, cause, _FREEZE)

    def _varying(self, quantities: Any) -> list[str]:
        names = dict.fromkeys(name for quantity in quantities for name in names_in(quantity))
        return [name for name in names if name not in self.constants]

    def fill(self) -> None:
        """Give each formula sample its `data`, and each with functions its `products`, in place."""
        problems = [problem for channel in self._channels for problem in _channel_problems(channel)]
        refuse(chain(problems, (problem for _, problem in self.obstacles())))
        starts = Starts(self._channels, self._settings.values())
        for channel, sample in ((c, s) for c in self._channels for s in c["samples"]):
            sample.pop("clip", None)  # it is false, and pyhf's schema has no such key
            if "shape" in sample:
                sample["data"] = yields_at_start(sample, channel, starts).tolist()
            if _functions(sample):
                unit = nominal_total(sample, starts) if is_derived(sample.get("yield")) else 1
                products = self._products(sample).items()
                sample["products"] = [(sorted(names), size / unit) for names, size in products]


def _functions(sample: Json) -> list[Any]:
    return [*scale_functions(sample), *(q for bins in bin_functions(sample) for q in bins)]


def _channel_problems(channel: Json) -> Iterator[Problem]:
    place = f"channel {channel['name']!r}"
    if is_unbinned(channel):
        remedy = "Bin them with --bin-events (Workspace.bin_events), which is an approximation."
        yield Problem(place, "stock pyhf cannot hold unbinned events", remedy)
    for sample in channel["samples"]:
        if sample.get("clip"):
            cause = "stock pyhf cannot hold a sample that is clipped at 0"
            remedy = "Remove 'clip', or convert from HS3 with --unclipped, to let it go negative."
            yield Problem(f"{place}, sample {sample['name']!r}", cause, remedy)
        for data in (m["data"] for m in sample["modifiers"] if m["type"] == "bernstein"):
            if data.get("exponential") and data["order"] is not None:
                cause = "stock pyhf cannot hold an exponential of a polynomial"
                remedy = "Use a plain polynomial, of a higher order if need be."
                yield Problem(f"{place}, sample {sample['name']!r}", cause, remedy)
