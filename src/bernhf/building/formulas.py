"""Formula shapes as users give them: `gaussian:mean=125,sigma=2`, or a mapping with a `type`."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

from bernhf.building.options import parse_entries, scale_factor, share
from bernhf.errors import suggest
from bernhf.shapes import SHAPES
from bernhf.shapes.expression import parse
from bernhf.spec.problems import input_error, quote


def is_formula(source: Any) -> bool:
    """Tell a formula from a file, a histogram or events. A misspelt formula counts as one."""
    if isinstance(source, str):
        kind, _, settings = source.partition(":")
        return shape_type(kind) in SHAPES or ("=" in settings and shape_type(kind).isidentifier())
    return isinstance(source, Mapping) and "type" in source


def _as_mapping(source: Any) -> Any:
    if not isinstance(source, str):
        return source
    kind, _, settings = source.partition(":")
    pairs = [setting.split("=") for setting in settings.split(",") if settings]
    if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        remedy = "Write it like gaussian:mean=125,sigma=1.5, with each key once."
        raise input_error(f"{quote(source)} is not a formula", remedy)
    return {key.strip(): value.strip() for key, value in pairs} | {"type": kind}


def relative_widths(source: Any) -> dict[str, float]:
    """Return the keys that a formula gives as a percentage of its position, with those shares."""
    return {key: share(value) for key, value in _as_mapping(source).items() if _is_percent(value)}


def _is_percent(value: Any) -> bool:
    return isinstance(value, str) and value.endswith("%")


def parse_formula(source: Any, extra: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """Return the `type`, and those of its keys and of some extra ones that are given."""
    source = _as_mapping(source)
    kind = shape_type(str(source.get("type") if isinstance(source, Mapping) else source))
    if kind not in SHAPES:
        raise input_error(f"there is no shape {quote(kind)}", suggest(kind, SHAPES))
    definition = SHAPES[kind]
    parsers: dict[str, Callable[[Any], Any]] = {**dict.fromkeys(definition.keys, quantity), **extra}
    if definition.location and isinstance(source, Mapping):
        widths = [key for key in definition.keys if key.startswith(("sigma", "shift", "width"))]
        parsers |= dict.fromkeys(widths, partial(_width, source.get(definition.location)))
    for key in source:
        if key not in (*parsers, "type"):
            raise input_error(f"a {kind} has no {quote(key)}", suggest(str(key), parsers))
    return {"type": kind} | parse_entries(source, parsers) | {"type": kind}


def shape_type(word: str) -> str:
    """Spell a shape's name as a workspace does: `Crystal-Ball` is `crystal_ball`."""
    return word.strip().lower().replace("-", "_")


def quantity(value: Any) -> Any:
    """Return a constant, a parameter's name or an expression as text, or a table."""
    if isinstance(value, Mapping):
        return quantity(str(value["expr"])) if value.keys() == {"expr"} else dict(value)
    if isinstance(value, str) and (value.isidentifier() or names_in(value)):
        return value
    return scale_factor(value)


def names_in(value: Any) -> list[str]:
    """Return the parameters in a quantity that is text."""
    if not isinstance(value, str):
        return []
    return [value] if value.isidentifier() else list(parse(value).names)


def as_workspace_value(value: Any) -> Any:
    """Return a quantity as a workspace has it in a shape."""
    return {"expr": value} if isinstance(value, str) and not value.isidentifier() else value


def product(first: float | str, second: float | str) -> float | str:
    """Multiply two numbers or expressions."""
    if not isinstance(first, str) and not isinstance(second, str):
        return first * second
    return " * ".join(map(_as_factor, (first, second)))


def _as_factor(term: float | str) -> str:
    if not isinstance(term, str):
        return f"{term:.9g}"
    depths = accumulate((c == "(") - (c == ")") for c in term)
    is_sum = any(c in "+-" and not depth for c, depth in zip(term, depths, strict=True))
    return f"({term})" if is_sum else term


def _width(position: Any, value: Any) -> Any:
    """Read a width, which may be a percentage of the peak's position."""
    if not _is_percent(value):
        return quantity(value)
    if position is None or isinstance(position := quantity(position), Mapping):
        raise input_error(f"{value} needs a mean that is a number, a name or an expression")
    return product(share(value), position)
