"""HEPData's tables, in the structure of its YAML files. Its CSV files are brought to that first."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.building.histogram import Axis, Histogram, check_bin_count, named_axis
from bernhf.building.labelled_errors import canonical
from bernhf.building.options import number
from bernhf.building.readers import edges
from bernhf.building.readers.locations import pick, split_unit
from bernhf.building.readers.yaml_files import parse_yaml
from bernhf.errors import suggest
from bernhf.spec.problems import input_error, quote, within

Item = Mapping[str, Any]

MAX_ERROR_ENTRIES = 20_000_000  # labels times bins
_NO_VALUE = ("-", "", "nan", "NaN")

#: Each sample of a channel reads the same table again. Nothing here changes a table.
yaml_table = lru_cache(maxsize=1)(parse_yaml)


def histogram(table: Any, name: str) -> Histogram:
    """Read a dependent variable, with its labelled errors. A bin with no value is `missing`."""
    variable = _choose(_items(table, "dependent_variables"), name)
    label = _label(variable)
    with within(f"variable {quote(label)}"):
        rows = _items(variable, "values")
        given = np.array([str(row.get("value")).strip() not in _NO_VALUE for row in rows])
        values = _column([r if g else {"value": 0} for r, g in zip(rows, given, strict=True)])
    axes, index = _axes(_items(table, "independent_variables", required=False), len(rows))
    shape = tuple(len(axis.widths) for axis in axes)
    check_bin_count(*shape)
    flat = np.ravel_multi_index(index, shape)
    if len(set(flat)) != len(flat):
        twice = np.flatnonzero(flat == Counter(flat).most_common(1)[0][0]) + 1
        raise input_error(f"rows {twice[0]} and {twice[1]} are the same bin", "List each bin once.")

    def filled(column: Any) -> Any:
        grid = np.zeros(math.prod(shape), dtype=column.dtype)
        grid[flat] = column
        return grid.reshape(shape)

    with within(f"variable {quote(label)}"):
        errors = _errors(rows, values, given, math.prod(shape))
    return Histogram(
        axes,
        filled(values),
        np.zeros(shape),
        label,
        errors={key: np.stack([filled(side) for side in sides]) for key, sides in errors.items()},
        missing=~filled(given),
    )


def _items(parent: Any, key: str, required: bool = True) -> list[Item]:
    items = (parent.get(key) or []) if isinstance(parent, Mapping) else None
    if not isinstance(items, list) or not all(isinstance(item, Mapping) for item in items):
        raise input_error(f"{key!r} is not a list of mappings", "Give a HEPData data table.")
    if required and not items:
        raise input_error(f"there are no {key!r}", "Give a HEPData data table.")
    return items


def _label(variable: Item) -> str:
    header = variable.get("header")
    header = header if isinstance(header, Mapping) else {}
    name = str(header.get("name", ""))
    return f"{name} [{header['units']}]" if header.get("units") else name


def _spelling(text: Any) -> str:
    """Make 500 and 500.0 the same, and ignore letter case and spaces."""
    return re.sub(r"(?<=\d)\.0+(?!\d)|\s", "", str(text)).casefold()


def _qualifiers(variable: Item) -> dict[str, set[str]]:
    """Return each qualifier as `name=value`, with the ways in which a user may write it."""
    spellings = {}
    for item in _items(variable, "qualifiers", required=False):
        name, value = item.get("name", ""), item.get("value")
        values = (value, f"{value}{item.get('units', '')}")
        ways = (*values, *(f"{name}={one}" for one in values))
        spellings[f"{name}={value}"] = set(map(_spelling, ways))
    return spellings


def _choose(variables: list[Item], name: str) -> Item:
    """Select by header, by qualifiers, or by number. Commas join conditions."""
    labels = [_label(variable) for variable in variables]
    qualifiers = [_qualifiers(variable) for variable in variables]
    if not name and len(variables) == 1:
        return variables[0]
    if re.fullmatch(r"#\d+", name):
        return variables[pick(name[1:], [""] * len(variables), "dependent variable")]
    headers = [{_spelling(label), _spelling(split_unit(label)[0])} for label in labels]
    ways = [
        header.union(*stated.values()) for header, stated in zip(headers, qualifiers, strict=True)
    ]
    matches = (
        [i for i, label in enumerate(labels) if name and label == name]
        or [i for i, header in enumerate(headers) if name and _spelling(name) in header]
        or [i for i, spellings in enumerate(ways) if name and _spelling(name) in spellings]
        or [
            i
            for i, spellings in enumerate(ways)
            if name and set(_spelling(name).split(",")) <= spellings
        ]
    )
    numbered = [i for i in range(len(variables)) if str(i + 1) == name]
    # A number that every variable has as a qualifier selects none of them.
    matches = (
        numbered if numbered and len(matches) == len(variables) else sorted({*matches, *numbered})
    )
    if len(matches) == 1:
        return variables[matches[0]]
    names = _distinct_names(labels, qualifiers)
    if matches:
        remedy = f"Write FILE:NAME. {suggest('', [names[i] for i in matches])}"
        cause = f"{quote(name)} is ambiguous: it fits more than one dependent variable"
        raise input_error(cause, remedy)
    if name:
        raise input_error(f"there is no dependent variable {quote(name)}", suggest(name, names))
    remedy = f"Name one, as FILE:NAME. {suggest('', names)}"
    raise input_error(f"the table has {len(variables)} dependent variables", remedy)


def _distinct_names(labels: list[str], qualifiers: list[dict[str, set[str]]]) -> list[str]:
    """Return for each variable a name that selects it alone."""
    uses = Counter([*labels, *(key for stated in qualifiers for key in stated)])
    return [
        next(
            (key for key in (label, *stated) if uses[key] == 1 and key and not key.isdigit()),
            f"#{i}",
        )
        for i, (label, stated) in enumerate(zip(labels, qualifiers, strict=True), 1)
    ]


def _column(rows: list[Item], key: str = "value") -> Floats:
    """Read numbers. The outer end of an open bin is infinite."""
    far = {"low": "-inf", "high": "inf"}.get(key)
    values = np.empty(len(rows))
    for i, row in enumerate(rows):
        with within(f"row {i + 1}, {key}"):
            is_open = far is not None and str(row.get(key)).lower().lstrip("+") == far
            values[i] = float(str(far)) if is_open else number(row.get(key))
    return values


def _errors(rows: list[Item], values: Floats, given: Any, bins: int) -> dict[str, Floats]:
    """Return each label's shifts up and down, by row. HEPData numbers repeated labels."""
    shifts: dict[str, Floats] = {}
    for i in np.flatnonzero(given):
        with within(f"row {i + 1}, errors"):
            errors = _items(rows[i], "errors", required=False)
            labels = [canonical(str(error.get("label") or "error")) for error in errors]
            uses, seen = Counter(labels), Counter[str]()
            for label, error in zip(labels, errors, strict=True):
                seen[label] += 1
                key = f"{label}_{seen[label]}" if uses[label] > 1 else label
                if key not in shifts:
                    if len(shifts) * bins > MAX_ERROR_ENTRIES:
                        raise input_error(f"there are over {MAX_ERROR_ENTRIES:,} labels times bins")
                    shifts[key] = np.zeros((2, len(rows)))
                shifts[key][:, i] = _shifts(error, values[i])
    return shifts


