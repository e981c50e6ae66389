"""The options of `build`: checked against schemas/recipe.json, then read into one form.

A new option is a key in the schema, a field of `ChannelOptions` and a keyword of `build`. It needs
an entry in `_PARSERS` only if it has several forms, such as `"120:130"` and `[120, 130]`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.histogram import LARGEST, Axis, Window
from bernhf.spec import check_schema
from bernhf.spec.problems import gather, input_error, quote
from bernhf.spec.size_limits import MAX_NESTING

PER_BIN = "bin"  # as `per`: the contents are counts, whatever their label says


@dataclass(frozen=True)
class ChannelOptions:
    """The keywords of `build`, which documents them. Tuples have one entry per leading axis."""

    data: Any = None
    backgrounds: Mapping[str, Any] = field(default_factory=dict)
    signal: Any = None
    signals: Mapping[str, Any] = field(default_factory=dict)
    shape: Any = None
    order: tuple[int, ...] | None = None
    polynomial: tuple[str, ...] | None = None
    polynomial_name: str = ""
    normalized: bool = False
    coordinates: tuple[str, ...] = ()
    bin_position: tuple[float, ...] = ()
    transfer: str | None = None
    simulated_transfer: Mapping[str, Any] | None = None
    range: Window = ()
    rebin: tuple[int, ...] = ()
    bins: int | tuple[Floats, ...] = ()
    mask: tuple[Window, ...] = ()
    keep: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    axis: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    per: float | str | None = None
    fractional: bool = False
    decimal: str | None = None


def check_recipe(recipe: Any) -> None:
    """Raise an InputError with every key that is unknown, or whose value has the wrong form."""
    check_schema(_as_json(recipe), "recipe")


def _as_json(value: Any, depth: int = 0) -> Any:
    """Return what the schema is to see. An object such as a histogram is checked by its reader."""
    if depth > MAX_NESTING:
        raise input_error(f"the recipe is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, Mapping):
        entries = stated(value)
        if isinstance(masses := entries.get("masses"), Mapping):  # their keys are numbers
            entries["masses"] = {str(mass): source for mass, source in masses.items()}
        return {key: _as_json(item, depth + 1) for key, item in entries.items()}
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        value = value.item()
    if _is_list(value):
        # Numbers, of which there may be millions, are checked when read. Two show the list's form.
        numbers = isinstance(value, np.ndarray) or set(map(type, value)) <= {int, float}
        return [_as_json(item, depth + 1) for item in (value[:2] if numbers else value)]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, int | float | str | None) else f"<{type(value).__name__}>"


def stated(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the entries that are None, which is the same as leaving them out."""
    return {key: value for key, value in options.items() if value is not None}


def parse_entries(
    given: Mapping[str, Any], parsers: Mapping[str, Callable[[Any], Any]]
) -> dict[str, Any]:
    """Return the stated entries, each through its parser if it has one."""
    entries = stated(given)
    keys = [key for key in entries if key in parsers]
    values = gather((key, partial(parsers[key], entries[key])) for key in keys)
    return entries | dict(zip(keys, values, strict=True))


def parse_options(given: Mapping[str, Any]) -> ChannelOptions:
    """Read the options of a channel, which have passed `check_recipe`."""
    options = ChannelOptions(**parse_entries(given, _PARSERS))
    if options.data is None:
        raise input_error("there are no data", "Give the observed histogram or events.")
    if options.rebin and options.bins:
        raise input_error("both rebin and bins are given", "Keep one.")
    if options.signal is not None and options.signals:
        raise input_error("both signal and signals are given", "Put every signal in signals.")
    return options


def filled(given: Any, **words: str) -> Any:
    """Put each word in place of its `{name}`, in all the text of a source or a sample."""
    if isinstance(given, str | Path):
        text = str(given)
        for name, word in words.items():
            text = text.replace(f"{{{name}}}", word)
        return given if text == str(given) else text
    if isinstance(given, dict):
        return {filled(key, **words): filled(item, **words) for key, item in given.items()}
    if isinstance(given, list) and given and not isinstance(given[0], Real):
        return [filled(item, **words) for item in given]
    return given


