"""Which column of a table is which, from the words in its header."""

import re
from collections.abc import Sequence

from bernhf.building.readers.delimited import TextTable
from bernhf.building.readers.locations import pick, split_unit
from bernhf.spec.problems import input_error

# A column has the first of these roles that one of its words suggests.
_WORDS = {
    "variance": "var variance variances sumw2",
    "error": "err errs error errors unc uncertainty sigma stat dy ey yerr",
    "other": "sys syst up down plus minus",
    "width": "width widths binwidth dx",
    "low": "low lo lower min left start from xlow xlo xmin lowedge",
    "high": "high hi upper max right end stop to xhigh xhi xup xmax upedge highedge",
    "edge": "edge edges",
    "centre": "centre centres center centers mid midpoint bincenter bincentre",
    "count": "count counts events entries data observed obs yield content nevents density",
    "y": "y n value values",
    "x": "x m mass energy pt",
    "index": "bin index idx i id row",
}
_COUNTS = {*_WORDS["count"].split(), "y"}


def _words(label: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})", " ", split_unit(label)[0])
    return set(re.findall(r"[^\W_]+", spaced.casefold()))


def _role(label: str) -> str:
    words = _words(label)
    role = next((role for role, known in _WORDS.items() if words & set(known.split())), "")
    about_counts = role in ("low", "high") and words & _COUNTS  # y_low is the end of an error bar
    return "other" if about_counts or label.endswith(("+", "-")) else role


def axis_title(label: str) -> tuple[str, str]:
    """Return the name and unit in the label of a column of positions: `m_low [GeV]` is m in GeV."""
    known = " ".join(["bin", *(_WORDS[role] for role in ("low", "edge", "centre"))]).split()
    bare = re.sub(rf"[ _]*(?<![^\W_])({'|'.join(known)})(?![^\W_])", "", label, flags=re.I)
    return split_unit(bare.strip(" _"))


def assign(table: TextTable, name: str) -> dict[str, int]:
    """Return the columns of `count`, of `low`, `high`, `centre` and `width`, and of errors."""
    roles = {i: _role(label) for i, label in enumerate(table.labels)}
    if not any(roles.values()) and not (name and any(table.labels)):
        return _by_position(table, name)
    roles = {i: role for i, role in roles.items() if role or i in table.numeric}
    if not table.labels[0] and len(roles) > 2:
        roles.pop(0, None)  # the index that pandas writes
    count = pick(name, table.labels, "column") if name else _count(table, roles)
    roles.pop(count, None)
    found = {"count": count}
    for role, *words in (("low", "low", "edge"), ("high", "high"), ("width", "width")):
        if columns := _first(roles, words):
            found[role] = _only(table, columns, f"{role} edges or widths", "Rename the others.")
    if "low" not in found:
        columns = _first(roles, ["centre", "x", "", "index"])
        remedy = "Call that column 'centre', or give columns 'low' and 'high'."
        found["centre"] = _only(table, columns, "bin centres", remedy)
    return found | _errors(table, roles, count)


def _first(roles: dict[int, str], wanted: Sequence[str]) -> list[int]:
    """Return the columns of the first of some roles that any column has."""
    groups = ([i for i in roles if roles[i] == role] for role in wanted)
    return next(filter(None, groups), [])


def _only(table: TextTable, columns: list[int], what: str, remedy: str) -> int:
    if len(columns) == 1:
        return columns[0]
    titles = ", ".join(map(table.title, (columns or range(len(table.labels)))[:8]))
    cause = f"any of the columns {titles} may hold" if columns else f"none of {titles} holds"
    raise input_error(f"{cause} the {what}", remedy)


def _count(table: TextTable, roles: dict[int, str]) -> int:
    columns = _first(roles, ["count", "y", ""])
    if len(roles) == 2 and (len(columns) == 2 or set(roles.values()) <= {"", "x"}):
        columns = columns[-1:]
    remedy = "Name the column, as FILE:COLUMN; a list of events needs --events."
    return _only(table, columns, "counts", remedy)


def _errors(table: TextTable, roles: dict[int, str], count: int) -> dict[str, int]:
    """Find the counts' symmetric error: `NAME_error`, or plain `error` beside the only counts."""
    alone = not any(role in ("count", "y", "") for role in roles.values())
    for role in ("variance", "error"):
        for i in _first(roles, [role]):
            rest = _words(table.labels[i]) - set(_WORDS[role].split())
            if rest == _words(table.labels[count]) or (alone and not rest):
                return {role: i}
    return {}


def _by_position(table: TextTable, name: str) -> dict[str, int]:
    columns = table.numeric
    count = pick(name, table.labels, "column") if name else columns[-1]
    if count not in columns[:2] and len(columns) >= 3 and (name or len(columns) == 3):
        low, high = (table.numbers(i)[1] for i in columns[:2])
        if 2 * len(set(low) & set(high)) >= len(low) - 1:  # most bins end where another starts
            return {"low": columns[0], "high": columns[1], "count": count}
    if count != columns[0] and (name or len(columns) == 2):
        return {"centre": columns[0], "count": count}
    cause = f"there are {len(columns)} columns of numbers, and no header that says which is which"
    remedy = "Add one, such as 'low,high,count' or 'centre,count'; a list of events needs --events."
    raise input_error(cause, remedy, f"line {table.start}")
