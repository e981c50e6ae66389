"""What every result can do: become strict JSON, and show itself as tables.

A result describes itself once, in `tables()`. Terminals, notebooks, the report and LaTeX all
render that description, and each escapes users' text in its own way.
"""

import html
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    from rich.console import Console

Cell = str | int | float | bool | None
#: Tables are printed at their natural width, so that no name or number is ever cut or folded.
UNLIMITED_WIDTH = 100_000
#: An error below this share of its value is round-off.
_ROUND_OFF = 1e-10


class Label(str):
    """A display label of the workspace. What stands between two $ signs is mathematics."""


class Rounded(str):
    """A value with its error, as text. It is aligned like a number."""


def decimals(error: float) -> int:
    """Return the place of the last digit that the Particle Data Group keeps of an error.

    With the leading digits 100 to 354 it keeps two, with 355 to 949 one, and the rest become 1000.
    """
    mantissa, _, exponent = f"{error:.2e}".partition("e")
    return int(float(mantissa) < 3.55) - int(exponent)


def with_errors(
    value: float, *errors: float | tuple[float, float] | None, names: Sequence[str] = ()
) -> Rounded:
    """Write a value and its errors, all rounded as the Particle Data Group rounds the largest.

    An error is one number, or (minus, plus) with both at least 0. None is left out. Each may
    have one of the `names` after it, in brackets.
    """
    pairs = [e if isinstance(e, tuple) else (e, e) for e in errors if e is not None]
    sizes = [size for pair in pairs for size in pair if _ROUND_OFF * abs(value) < size < math.inf]
    if not sizes:
        return Rounded(format_cell(float(value)))
    if not 1e-7 < max(abs(value), *sizes) < 1e12:
        power = math.floor(math.log10(max(abs(value), *sizes)))
        scaled = ((minus / 10**power, plus / 10**power) for minus, plus in pairs)
        return Rounded(f"({with_errors(value / 10**power, *scaled, names=names)})e{power}")
    places = decimals(max(sizes))
    if round(min(sizes), places) == 0:  # one more digit may show the smallest
        places += 1

    def digits(number: float) -> str:
        return f"{round(number, places) + 0.0:.{max(places, 0)}f}"

    words = [digits(value)]
    for k, (minus, plus) in enumerate(map(digits, pair) for pair in pairs):
        words.append(f"+- {plus}" if minus == plus else f"+{plus} -{minus}")
        words.extend(f"({name})" for name in names[k : k + 1])
    return Rounded(" ".join(words))


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from reading a name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def join_names(names: Sequence[str], most: int = 8) -> str:
    """Join names, and count those that are too many to print."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def format_cell(cell: Cell) -> str:
    """Format one table cell: five significant digits, and a dash where there is no value."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "-"
    if isinstance(cell, bool | np.bool_):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1e5 <= abs(cell) < 1e9 else f"{cell + 0.0:.5g}"
    return printable(str(cell))


@dataclass(frozen=True)
class Table:
    """A title, rows under column headings, and sentences to print below. All is plain text."""

    title: str
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()
    notes: Sequence[str] = ()

    def is_text(self, column: int) -> bool:
        """Say whether a column holds words, which align left."""
        cells = (row[column] for row in self.rows)
        return any(isinstance(cell, str) and not isinstance(cell, Rounded) for cell in cells)

    def labelled(self, labels: Mapping[str, str]) -> "Table":
        """Return the table with a `Label` for each heading and cell that is a name with one."""

        def shown(cell: Any) -> Any:
            return Label(labels[cell]) if type(cell) is str and cell in labels else cell

        rows = [[shown(cell) for cell in row] for row in self.rows] if labels else self.rows
        return replace(self, columns=[shown(head) for head in self.columns], rows=rows)

    def show(self, console: "Console") -> None:
        """Print to a terminal."""
        from rich import box, table
        from rich.text import Text

        console.print(Text(printable(self.title), style="bold"), soft_wrap=True)
        if self.rows:
            grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for i, column in enumerate(self.columns):
                side: Any = "left" if self.is_text(i) else "right"
                grid.add_column(Text(printable(column)), justify=side, overflow="fold")
            for row in self.rows:
                grid.add_row(*(Text(format_cell(cell)) for cell in row))
            console.print(grid)
        for note in self.notes:
            console.print(Text(printable(note)), soft_wrap=True)

    def to_html(self) -> str:
        """Return an HTML fragment."""

        def line(tag: str, cells: Sequence[Cell]) -> str:
            inner = "".join(f"<{tag}>{html.escape(format_cell(cell))}</{tag}>" for cell in cells)
            return f"<tr>{inner}</tr>"

        head = f"<caption>{html.escape(self.title)}</caption>{line('th', self.columns)}"
        body = "".join(line("td", row) for row in self.rows)
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<table>{head}{body}</table>{notes}"


def to_jsonable(value: Any) -> Any:
    """Convert to what strict JSON holds. NaN and infinity become None."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Enum):
        return value.value
    if is_dataclass(value):
        return _shown_fields(value)
    if isinstance(value, Mapping):
        return {str(key): to_jsonable(item) for key, item in value.items()}
    if type(value) is np.ndarray and value.dtype == float and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        return to_jsonable(value.tolist())
    if isinstance(value, list | tuple):
        return [to_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _shown_fields(value: Any) -> dict[str, Any]:
    return {f.name: to_jsonable(getattr(value, f.name)) for f in fields(value) if f.repr}


class Result:
    """The base of the frozen dataclasses that verbs return. Declare them with `repr=False`."""

    @property
    def display_labels(self) -> Mapping[str, str]:
        """The workspace's `labels`. Figures, pages and LaTeX show them, and terminals the names."""
        return MappingProxyType(vars(self).get("_display_labels", {}))

    def with_display_labels(self, labels: Mapping[str, str]) -> Self:
        """Give the result its workspace's labels, as every verb does, and return it."""
        vars(self)["_display_labels"] = dict(labels)
        return self

    def paper_tables(self) -> list[Table]:
        """Return the tables for a page or a paper, with display labels in place of names."""
        return [table.labelled(self.display_labels) for table in self.tables()]

    def tables(self) -> list[Table]:
        """Describe the result for people."""
        raise NotImplementedError

    @property
    def failures(self) -> tuple[str, ...]:
        """Why the result is not to be trusted, or which checks failed. Any means exit code 1."""
        return ()

    def closing(self) -> list[Table]:
        """Return what people should read last, after any failures."""
        return []

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: by default, the fields that have `repr=True`."""
        return _shown_fields(self)

    def show(self, console: "Console") -> None:
        """Print the tables to a terminal."""
        for i, table in enumerate(self.tables()):
            if i:
                console.print()
            table.show(console)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields alone. What was computed on first use is computed again."""
        kept = {*self.__dataclass_fields__, "_display_labels"}  # type: ignore[attr-defined]
        return {name: value for name, value in vars(self).items() if name in kept}

    def __repr__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        self.show(Console(file=text, width=UNLIMITED_WIDTH, force_jupyter=False, color_system=None))
        lines = [line.rstrip() for line in text.getvalue().splitlines()]
        last = (printable(line) for one in self.closing() for line in (one.title, *one.notes))
        return "\n".join([*lines, *self.failures, *last])

    def _repr_html_(self) -> str:
        failures = (f"<p><b>{html.escape(failure)}</b></p>" for failure in self.failures)
        last = (table.to_html() for table in self.closing())
        return "".join([*(table.to_html() for table in self.tables()), *failures, *last])
