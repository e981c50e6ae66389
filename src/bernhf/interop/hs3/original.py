"""The workspace that an export carries, and the digest that ties it to the rest of the file.

A polynomial or a formula cannot be recovered from the functions that HS3 has for it. The digest
covers the whole file, so any edit to either part parts the two.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from bernhf.interop.roofit.components import Json
from bernhf.spec import Workspace


def _digest(document: Mapping[str, Any]) -> str:
    """Hash all but the digest. Layout, the order of keys, and 1 against 1.0 make no difference."""
    unsealed = {key: value for key, value in document["misc"]["bernhf"].items() if key != "sha256"}
    text = json.dumps({**document, "misc": {**document["misc"], "bernhf": unsealed}})
    plain = json.loads(text, parse_int=float, parse_float=lambda number: float(number) + 0.0)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def seal(document: Json) -> Json:
    """Add the digest to an export."""
    document["misc"]["bernhf"]["sha256"] = _digest(document)
    return document


def is_export(document: Mapping[str, Any]) -> bool:
    """Say whether a file began as one of our exports."""
    misc = document.get("misc")
    return isinstance(misc, dict) and isinstance(misc.get("bernhf"), dict)


def is_unchanged(export: Mapping[str, Any]) -> bool:
    """Say whether an export still says what it said when it was written."""
    ours = export["misc"]["bernhf"]
    return "workspace" in ours and ours.get("sha256") == _digest(export)


def with_first(workspace: Workspace, measurement: str | None) -> Workspace:
    """Return a workspace in which one measurement comes first, and so is the default."""
    chosen = workspace.measurement(measurement)
    others = [other for other in workspace["measurements"] if other is not chosen]
    return Workspace({**workspace, "measurements": [chosen, *others]}) if others else workspace
