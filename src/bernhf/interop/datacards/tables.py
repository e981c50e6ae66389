"""Histograms in a CSV file, as Combine reads them.

Each row is a bin. Its first columns are labels, of which the last tells the bins apart, and its
last two are the sum of weights and of their squares. A histogram is named `LABEL:LABEL:LABEL`,
which may be followed by `,CONTENTS:VARIANCES` to name those two columns.
"""

import csv
import io
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.files import read_bytes
from bernhf.interop.datacards.card import number
from bernhf.interop.datacards.morphing import single_precision
from bernhf.spec.problems import input_error, quote, within

#: A name with fewer labels than this ends in "nominal".
_LABELS = 3


class TableHistogram(NamedTuple):
    """The rows of one histogram. It has what a `TH1` has."""

    place: str
    counts: Floats
    errors: Floats
    edges: Floats
    axis_title: str = ""


class HistogramTable:
    """A CSV file of histograms."""

    outdated = ()

    def __init__(self, path: Path) -> None:
        self._path, text = path, read_bytes(path).decode("utf-8-sig", errors="replace")
        self._rows: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
        rows = filter(any, ([cell.strip() for cell in row] for row in reader))
        try:
            self._header = next(rows, [])
            for row in rows:
                if len(row) != len(self._header) or len(row) < 4:
                    raise csv.Error(
                        "it needs labels, a bin and two numbers between commas, as in the header"
                    )
                self._rows[":".join(row[:-3])].append((reader.line_num, row))
        except csv.Error as error:
            raise input_error(str(error), place=f"{path}, line {reader.line_num}") from None

    def get(self, name: str) -> TableHistogram | None:
        """Return a histogram, or None if no row has its labels."""
        labels, _, columns = name.partition(",")
        labels += ":nominal" if labels.count(":") + 1 < _LABELS else ""
        wanted = (columns or "sum_w:sum_ww").split(":")
        if len(wanted) != 2 or not set(wanted) <= set(self._header[-2:]):
            cause = f"its last two columns are not {quote(':'.join(wanted))}"
            raise input_error(cause, place=str(self._path))
        if labels not in self._rows:
            return None
        values = []
        for line, row in self._rows[labels]:
            with within(f"{self._path}, line {line}"):
                values.append([number(row[self._header.index(column)]) for column in wanted])
        counts, variances = np.transpose(values)
        counts = single_precision(counts)  # Combine makes a TH1F
        edges = np.arange(len(counts) + 1.0)
        return TableHistogram(f"{self._path}:{labels}", counts, np.sqrt(np.abs(variances)), edges)

    def names(self) -> list[str]:
        """Return the histograms' labels, to suggest for a wrong name."""
        return list(self._rows)
