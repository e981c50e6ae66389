"""Check that a record still holds all that its format, and the bundle's other files, show it had.

Neither edited settings nor a superseded method can excuse such a gap.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bernhf.publishing import contents
from bernhf.publishing.readme import review_outcome
from bernhf.spec.geometry import Json

_ALWAYS = ("selection", "fit", "interval", "cls", "limit", "significance")
#: The step that each of these files comes with.
_STEP_OF = {
    contents.PATCHSET: "grid",
    "schemas/patchset.json": "grid",
    "schemas/review_plan.json": "review",
}
_SCHEMAS = [f"schemas/{name}.json" for name in ("workspace", "record", "patchset", "review_plan")]
#: What each step's result has in every format. A * stands for each entry that the replay has.
_ESSENTIAL = {
    "selection": ("ladder",),
    "fit": ("valid", "twice_nll", "parameters/*/value", "parameters/*/error"),
    "interval": ("parameters/*/value", "parameters/*/lower", "parameters/*/upper"),
    "cls": ("CLs_obs", "CLs_exp/*"),
    "approximate_cls": ("CLs_obs", "CLs_exp/*"),
    "limit": ("observed", "expected/*"),
    "significance": ("p0", "z"),
    "grid": ("results/*/CLs_obs", "results/*/CLs_exp"),
    "search": ("points/*/observed", "points/*/expected", "points/*/z", "best", "global"),
    "review": ("verdict", "criteria"),
}


def _files(folder: Path, readme: str, record: Json) -> Iterator[str]:
    known = (*contents.LIKELIHOOD_FILES, *_SCHEMAS, contents.SUBMISSION)
    for name in (name for name in known if name not in record["files"]):
        if os.path.lexists(folder / name):
            yield f"{name} is not in the record"
        elif f"| `{name}` |" in readme:
            yield f"{name} is not in the record, but the README lists it"
    if (contents.SUBMISSION in record["files"]) != record["settings"].get("hepdata", False):
        yield f"settings/hepdata does not say whether the record has {contents.SUBMISSION}"


def _steps(readme: str, record: Json) -> Iterator[str]:
    shown = dict.fromkeys(_ALWAYS, "every bundle has it")
    shown |= {step: f"there is a {n}" for n, step in _STEP_OF.items() if n in record["files"]}
    shown |= dict.fromkeys(re.findall(r"`results/(\w+)`", readme), "the README names it")
    for step, evidence in shown.items():
        if not any(step in record[outcome] for outcome in ("results", "omitted", "failed")):
            yield f"results/{step} has been removed: {evidence}"


def gaps(folder: Path, files: Json, record: Json) -> Iterator[str]:
    """Yield a sentence for each file, step or key that the record should have, and lacks."""
    readme = files.get(contents.README, "")
    yield from _files(folder, readme, record)
    yield from _steps(readme, record)
    if readme and f"in bundle format {record['format']}." not in readme:
        yield f"the record has the format {record['format']}, and the README another"
    if record["format"] > 1 and readme and review_outcome(record) not in readme:
        yield "the README and the record disagree on the review's outcome"


def _entries(part: Any) -> Mapping[Any, Any]:
    if isinstance(part, list | tuple):
        return dict(enumerate(part))
    return part if isinstance(part, Mapping) else {}


def _missing(path: Sequence[str], recorded: Any, replayed: Any, place: str) -> Iterator[str]:
    if not path or recorded is None:
        return
    old, new = _entries(recorded), _entries(replayed)
    for key in new if path[0] == "*" else path[:1]:
        if key in old:
            yield from _missing(path[1:], old[key], new.get(key), f"{place}/{key}")
        else:
            yield f"{place}/{key} has been removed"


def missing_entries(step: str, recorded: Any, replayed: Any) -> list[str]:
    """Return a sentence for each of a step's main results that its record lacks."""
    paths = (path.split("/") for path in _ESSENTIAL.get(step, ()))
    lines = (
        line for path in paths for line in _missing(path, recorded, replayed, f"results/{step}")
    )
    return list(dict.fromkeys(lines))
