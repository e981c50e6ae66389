"""The text of a datacard, read as Combine's parser reads it.

The head ends with the `rate` line. In it, a line that starts with no keyword is a remark. After it,
each line is a name, a directive and that directive's words.
"""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fnmatch import filter as matching

from bernhf.errors import InputError, Problem, suggest
from bernhf.interop.datacards.card import (
    BinErrorRule,
    Card,
    Column,
    Declaration,
    Effect,
    Nuisance,
    ShapesLine,
    column_place,
    effect,
    interval,
    number,
    on_line,
    whole_number,
)
from bernhf.interop.datacards.edits import apply_edit
from bernhf.spec.locations import counted
from bernhf.spec.problems import input_error, quote, within
from bernhf.spec.size_limits import MAX_PROBLEMS

MAX_LINES = 200_000
MAX_COLUMNS = 50_000
MAX_NAME_LENGTH = 200
#: Columns times the lines that may visit them all: nuisances, edits and wildcards.
MAX_TABLE = 30_000_000

#: How many words come before the columns, for each kind of nuisance that has columns.
_ARGUMENTS = {"lnN": 0, "lnU": 0, "gmN": 1, "gmM": 0, "trG": 0, "unif": 2}
_SHAPE_KIND = re.compile(r"shape(N?(2a?)?|1)\*?U?\??")
#: Combine's directives that the format cannot hold.
_UNSUPPORTED = {
    "dFD": "a Fermi-Dirac constraint",
    "dFD2": "a Fermi-Dirac constraint",
    "constr": "a constraint on a formula of parameters",
}
_Line = tuple[int, list[str]]


def parse_card(text: str) -> Card:
    """Read a card, or raise an InputError that names each faulty line."""
    lines, head = _lines(text), _Head()
    for line, words in lines:
        with on_line(line):
            head.read(line, words)
        if head.card.rates:
            break
    else:
        remedy = "A datacard has lines that start with 'bin', 'process' (two) and 'rate'."
        raise input_error("there is no 'rate' line", remedy)
    body = _Body(head.card)
    problems: list[Problem] = []
    for line, words in lines:
        try:
            with on_line(line):
                body.read(line, words)
        except InputError as error:
            problems += error.problems
            if len(problems) >= MAX_PROBLEMS or body.table_size > MAX_TABLE:
                break
    if problems := problems or list(head.count_problems(body)):
        raise InputError(*problems)
    return head.card


def _lines(text: str) -> Iterator[_Line]:
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        if line > MAX_LINES:
            raise input_error(f"it has over {MAX_LINES:,} lines, which is the limit")
        words = content.partition("#")[0].split()
        if words and not words[0].startswith("--"):
            yield line, words


def _names(words: Iterable[str]) -> list[str]:
    names = list(words)
    if long := [name for name in names if len(name) > MAX_NAME_LENGTH]:
        raise input_error(f"the name {quote(long[0])} has over {MAX_NAME_LENGTH} characters")
    return names


def _as_many(words: list[str], count: int, what: str) -> None:
    if len(words) != count:
        cause = f"it has {counted(len(words), 'value')}, but {what} has {count}"
        raise input_error(cause, "Give one for each.")


