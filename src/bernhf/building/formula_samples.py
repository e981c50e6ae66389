"""A sample that is a formula: its parts, and how one that is stated is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bernhf.building.formulas import (
    as_workspace_value,
    names_in,
    parse_formula,
    product,
    quantity,
    relative_widths,
)
from bernhf.building.histogram import Axis
from bernhf.building.options import items, number, parse_entries, positive
from bernhf.shapes import SHAPES
from bernhf.spec.problems import input_error, quote

Json = dict[str, Any]


@dataclass(frozen=True)
class FormulaSample:
    """A shape whose keys are numbers, expressions as text, or tables; and its yield.

    `settings` are defaults for its parameters, and `definitions` the tables that its expressions
    name. If it is from simulation, `fits` describe the sample at each mass.
    """

    shape: Json
    total: Any
    settings: list[Json] = field(default_factory=list)
    definitions: Json = field(default_factory=dict)
    fits: list[Json] = field(default_factory=list)

    def body(self) -> Json:
        """Return the sample's `shape`, `yield` and `definitions` as a workspace has them."""
        shape = {
            key: value if key in ("type", "expr") else as_workspace_value(value)
            for key, value in self.shape.items()
        }
        total = {"expr": self.total} if isinstance(self.total, str) else self.total
        definitions = {"definitions": self.definitions} if self.definitions else {}
        return {"shape": shape, "yield": total} | definitions


def only_axis(axes: tuple[Axis, ...]) -> tuple[float, float]:
    """Return the range on which a formula lives."""
    if len(axes) > 1:
        raise input_error("a formula needs data with one axis", "Give a histogram.")
    return float(axes[0].edges[0]), float(axes[0].edges[-1])


def stated_formula(keys: Json, axes: tuple[Axis, ...], is_signal: bool) -> FormulaSample:
    """Read a formula. A peak whose position is a parameter starts in the middle of the axis.

    A signal's width that is a share of its position must follow when a search moves the peak. So a
    constant position becomes a fixed parameter, which is named for its value.
    """
    if others := keys.keys() - {"source", "scale"}:
        raise input_error(f"a formula has no {quote(min(others))}", "Remove it.")
    source = keys["source"]
    is_free_form = isinstance(source, Mapping) and source["type"] == "formula"
    if is_free_form:  # the workspace's own checks judge its keys
        shape = parse_entries(source, {"yield": _total})
    else:
        shape = parse_formula(source, {"yield": _total})
    total, scale = shape.pop("yield", 1.0), positive(keys.get("scale", 1))
    if isinstance(total, Mapping):
        if total.keys() != {"of", "at", "values"}:
            raise input_error("a table has the keys 'of', 'at' and 'values'", "", "yield")
        total = {**total, "values": [scale * number(v) for v in items(total["values"])]}
    elif scale != 1:
        total = product(scale, total)
    lo, hi = only_axis(axes)
    if is_free_form:
        return FormulaSample(shape, total)
    definition = SHAPES[shape["type"]]
    if missing := [key for key in definition.keys if key not in shape]:
        example = ",".join(f"{key}=..." for key in (*definition.keys, "yield"))
        raise input_error(
            f"the formula lacks {', '.join(missing)}", f"Write {shape['type']}:{example}"
        )
    peak = shape.get(definition.location or "")
    if isinstance(peak, float) and not lo <= peak <= hi:
        cause = f"the peak at {peak:g} is outside the range {lo:g}:{hi:g}"
        raise input_error(cause, "Check its unit, or give the tail as a histogram.")
    if isinstance(peak, float) and is_signal and (shares := relative_widths(source)):
        name = f"{definition.location}_{peak:.12g}".translate(str.maketrans(".-", "pm", "+"))
        widths = {key: product(share, name) for key, share in shares.items()}
        setting = {"name": name, "inits": [peak], "fixed": True}
        return FormulaSample(shape | {str(definition.location): name} | widths, total, [setting])
    if isinstance(peak, str) and peak.isidentifier():
        # A width that grows with the mass goes with an axis that is logarithmic.
        relative = lo > 0 and any(peak in names_in(shape[key]) for key in definition.widths)
        start = float(np.sqrt(lo * hi)) if relative else (lo + hi) / 2
        return FormulaSample(shape, total, [{"name": peak, "inits": [start]}])
    return FormulaSample(shape, total)


def _total(value: Any) -> Any:
    total = quantity(value)
    return positive(value) if isinstance(total, float) else total
