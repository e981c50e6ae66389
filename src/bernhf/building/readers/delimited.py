"""Delimited text: finding the table in a file, and reading its columns one at a time."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from bernhf.arrays import Floats
from bernhf.building.readers import numbers
from bernhf.building.readers.numbers import is_number
from bernhf.spec.problems import input_error, quote, within

MAX_ROWS = 10_000_000
MAX_LINE = 100_000
_HEAD = 200  # the layout is read from this many rows, so the table must start within them
_SEPARATORS = re.compile(r"[ \t;|,\"]+")
_WORDS = re.compile(r'"[^"]*"|[^ \t]+(?:[ \t]+[\[(][^ \t]*[\])])?')
_DAMAGED_NUMBER = re.compile(
    r"[-+]?(nan|inf(inity)?)|n/?a|null|none|#n/a|#[\w/]+[!?]|\W*\d[\d\W]*", re.I
)
# A spreadsheet's #DIV/0! or ###,5 starts a damaged row, and no comment. Its sep=; is one.
_COMMENT = re.compile(r'[ "]*(```|sep=.\s*$|#(?!N/A|[A-Z/0]+[!?]|#+"?[,;\t]+"?[-\d#]))')
_UNIT = re.compile(r"\[.*\]|\(.*\)|[kMGT]?eV(/c\^?2?)?", re.I)
_RULE = re.compile(r":?[-=_+]{3,}:?")

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class TextTable:
    """A table that begins at line `start`. `labels` has one entry, maybe empty, per column."""

    lines: list[str]
    delimiter: str
    start: int
    labels: list[str]
    numeric: list[int]  # the columns that hold numbers
    decimal: str | None  # the user's mark
    seen_mark: str | None  # the mark that the first rows show

    def cells(self, column: int) -> tuple[list[int], list[str]]:
        """Return the line numbers and the text of a column."""
        lines, cells, width = [], [], len(self.labels)
        for line, row in rows_of(self.lines, self.delimiter, self.start):
            if len(row) != width:
                row = self._fitted(line, row)
            lines.append(line)
            cells.append(row[column].strip())
        return lines, cells

    def numbers(self, column: int, open_end: bool = False) -> tuple[list[int], Floats]:
        """Return line numbers and values. With `open_end`, the last cell may be empty."""
        lines, cells = self.cells(column)
        if open_end and not cells[-1]:
            del lines[-1], cells[-1]
        with within(f"column {self.title(column)}"):
            mark = self.decimal or numbers.evident_mark(cells) or self.seen_mark
            mark = mark or numbers.assumed_mark(cells, lines, self.delimiter != ";")
            return lines, numbers.parse(cells, lines, mark)

    def title(self, column: int) -> str:
        """Name a column in a message."""
        return quote(self.labels[column]) if self.labels[column] else str(column + 1)

    def _fitted(self, line: int, row: list[str]) -> list[str]:
        """Pad or trim a row, unless that could leave a number in the wrong column."""
        width = len(self.labels)
        if 1 < len(row) <= self.numeric[-1] or any(map(str.strip, row[width:])):
            cause = f"{quote(self.lines[line - 1])} has {len(row)} cells, and the table {width}"
            remedy = "Write every cell, with no separator inside it, or start the line with #."
            raise input_error(cause, remedy, f"line {line}")
        return (row + [""] * width)[:width]


def read_table(
    text: str, decimal: str | None, is_name: Callable[[str], bool], one_column: bool = False
) -> TextTable:
    """Find the dialect, the header and the first row.

    `is_name` knows some names of columns, and `one_column` allows a bare list.
    """
    check_size(text)
    written = text.split("\n")
    lines = ["" if _COMMENT.match(line) else line for line in written]
    head = list(islice((line for line in lines if line.strip()), _HEAD))
    delimiter = find_delimiter(head, decimal, one_column)
    rows = [(n, _stripped(row)) for n, row in islice(rows_of(lines, delimiter, 1), _HEAD)]
    first, numeric = _body([cells for _, cells in rows])
    body = [cells for _, cells in rows[first:]]
    width = max(Counter(map(len, body)).most_common(1)[0][0], numeric[-1] + 1)
    if first == 0 and _are_column_numbers(body):
        labels, first = list(body[0]), 1
    else:
        labels, first = _header(rows[:first], numeric, delimiter, is_name)
    start = rows[first][0]
    labels = labels or _commented_header(written[: start - 1], numeric, delimiter)
    labels += [""] * (width - len(labels))
    seen = numbers.evident_mark([cell for cells in body for cell in cells])
    return TextTable(lines, delimiter, start, labels, numeric, decimal, seen)


def check_size(text: str) -> None:
    if text.count("\n") > MAX_ROWS:
        raise input_error(f"the file has more than {MAX_ROWS:,} lines", "Fill a histogram first.")
    if max(map(len, text.split("\n"))) > MAX_LINE:
        raise input_error(
            f"a line is longer than {MAX_LINE:,} characters", "Write one row per line."
        )


def _stripped(cells: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def rows_of(lines: Sequence[str], delimiter: str, start: int) -> Iterator[Row]:
    """Yield the rows that are not empty, from a line on."""
    rest = islice(lines, start - 1, None)
    if delimiter == " ":
        for number, line in enumerate(rest, start):
            cells = [word.strip('"') for word in _WORDS.findall(line)]
            if any(map(str.strip, cells)):
                yield number, cells
        return
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    done = 0
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield start + done, cells
            done = reader.line_num
    except csv.Error:
        remedy = "Put quotes around whole cells only, and close them."
        raise input_error(
            "the quotation marks do not pair up", remedy, f"line {start + done}"
        ) from None


def find_delimiter(head: list[str], decimal: str | None, one_column: bool) -> str:
    """Choose the separator from the lines that hold numbers. A space means any white space."""
    with_numbers = [line for line in head if _has_number(line)]
    sample = [line.strip(" ")[:500] for line in with_numbers[-20:]]

    def is_on_most_lines(character: str) -> bool:
        return 2 * sum(character in line for line in sample) > len(sample)

    for delimiter in ";\t|":  # a comma or a space may belong to a cell; these never do
        if is_on_most_lines(delimiter):
            return delimiter
    if not is_on_most_lines(","):
        return " "
    if one_column and all(is_number(line.strip('"')) for line in sample):
        # 1,5 is one number if the user says so, or if the header names one column.
        titles = [line for line in head if not _has_number(line)]
        if decimal == "," or (titles and "," not in titles[-1]):
            return " "
    if not is_on_most_lines(" ") or any(", " in line for line in sample):
        return ","
    # The lines have both, as `1,5 2,5` and `bin A,25` do.
    return " " if _share_of_numbers(sample, " ") > _share_of_numbers(sample, ",") else ","


def _has_number(line: str) -> bool:
    return any(map(is_number, _SEPARATORS.split(line)))


def _share_of_numbers(lines: list[str], delimiter: str) -> float:
    cells = [cell.strip(' "') for line in lines for cell in line.split(delimiter) if cell]
    return sum(map(is_number, cells)) / len(cells)


def _body(rows: list[list[str]]) -> tuple[int, list[int]]:
    """Return the index of the table's first row, and the columns that hold numbers."""
    # A row's pattern says which of its cells are numbers. The table's accounts for the most.
    patterns = [tuple(i for i, cell in enumerate(cells) if is_number(cell)) for cells in rows]
    row_counts = Counter(pattern for pattern in patterns if pattern)
    if not row_counts:
        remedy = "Give a table with one row per bin or event."
        raise input_error("no rows of numbers were found", remedy)
    numeric = max(
        row_counts, key=lambda columns: (row_counts[columns] * len(columns), len(columns))
    )
    first = patterns.index(numeric)
    width = len(rows[first])
    while first > 0 and _is_damaged_row(rows[first - 1], width):
        first -= 1  # it stays in the table, to be refused
    return first, list(numeric)


