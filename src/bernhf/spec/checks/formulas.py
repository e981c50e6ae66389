"""Formula samples: their axis, their constants, and the floors of their free parameters."""

from collections.abc import Iterator
from typing import NamedTuple

from bernhf.errors import Problem
from bernhf.shapes import SHAPES
from bernhf.spec.checks.magnitudes import too_large, too_small
from bernhf.spec.checks.partial_workspace import ChannelView
from bernhf.spec.geometry import Json, axis_ranges


class Floor(NamedTuple):
    """What a shape's parameter must stay above, and the words for it."""

    value: float
    words: str


def floors(shape: Json, channel: ChannelView) -> dict[str, Floor]:
    """Return the floors of those keys of a shape that have one."""
    if shape["type"] == "formula":
        return {}
    by_key = dict.fromkeys(SHAPES[shape["type"]].positive, Floor(0, "0"))
    end = axis_ranges(channel.json)[0][1]
    if end > 0:
        for key in SHAPES[shape["type"]].beyond_axis:
            by_key[key] = Floor(end, f"{end:g}, the end of the axis")
    return by_key


def formula_problems(channel: ChannelView) -> Iterator[Problem]:
    """Check the formula samples of one channel."""
    formulas = [sample for sample, _ in channel.samples if "shape" in sample]
    if formulas and "axes" not in channel.json and len(formulas) == len(channel.samples):
        remedy = 'Add "axes": [{"edges": [...]}], or [{"range": [lo, hi]}] for events.'
        yield Problem(channel.place(), "formulas need an axis", remedy)
        return
    for sample in formulas:
        yield from _shape_problems(sample["shape"], channel, f"{channel.place(sample)}, shape")


def _shape_problems(shape: Json, channel: ChannelView, place: str) -> Iterator[Problem]:
    (lo, _), *others = axis_ranges(channel.json)
    if others:
        cause = "a formula has one axis, and this channel has two"
        yield Problem(place, cause, "Give the sample a template in 'data'.")
    elif shape["type"] in SHAPES and SHAPES[shape["type"]].positive_axis and lo <= 0:
        cause = f"a {shape['type']} needs x above 0, and the axis starts at {lo:g}"
        yield Problem(place, cause, "Start the axis above 0.")
    for key, value in shape.items():
        if isinstance(value, int | float):
            yield from too_large([value], f"{place}, {key}")
            if key in SHAPES[shape["type"]].positive:
                yield from too_small([value], f"{place}, {key}")
    for key, floor in floors(shape, channel).items():
        if isinstance(shape[key], int | float) and shape[key] <= floor.value:
            cause = f"is {shape[key]:g}, which is not above {floor.words}"
            yield Problem(f"{place}, {key}", cause, "Give a larger value.")
