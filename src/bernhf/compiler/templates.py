"""Turn formula samples into templates, and refuse what stock pyhf cannot hold."""

from collections.abc import Iterator, Mapping
from typing import Any

from bernhf.compiler.naming import Json
from bernhf.errors import InputError, Problem
from bernhf.shapes import bin_fractions
from bernhf.spec import axis_edges, is_unbinned


def _formula(sample: Json) -> Json:
    return {key: value for key, value in sample.get("shape", {}).items() if key != "type"}


def shape_constants(channels: list[Json], settings: Mapping[str, Json]) -> dict[str, float | None]:
    """Return each shape parameter's value, or None if it is free or has a constraint."""

    def constant(setting: Mapping[str, Any]) -> float | None:
        held = setting.get("fixed") and not {"auxdata", "sigmas"} & setting.keys()
        return setting["inits"][0] if held else None

    return {
        value: constant(settings.get(value, {}))
        for channel in channels
        for sample in channel["samples"]
        for value in _formula(sample).values()
        if isinstance(value, str)
    }


def _obstacles(channel: Json, constants: Mapping[str, float | None]) -> Iterator[Problem]:
    place = f"channel {channel['name']!r}"
    if is_unbinned(channel):
        remedy = "Bin them with --bin-events (Workspace.bin_events), which is an approximation."
        yield Problem(place, "stock pyhf cannot hold unbinned events", remedy)
    for sample in channel["samples"]:
        for name in _formula(sample).values():
            if isinstance(name, str) and constants[name] is None:
                yield Problem(
                    f"{place}, sample {sample['name']!r}",
                    f"stock pyhf cannot hold the free or constrained shape parameter {name!r}",
                    "Hold it at its best fit with --freeze-shapes (Workspace.freeze_shapes), "
                    "which is an approximation.",
                )


def fill_templates(channels: list[Json], constants: Mapping[str, float | None]) -> None:
    """Give each formula sample its `data`, in place: the yield times the share in each bin."""
    if problems := [problem for channel in channels for problem in _obstacles(channel, constants)]:
        raise InputError(*problems)
    for channel in channels:
        for sample in channel["samples"]:
            if "shape" in sample:
                numbers: Json = {k: constants.get(v, v) for k, v in _formula(sample).items()}
                shares = bin_fractions(sample["shape"]["type"], numbers, axis_edges(channel)[0])
                sample["data"] = (sample["yield"] * shares).tolist()