def _are_column_numbers(rows: list[list[str]]) -> bool:
    """Say whether the first row is 0, 1, ..., which is how pandas names columns that have no names.

    It is no row of data if every other row writes some of those columns with decimals.
    """
    first, *others = rows
    named = [i for i, cell in enumerate(first) if cell or i]  # an index has no name
    if [first[i] for i in named] != [str(k) for k in range(len(named))] or len(others) < 2:
        return False
    return any(all(re.search("[.,eE]", "".join(row[i : i + 1])) for row in others) for i in named)


def _is_damaged_row(cells: list[str], width: int) -> bool:
    """Tell a damaged row of a table that has `width` columns from a title or a header."""
    numeric = sum(is_number(cell) or bool(_DAMAGED_NUMBER.fullmatch(cell)) for cell in cells)
    return numeric > 0 and (len(cells) == width or 2 * numeric >= len(cells))


def _names_columns(cells: list[str], numeric: list[int], delimiter: str) -> bool:
    if len(cells) <= numeric[-1] or (delimiter == " " and len(cells) > numeric[-1] + 1):
        return False
    named = numeric[1:] or numeric  # the first of several may be an index, which has no name
    return all(cells[i] for i in named) and not _is_rule(cells)


def _is_rule(cells: list[str]) -> bool:
    return all(_RULE.fullmatch(cell) for cell in cells if cell)


