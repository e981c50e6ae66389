"""The review's plan in a bundle: it holds no masked count, and names no file."""

from collections.abc import Iterator, Mapping
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.publishing.blinding import blinded_patch, blinded_patchset
from bernhf.spec import Workspace, check_schema
from bernhf.spec.patchset import PatchSet
from bernhf.studies.plan import NOMINAL, STUDIES, Plan


def _entries(plan: Mapping[str, Any]) -> Iterator[Any]:
    """Yield each model and each set of signals: the only entries that may be or name a file."""
    for section in (plan, *(plan.get(study, {}) for study in STUDIES)):
        for key in ("models", "truths", "alternatives"):
            yield from section.get(key) or ()
        if section.get("signals") != NOMINAL:
            yield section.get("signals")


def check_self_contained(plan: Mapping[str, Any]) -> None:
    """Refuse a recorded plan that would have the review read a file."""
    check_schema(plan, "review_plan", "the plan")
    for entry in _entries(plan):
        parts = map(entry.get, ("patch", "patchset")) if isinstance(entry, Mapping) else [entry]
        if any(isinstance(part, str) for part in parts):
            raise InputError(Problem("the plan", "names a file, and a bundle's plan may not"))


def blind_plan(plan: Plan, workspace: Workspace) -> None:
    """Make the patches of a plan that has been read apply to `workspace.blinded()`, in place."""
    entries = {id(entry): entry for entry in _entries(plan) if isinstance(entry, dict)}
    for entry in entries.values():  # studies share entries
        if "patch" in entry:
            name, patched = entry.get("name", "patched"), workspace.patch(entry["patch"])
            entry["patch"] = list(blinded_patch(name, entry["patch"], workspace, patched))
        elif "patchset" in entry:
            patchset = PatchSet(entry["patchset"], "signals")
            if not entry.get("ignore_digest"):
                patchset.verify(workspace)
            entry["patchset"] = blinded_patchset(patchset, workspace)
