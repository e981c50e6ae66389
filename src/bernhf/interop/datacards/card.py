"""What a datacard says, before any of its files is opened."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bernhf.spec.problems import input_error, quote, within

#: A process in a channel, as (channel, process). The card calls a channel a bin.
Column = tuple[str, str]
#: What a nuisance does to a column: one number, or the factors at -1 and +1 sigma.
Effect = float | tuple[float, float]

#: A pattern with more than this many repeats in one alternative, or choices, could take for ever.
_MOST_REPEATS, _MOST_CHOICES = 3, 12


@dataclass
class Nuisance:
    """A line of uncertainty. `kind` is its second word, and `effects` omits columns without any.

    `arguments` are the words that come before the columns, or all those of a `param`.
    """

    line: int
    name: str
    kind: str
    arguments: list[str] = field(default_factory=list)
    effects: dict[Column, Effect] = field(default_factory=dict)


@dataclass(frozen=True)
class Declaration:
    """A `rateParam` or an `extArg`: a value, a formula, or an object in a RooWorkspace."""

    line: int
    name: str
    start: float | None = None
    bounds: tuple[float, float] | None = None
    constant: bool = False
    formula: str | None = None
    arguments: tuple[str, ...] = ()
    #: (file, workspace)
    source: tuple[str, str] | None = None
    #: Whether it is an `extArg`.
    external: bool = False


@dataclass(frozen=True)
class ShapesLine:
    """Where some columns have their shapes: a file, a nominal pattern and one for variations."""

    line: int
    patterns: list[str]


@dataclass(frozen=True)
class BinErrorRule:
    """An `autoMCStats` line."""

    line: int
    threshold: float
    include_signal: bool
    #: If false, variations are morphed as they are, and have no separate effect on the rate.
    rescale_variations: bool


@dataclass
class Card:
    """A whole card. `rates` has every column, in the card's order."""

    channels: list[str] = field(default_factory=list)
    observed: dict[str, float] = field(default_factory=dict)
    rates: dict[Column, float] = field(default_factory=dict)
    signals: set[str] = field(default_factory=set)
    #: By (channel, process), where either may be "*".
    shapes: dict[Column, ShapesLine] = field(default_factory=dict)
    nuisances: list[Nuisance] = field(default_factory=list)
    #: The first declaration of each name, and the names that multiply each column.
    declarations: dict[str, Declaration] = field(default_factory=dict)
    rate_parameters: dict[Column, list[str]] = field(default_factory=dict)
    #: The line of each `flatParam`, and of each `discrete`.
    flat: dict[str, int] = field(default_factory=dict)
    discrete: dict[str, int] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    bin_errors: dict[str, BinErrorRule] = field(default_factory=dict)
    frozen: set[str] = field(default_factory=set)
    #: After `nuisance edit rename`: the name under which a column's variations are stored, by
    #: (nuisance, column), and the new name of each `param`.
    stored_as: dict[tuple[str, Column], str] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@contextmanager
def on_line(line: int) -> Iterator[None]:
    """Put a line's number in front of the place of every problem raised inside."""
    with within(f"line {line}"):
        yield


def column_place(column: Column) -> str:
    """Name a column for a message."""
    return f"channel {quote(column[0])}, process {quote(column[1])}"


def number(word: str) -> float:
    """Read a finite number."""
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise input_error(f"{quote(word)} is not a number", "Write it with a decimal point.")
    return value


def whole_number(word: str) -> int:
    """Read a whole number."""
    if not re.fullmatch(r"[-+]?[0-9]{1,15}", word):
        raise input_error(f"{quote(word)} is not a whole number")
    return int(word)


def interval(word: str) -> tuple[float, float]:
    """Read `[lo,hi]`."""
    if not (ends := re.fullmatch(r"\[([^,]+),([^,]+)\]", word)):
        raise input_error(f"{quote(word)} is not a range", "Write [lo,hi], with no spaces.")
    lo, hi = map(number, ends.groups())
    if lo > hi:
        raise input_error(f"the range {quote(word)} is inverted", "Write [lo,hi].")
    return lo, hi


def effect(word: str) -> Effect:
    """Read `1.1`, `0.9/1.2`, or dashes, which stand for no effect and give 0."""
    if "/" not in word:
        return number(word) if word.strip("-") else 0.0
    down, _, up = word.partition("/")
    if min(pair := (number(down), number(up))) <= 0:
        raise input_error(f"{quote(word)} has a factor that is not above 0")
    return pair


def pattern(text: str) -> re.Pattern[str]:
    """Compile a regular expression, unless it could take for ever to match."""
    plain = re.sub(r"\\.|\[[^]]*\]", "x", text)
    repeats = max(len(re.findall(r"[*+{]", part)) for part in plain.split("|"))
    if "(" in plain and re.search(r"\)[^|]*[*+{(]", plain):  # the alternatives are in sequence
        repeats = len(re.findall(r"[*+{]", re.sub(r"\([^()]*\|[^()]*\)", _one_repeat, plain)))
    choices = plain.count("?") + plain.count("(")
    if re.search(r"\)[*+{]", plain) or repeats > _MOST_REPEATS or choices > _MOST_CHOICES:
        remedy = f"Repeat no bracket, and use at most {_MOST_REPEATS} of * and +."
        raise input_error(f"the pattern {quote(text)} is too intricate", remedy)
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise input_error(f"{quote(text)} is no regular expression ({error})") from None


def _one_repeat(alternatives: re.Match[str]) -> str:
    """Stand in for a bracket of alternatives by the one that has the most repeats."""
    return max(alternatives[0][1:-1].split("|"), key=lambda part: len(re.findall(r"[*+{]", part)))
