"""Which column of a table is which, from the words in its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bernhf.building.labelled_errors import is_statistical
from bernhf.building.readers.delimited import TextTable
from bernhf.building.readers.locations import pick, split_unit
from bernhf.spec.problems import input_error, quote

# A column has the first of these roles that one of its words suggests.
_WORDS = {
    "variance": "var variance variances sumw2",
    "error": "err errs error errors unc uncert uncertainty sigma stat statistical "
    "staterr dy ey yerr",
    "other": "sys syst systematic syserr up down dn plus minus",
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
_SIDES = {
    **dict.fromkeys(["up", "plus", "high", "hi", "upper"], 0),
    **dict.fromkeys(["down", "dn", "minus", "low", "lo", "lower"], 1),
}
_ERROR_WORDS = {*_WORDS["variance"].split(), *_WORDS["error"].split()}
_SYSTEMATIC = {"sys", "syst", "systematic", "syserr"}
_OF_POSITIONS = {"x", "mass", "centre", "center", "width"}


@dataclass(frozen=True)
class ErrorColumns:
    """One error of the counts: a column, or two for up and down.

    A plain one, such as `error`, is the counts' statistical error. A relative one is in percent.
    """

    label: str
    columns: tuple[int, ...]
    is_variance: bool
    is_relative: bool
    is_plain: bool


def _words(label: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})", " ", split_unit(label)[0])
    return set(re.findall(r"[^\W_]+", spaced.casefold()))


def _role(label: str) -> str:
    words = _words(label)
    role = next((role for role, known in _WORDS.items() if words & set(known.split())), "")
    about_counts = role in ("low", "high") and words & _COUNTS  # y_low is the end of an error bar
    return "other" if about_counts or label.endswith(("+", "-")) else role


def is_known(label: str) -> bool:
    """Say whether a cell reads like the name of a column."""
    return bool(_words(label) and _role(label))


def axis_title(label: str) -> tuple[str, str]:
    """Return the name and unit in the label of a column of positions: `m_low [GeV]` is m in GeV."""
    known = " ".join(["bin", *(_WORDS[role] for role in ("low", "edge", "centre"))]).split()
    bare = re.sub(rf"[ _]*(?<![^\W_])({'|'.join(known)})(?![^\W_])", "", label, flags=re.I)
    return split_unit(bare.strip(" _"))


def assign(table: TextTable, name: str) -> dict[str, int]:
    """Return the columns of `count`, and of `low`, `high`, `centre` and `width`."""
    roles = {i: _role(label) for i, label in enumerate(table.labels)}
    if not any(roles.values()) and not (name and any(table.labels)):
        return _by_position(table, name)
    roles = {i: role for i, role in roles.items() if role or i in table.numeric}
    if not table.labels[0] and len(roles) > 2:
        roles.pop(0, None)  # the index that pandas writes
    count = pick(name, table.labels, "column") if name else _count(table, roles)
    if name and _words(table.labels[count]) in ({"mass"}, {"energy"}, {"pt"}):
        remedy = "For a list of events say --events, or for a sample --weights SAMPLE=none."
        raise input_error(f"the column {table.title(count)} holds positions, not counts", remedy)
    roles.pop(count, None)
    assigned = {"count": count}
    for role, *words in (("low", "low", "edge"), ("high", "high"), ("width", "width")):
        if columns := _first(roles, words):
            assigned[role] = _only(table, columns, f"{role} edges or widths", "Rename the others.")
    if "low" not in assigned:
        columns = _first(roles, ["centre", "x", "", "index"])
        remedy = "Call that column 'centre', or give columns 'low' and 'high'."
        assigned["centre"] = _only(table, columns, "bin centres", remedy)
    return assigned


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


def error_columns(table: TextTable, assigned: dict[str, int]) -> list[ErrorColumns]:
    """Find the errors of the counts: those named after them, or else those to their right."""
    labels, count = table.labels, assigned["count"]
    roles = {i: _role(label) for i, label in enumerate(labels) if i not in assigned.values()}
    samples = {count} | {i for i in table.numeric if roles.get(i) in ("count", "y", "")}
    owners = {i: _words(labels[i]) for i in (*assigned.values(), *samples) if _words(labels[i])}
    groups: dict[tuple[frozenset[str], bool], list[int]] = {}
    for i in (i for i in roles if roles[i] in ("variance", "error", "other")):
        words = _words(labels[i])
        named = [j for j in owners if owners[j] <= words]
        is_error = words & _ERROR_WORDS or labels[i].endswith(("+", "-"))
        if not is_error and (not words & _SYSTEMATIC or (named and _side(labels[i]) is not None)):
            continue  # such as top_jes_up: a varied sample
        if named:
            owner = max(named, key=lambda j: len(owners[j]))
        elif words & _OF_POSITIONS:
            continue
        else:
            owner = max((j for j in samples if j < i), default=min(samples))
        if owner == count:
            key = frozenset(words - _SIDES.keys()), _side(labels[i]) is None
            groups.setdefault(key, []).append(i)
    # In `data,top,error` the error may as well be that of both.
    is_sure = count - 1 not in samples or not labels[count - 1]
    errors = [_error(table, group, owners.get(count, set()), is_sure) for group in groups.values()]
    if sum(error.is_plain or is_statistical(error.label) for error in errors) > 1:
        return [replace(error, is_plain=False) for error in errors]  # one may include the other
    return errors


def _side(label: str) -> int | None:
    """Return 0 for an upper error, 1 for a lower one, and None for a symmetric one."""
    if label.endswith(("+", "-")):
        return "+-".index(label[-1])
    return next((_SIDES[word] for word in sorted(_words(label)) if word in _SIDES), None)


def _error(table: TextTable, columns: list[int], owner: set[str], is_sure: bool) -> ErrorColumns:
    columns = sorted(columns, key=lambda i: _side(table.labels[i]) or 0)
    if [_side(table.labels[i]) for i in columns] not in ([None], [0, 1]):
        cause = (
            f"the error in {', '.join(map(table.title, columns[:8]))} is not one up and one down"
        )
        raise input_error(cause, "Give one column, or two such as 'error +' and 'error -'.")
    label, words = table.labels[columns[0]], _words(table.labels[columns[0]])
    is_relative = "%" in label or "percent" in words
    if words & {"rel", "relative", "frac", "fractional"} and not is_relative:
        remedy = "Give absolute errors, or percent in a column such as 'error [%]'."
        raise input_error(f"{quote(label)} is a relative error", remedy)
    is_plain = words - owner - _SIDES.keys() <= _ERROR_WORDS
    if len(columns) == 2:
        label = re.sub(rf"[ _]*(\+|{'|'.join(_SIDES)})$", "", label, flags=re.I) or label
    return ErrorColumns(
        label=split_unit(label)[0],
        columns=tuple(columns),
        is_variance=_role(label) == "variance",
        is_relative=is_relative,
        is_plain=is_plain and (is_sure or bool(owner and owner <= words)),
    )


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
