"""Users' names as labels that matplotlib does not interpret, and numbers as labels."""

from collections.abc import Mapping
from math import floor, log10
from typing import Any

from matplotlib.font_manager import findfont, get_font

from bernhf.plot.style import FONTS
from bernhf.results import format_cell

SIGMA = r"$\sigma$"
MINUS = "\N{MINUS SIGN}"


def literal(name: str, longest: int = 48) -> str:
    """Return a label that shows a name as it is, on one line, with its middle cut if too long.

    Characters that the fonts lack are spelt out. The result must not share a label with mathtext.
    """
    if len(name) > longest:
        name = f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"
    font = get_font(findfont(FONTS[-1]))
    shown = (c if c.isprintable() and font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in name)
    return "".join(shown).replace("$", r"\$")


def axis_title(channel: Mapping[str, Any], index: int = 0) -> str:
    """Return "name [unit]" for an axis of a channel."""
    axis = channel["axes"][index] if "axes" in channel else {}
    name = literal(axis.get("name") or "xy"[index])
    return f"{name} [{literal(axis['unit'])}]" if axis.get("unit") else name


def number(value: float | None, digits: int = 3) -> str:
    """Round to some significant digits."""
    if value is None:
        return "n/a"
    return format_cell(float(f"{value:.{digits}g}")).replace("-", MINUS)


def measured(value: float, error: float | None) -> str:
    """Return "value ± error", to two digits of the error."""
    if not error:
        return number(value, 4)
    places = 1 - floor(log10(error))
    if not -5 < places < 8:
        return f"{number(value, 4)} ± {number(error, 2)}"
    rounded = (f"{round(part, places) + 0.0:.{max(places, 0)}f}" for part in (value, error))
    return " ± ".join(rounded).replace("-", MINUS)


def percent(fraction: float) -> str:
    """Return a confidence level in percent."""
    return f"{100 * fraction:.{3 if fraction < 0.99 else 6}g}%"


def cell_label(poi: str, truth: str, *injected: float) -> str:
    """Name a truth and the signal, or the range of signals, that is injected into it."""
    span = " to ".join(dict.fromkeys(map(number, (min(injected), max(injected)))))
    return f"{literal(truth, 28)}, {literal(poi, 16)} = {span}"
