"""Checks against the JSON schemas.

`jsonschema` is the validator of record: nothing is refused but by it, and `schema_errors` puts its
errors into words. It takes seconds over a published likelihood, so jsonschema-rs is asked first.
What that accepts is valid, and on anything else it has no say.
"""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jsonschema_rs

from bernhf.spec.frozen import freeze
from bernhf.spec.locations import Violation, refuse
from bernhf.spec.problems import within
from bernhf.spec.schema_errors import explain


def schema_path(name: str) -> Path:
    """Return the file of a schema: inside the installed package, or at the top of a checkout."""
    package = Path(__file__).resolve().parent.parent
    installed = package / "schemas"
    return (installed if installed.is_dir() else package.parents[1] / "schemas") / f"{name}.json"


@cache
def _schema(name: str) -> dict[str, Any]:
    return json.loads(schema_path(name).read_bytes())


@cache
def _quick_validator(name: str) -> Any:
    return jsonschema_rs.validator_for(_schema(name))


@cache
def _validator(name: str) -> Any:
    """Return the validator of record. It passes over the items of a list that are plainly valid."""
    import jsonschema  # it is slow to import, and most documents never need it

    schema = _schema(name)
    standard = jsonschema.validators.validator_for(schema)
    check_items = standard.VALIDATORS["items"]
    definitions = {key: part for key, part in schema.items() if key in ("$schema", "definitions")}
    quick: dict[int, Any] = {}

    def items(validator: Any, rule: Any, instance: Any, rules: Any) -> Iterator[Any]:
        if not (isinstance(instance, list) and isinstance(rule, dict)):
            yield from check_items(validator, rule, instance, rules)
            return
        if id(rule) not in quick:
            quick[id(rule)] = jsonschema_rs.validator_for({**definitions, "allOf": [rule]})
        for index, item in enumerate(instance):
            if not _accepts(quick[id(rule)], item):
                yield from validator.descend(item, rule, path=index)

    return jsonschema.validators.extend(standard, {"items": items})(schema)


def _accepts(quick_validator: Any, document: Any) -> bool:
    try:
        return bool(quick_validator.is_valid(document))
    except ValueError:  # it holds something that is not JSON
        return False


def conforms(document: Any, name: str) -> bool:
    """Say quickly that a document is plain JSON that follows schemas/NAME.json.

    False is no refusal: `schema_violations` decides that.
    """
    return _accepts(_quick_validator(name), document)


def schema_violations(frozen: Any, name: str) -> list[Violation]:
    """Explain where a frozen document departs from schemas/NAME.json."""
    return explain(_validator(name).iter_errors(frozen))


def check_schema(document: Any, name: str, source: str = "") -> None:
    """Raise an InputError with every departure from schemas/NAME.json.

    `source`, such as a file's name, is put before each place.
    """
    if conforms(document, name):
        return
    frozen, violations = freeze(document)
    with within(source):
        refuse(one.within(frozen) for one in violations + schema_violations(frozen, name))
