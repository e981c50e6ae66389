"""Histograms and arrays in memory: anything that follows UHI, and NumPy's tuples."""

import re
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.histogram import Axis, EventList, Histogram
from bernhf.building.readers.locations import split_unit
from bernhf.spec.problems import input_error


def histogram(source: Any) -> Histogram:
    """Copy a histogram, without its underflow and overflow."""
    from uhi.numpy_plottable import ensure_plottable_histogram

    try:
        plottable = ensure_plottable_histogram(source)
        values, variances = np.array(plottable.values(), dtype=float), plottable.variances()
    except (TypeError, ValueError, IndexError, AttributeError):
        remedy = "Give a UHI histogram, (counts, edges), a file name, or {'events': array}."
        raise input_error(f"this {type(source).__name__} is not a histogram", remedy) from None
    if plottable.kind != "COUNT":
        raise input_error("this is a profile, which holds means", "Give a histogram of counts.")
    if not plottable.axes:
        raise input_error("the histogram has no axis")
    variances = np.zeros_like(values) if variances is None else np.abs(variances, dtype=float)
    return Histogram(tuple(map(_axis, plottable.axes)), values, variances)


def _axis(axis: Any) -> Axis:
    bins = np.array(list(axis))
    if bins.dtype.kind in "iu" and bins.ndim == 1:
        bins = np.column_stack([bins - 0.5, bins + 0.5])
    if bins.dtype.kind not in "fiu" or bins.ndim != 2 or np.any(bins[1:, 0] != bins[:-1, 1]):
        remedy = "Select one category, or sum over them, and give the rest."
        raise input_error("an axis has categories in place of adjoining bins", remedy)
    title = axis.member("fTitle") if hasattr(axis, "member") else getattr(axis, "label", "")
    title = re.sub(r"^Axis \d+$", "", str(title or ""))  # what hist calls an axis with no label
    return Axis(np.append(bins[:, 0], bins[-1, 1]).astype(float), *split_unit(title))


def events(source: Any, name: str = "") -> EventList:
    """Copy an array with one number per event."""
    try:
        values: Floats = np.ma.filled(np.ma.array(source, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError):
        values = np.empty(())
    if values.ndim != 1:
        raise input_error(
            "this does not have one number per event", "Give a flat array of numbers."
        )
    for i in np.flatnonzero(~np.isfinite(values))[:1]:
        raise input_error(
            f"event {i} is {values[i]}", "Remove the events that have no finite value."
        )
    return EventList(values, np.ones_like(values), name)
