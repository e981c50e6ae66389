"""Text in figures: names, which matplotlib must not interpret, their labels, and numbers."""

import re
from collections.abc import Mapping
from functools import lru_cache
from math import floor, log10
from typing import Any

from matplotlib.font_manager import findfont, get_font
from matplotlib.mathtext import MathTextParser

from bernhf.plot.labels import label_for
from bernhf.plot.style import FONTS
from bernhf.results import format_cell

SIGMA = r"$\sigma$"
MINUS = "\N{MINUS SIGN}"


def literal(name: str, longest: int = 48) -> str:
    """Return a label that shows a name as it is, on one line, with its middle cut if too long.

    Characters that the fonts lack are spelt out.
    """
    if len(name) > longest:
        name = f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"
    font = get_font(findfont(FONTS[-1]))
    spelt = (c if c.isprintable() and font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in name)
    return "".join(spelt).replace("$", r"\$")


def shown(name: str, longest: int = 48) -> str:
    """Return a name's display label, or else the name as it is."""
    label = label_for(name)
    return literal(name, longest) if label is None else with_mathematics(label)


@lru_cache(maxsize=1024)
def with_mathematics(label: str) -> str:
    """Return a label with its mathematics between $ signs, or as text if that cannot be set."""
    parts = label.split("$")
    if len(parts) % 2:
        text = "$".join(part if i % 2 else literal(part, len(part)) for i, part in enumerate(parts))
        try:
            MathTextParser("path").parse(text)
        except (ValueError, RecursionError):
            pass
        else:
            return text
    return literal(label, len(label))


def visible_length(text: str) -> int:
    """Return about how many characters wide a label is drawn."""

    def symbols(match: re.Match[str]) -> str:
        bare = re.sub(r"\\(math[a-z]+|text|rm|bar|hat)|[{}^_ ]", "", match[1])
        return re.sub(r"\\[A-Za-z]+", "x", bare)

    return len(re.sub(r"(?<!\\)\$(.*?)\$", symbols, text))


def axis_title(channel: Mapping[str, Any], index: int = 0) -> str:
    """Return "name [unit]" for an axis of a channel."""
    axis = channel["axes"][index] if "axes" in channel else {}
    name = shown(axis.get("name") or "xy"[index])
    return f"{name} [{shown(axis['unit'])}]" if axis.get("unit") else name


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
    return f"{literal(truth, 28)}, {shown(poi, 16)} = {span}"
