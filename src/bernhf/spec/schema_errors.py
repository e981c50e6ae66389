"""Why a document fails its schema, in plain words.

Messages say what kind of value was found and seldom the value itself, which may be a masked count.
"""

import json
import math
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

import jsonschema
import jsonschema_rs

from bernhf.errors import suggest
from bernhf.spec.locations import Steps, Violation, quoted
from bernhf.spec.size_limits import MAX_PROBLEMS

_SHARED = ("$schema", "$defs", "definitions")
_KINDS = {
    "null": "null",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "string": "text",
    "array": "a list",
    "object": "an object",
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


def explain(document: Any, schema: dict[str, Any]) -> list[Violation]:
    """Return the faults of a document, up to a few more than are ever shown."""
    errors = _explainer(schema).iter_errors(document)
    faults = (fault for error in errors for fault in _faults(error))
    return list(islice(_once(faults), MAX_PROBLEMS + 1))


def _once(faults: Iterator[Violation]) -> Iterator[Violation]:
    seen = set()
    for fault in faults:
        if fault not in seen:
            seen.add(fault)
            yield fault


def _explainer(schema: dict[str, Any]) -> Any:
    """Return a validator that looks only into the list items which the fast one rejects."""
    base = jsonschema.validators.validator_for(schema)
    shared: dict[str, Any] = {key: schema[key] for key in _SHARED if key in schema}
    fast: dict[int, Any] = {}

    def items(validator: Any, rule: Any, instance: Any, parent: Any) -> Iterator[Any]:
        if not isinstance(rule, dict) or "prefixItems" in parent:
            yield from base.VALIDATORS["items"](validator, rule, instance, parent)
        elif isinstance(instance, list):
            if id(rule) not in fast:
                fast[id(rule)] = jsonschema_rs.validator_for({**shared, "allOf": [rule]})
            accepts, numbers = fast[id(rule)].is_valid, rule == {"type": "number"}
            for i, item in enumerate(instance):
                if not ((numbers and type(item) in (int, float)) or accepts(item)):
                    yield from validator.descend(item, rule, path=i)

    return jsonschema.validators.extend(base, {"items": items})(schema)


def _faults(error: Any) -> Iterator[Violation]:
    steps: Steps = tuple(error.absolute_path)
    keyword, rule, value = error.validator, error.validator_value, error.instance
    hint = error.schema.get("description", "") if isinstance(error.schema, dict) else ""
    if keyword == "additionalProperties":
        yield from _unknown_keys(steps, value, error.schema)
    elif keyword == "required":
        yield from _missing_keys(steps, value, rule, error.schema)
    elif keyword in ("dependencies", "dependentRequired"):
        for key in filter(value.__contains__, rule):
            yield from _missing_keys(steps, value, rule[key], error.schema)
    elif keyword in ("oneOf", "anyOf"):
        yield from _alternatives(error, steps, hint)
    elif keyword == "type":
        wanted = " or ".join(_KINDS[kind] for kind in ([rule] if isinstance(rule, str) else rule))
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


def _kind(value: Any) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float) and not value.is_integer():
        return "a fraction" if math.isfinite(value) else "NaN"
    is_type = jsonschema.Draft7Validator.TYPE_CHECKER.is_type
    return next(_KINDS[kind] for kind in _KINDS if kind != "integer" and is_type(value, kind))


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
    for key, meant in _misspellings(value, schema).items():
        remedy = f"Did you mean {meant!r}?" if meant else f"The keys here are {allowed}."
        yield Violation(steps, f"unknown key {quoted(key)}", remedy, malformed=meant is not None)


def _is_misspelt(key: str, value: dict[str, Any], schema: dict[str, Any]) -> bool:
    closed = schema.get("additionalProperties") is False
    return closed and key in _misspellings(value, schema).values()


def _missing_keys(
    steps: Steps, value: dict[str, Any], keys: list[str], schema: dict[str, Any]
) -> Iterator[Violation]:
    for key in keys:
        if key not in value and not _is_misspelt(key, value, schema):
            rule = schema.get("properties", {}).get(key, {})
            if "const" in rule:
                remedy = f'Add "{key}": {json.dumps(rule["const"])}.'
            else:
                remedy = f"Add it. {rule.get('description', '')}".rstrip()
            yield Violation(steps, f"the key {key!r} is missing", remedy)


def _alternatives(error: Any, steps: Steps, hint: str) -> Iterator[Violation]:
    options, value = error.validator_value, error.instance
    if all(list(option) == ["required"] for option in options):
        keys = [key for option in options for key in option["required"]]
        if isinstance(value, dict) and not any(_is_misspelt(k, value, error.schema) for k in keys):
            yield Violation(steps, f"needs exactly one of {' and '.join(map(repr, keys))}", hint)
    elif error.context:
        yield from _faults(jsonschema.exceptions.best_match(error.context))
    else:
        yield Violation(steps, "is ambiguous: it matches more than one form", hint)


def _wrong_choice(steps: Steps, value: Any, choices: list[Any]) -> Violation:
    found = quoted(value) if isinstance(value, str) else _kind(value)
    if len(choices) == 1:
        return Violation(steps, f"cannot be {found}", f"Write {json.dumps(choices[0])}.")
    word = value[:50] if isinstance(value, str) else ""
    return Violation(steps, f"cannot be {found}", suggest(word, map(str, choices)))
