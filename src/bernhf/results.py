"""What every result can do: become strict JSON, and show itself as tables.

A result describes itself once, in `tables()`. Terminals, notebooks, the report and LaTeX all
render that description, and each escapes users' text in its own way.
"""

import html
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from rich.console import Console

Cell = str | int | float | bool | None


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
        return any(isinstance(row[column], str) for row in self.rows)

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
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        self.show(Console(file=text, width=160, force_jupyter=False, color_system=None))
        lines = [line.rstrip() for line in text.getvalue().splitlines()]
        last = (printable(line) for one in self.closing() for line in (one.title, *one.notes))
        return "\n".join([*lines, *self.failures, *last])

    def _repr_html_(self) -> str:
        failures = (f"<p><b>{html.escape(failure)}</b></p>" for failure in self.failures)
        last = (table.to_html() for table in self.closing())
        return "".join([*(table.to_html() for table in self.tables()), *failures, *last])
