"""Why a document fails its schema, in plain words.

Messages say what kind of value was found and seldom the value itself, which may be a masked count.
"""

import json
import math
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from bernhf.errors import suggest
from bernhf.spec.locations import Steps, Violation, quoted
from bernhf.spec.size_limits import MAX_PROBLEMS

_KINDS = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "string": "text",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_LIMITS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be above {}",
    "exclusiveMaximum": "must be below {}",
    "minItems": "has {n} entries and needs at least {}",
    "maxItems": "has {n} entries and may have at most {}",
    "minProperties": "has {n} keys and needs at least {}",
    "minLength": "has {n} characters and needs at least {}",
    "pattern": "must match the pattern {}",
    "uniqueItems": "has an entry more than once",
}


def explain(errors: Iterable[Any]) -> list[Violation]:
    """Return jsonschema's errors as violations, up to one more than are ever shown."""
    violations: dict[Violation, None] = {}
    for error in errors:
        violations |= dict.fromkeys(_violations(error))
        if len(violations) > MAX_PROBLEMS:
            break
    return list(violations)[: MAX_PROBLEMS + 1]


def _violations(error: Any) -> Iterator[Violation]:
    """Put one of the validator's errors into words. A rule's `description` is its remedy."""
    steps, value = tuple(error.absolute_path), error.instance
    keyword, rule = error.validator, error.validator_value
    rules = error.schema if isinstance(error.schema, dict) else {}
    hint = rules.get("description", "")
    if "propertyNames" in error.schema_path:
        yield Violation(steps, "has a key that is not allowed", hint)
    elif keyword == "additionalProperties":
        yield from _unknown_keys(steps, value, rules)
    elif keyword in ("required", "dependencies"):
        for key in _needed_keys(rule, value):
            yield from _missing_key(steps, value, key, rules)
    elif keyword == "oneOf" and all(list(option) == ["required"] for option in rule):
        keys = [key for option in rule for key in option["required"]]
        if isinstance(value, dict) and not any(_is_misspelt(key, value, rules) for key in keys):
            yield Violation(steps, f"needs exactly one of {' and '.join(map(repr, keys))}", hint)
    elif keyword == "type":
        wanted = " or ".join(_KINDS[kind] for kind in ([rule] if isinstance(rule, str) else rule))
        if "a number" in wanted and isinstance(value, float):
            return  # NaN, which `freeze` has reported
        quotes = isinstance(value, str) and "number" in wanted and _is_number(value)
        remedy = "Remove the quotes." if quotes else hint or f"Write {wanted} there."
        yield Violation(steps, f"must be {wanted}, not {_kind(value)}", remedy)
    elif keyword in ("enum", "const"):
        yield _wrong_choice(steps, value, rule if keyword == "enum" else [rule])
    elif keyword in _LIMITS:
        size = len(value) if isinstance(value, list | dict | str) else 0
        yield Violation(steps, _LIMITS[keyword].format(rule, n=size), hint or "Change it.")
    else:
        yield Violation(steps, f"breaks the schema's rule {keyword!r}", hint)


def _needed_keys(rule: list[str] | dict[str, list[str]], value: dict[str, Any]) -> list[str]:
    """Return the absent keys of `required`, or of `dependencies` for the keys that are there."""
    if isinstance(rule, dict):
        rule = [key for given, keys in rule.items() if given in value for key in keys]
    return [key for key in rule if key not in value]


def _kind(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float) and not value.is_integer():
        return "a fraction" if math.isfinite(value) else "NaN"
    kinds = {str: "text", list: "a list", dict: "an object"}
    return next((words for kind, words in kinds.items() if isinstance(value, kind)), "a number")


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _misspellings(value: dict[str, Any], schema: dict[str, Any]) -> dict[str, str | None]:
    """Map each unknown key to the absent key that it resembles, if any."""
    known = schema.get("properties", {})
    absent = [key for key in known if key not in value]
    unknown = islice((key for key in value if key not in known), MAX_PROBLEMS + 1)
    return {k: next(iter(get_close_matches(k[:50].lower(), absent, n=1)), None) for k in unknown}


def _unknown_keys(
    steps: Steps, value: dict[str, Any], schema: dict[str, Any]
) -> Iterator[Violation]:
    allowed = ", ".join(map(repr, schema.get("properties", ())))
    # The later checks go through every key of a shape, a yield and a modifier's data.
    all_keys_are_read = not {"shape", "yield", "data"}.isdisjoint(steps)
    for key, meant in _misspellings(value, schema).items():
        remedy = f"Did you mean {meant!r}?" if meant else f"The keys here are {allowed}."
        malformed = meant is not None or all_keys_are_read
        yield Violation(steps, f"unknown key {quoted(key)}", remedy, malformed=malformed)


def _is_misspelt(key: str, value: dict[str, Any], schema: dict[str, Any]) -> bool:
    closed = schema.get("additionalProperties") is False
    return closed and key in _misspellings(value, schema).values()


def _missing_key(
    steps: Steps, value: dict[str, Any], key: str, schema: dict[str, Any]
) -> Iterator[Violation]:
    if _is_misspelt(key, value, schema):
        return
    rule = schema.get("properties", {}).get(key, {})
    if "const" in rule:
        remedy = f'Add "{key}": {json.dumps(rule["const"])}.'
    else:
        remedy = f"Add it. {rule.get('description', '')}".rstrip()
    yield Violation(steps, f"the key {key!r} is missing", remedy)


def _wrong_choice(steps: Steps, value: Any, choices: list[Any]) -> Violation:
    given = quoted(value) if isinstance(value, str) else _kind(value)
    if len(choices) == 1:
        return Violation(steps, f"cannot be {given}", f"Write {json.dumps(choices[0])}.")
    word = value[:50] if isinstance(value, str) else ""
    return Violation(steps, f"cannot be {given}", suggest(word, map(str, choices)))