class _Head:
    """Reads the lines up to `rate`."""

    def __init__(self) -> None:
        self.card = Card()
        self._limits: dict[str, tuple[int, int]] = {}
        self._bins: list[str] = []
        self._observed: list[float] | None = None
        self._processes: list[list[str]] = []

    def read(self, line: int, words: list[str]) -> None:
        keyword, rest = words[0], words[1:]
        if keyword in ("imax", "jmax", "kmax"):
            if rest[:1] != ["*"]:
                self._limits[keyword] = line, whole_number(rest[0] if rest else "")
        elif keyword == "shapes":
            self._shapes(line, rest)
        elif keyword == "bin":
            if len(rest) > MAX_COLUMNS:
                raise input_error(f"it has over {MAX_COLUMNS:,} columns, which is the limit")
            self._bins = _names(rest)
        elif keyword in ("observation", "Observation"):
            self._observed = [number(word) for word in rest]
            if self._bins:
                _as_many(rest, len(self._bins), "the 'bin' line")
                self.card.channels, self._bins = self._bins, []
        elif keyword == "process":
            _as_many(rest, len(self._bins), "the 'bin' line")
            self._processes.append(_names(rest))
        elif keyword == "rate":
            self._rates(rest)
        elif keyword.lower() == "shapes" or (rest and _is_directive(rest[0])):
            self.card.notes.append(f"Line {line} is read as a remark, as Combine reads it.")

    def _shapes(self, line: int, words: list[str]) -> None:
        if len(words) < 3 or (len(words) == 3 and words[2] != "FAKE"):
            remedy = "Write: shapes PROCESS CHANNEL FILE NOMINAL [VARIATION], or FAKE for the file."
            raise input_error("it is too short", remedy)
        process, channel, *patterns = words
        if earlier := self.card.shapes.get((channel, process)):
            cause = f"line {earlier.line} has the shapes of {column_place((channel, process))} too"
            raise input_error(cause, "Keep one.")
        self.card.shapes[channel, process] = ShapesLine(line, patterns)

    def _rates(self, words: list[str]) -> None:
        if len(self._processes) != 2 or not self._bins:
            cause = f"{counted(len(self._processes), 'process line')} came before the rates"
            raise input_error(cause, "Give a 'bin' line, then the processes' names and numbers.")
        _as_many(words, len(self._bins), "the 'bin' line")
        names, numbers = self._processes
        _as_many(names, len(self._bins), "the 'bin' line")
        _as_many(numbers, len(self._bins), "the 'bin' line")
        if re.match("-?[0-9]", names[0]) and not re.match("-?[0-9]", numbers[0]):
            names, numbers = numbers, names
        with within("the processes' numbers"):
            roles = {(n, whole_number(w) <= 0) for n, w in zip(names, numbers, strict=True)}
        if both := sorted(name for name, signal in roles if signal and (name, False) in roles):
            raise input_error(f"{quote(both[0])} is signal in some channels, and not in others")
        columns = list(zip(self._bins, names, strict=True))
        if twice := [column for column, count in Counter(columns).items() if count > 1]:
            raise input_error(f"{column_place(twice[0])} has two columns", "Keep one.")
        self._channels()
        self.card.signals = {name for name, signal in roles if signal}
        self.card.rates = dict(zip(columns, map(number, words), strict=True))

    def _channels(self) -> None:
        card, used = self.card, dict.fromkeys(self._bins)
        card.channels = card.channels or list(used)
        if len(declared := set(card.channels)) < len(card.channels):
            raise input_error("the 'bin' line of the observations names a channel twice")
        if unknown := [name for name in used if name not in declared]:
            cause = f"the channel {quote(unknown[0])} has no observation"
            raise input_error(cause, suggest(unknown[0], card.channels))
        if self._observed is not None:
            if len(self._observed) != len(card.channels):
                cause = f"there are {counted(len(self._observed), 'observation')}"
                raise input_error(f"{cause} for {counted(len(card.channels), 'channel')}")
            card.observed = dict(zip(card.channels, self._observed, strict=True))

    def count_problems(self, body: "_Body") -> Iterator[Problem]:
        """Compare `imax`, `jmax` and `kmax` with what the card has, which reveals lost lines."""
        counts = {
            "imax": (len(self.card.channels), "the number of channels"),
            "jmax": (len({name for _, name in self.card.rates}) - 1, "the processes less one"),
            "kmax": (len(self.card.nuisances), "the number of nuisances"),
        }
        for keyword, (line, stated) in self._limits.items():
            count, what = counts[keyword]
            if stated != count and not (keyword == "kmax" and body.edited):
                cause = f"{keyword} is {stated}, but {what} is {count}"
                yield Problem(f"line {line}", cause, "Correct it, or write *.")


def _is_directive(word: str) -> bool:
    return word in _ARGUMENTS or word in _DIRECTIVES or bool(_SHAPE_KIND.fullmatch(word))


