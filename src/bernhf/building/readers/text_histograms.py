"""Histograms and event lists in delimited text."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.histogram import Axis, EventList, Histogram
from bernhf.building.labelled_errors import INDEPENDENT, canonical
from bernhf.building.readers import edges
from bernhf.building.readers.columns import (
    ErrorColumns,
    assign,
    axis_title,
    error_columns,
    is_known,
)
from bernhf.building.readers.delimited import read_table
from bernhf.building.readers.event_files import with_weight_columns
from bernhf.building.readers.locations import pick, split_unit
from bernhf.errors import suggest
from bernhf.spec.problems import gather, input_error, quote

_LONG_LIST = 50


def histogram(text: str, name: str, decimal: str | None) -> Histogram:
    """Read one row per bin, in any order. A last row may hold the final edge alone."""
    table = read_table(text, decimal, _knows(name))
    columns = assign(table, name)
    errors = error_columns(table, columns)
    columns |= {f"error {i}": i for error in errors for i in error.columns}
    position = "low" if "low" in columns else "centre"
    open_end = position == "low" and "high" not in columns
    steps = [partial(table.numbers, columns[role], open_end and role != "low") for role in columns]
    read = dict(zip(columns, gather(("", step) for step in steps), strict=True))
    lines, points = read[position]
    size = len(read["count"][1])
    if not size or any(len(read[role][1]) != size for role in columns if role != position):
        raise input_error("the row is incomplete", "Fill in every cell.", f"line {lines[-1]}")
    order = np.argsort(points[:size], kind="stable")
    rows = {role: values[order] for role, (_, values) in read.items()}
    places = [f"line {lines[i]}" for i in order]
    if position == "low" and ("high" in rows or len(points) > size):
        high = rows.get("high", np.append(rows["low"][1:], points[-1]))
        bins = edges.from_ends(rows["low"], high, places)
    else:
        bins = edges.from_points(rows[position], rows.get("width"), places, position == "centre")
    axis = Axis(bins, *axis_title(table.labels[columns[position]]))
    counts = Histogram((axis,), rows["count"], np.zeros(size), table.labels[columns["count"]])
    for error in errors:
        sides = [rows[f"error {i}"] for i in error.columns]
        counts = _with_error(counts, error, sides)
    return counts


def _knows(name: str) -> Callable[[str], bool]:
    return lambda label: is_known(label) or (bool(name) and label.casefold() == name.casefold())


def _with_error(histogram: Histogram, error: ErrorColumns, sides: list[Floats]) -> Histogram:
    if error.is_variance and np.any(sides[0] < 0):
        raise input_error(f"the column {quote(error.label)} has a negative variance")
    up = np.sqrt(sides[0]) if error.is_variance else sides[0]
    down = sides[1] if len(sides) == 2 else up
    if error.is_relative:
        up, down = up * histogram.values / 100, down * histogram.values / 100
    if len(sides) == 1 or np.all((up >= 0) & (down >= 0)):  # sizes, with no signs
        down = -down
    label = canonical(error.label)
    if error.is_plain:
        variances = ((np.abs(up) + np.abs(down)) / 2) ** 2
        return replace(histogram, variances=variances, origins=((label, INDEPENDENT),))
    return replace(histogram, errors={**histogram.errors, label: np.stack([up, down])})


def _starts_with_a_lone_zero(values: Floats) -> bool:
    """Say whether a long, unsorted list starts with its only 0, as it seldom would by chance."""
    is_unsorted = bool(np.any(np.diff(values) < 0))
    return is_unsorted and len(values) > _LONG_LIST and bool(values[0] == 0 and values[1:].all())


def events(text: str, name: str, decimal: str | None) -> EventList:
    """Read one column with one row per event."""
    table = read_table(text, decimal, _knows(name), one_column=True)
    has_index = any(table.labels) and not table.labels[0] and len(table.numeric) > 1  # from pandas
    if name:
        column = pick(name, table.labels, "column")
    elif len(candidates := [i for i in table.numeric if i or not has_index]) == 1:
        (column,) = candidates
    else:
        titles = [table.labels[i] or str(i + 1) for i in table.numeric]
        remedy = f"Name one, as FILE:COLUMN. {suggest('', titles)}"
        if table.delimiter == "," and not any(table.labels):
            remedy += " If the commas are decimal, say --decimal ,"
        raise input_error(f"there are {len(titles)} columns of numbers", remedy)
    lines, values = table.numbers(column)
    title = "" if table.labels[column].isdigit() else table.labels[column]
    is_unnamed = not table.labels[column]
    if is_unnamed and _starts_with_a_lone_zero(values) and table.cells(column)[1][0] == "0":
        cause = "this 0 may be an event, or the name that pandas gives to a series"
        raise input_error(
            cause, "Put a name on the first line, such as 'mass'.", f"line {lines[0]}"
        )
    column_events = EventList(values, np.ones_like(values), *split_unit(title))
    others = {label: i for i, label in enumerate(table.labels) if i != column}
    return with_weight_columns(
        column_events, list(others), lambda key: table.numbers(others[key])[1]
    )
