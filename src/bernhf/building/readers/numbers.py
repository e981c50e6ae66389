"""Numbers as people write them: 1234.5, 1,234.5, 1234,5, 1.234,5 and 1 234,5."""

import re
from collections.abc import Sequence

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.histogram import LARGEST
from bernhf.errors import InputError, Problem
from bernhf.spec.problems import input_error, quote

SHOWN = 5
_GAPS = "'\u2019\u00a0\u2009\u202f"
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_GAPS}]\d{{3}})+|\d+"
    digits = rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+\u2212]?(?:{digits})(?:[eE][-+\u2212]?\d+)?")


_NUMBER = {mark: _pattern(mark) for mark in _OTHER}


def is_number(cell: str) -> bool:
    """Say whether a cell is a number with either decimal mark."""
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def evident_mark(cells: Sequence[str]) -> str | None:
    """Return the decimal mark of the first cell that is a number with only one of the two."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def assumed_mark(cells: Sequence[str], lines: Sequence[int], point_is_usual: bool) -> str:
    """Return a point for cells that show no mark, unless one like 1.234 may mean 1234.

    Where a point is usual it is taken as decimal if every cell has one, as `%.3f` writes them.
    """
    if not all(map(is_number, cells)):
        return "."  # so that `parse` names the cell that is no number with either mark
    if not (point_is_usual and all("." in cell for cell in cells)):
        for cell, line in zip(cells, lines, strict=True):
            if "." in cell or "," in cell:
                readings = f"{cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}"
                remedy = "Say which mark is decimal, with --decimal . or --decimal ,"
                raise input_error(f"{quote(cell)} may mean {readings}", remedy, f"line {line}")
    return "."


def parse(cells: Sequence[str], lines: Sequence[int], mark: str) -> Floats:
    """Convert cells, or name the lines of those that are not numbers."""
    plain = {ord(mark): ".", ord("\u2212"): "-"} | dict.fromkeys(map(ord, _OTHER[mark] + _GAPS))
    match = _NUMBER[mark].fullmatch
    values = np.array([float(cell.translate(plain)) if match(cell) else np.nan for cell in cells])
    bad = np.flatnonzero(~(np.abs(values) < LARGEST))
    if len(bad):
        problems = [Problem(f"line {lines[i]}", *_why(cells[i], mark)) for i in bad[:SHOWN]]
        if len(bad) > SHOWN:
            problems.append(Problem("", f"{len(bad) - SHOWN:,} more cells are not numbers"))
        raise InputError(*problems)
    return values


def _why(cell: str, mark: str) -> tuple[str, str]:
    if not cell:
        return "the cell is empty", "Write the number, or 0 for an empty bin."
    if _NUMBER[mark].fullmatch(cell):
        return f"{quote(cell)} is too large", f"Keep numbers below {LARGEST:g}."
    if is_number(cell):
        return f"{quote(cell)} does not have the decimal mark {mark!r}", "Use one mark throughout."
    return (
        f"{quote(cell)} is not a number",
        "Write the number, or start the line with # to skip it.",
    )