class _Body:
    """Reads the lines after `rate`."""

    def __init__(self, card: Card) -> None:
        self.card, self.edited, self.table_size = card, False, 0
        self._columns = list(card.rates)
        self._processes = list(dict.fromkeys(process for _, process in card.rates))

    def read(self, line: int, words: list[str]) -> None:
        if len(words) < 2:
            return
        name, kind, rest = _names(words[:1])[0].removesuffix("[nofloat]"), words[1], words[2:]
        name = f"theta{name}" if name[:1].isdecimal() else name
        if kind in _DIRECTIVES:
            _DIRECTIVES[kind](self, line, name, rest)
        elif _is_directive(kind):
            self._nuisance(line, name, kind, rest)
        elif kind in _UNSUPPORTED:
            cause = f"{quote(name)} is a {kind}, {_UNSUPPORTED[kind]}, which bernhf does not have"
            raise input_error(cause)
        else:
            remedy = suggest(kind[:50], [*_ARGUMENTS, "shape", "shapeN", "shape?", *_DIRECTIVES])
            raise input_error(f"{quote(kind)} is no directive of a datacard", remedy)

    def _visit(self, cells: int) -> None:
        self.table_size += cells
        if self.table_size > MAX_TABLE:
            raise input_error(f"the card's columns times its lines are over {MAX_TABLE:,}")

    def _nuisance(self, line: int, name: str, kind: str, words: list[str]) -> None:
        self._visit(len(self._columns))
        arguments, words = words[: _ARGUMENTS.get(kind, 0)], words[_ARGUMENTS.get(kind, 0) :]
        if len(words) < len(self._columns):
            with within(quote(name)):
                _as_many(words, len(self._columns), "the 'rate' line")
        if any(re.fullmatch(r"[-+./0-9]+", word) for word in words[len(self._columns) :][:1]):
            self.card.notes.append(
                f"Line {line} has more entries than there are columns. As in Combine, they are "
                "read as a remark."
            )
        effects = self._effects(name, kind, words)
        if kind == "gmN":  # a sideband with no events predicts none, and yet the process exists
            self.card.rates |= {column: 1e-6 for column in effects if not self.card.rates[column]}
        self.card.nuisances.append(Nuisance(line, name, kind, arguments, effects))

    def _effects(self, name: str, kind: str, words: list[str]) -> dict[Column, Effect]:
        """Read each word once. For a process with no rate, scripts may write "nan"."""
        effects: dict[Column, Effect] = {}
        read: dict[str, Effect] = {"-": 0.0}
        for column, word in zip(self._columns, words, strict=False):
            if word not in read:
                try:
                    read[word] = _effect(word, kind)
                except InputError:
                    if kind != "gmN" and not self.card.rates[column]:
                        continue
                    with within(f"{quote(name)}, {column_place(column)}"):
                        raise
            if read[word]:
                effects[column] = read[word]
        return effects

    def param(self, line: int, name: str, words: list[str]) -> None:
        if len(words) < 2:
            raise input_error("it is too short", "Write: NAME param MEAN SIGMA [lo,hi].")
        self.card.nuisances.append(Nuisance(line, name, "param", words))

    def rate_param(self, line: int, name: str, words: list[str]) -> None:
        if len(words) not in (3, 4):
            remedy = (
                "Write: NAME rateParam CHANNEL PROCESS, and then VALUE [lo,hi], FORMULA ARGUMENTS "
                "or FILE:WORKSPACE, with no spaces within any."
            )
            raise input_error(f"it has {counted(len(words) + 2, 'word')}", remedy)
        channel, process, *value = words
        if len(value) == 2 and not ("[" in value[1] and "]" in value[1]):
            arguments = tuple(_names(value[1].split(",")))
            declaration = Declaration(line, name, formula=value[0], arguments=arguments)
        else:
            declaration = _declaration(line, name, value)
        earlier = self.card.declarations.setdefault(name, declaration)
        if _precedence(declaration) < _precedence(earlier):
            self.card.declarations[name] = declaration
        for column in self._matching(channel, process):
            self.card.rate_parameters.setdefault(column, []).append(name)

    def _matching(self, channel: str, process: str) -> list[Column]:
        """Return the columns that a `rateParam` names. Each name must match something."""
        chosen = []
        for word, known, what in (
            (channel, self.card.channels, "channel"),
            (process, self._processes, "process"),
        ):
            self._visit(len(known))
            is_pattern = "*" in channel + process
            names = matching(known, _names([word])[0]) if is_pattern else {word} & set(known)
            if not names:
                raise input_error(f"no {what} is {quote(word)}", suggest(word[:200], known))
            chosen.append(names)
        self._visit(len(chosen[0]) * len(chosen[1]))
        return [(c, p) for c in chosen[0] for p in chosen[1] if (c, p) in self.card.rates]

    def external(self, line: int, name: str, words: list[str]) -> None:
        if len(words) not in (1, 2):
            remedy = "Write: NAME extArg VALUE [lo,hi], or NAME extArg FILE:WORKSPACE."
            raise input_error(f"it has {counted(len(words) + 2, 'word')}", remedy)
        self.card.declarations[name] = _declaration(line, name, words, external=True)

    def flat(self, line: int, name: str, words: list[str]) -> None:
        self.card.flat[name] = line

    def discrete(self, line: int, name: str, words: list[str]) -> None:
        self.card.discrete[name] = line

    def group(self, line: int, name: str, words: list[str]) -> None:
        expected = "+=" if name in self.card.groups else "="
        if words[:1] != [expected]:
            state = "has been" if name in self.card.groups else "has not been"
            remedy = f"Write: {name} group {expected} NAME NAME ..."
            raise input_error(f"the group {quote(name)} {state} defined", remedy)
        self.card.groups.setdefault(name, []).extend(_names(words[1:]))

    def bin_errors(self, line: int, name: str, words: list[str]) -> None:
        if not 1 <= len(words) <= 3:
            remedy = "Write: CHANNEL autoMCStats THRESHOLD [INCLUDE-SIGNAL] [HIST-MODE]."
            raise input_error(f"it has {counted(len(words) + 2, 'word')}", remedy)
        signal, mode = map(whole_number, [*words[1:], *("0", "1")[len(words) - 1 :]])
        if mode not in (1, 2):
            raise input_error(f"the hist-mode is {mode}", "It can be 1 or 2.")
        self._visit(len(self.card.channels))
        if "*" not in name and name not in self.card.channels:
            raise input_error(f"no channel is {quote(name)}", suggest(name, self.card.channels))
        rule = BinErrorRule(line, number(words[0]), bool(signal), rescale_variations=mode == 1)
        channels = matching(self.card.channels, name) if "*" in name else [name]
        self.card.bin_errors |= dict.fromkeys(channels, rule)

    def edit(self, line: int, name: str, words: list[str]) -> None:
        self.edited = True
        self._visit(apply_edit(self.card, line, _names(words[:1]) + words[1:]))


