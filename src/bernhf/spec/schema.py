"""Checks against the JSON schemas. `schema_errors` puts the failures into words."""

import json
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
def _validator(name: str) -> Any:
    return jsonschema_rs.validator_for(json.loads(schema_path(name).read_bytes()))


def conforms(document: Any, name: str) -> bool:
    """Say whether a document is plain JSON that follows schemas/NAME.json."""
    validator = _validator(name)
    try:
        return bool(validator.is_valid(document))
    except ValueError:  # it holds something that is not JSON
        return False


def schema_violations(frozen: Any, name: str) -> list[Violation]:
    """Explain where a frozen document departs from schemas/NAME.json."""
    return explain(frozen, json.loads(schema_path(name).read_bytes()), _validator(name))


def check_schema(document: Any, name: str, source: str = "") -> None:
    """Raise an InputError with every departure from schemas/NAME.json.

    `source`, such as a file's name, is put before each place.
    """
    if conforms(document, name):
        return
    frozen, violations = freeze(document)
    with within(source):
        refuse(found.within(frozen) for found in violations + schema_violations(frozen, name))
