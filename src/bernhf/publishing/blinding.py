"""A bundle's patchset and plan: they hold no masked count, and the plan names no file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.spec import Workspace, check_schema, digest
from bernhf.spec.geometry import masked_ranges
from bernhf.spec.json_patch import diff
from bernhf.spec.patchset import PatchSet
from bernhf.studies.plan import MODEL_LISTS, NOMINAL, STUDIES, Plan


def reissued(
    patchset: PatchSet, background: Mapping[str, Any], patches: Iterable[Sequence[Any]]
) -> dict[str, Any]:
    """Return a patchset's document for another workspace, with other operations for each point."""
    pairs = zip(patchset, patches, strict=True)
    return {
        "version": "1.0.0",
        "metadata": {**patchset.metadata, "digests": {"sha256": digest(background)}},
        "patches": [{"metadata": point.metadata, "patch": patch} for point, patch in pairs],
    }


def _masked(workspace: Workspace) -> dict[str, list[tuple[float, float]]]:
    """Return the masked ranges of each channel that has any. Bin i counts as (i, i)."""
    found = {
        c["name"]: masked_ranges(c) or [(i, i) for i, flag in enumerate(c["mask"]) if flag]
        for c in workspace["channels"]
        if "mask" in c
    }
    return {name: ranges for name, ranges in found.items() if ranges}


def _uncovers(old: list[tuple[float, float]], new: list[tuple[float, float]]) -> bool:
    changed = set(old) - set(new)
    return not all(any(start <= lo < hi <= end for start, end in new) for lo, hi in changed)


def _reaches_counts(operation: Mapping[str, Any]) -> bool:
    pointers = (operation[key] for key in ("path", "from") if key in operation)
    return any(pointer == "" or str(pointer).startswith("/observations") for pointer in pointers)


def blinded_patch(
    name: str, operations: Sequence[Any], workspace: Workspace, patched: Workspace
) -> Sequence[Any]:
    """Return a patch that does to the blinded workspace what `operations` did to the whole one."""
    masked, still_masked = _masked(workspace), _masked(patched)
    kept = {observation["name"] for observation in patched["observations"]}
    if not any(_uncovers(masked[name], still_masked.get(name, [])) for name in kept & set(masked)):
        if not (masked | still_masked and any(map(_reaches_counts, operations))):
            return operations
        blinded = workspace.blinded()
        unseen = blinded.patch([step for step in operations if step["op"] != "test"]).blinded()
        if unseen == patched.blinded():
            return diff(blinded, unseen)
    remedy = "Keep the workspace's masks in the patch, or lift them in the workspace."
    raise InputError(Problem(f"patch {name!r}", "would publish masked counts", remedy))


def blinded_patchset(patchset: PatchSet, workspace: Workspace) -> dict[str, Any]:
    """Return the document that applies to `workspace.blinded()`. Every patch must be valid."""
    apply = partial(patchset.apply, workspace, ignore_digest=True)
    patches = (blinded_patch(p.name, p.operations, workspace, apply(p.name)) for p in patchset)
    return reissued(patchset, workspace.blinded(), patches)


def _entries(plan: Mapping[str, Any]) -> Iterator[Any]:
    """Yield each model and each set of signals: the only entries that may be or name a file."""
    for section in (plan, *(plan.get(study, {}) for study in STUDIES)):
        for key in MODEL_LISTS:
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


def blinded_plan(plan: Plan, workspace: Workspace) -> dict[str, Any]:
    """Return a plan's JSON, with patches that apply to `workspace.blinded()`."""
    document = plan.to_dict()
    for entry in filter(None, _entries(document)):
        if "patch" in entry:
            name, patched = entry.get("name", "patched"), workspace.patch(entry["patch"])
            entry["patch"] = list(blinded_patch(name, entry["patch"], workspace, patched))
        elif "patchset" in entry:
            patchset = PatchSet(entry["patchset"], "signals")
            if not entry.get("ignore_digest"):
                patchset.verify(workspace)
            entry["patchset"] = blinded_patchset(patchset, workspace)
    return document