def _shifts(error: Item, value: float) -> tuple[float, float]:
    sides = error.get("asymerror")
    if isinstance(sides, Mapping) and sides.keys() == {"plus", "minus"}:
        return _shift(sides["plus"], value), _shift(sides["minus"], value)
    if sides is None and "symerror" in error:
        shift = _shift(error["symerror"], value)
        return shift, -shift
    remedy = "Write {symerror: 1} or {asymerror: {plus: 1, minus: -1}}."
    raise input_error(f"{quote(dict(error))} is not an error", remedy)


def _shift(error: Any, value: float) -> float:
    """Read a number or a percentage. The absent side of a one-sided error is empty."""
    text = str(error).strip()
    if text.endswith("%"):
        return value * number(text[:-1]) / 100
    return number(error) if text else 0.0


def _axes(variables: list[Item], size: int) -> tuple[tuple[Axis, ...], tuple[Ints, ...]]:
    """Return the axes, and the bin of each row on each."""
    columns = [_items(variable, "values") for variable in variables]
    if any(len(column) != size for column in columns):
        sizes = ", ".join(map(str, [*map(len, columns), size]))
        raise input_error(f"the variables have different numbers of rows ({sizes})")
    distinct = [len(set(map(str, column))) for column in columns]
    ranged = [_has_ends(column) for column in columns]
    kept = [i for i in range(len(variables)) if distinct[i] > 1 or ranged[i]]
    whole = [i for i in kept if distinct[i] == size]
    if whole and math.prod(distinct) > size:  # the others only describe the same bins again
        kept = [max(whole, key=ranged.__getitem__)]
    if not kept:
        return (Axis(np.linspace(0.5, size + 0.5, size + 1), "Bin number"),), (np.arange(size),)
    axes, index = zip(*(_axis(variables[i]) for i in kept), strict=True)
    return axes, index


def _has_ends(rows: list[Item]) -> bool:
    return any("low" in row or "high" in row for row in rows)


def _is_name(row: Item) -> bool:
    try:
        float(row.get("value", 0))
    except (ValueError, TypeError, OverflowError):
        return isinstance(row["value"], str) and "low" not in row
    return False


def _axis(variable: Item) -> tuple[Axis, Ints]:
    label, rows = _label(variable), variable["values"]
    with within(f"variable {quote(label)}"):
        if any(map(_is_name, rows)):
            names = [str(row.get("value", f"{row.get('low')}-{row.get('high')}")) for row in rows]
            order = {name: i for i, name in enumerate(dict.fromkeys(names))}
            return named_axis(list(order), split_unit(label)[0]), np.array([*map(order.get, names)])
        keys = ("low", "high") if _has_ends(rows) else ("value",)
        listed = np.column_stack([_column(rows, key) for key in keys])
        bins, first, index = np.unique(listed, axis=0, return_index=True, return_inverse=True)
        places = [f"row {i + 1}" for i in first]
        if len(keys) == 1:
            joined = edges.from_points(bins[:, 0], None, places)
            return Axis(joined, *split_unit(label)), index.ravel()
        joined, position = edges.with_gaps(bins[:, 0], bins[:, 1], places)
        return Axis(joined, *split_unit(label)), position[index.ravel()]
