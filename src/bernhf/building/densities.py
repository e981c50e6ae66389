"""Telling counts from densities. No message shows a bin's content, since it may be blinded."""

import re
from dataclasses import replace

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.building.histogram import Histogram
from bernhf.spec.problems import input_error, quote

_PER = re.compile(r"(?:/|\bper\b)[\s(\[]*(\d+(?:[.,]\d+)?)?\s*([kMGT]?eV)", re.I)
_DENSITY = re.compile(r"density|\bd\S{1,12}\s*/\s*d|\\fracd|\b[kMGT]eV\W*\^\W*-1", re.I)
_CROSS_SECTION = re.compile(r"\[\s*[afpn]b\s*(/[^\]]*)?\]", re.I)
_EV = {"ev": 1, "kev": 1e3, "mev": 1e6, "gev": 1e9, "tev": 1e12}
_GIVE_PER = "Give counts, or say what width the contents are per, as with --per {:g}."


def from_density(histogram: Histogram, per: float) -> Histogram:
    """Turn contents per `per` units of the axis into contents per bin."""
    return replace(histogram.scaled(histogram.volumes / per), label="")


def refuse_density(histogram: Histogram, scaled: bool) -> None:
    """Refuse contents that their label, or their unit area, shows to be a density.

    A cross section per bin is allowed only if it is `scaled`, presumably by a luminosity.
    """
    label, volumes = histogram.label, histogram.volumes
    text = re.sub(r"\\(?:mathrm|text|rm)|\\[,; ]|[$~{}]", "", label)
    if match := _PER.search(text):
        unit = _EV[match[2].lower()]
        per = float((match[1] or "1").replace(",", "."))
        per *= unit / _EV.get(histogram.axes[0].unit.lower(), unit)
        if not np.allclose(volumes, per, rtol=0.01, atol=0):
            cause = f"{quote(label)} is a density: the bins are not all {per:g} wide"
            raise input_error(cause, _GIVE_PER.format(per))
    elif _DENSITY.search(text):
        raise input_error(
            f"{quote(label)} is a density, and counts are needed", _GIVE_PER.format(1)
        )
    if _CROSS_SECTION.search(label) and not scaled:
        cause = f"{quote(label)} is a cross section, and counts are needed"
        raise input_error(cause, "Scale it by the luminosity, as in 139*FILE.")
    unit_area = abs((histogram.values * volumes).sum() - 1) < 1e-5
    if unit_area and not np.allclose(volumes, 1) and not _whole(histogram.values).all():
        remedy = "Give counts; or set per to 1, and scale by the number of events."
        raise input_error("the contents are a density, with an area of 1", remedy)


def _whole(values: Floats, precision: float = 0) -> Bools:
    return np.abs(values - np.rint(values)) <= 1e-6 + precision * np.abs(values)


def observed_counts(histogram: Histogram, fractional: bool, was_density: bool) -> Histogram:
    """Check that data are whole numbers. Those that were a density are rounded back to them."""
    values = histogram.values
    for i in np.flatnonzero(values < 0)[:1]:
        remedy = "Give the counts before any subtraction, and model what was subtracted."
        raise input_error("the count is negative", remedy, histogram.bin_name(i))
    if fractional:
        return histogram
    for i in np.flatnonzero(~_whole(values, 0.02 if was_density else 0))[:1]:
        cause = "the count is not a whole number"
        if not was_density and _whole(values * histogram.volumes, 1e-3).all():
            cause += ", but is once multiplied by the bin width: this is a density"
        else:
            cause += ": these look like densities or weights, and counts are needed"
        remedy = f"{_GIVE_PER.format(1)} For Asimov or weighted data, say --fractional."
        raise input_error(cause, remedy, histogram.bin_name(i))
    return replace(histogram, values=np.rint(values))
