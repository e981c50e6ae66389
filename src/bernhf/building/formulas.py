"""Formula shapes as users give them: `gaussian:mean=125,sigma=2`, or a mapping with a `type`."""

from collections.abc import Callable, Mapping
from typing import Any

from bernhf.building.options import number, parse_entries
from bernhf.errors import suggest
from bernhf.shapes import SHAPES
from bernhf.spec.problems import input_error, quote


def is_formula(source: Any) -> bool:
    """Tell a formula from a file, a histogram or events. A misspelt formula counts as one."""
    if isinstance(source, str):
        kind, _, settings = source.partition(":")
        return _kind(kind) in SHAPES or ("=" in settings and _kind(kind).isidentifier())
    return isinstance(source, Mapping) and "type" in source


def parse_formula(source: Any, extra: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """Return the `type`, and those of its keys and of some extra ones that are given."""
    if isinstance(source, str):
        kind, _, settings = source.partition(":")
        pairs = [setting.split("=") for setting in settings.split(",") if settings]
        if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
            remedy = "Write it like gaussian:mean=125,sigma=1.5, with each key once."
            raise input_error(f"{quote(source)} is not a formula", remedy)
        source = {key.strip(): value.strip() for key, value in pairs} | {"type": kind}
    kind = _kind(str(source.get("type") if isinstance(source, Mapping) else source))
    if kind not in SHAPES:
        raise input_error(f"there is no shape {quote(kind)}", suggest(kind, SHAPES))
    parsers = {**dict.fromkeys(SHAPES[kind].keys, _parameter), **extra}
    for key in source:
        if key not in (*parsers, "type"):
            raise input_error(f"a {kind} has no {quote(key)}", suggest(str(key), parsers))
    return {"type": kind} | parse_entries(source, parsers) | {"type": kind}


def _kind(word: str) -> str:
    return word.strip().lower().replace("-", "_")


def _parameter(value: Any) -> float | str:
    """Return a constant, or the name of a free parameter."""
    return value if isinstance(value, str) and value.isidentifier() else number(value)
