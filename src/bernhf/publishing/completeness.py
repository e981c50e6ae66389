"""Check that a record still holds all that its format, and the bundle's other files, show it had.

This needs no replay, so neither edited settings nor a corrected method can excuse a gap.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from bernhf.publishing import contents, format_1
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
    if record["format"] == 1:
        parts = {f"results/{step}": result for step, result in record["results"].items()}
        for place, part in (parts | {"settings": record["settings"]}).items():
            shape = format_1.SHAPES.get(place.removeprefix("results/"), {})
            yield from (f"{key} has been removed" for key in format_1.lacking(shape, part, place))
    elif readme and review_outcome(record) not in readme:
        yield "the README and the record disagree on the review's outcome"
