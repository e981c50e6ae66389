"""HEPData's CSV files, brought to the structure of its YAML tables.

Lines that start with `#:` describe the table. Each dependent variable then has a block: its
qualifiers, a header, and rows that repeat the independent variables. A packed file has one block.
"""

import csv
import re
from dataclasses import dataclass, field, replace
from typing import Any

from bernhf.building.readers import numbers
from bernhf.building.readers.delimited import check_size, find_delimiter, rows_of
from bernhf.building.readers.locations import split_unit
from bernhf.spec.problems import input_error

_FIRST = re.compile(r'^[ "]*#: *(table_doi|name|data_file):', re.M | re.I)
_LAST = re.compile(r'^[ "]*#: *data_file:', re.M | re.I)
_ABOUT_TABLE = re.compile(r"#: *(table_doi|name|description|data_\w+|keyword .*?):", re.I)
_SAMPLED_LINES = 200

Json = dict[str, Any]


@dataclass
class _Block:
    qualifiers: list[list[str]]
    header: list[str]
    lines: list[int] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)

    def ends(self, column: int, word: str) -> bool:
        return column < len(self.header) and self.header[column].upper().endswith(word)

    def is_error(self, column: int) -> bool:
        return self.ends(column, " +") and self.ends(column + 1, " -")


def is_hepdata(text: str) -> bool:
    return bool(_FIRST.search(text, 0, 10_000))


def table(text: str, decimal: str | None) -> Json:
    """Return the table that a file was made from."""
    check_size(text)
    blocks, delimiter = _blocks(text, decimal)
    if not blocks or not all(block.rows for block in blocks):
        raise input_error("no rows of numbers were found", "Download the table again.")
    mark = _mark(blocks, delimiter, decimal)
    parts = [_variables(block, mark, is_packed=len(blocks) == 1) for block in blocks]
    for block, (independent, _) in zip(blocks, parts, strict=True):
        if independent != parts[0][0]:
            cause = "the bins of this block are not those of the first"
            raise input_error(cause, "Give each table its own file.", f"line {block.lines[0]}")
    return {
        "independent_variables": parts[0][0],
        "dependent_variables": [variable for _, dependent in parts for variable in dependent],
    }


def _blocks(text: str, decimal: str | None) -> tuple[list[_Block], str]:
    # A description may run over several lines, up to the name of the data file.
    match = _LAST.search(text) or _FIRST.search(text)
    start = text.count("\n", 0, match.start()) + 1 if match else 1
    written = [""] * start + text.split("\n")[start:]
    lines = ["" if line.lstrip(' "').startswith(("#:", "# ", "```")) else line for line in written]
    head = [line for line in lines if line.strip()][:_SAMPLED_LINES]
    delimiter = find_delimiter(head, decimal, one_column=False)
    delimiter = "," if delimiter == " " else delimiter
    blocks: list[_Block] = []
    previous = 0
    for line, row in rows_of(lines, delimiter, 1):
        cells, above = [cell.strip() for cell in row], written[previous : line - 1]
        previous = line
        if not blocks or _is_header(cells, blocks[0].header, after_gap=bool(above)):
            blocks.append(_Block(_qualifiers(above, delimiter), cells))
        else:
            blocks[-1].lines.append(line)
            blocks[-1].rows.append(cells)
    while len(blocks) > 1 and not blocks[0].rows and not any(blocks[0].header[1:]):  # a title
        title = blocks.pop(0)
        blocks[0].qualifiers += title.qualifiers
    return list(map(_trimmed, blocks)), delimiter


def _trimmed(block: _Block) -> _Block:
    """Drop the empty columns with which a spreadsheet pads a block, and check the rows' lengths."""
    used = max(i for row in (block.header, *block.rows) for i, cell in enumerate(row) if cell)
    width = min(used + 1, len(block.header))
    for line, row in zip(block.lines, block.rows, strict=True):
        if len(row) < width or any(row[width:]):
            cause = f"the row has {len(row)} cells, and the header {width}"
            remedy = "Write every cell, or start the line with '# '."
            raise input_error(cause, remedy, f"line {line}")
    return replace(block, header=block.header[:width], rows=[row[:width] for row in block.rows])


def _is_header(cells: list[str], first: list[str], after_gap: bool) -> bool:
    if cells[0].casefold() == first[0].casefold():
        return True
    return after_gap and not any(numbers.is_number(cell) or cell == "-" for cell in cells)


