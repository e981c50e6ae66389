"""What the page and LaTeX both set better than a terminal can."""

import math
import re
from numbers import Real

from bernhf.results import Cell, format_cell, printable


def number_parts(cell: Cell) -> tuple[str, int | None] | None:
    """Split a finite number, as tables round it, into its digits and any power of ten."""
    if isinstance(cell, bool) or not isinstance(cell, Real) or not math.isfinite(cell):
        return None
    digits, _, power = format_cell(cell).partition("e")
    return digits, int(power) if power else None


def with_symbols(text: str) -> str:
    """Turn the word `+-` into its sign."""
    return re.sub(r"(?<!\S)\+-(?!\S)", "\N{PLUS-MINUS SIGN}", text)


def split_mathematics(label: str) -> list[str]:
    """Split a label into text and mathematics in turn. With an unpaired $ it is all text."""
    parts = printable(label).split("$")
    return parts if len(parts) % 2 else [printable(label)]