_DIRECTIVES: dict[str, Callable[[_Body, int, str, list[str]], None]] = {
    "param": _Body.param,
    "rateParam": _Body.rate_param,
    "extArg": _Body.external,
    "flatParam": _Body.flat,
    "discrete": _Body.discrete,
    "group": _Body.group,
    "autoMCStats": _Body.bin_errors,
    "edit": _Body.edit,
}


def _effect(word: str, kind: str) -> Effect:
    value = effect(word)
    if isinstance(value, tuple):
        if kind not in ("lnN", "lnU") and "?" not in kind:
            raise input_error(f"{quote(word)} has two sides, and only lnN and lnU can")
    elif value < 0 and kind != "trG":
        raise input_error(f"{quote(word)} is negative", "For an opposite effect, give 1/factor.")
    return value


def _declaration(line: int, name: str, words: list[str], external: bool = False) -> Declaration:
    """Read VALUE, VALUE [lo,hi], VALUE [const] or FILE:WORKSPACE."""
    if ":" in words[0]:
        parts = [part for part in words[0].split(":") if part != "RecycleConflictNodes"]
        if len(parts) != 2 or len(words) > 1:
            raise input_error(f"{quote(' '.join(words))} is not FILE:WORKSPACE")
        return Declaration(line, name, source=(parts[0], parts[1]), external=external)
    start, constant = number(words[0]), words[1:] == ["[const]"]
    bounds = None if constant or words[1:] in ([], ["[]"]) else interval(words[1])
    if bounds and not bounds[0] <= start <= bounds[1]:
        if not external:
            raise input_error(f"the start {start:g} is outside the range {words[1]}")
        start = min(max(start, bounds[0]), bounds[1])
    return Declaration(line, name, start, bounds, constant, external=external)


def _precedence(declaration: Declaration) -> int:
    """Of several for one name, Combine takes an extArg, then a file's, a value, and a formula."""
    kinds = declaration.external, declaration.source, declaration.start is not None, True
    return next(rank for rank, applies in enumerate(kinds) if applies)
