"""An experiment's label: its name and the result's status, and the luminosity and energy."""

import re
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from bernhf.errors import InputError, Problem
from bernhf.plot.style import drawing
from bernhf.plot.text import literal, visible_length

_NUMBER = r"(\d+(?:\.\d+)?(?:\s*[-+\N{EN DASH}]\s*\d+(?:\.\d+)?)*)"
_INVERSE = r"(?:\^?\{?[-\N{MINUS SIGN}]1\}?|\N{SUPERSCRIPT MINUS}\N{SUPERSCRIPT ONE})?"
_LUMINOSITY = re.compile(rf"{_NUMBER}\s*/?\s*([afpn]b){_INVERSE}", re.IGNORECASE)
_ENERGY = re.compile(rf"{_NUMBER}\s*([MGT])eV", re.IGNORECASE)
_FORM = "Write it like 'CMS, Preliminary, 138 fb-1, 13 TeV'. Only the name is needed."

_STRIP = 0.3  # inches above the figure


class Label(NamedTuple):
    """The parts of a label as matplotlib takes them. Only `conditions` holds mathtext."""

    name: str
    status: str
    conditions: str


def read_label(text: str) -> Label:
    """Split a label at its commas. The luminosity and the energy are known by their units."""
    name, *parts = (part.strip() for part in text.split(","))
    if not name:
        raise InputError(Problem(f"label {text!r}", "does not start with a name", _FORM))
    status, luminosities, energies = [], [], []
    for part in filter(None, parts):
        if match := _LUMINOSITY.fullmatch(part):
            luminosities.append(rf"{match[1]} {match[2].lower()}$^{{-1}}$")
        elif match := _ENERGY.fullmatch(part):
            energies.append(f"{match[1]} {match[2].upper()}eV")
        elif re.fullmatch(_NUMBER, part):
            raise InputError(Problem(f"label {text!r}", f"{part} has no unit", _FORM))
        else:
            status.append(part)
    luminosity, energy = " + ".join(luminosities), ", ".join(energies)
    conditions = f"{luminosity} ({energy})" if luminosity and energy else luminosity or energy
    return Label(literal(name, 24), literal(", ".join(status), 32), conditions)


@drawing
def label(figure: Figure, text: str) -> Figure:
    """Write an experiment's label above a figure, which grows to make room.

    Parameters
    ----------
    figure
        A figure with at least one panel.
    text
        The name and then, after commas, any of a status, a luminosity and an energy.

    Returns
    -------
    Figure
        The same figure.

    Examples
    --------
    >>> figure = bernhf.plot.spectrum(bernhf.fit(bernhf.load("workspaces/peak_search.json")))
    >>> figure = bernhf.plot.label(figure, "Demo, Simulation, 138 fb-1, 13 TeV")
    """
    parts, height = read_label(text), figure.get_figheight()
    figure.set_figheight(height + _STRIP)
    top = height / (height + _STRIP)
    figure.set_layout_engine("constrained", rect=(0, 0, 1, top))
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    first = min(panels, key=lambda ax: ax.get_position().x0)
    last = max(panels, key=lambda ax: ax.get_position().x1)
    ticks = [tick.get_text() for tick in first.get_yticklabels()]
    named_rows = any(visible_length(tick) > 10 for tick in ticks)
    left, start = (figure.transFigure, 0.02) if named_rows else (first.transAxes, 0.0)
    look: dict[str, Any] = {
        "textcoords": "offset points",
        "annotation_clip": False,
        "in_layout": False,
    }
    level = figure.transFigure
    name = first.annotate(
        parts.name, (start, top), (0, 3), (left, level), fontsize=15, fontweight="bold", **look
    )
    first.annotate(parts.status, (1, top), (5, 3), (name, level), fontstyle="italic", **look)
    last.annotate(parts.conditions, (1, top), (0, 3), (last.transAxes, level), ha="right", **look)
    return figure
