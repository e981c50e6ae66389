"""The review plan: checked against its schema, with defaults filled in and files read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bernhf.files import FilePath, source_name
from bernhf.spec import check_schema, read_json, schema_path
from bernhf.spec.frozen import freeze, thaw
from bernhf.spec.locations import refuse
from bernhf.spec.patchset import PatchSet

Plan = dict[str, Any]

STUDIES = ("envelope", "spurious", "bias", "coverage", "absorption")
TOY_STUDIES = ("bias", "coverage")
NOMINAL = "nominal"


def read_plan(source: Mapping[str, Any] | FilePath | None) -> Plan:
    """Return a plan that has every key. Files that a plan's file names are found beside it."""
    name, folder, given = "plan", Path(), source or {}
    if isinstance(source, str | os.PathLike):
        name, folder, given = source_name(source), Path(source).parent, read_json(source)
    frozen, faults = freeze(_as_json(given))
    refuse(fault.within(frozen) for fault in faults)
    check_schema(document := thaw(frozen), "review_plan", name)
    plan = _filled(document, read_json(schema_path("review_plan")))
    for section in (plan, *(plan[study] for study in STUDIES)):
        for key in {"models", "truths", "alternatives"} & section.keys():
            section[key] = section[key] and [_model(entry, folder) for entry in section[key]]
        if section.get("signals") not in (None, NOMINAL):
            section["signals"] = _signals(section["signals"], folder)
    for study in STUDIES:
        shared = {"truths", "signals"} & plan[study].keys()
        if study in TOY_STUDIES:
            shared.add("toys")
        plan[study].update({key: plan[key] for key in shared if plan[study][key] is None})
    return {**plan, "truths": None, "signals": None}  # the sections have them now


def for_saving(plan: Plan) -> Plan:
    """Return a plan in which no section repeats the number of toys, so that one edit changes it."""
    same = (study for study in TOY_STUDIES if plan[study]["toys"] == plan["toys"])
    return {**plan, **{study: {**plan[study], "toys": None} for study in same}}


def _as_json(value: Any) -> Any:
    """Spell the Python objects that may stand in a plan as a file would."""
    if isinstance(value, PatchSet):
        return value.to_dict()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {
            key: _as_json({"patchset": v} if key == "signals" and isinstance(v, PatchSet) else v)
            for key, v in value.items()
        }
    return list(map(_as_json, value)) if isinstance(value, list | tuple | range) else value


def _filled(given: Plan, schema: Plan) -> Plan:
    out: Plan = {}
    for key, rule in schema["properties"].items():
        if "properties" in rule:
            out[key] = _filled(given.get(key, {}), rule)
            continue
        out[key] = given.get(key, rule["default"])
        if isinstance(out[key], float) and "integer" in rule.get("type", ""):
            out[key] = int(out[key])  # 1e4 is an integer to the schema
    return out


def _model(entry: Any, folder: Path) -> Plan:
    if not isinstance(entry, dict):
        entry = {"patch" if isinstance(entry, str) else "order": entry}
    if isinstance(file := entry.get("patch"), str):
        name = Path(file).name.removesuffix(".gz").removesuffix(".json")
        return {"name": name, **entry, "patch": read_json(folder / file)}
    return entry


def _signals(entry: Any, folder: Path) -> Plan:
    if isinstance(entry, str):
        entry = {"patchset": entry}
    if isinstance(entry.get("patchset"), str):
        return {**entry, "patchset": read_json(folder / entry["patchset"])}
    return entry
