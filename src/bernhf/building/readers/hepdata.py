"""HEPData's YAML tables, with one independent variable or two."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.building.histogram import Axis, Histogram
from bernhf.building.options import number
from bernhf.building.readers import edges
from bernhf.building.readers.locations import Location, pick, split_unit
from bernhf.building.readers.yaml_files import read_yaml
from bernhf.errors import suggest
from bernhf.spec.problems import input_error, quote, within


def histogram(location: Location) -> Histogram:
    """Read a dependent variable. Its errors that are labelled `stat` give the variances."""
    table = read_yaml(location)
    variable = _choose(_items(table, "dependent_variables"), location.name)
    label = _label(variable)
    with within(f"variable {quote(label)}"):
        rows = _items(variable, "values")
        values = _column(rows, "value")
        variances = np.array([_variance(row, values[i], i + 1) for i, row in enumerate(rows)])
    axes, index = zip(*map(_axis, _items(table, "independent_variables")), strict=True)
    if any(len(column) != len(rows) for column in index):
        sizes = ", ".join(str(len(column)) for column in (*index, rows))
        raise input_error(f"the variables have different numbers of rows ({sizes})")
    shape = tuple(len(axis.widths) for axis in axes)
    if len(set(zip(*index, strict=True))) != len(rows) or np.prod(shape, dtype=float) != len(rows):
        raise input_error(f"the {len(rows)} rows do not fill {shape} bins", "List every bin once.")
    order = np.lexsort(index[::-1])
    return Histogram(axes, values[order].reshape(shape), variances[order].reshape(shape), label)


def _items(parent: Any, key: str, required: bool = True) -> list[Mapping[str, Any]]:
    items = (parent.get(key) or []) if isinstance(parent, Mapping) else None
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise input_error(f"{key!r} is not a list of mappings", "Give a HEPData data table.")
    if required and not items:
        raise input_error(f"there are no {key!r}", "Give a HEPData data table.")
    return items


def _label(variable: Mapping[str, Any]) -> str:
    header = variable.get("header")
    header = header if isinstance(header, Mapping) else {}
    name = str(header.get("name", ""))
    return f"{name} [{header['units']}]" if header.get("units") else name


def _choose(variables: list[Mapping[str, Any]], name: str) -> Mapping[str, Any]:
    """Select by header, or by a qualifier that tells variables with one header apart."""
    labels = [_label(variable) for variable in variables]
    qualifiers = [
        [str(item.get("value")) for item in _items(variable, "qualifiers", required=False)]
        for variable in variables
    ]
    if not name and len(variables) > 1:
        remedy = f"Name one, or give its number, as FILE:NAME. {suggest('', labels)}"
        raise input_error(f"the table has {len(variables)} dependent variables", remedy)
    qualified = [i for i, own in enumerate(qualifiers) if name.casefold() in map(str.casefold, own)]
    if len(qualified) == 1 and name not in labels and not name.isdigit():
        return variables[qualified[0]]
    return variables[pick(name or "1", labels, "dependent variable")]


def _column(rows: list[Mapping[str, Any]], key: str) -> Floats:
    values = np.empty(len(rows))
    for i, row in enumerate(rows):
        with within(f"row {i + 1}, {key}"):
            values[i] = number(row.get(key))
    return values


def _variance(row: Mapping[str, Any], value: float, index: int) -> float:
    """Add the statistical errors in quadrature. An asymmetric one counts as its mean size."""
    total = 0.0
    with within(f"row {index}, errors"):
        for error in _items(row, "errors", required=False):
            label = str(error.get("label")).lower()
            if "stat" in label and "sys" not in label:
                sides = error.get("asymerror")
                sizes = sides.values() if isinstance(sides, Mapping) else [error.get("symerror")]
                total += (sum(_size(size, value) for size in sizes) / max(len(sizes), 1)) ** 2
    return total


def _size(error: Any, value: float) -> float:
    if isinstance(error, str) and error.strip().endswith("%"):
        return min(abs(number(error.strip()[:-1]) * value / 100), 1e100)
    return 0.0 if error == "" else abs(number(error))


def _axis(variable: Mapping[str, Any]) -> tuple[Axis, Ints]:
    """Return an axis, and the bin of each row on it."""
    label = _label(variable)
    with within(f"variable {quote(label)}"):
        rows = _items(variable, "values")
        keys = ("low", "high") if "low" in rows[0] or "high" in rows[0] else ("value",)
        listed = np.column_stack([_column(rows, key) for key in keys])
        bins, first, index = np.unique(listed, axis=0, return_index=True, return_inverse=True)
        places = [f"row {i + 1}" for i in first]
        if len(keys) == 2:
            found = edges.from_ends(bins[:, 0], bins[:, 1], places)
        else:
            found = edges.from_points(bins[:, 0], None, places)
        return Axis(found, *split_unit(label)), index.ravel()