def number(value: Any) -> float:
    """Read a finite number, which the command line and YAML may give as text."""
    try:
        usable = isinstance(value, Real | str) and not isinstance(value, bool)
        result = float(value) if usable else math.nan
    except (ValueError, OverflowError):
        result = math.nan
    if not abs(result) < LARGEST:
        raise input_error(f"{quote(value)} is not a finite number", "Write it like 12.5.")
    return result


def scale_factor(value: Any) -> float:
    """Read a number, or a product of them such as a luminosity times a cross section."""
    if isinstance(value, str) and "*" in value:
        return number(math.prod(map(number, value.split("*"))))
    return number(value)


def share(value: Any) -> float:
    """Read a number, or a percentage."""
    if isinstance(value, str) and value.endswith("%"):
        return number(value[:-1]) / 100
    return number(value)


def positive(value: Any) -> float:
    if (result := number(value)) <= 0:
        raise input_error(f"{quote(value)} is not above 0")
    return result


def per_width(value: Any) -> float | str:
    return PER_BIN if isinstance(value, str) and value == PER_BIN else positive(value)


def items(value: Any) -> list[Any]:
    """Return the entries of a list, or a single value as a list of one."""
    return list(value) if _is_list(value) else [value]


def _is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def comma_separated(value: Any) -> list[Any]:
    """Return the entries of a list, which may be given as text with commas."""
    return value.split(",") if isinstance(value, str) else items(value)


def _whole(value: Any, least: int) -> tuple[int, ...]:
    numbers = [number(item) for item in comma_separated(value)]
    if not numbers or any(item < least or not item.is_integer() for item in numbers):
        raise input_error(
            f"{quote(value)} is not a whole number from {least}, or one for each axis"
        )
    return tuple(map(int, numbers))


def _order(value: Any) -> tuple[int, ...]:
    return _whole(value, least=0)


def _is_pair(value: Any) -> bool:
    """Say whether a value is the two ends of one interval, and not two intervals."""
    ends = items(value)
    return len(ends) == 2 and not any(
        _is_list(e) or (isinstance(e, str) and ":" in e) for e in ends
    )


def _interval(value: Any) -> tuple[float, float]:
    ends = value.split(":") if isinstance(value, str) else items(value)
    if len(ends) != 2:
        raise input_error(
            f"{quote(value)} is not a range", "Write it like '120:130' or [120, 130]."
        )
    lo, hi = (
        far if end is None or str(end).strip() in ("", str(far)) else number(end)
        for end, far in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if lo >= hi:
        raise input_error(f"the range {lo:g}:{hi:g} is empty", "Give the lower end first.")
    return lo, hi


def _window(value: Any) -> Window:
    return tuple(map(_interval, [value] if _is_pair(value) else comma_separated(value)))


def _windows(value: Any) -> tuple[Window, ...]:
    return tuple(map(_window, [value] if _is_pair(value) else items(value)))


def _bins(value: Any) -> int | tuple[Floats, ...]:
    entries = comma_separated(value)
    if len(entries) == 1 and not _is_list(entries[0]):
        return _whole(entries, 1)[0]
    axes = entries if any(map(_is_list, entries)) else [entries]
    return tuple(Axis(np.array([number(edge) for edge in items(axis)])).edges for axis in axes)


def _bin_position(value: Any) -> tuple[float, ...]:
    shares = tuple(map(share, comma_separated(value)))
    if not all(0 <= one <= 1 for one in shares):
        remedy = "Give a share of the bin's width for each axis: 0.5 is the centre."
        raise input_error(f"{quote(value)} is not from 0 to 1", remedy)
    return shares


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "order": _order,
    "simulated_transfer": lambda keys: parse_entries(keys, {"order": _order}),
    "rebin": partial(_whole, least=1),
    "range": _window,
    "mask": _windows,
    "keep": lambda ranges: parse_entries(ranges, dict.fromkeys(ranges, _interval)),
    "bins": _bins,
    "bin_position": _bin_position,
    "per": per_width,
    **dict.fromkeys(
        ["polynomial", "coordinates", "axis", "unit"], lambda value: tuple(items(value))
    ),
}