def _qualifiers(lines: list[str], delimiter: str) -> list[list[str]]:
    """Return rows of a name and values. HEPData puts no quotes around them."""
    marked = [line.strip() for line in lines if line.lstrip(' "').startswith("#:")]
    rows = [next(csv.reader([line], delimiter=delimiter)) for line in marked]
    return [[row[0][2:].strip(), *row[1:]] for row in rows if not _ABOUT_TABLE.match(row[0])]


def _mark(blocks: list[_Block], delimiter: str, decimal: str | None) -> str:
    with_marks = [
        (cell, line)
        for block in blocks
        for line, row in zip(block.lines, block.rows, strict=True)
        for cell in (whole.rstrip("% ") for whole in row)
        if numbers.is_number(cell)
    ]
    cells, lines = [cell for cell, _ in with_marks], [line for _, line in with_marks]
    if mark := decimal or numbers.evident_mark(cells):
        return mark
    if delimiter == "," and not any("," in cell for cell in cells):
        return "."  # as HEPData wrote it
    return numbers.assumed_mark(cells, lines, point_is_usual=False)


def _column(block: _Block, column: int, mark: str) -> list[Any]:
    """Read a column as YAML would have it: numbers, or text such as `SR1`, `-` and `5%`."""
    cells: list[Any] = [row[column] for row in block.rows]
    bare = [cell.removesuffix("%").strip() for cell in cells]
    numeric = [i for i, cell in enumerate(bare) if numbers.is_number(cell)]
    values = numbers.parse([bare[i] for i in numeric], [block.lines[i] for i in numeric], mark)
    for i, value in zip(numeric, values.tolist(), strict=True):
        cells[i] = f"{value}%" if cells[i].endswith("%") else value
    return cells


def _variables(block: _Block, mark: str, is_packed: bool) -> tuple[list[Json], list[Json]]:
    """Return a block's independent and dependent variables."""
    groups: list[list[int]] = []  # a variable's own column, then its ends or its errors
    column = 0
    while column < len(block.header):
        is_range = block.ends(column, " LOW") and block.ends(column + 1, " HIGH")
        if groups and (is_range or block.is_error(column)):
            groups[-1] += [column, column + 1]
            column += 2
        else:
            groups.append([column])
            column += 1
    count = len(groups) - 1
    if is_packed:  # the independent variables end where they tell the rows apart
        count = max((i + 1 for i, g in enumerate(groups) if block.ends(g[-1], " HIGH")), default=0)
        last = next((i for i, g in enumerate(groups) if block.ends(g[-1], " -")), len(groups) - 1)
        while count < last and not _tells_rows_apart(block, groups[:count]):
            count += 1
    independent = [_independent(block, group, mark) for group in groups[:count]]
    dependent = [_dependent(block, group, mark) for group in groups[count:]]
    for name, *cells in block.qualifiers:
        values = [cell.strip() for cell in cells if cell.strip()]
        if len(dependent) == 1:
            values = [",".join(values)]
        if len(values) == len(dependent):  # else the file does not show whose they are
            name, units = split_unit(name)
            for variable, value in zip(dependent, values, strict=True):
                variable["qualifiers"].append({"name": name, "units": units, "value": value})
    return independent, dependent


def _tells_rows_apart(block: _Block, groups: list[list[int]]) -> bool:
    keys = {tuple(row[i] for group in groups for i in group) for row in block.rows}
    return bool(groups) and len(keys) == len(block.rows)


def _independent(block: _Block, columns: list[int], mark: str) -> Json:
    values = [{"value": value} for value in _column(block, columns[0], mark)]
    if len(columns) > 1:
        ends = zip(values, *(_column(block, end, mark) for end in columns[1:3]), strict=True)
        values = [point if low == high else {"low": low, "high": high} for point, low, high in ends]
    return {"header": {"name": block.header[columns[0]]}, "values": values}


def _dependent(block: _Block, columns: list[int], mark: str) -> Json:
    values = [{"value": value, "errors": []} for value in _column(block, columns[0], mark)]
    for column in columns[1::2]:
        label = block.header[column][:-2]
        sides = _column(block, column, mark), _column(block, column + 1, mark)
        for row, plus, minus in zip(values, *sides, strict=True):
            row["errors"].append({"label": label, "asymerror": {"plus": plus, "minus": minus}})
    return {"header": {"name": block.header[columns[0]]}, "values": values, "qualifiers": []}
