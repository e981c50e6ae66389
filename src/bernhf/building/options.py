"""The options of one channel, from Python, a recipe or the command line, in one checked form."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.histogram import LARGEST, Axis, Window
from bernhf.building.problems import fault, gather, quote
from bernhf.errors import suggest

Converter = Callable[[Any], Any]


@dataclass(frozen=True)
class ChannelOptions:
    """The keywords of `build`, which documents them. Tuples have one entry per leading axis."""

    data: Any = None
    backgrounds: Mapping[str, Any] = field(default_factory=dict)
    signal: Any = None
    shape: Any = None
    order: tuple[int, ...] | None = None
    polynomial: tuple[str, ...] | None = None
    polynomial_name: str = ""
    normalized: bool = False
    range: Window = ()
    rebin: tuple[int, ...] = ()
    bins: int | tuple[Floats, ...] = ()
    mask: tuple[Window, ...] = ()
    axis: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    per: float | None = None
    fractional: bool = False
    decimal: str | None = None


def parse_options(given: Any) -> ChannelOptions:
    """Check every option, and report all that are wrong."""
    options = ChannelOptions(**convert(given, _CONVERTERS))
    if options.data is None:
        raise fault("there are no data", "Give the observed histogram or events.")
    if options.rebin and options.bins:
        raise fault("both rebin and bins are given", "Keep one.")
    return options


def convert(given: Any, converters: Mapping[str, Converter]) -> dict[str, Any]:
    """Apply its converter to each entry of a mapping. None is the same as leaving one out."""

    def entry(key: str, value: Any) -> tuple[str, Any]:
        if key not in converters:
            raise fault("there is no such option", suggest(key, converters))
        return key, None if value is None else converters[key](value)

    entries = gather((key, partial(entry, key, value)) for key, value in named(given).items())
    return {key: value for key, value in entries if value is not None}


def keep(value: Any) -> Any:
    """Pass on a value that is checked where it is used."""
    return value


def named(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) and key for key in value):
        raise fault(
            f"this {type(value).__name__} is not a mapping from names", "Write name: value."
        )
    return dict(value)


def number(value: Any) -> float:
    try:
        usable = isinstance(value, Real | str) and not isinstance(value, bool)
        result = float(value) if usable else math.nan
    except (ValueError, OverflowError):
        result = math.nan
    if not abs(result) < LARGEST:
        raise fault(f"{quote(value)} is not a finite number", "Write it like 12.5.")
    return result


def positive(value: Any) -> float:
    if (result := number(value)) <= 0:
        raise fault(f"{quote(value)} is not above 0")
    return result


def flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise fault(f"{quote(value)} is neither true nor false")
    return bool(value)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise fault(f"{quote(value)} is not text", "Put it in quotes.")
    return value


def items(value: Any) -> list[Any]:
    """Return the entries of a list, or a single value as a list of one."""
    return list(value) if _is_list(value) else [value]


def _is_list(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str)


def _split(value: Any) -> list[Any]:
    return value.split(",") if isinstance(value, str) else items(value)


def _whole(value: Any, least: int) -> tuple[int, ...]:
    numbers = [number(item) for item in _split(value)]
    if not numbers or any(item < least or not item.is_integer() for item in numbers):
        raise fault(f"{quote(value)} is not a whole number from {least}, or one for each axis")
    return tuple(map(int, numbers))


def _is_pair(value: Any) -> bool:
    """Say whether a value is the two ends of one interval, and not two intervals."""
    ends = items(value)
    return len(ends) == 2 and not any(
        _is_list(e) or (isinstance(e, str) and ":" in e) for e in ends
    )


def _interval(value: Any) -> tuple[float, float]:
    ends = value.split(":") if isinstance(value, str) else items(value)
    if len(ends) != 2:
        raise fault(f"{quote(value)} is not a range", "Write it like '120:130' or [120, 130].")
    lo, hi = (
        far if end is None or str(end).strip() in ("", str(far)) else number(end)
        for end, far in zip(ends, (-math.inf, math.inf), strict=True)
    )
    if lo >= hi:
        raise fault(f"the range {lo:g}:{hi:g} is empty", "Give the lower end first.")
    return lo, hi


def _window(value: Any) -> Window:
    return tuple(map(_interval, [value] if _is_pair(value) else _split(value)))


def _windows(value: Any) -> tuple[Window, ...]:
    windows = tuple(map(_window, [value] if _is_pair(value) else items(value)))
    if () in windows:
        raise fault("a range is empty", "Write it like '120:130' or [120, 130].")
    return windows


def _bins(value: Any) -> int | tuple[Floats, ...]:
    entries = _split(value)
    if len(entries) == 1 and not _is_list(entries[0]):
        return _whole(entries, 1)[0]
    axes = entries if any(map(_is_list, entries)) else [entries]
    return tuple(Axis(np.array([number(edge) for edge in items(axis)])).edges for axis in axes)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, items(value)))


def _decimal(value: Any) -> str:
    if text(value) not in (".", ","):
        raise fault(f"{quote(value)} is not a decimal mark", "Give '.' or ','.")
    return value


_CONVERTERS: dict[str, Converter] = {
    "data": keep,
    "backgrounds": named,
    "signal": keep,
    "shape": keep,
    "order": partial(_whole, least=0),
    "polynomial": _texts,
    "polynomial_name": text,
    "normalized": flag,
    "range": _window,
    "rebin": partial(_whole, least=1),
    "bins": _bins,
    "mask": _windows,
    "axis": _texts,
    "unit": _texts,
    "per": positive,
    "fractional": flag,
    "decimal": _decimal,
}
