"""Telling counts from densities. No message shows a bin's content, since it may be blinded."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.building.histogram import Histogram, plain_unit
from bernhf.building.options import PER_BIN
from bernhf.spec.problems import input_error, quote

_PER = re.compile(r"(?:/|\bper\b)[\s(\[]*(\d+(?:[.,]\d+)?)?\s*([kMGT]?eV)", re.I)
_PER_NUMBER = re.compile(
    r"(?:events|entries|candidates|counts)\s*(?:/|per)[\s(]*(\d*\.?\d+)(?![\d.]|\s*[afpn]b)", re.I
)
_DENSITY = re.compile(
    r"density|\bd\S{1,20}\s*/\s*d|\\fracd|#fracd|\b[kMGT]eV\W*(\^|\*\*)\W*-1"
    r"|(/|\bper\b)\W*(unit\b|(bin\W?)?width)",
    re.I,
)
_CROSS_SECTION = re.compile(
    r"[\[(]\s*(?:[afpnm\u00b5\u03bc]|mu|micro)b\s*(?:[\])]|/|\*?\s*[kMGT]eV)|cross.section", re.I
)
_NOT_COUNTS = re.compile(
    r"\ba\.\s?u\b|\barb(\.|itrary)|\bfraction\b|(?<![\w.])1\s*/\s*\(?(N|SIG|[#\\]sigma)"
    r"|\b10\s*(\^|\*\*)\W*\d|unit area",
    re.I,
)
_EV = {"ev": 1, "kev": 1e3, "mev": 1e6, "gev": 1e9, "tev": 1e12}


def _give_per(width: float, sample: str) -> str:
    flag = "--per " if sample == "data" else f"--per {sample}="
    return (
        f"Say what width the contents are per, as with {flag}{width:g}, or {flag}{PER_BIN} if they "
        "are counts. In a recipe: {source: ..., per: WIDTH}."
    )


def _plain(label: str) -> str:
    return re.sub(r"\\(?:mathrm|text|rm)|\\[,; ]|[$~{}]", "", label[:500])


def _labelled_width(histogram: Histogram) -> float | None:
    """Return the width in a label such as `Events / 5 GeV`, in the unit of the axis."""
    text = _plain(histogram.label)
    if match := _PER.search(text):
        unit = _EV[match[2].lower()]
        axis_unit = plain_unit(histogram.axes[0].unit)
        return float((match[1] or "1").replace(",", ".")) * unit / _EV.get(axis_unit, unit)
    match = _PER_NUMBER.search(text)
    return float(match[1]) if match and len(histogram.axes) == 1 else None


def density_width(histogram: Histogram, used: Bools, default: Any, sample: str) -> Any:
    """Return the width that a label says the contents are per, or None if they are counts.

    The user must confirm it, since labels outlive rebinning. The data's `per` is the `default`.
    """
    label, width = quote(histogram.label), _labelled_width(histogram)
    volumes = histogram.volumes[used & np.isfinite(histogram.volumes)]
    if width is not None:
        if np.allclose(volumes, width, rtol=0.01, atol=0):
            return None
        if default == PER_BIN or (default is not None and np.isclose(default, width)):
            return default
        cause = f"{label} is a density: the bins are not all {width:g} wide"
        raise input_error(cause, _give_per(width, sample))
    if not _DENSITY.search(_plain(histogram.label)):
        return None
    if default is None:
        raise input_error(f"{label} is a density, and counts are needed", _give_per(1, sample))
    return default


def from_density(histogram: Histogram, per: float) -> Histogram:
    """Turn contents per `per` units of the axis into contents per bin. An open bin has none."""
    is_open = np.isinf(histogram.volumes)
    missing = is_open if histogram.missing is None else is_open | histogram.missing
    return replace(histogram.scaled(np.where(is_open, 0, histogram.volumes) / per), missing=missing)


def refuse_other_units(histogram: Histogram) -> None:
    """Refuse contents that their label shows to need a factor before they are counts."""
    text = _plain(histogram.label)
    if _NOT_COUNTS.search(text):
        cause = f"{quote(histogram.label)} is not a number of events"
        raise input_error(cause, "Give the factor that makes it one, as in 250*FILE.")
    if _CROSS_SECTION.search(text):
        cause = f"{quote(histogram.label)} is a cross section, and counts are needed"
        raise input_error(cause, "Scale it by the luminosity, as in 139*FILE.")


def refuse_unit_area(histogram: Histogram) -> None:
    volumes = np.nan_to_num(histogram.volumes, posinf=0)
    unit_area = abs((histogram.values * volumes).sum() - 1) < 1e-5
    if unit_area and not np.allclose(volumes, 1) and not _whole(histogram.values).all():
        remedy = "Give counts; or set per to 1, and scale by the number of events."
        raise input_error("the contents are a density, with an area of 1", remedy)


def refuse_widths_as_weights(histogram: Histogram, used: Bools) -> None:
    """Refuse data whose errors show that each bin was divided by its width."""
    filled = used & (histogram.values > 0) & np.isfinite(histogram.volumes)
    volumes = histogram.volumes[filled]
    weights = histogram.variances[filled] / histogram.values[filled]
    if not filled.any() or np.allclose(weights, 1, rtol=0.1):
        return
    width = 1.0 if np.ptp(volumes) < 0.2 * volumes.min() else float(np.median(weights * volumes))
    if np.allclose(weights * volumes, width, rtol=0.1):
        cause = "the errors are those of counts divided by the bin width: this is a density"
        remedy = _give_per(float(f"{width:.2g}"), "data")
        raise input_error(cause, f"{remedy} For weights, say --errors data=independent.")


def _whole(values: Floats, precision: float = 0) -> Bools:
    return np.abs(values - np.rint(values)) <= 1e-6 + precision * np.abs(values)


def observed_counts(
    histogram: Histogram, seen: Bools, *, weighted: bool, fractional: bool, was_density: bool
) -> Histogram:
    """Check that data are whole numbers. Those that were a density are rounded back to them.

    Only the bins that are `seen` are judged, so a blinded one may hold weights that no other has.
    A sum of weights may be negative.
    """
    if weighted:
        return histogram
    values = histogram.values
    for i in np.flatnonzero(seen & (values < 0))[:1]:
        remedy = "Give its error too, or give the counts before any subtraction."
        raise input_error("the count is negative", remedy, histogram.bin_name(i))
    if fractional:
        return replace(histogram, variances=np.abs(values))
    whole = _whole(values, 0.02 if was_density else 0)
    for i in np.flatnonzero(seen & ~whole)[:1]:
        cause = "the count is not a whole number"
        if not was_density and _whole(values * histogram.volumes, 1e-3)[seen].all():
            cause += ", but is once multiplied by the bin width: this is a density"
        else:
            cause += ": these look like densities or weights, and counts are needed"
        remedy = "Weighted data need their errors. For Asimov data, say --fractional."
        if was_density:
            cause = "the density times the bin width is not a whole number of events"
            remedy = f"Check the width that it is per. {remedy}"
        else:
            remedy = f"{_give_per(1, 'data')} {remedy}"
        raise input_error(cause, remedy, histogram.bin_name(i))
    counts = np.where(whole, np.rint(values), values)
    are_counts = seen | was_density | (histogram.variances == 0)
    are_counts |= np.isclose(histogram.variances, counts)
    variances = np.where(are_counts, np.abs(counts), histogram.variances)
    return replace(histogram, values=counts, variances=variances)
