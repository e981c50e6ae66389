"""Histograms and event lists in delimited text."""

from functools import partial

import numpy as np

from bernhf.building.histogram import Axis, EventList, Histogram
from bernhf.building.readers import edges
from bernhf.building.readers.columns import assign, axis_title
from bernhf.building.readers.delimited import read_table
from bernhf.building.readers.locations import Location, pick, split_unit
from bernhf.errors import suggest
from bernhf.spec.problems import gather, input_error


def histogram(location: Location, decimal: str | None) -> Histogram:
    """Read one row per bin, in any order. A last row may hold the final edge alone."""
    table = read_table(location, decimal)
    columns = assign(table, location.name)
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
    variances = rows.get("variance", rows.get("error", np.zeros(size)) ** 2)
    return Histogram((axis,), rows["count"], variances, table.labels[columns["count"]])


def events(location: Location, decimal: str | None) -> EventList:
    """Read one column with one row per event."""
    table = read_table(location, decimal, one_column=True)
    if location.name:
        column = pick(location.name, table.labels, "column")
    elif len(table.numeric) == 1:
        (column,) = table.numeric
    else:
        titles = [table.labels[i] or str(i + 1) for i in table.numeric]
        remedy = f"Name one, as FILE:COLUMN. {suggest('', titles)}"
        if table.delimiter == "," and not any(table.labels):
            remedy += " If the commas are decimal, say --decimal ,"
        raise input_error(f"there are {len(titles)} columns of numbers", remedy)
    values = table.numbers(column)[1]
    return EventList(values, np.ones_like(values), *split_unit(table.labels[column]))