def _adjoin(rows: list[Row]) -> bool:
    """Say whether some rows have no other line between them."""
    (first_line, _), (last_line, _) = rows[0], rows[-1]
    return last_line - first_line == len(rows) - 1


def _header(
    above: list[Row], numeric: list[int], delimiter: str, is_name: Callable[[str], bool]
) -> tuple[list[str], int]:
    """Return the columns' names, and how many of the rows above the numbers are not data.

    Only a row of units or a ruled line may follow the header. Any other row there is a damaged row
    of data, which stays in the table to be refused.
    """
    rows = [cells for _, cells in above]
    end, units = len(rows), []
    while end > 1 and _is_rule(rows[end - 1]):
        end -= 1
    if end > 1 and any(map(_UNIT.fullmatch, rows[end - 1])):
        end, units = end - 1, [unit.strip("[]()-") for unit in rows[end - 1]]
    candidates = [i for i in range(end) if _names_columns(rows[i], numeric, delimiter)]
    if units and end - 1 not in candidates:  # that row was the header itself
        return (rows[end] if _names_columns(rows[end], numeric, delimiter) else []), len(rows)
    known = {i: sum(map(is_name, set(rows[i]))) for i in candidates}
    if any(known.values()):
        index = max(reversed(candidates), key=known.__getitem__)  # of equals, the last
    elif candidates and _adjoin(above[candidates[-1] : end]):  # an empty line sets a title apart
        index = candidates[-1]
        while index - 1 in candidates and _adjoin(above[index - 1 : index + 1]):
            index -= 1
        if not any(character.isalpha() for character in "".join(rows[index])):
            return [], index
    else:
        return [], len(rows)
    if index < end - 1:  # damaged rows follow it
        return rows[index], index + 1
    pairs = zip_longest(rows[index], units[: len(rows[index])], fillvalue="")
    return [f"{name} [{unit}]" if unit else name for name, unit in pairs], len(rows)


def _commented_header(before: list[str], numeric: list[int], delimiter: str) -> list[str]:
    """Return the names in a comment just above the table, as `numpy.savetxt` writes them."""
    last = next((line.strip() for line in reversed(before) if line.strip()), "")
    if not last.startswith("#"):
        return []
    last = last.lstrip("# ")
    cells = _stripped(_WORDS.findall(last) if delimiter == " " else last.split(delimiter))
    is_header = _names_columns(cells, numeric, delimiter) and not any(map(is_number, cells))
    return cells if is_header else []
