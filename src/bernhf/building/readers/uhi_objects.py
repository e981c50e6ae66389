"""Histograms and arrays in memory: anything that follows UHI, and NumPy's tuples."""

import re
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.histogram import Axis, EventList, Histogram, Origins, named_axis
from bernhf.building.labelled_errors import SQUARED
from bernhf.building.readers.locations import split_unit
from bernhf.spec.problems import input_error

_SINGLE = 1e-5  # the rounding of sums in single precision


def histogram(source: Any) -> Histogram:
    """Copy a histogram, with the sum of its underflow and overflow as `outside`."""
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
    axes = tuple(map(_axis, plottable.axes))
    variances, origins = _variances(source, values, variances)
    errors = {}
    if _is_filled_once(source, values, variances):
        errors = {SQUARED: np.stack([values, -values])}
        variances, origins = np.zeros_like(values), ()
    label, outside = content_title(source), _flow(source, values)
    return Histogram(axes, values, variances, label, errors, outside=outside, origins=origins)


def content_title(source: Any) -> str:
    """Return what a histogram calls its contents: in ROOT, the title of the next axis."""
    if not hasattr(source, "member"):
        return str(getattr(source, "label", None) or "")
    following = {1: "fYaxis", 2: "fZaxis"}.get(len(source.axes))
    return str(source.member(following).member("fTitle")) if following else ""


def _flow(source: Any, values: Floats) -> float:
    try:
        everything = np.array(source.values(flow=True), dtype=float)
    except (TypeError, AttributeError):  # UHI does not require it
        return 0.0
    with np.errstate(all="ignore"):
        total = float(everything.sum() - values.sum())
        return total if abs(total) > 1e-12 * np.abs(values).sum() else 0.0


def _variances(source: Any, values: Floats, stated: Any) -> tuple[Floats, Origins]:
    """Return the variances, and their origin. What a library only assumes must be plausible."""
    if stated is None:
        return np.zeros_like(values), ()
    variances = np.abs(stated, dtype=float)
    in_root = hasattr(source, "member")
    entries = source.member("fEntries") if in_root else np.inf
    with np.errstate(all="ignore"):
        if np.allclose(variances, np.abs(values), rtol=_SINGLE, atol=0):
            # Without Sumw2 the contents stand in, which is right only for entries of weight 1.
            were_counted = (in_root and len(source.member("fSumw2"))) or (
                entries >= (1 - _SINGLE) * values.sum()
            )
            if were_counted and np.array_equal(values, np.abs(np.rint(values))):
                return variances, (("counts", "independent"),)
            return np.zeros_like(values), (("Sumw2", "absent"),)
    return variances, (("Sumw2", "independent"),) if variances.any() else ()


def _is_filled_once(source: Any, values: Floats, variances: Floats) -> bool:
    """Say whether each bin was filled once, with its content as the weight: an error of 100%."""
    filled = values[values != 0]
    is_one_each = hasattr(source, "member") and source.member("fEntries") == values.size > 1
    # A few events of one weight have such errors too, and there they are right.
    if not (is_one_each or len(filled) >= max(3, values.size / 2)) or len(set(filled)) < 2:
        return False
    return bool(np.allclose(np.sqrt(variances), np.abs(values), rtol=_SINGLE, atol=0))


def _axis(axis: Any) -> Axis:
    title = axis.member("fTitle") if hasattr(axis, "member") else getattr(axis, "label", "")
    title = re.sub(r"^Axis \d+$", "", str(title or ""))  # what hist calls an axis with no label
    name, unit = split_unit(title)
    bins = np.array(list(axis))
    if bins.ndim == 2:
        if np.any(bins[1:, 0] != bins[:-1, 1]):
            raise input_error("the bins of an axis do not adjoin", "List every bin.")
        return Axis(np.append(bins[:, 0], bins[-1, 1]).astype(float), name, unit)
    # An integer i has the bin from i to i + 1, as in its ROOT copy. Only categories are unordered.
    if bins.dtype.kind in "iub" and len(bins) and getattr(axis.traits, "ordered", False):
        return Axis(np.append(bins, bins[-1] + 1).astype(float), name, unit)
    return named_axis([str(label) for label in bins.tolist()], name)


def events(source: Any, name: str = "") -> EventList:
    """Copy an array with one number per event."""
    try:
        values: Floats = np.ma.filled(np.ma.array(source, dtype=float, copy=True), np.nan)
    except (TypeError, ValueError, OverflowError):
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
