"""A patchset for a blinded workspace, with no masked count in it and no digest of one."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.spec import Workspace, digest
from bernhf.spec.json_patch import diff
from bernhf.spec.patchset import PatchSet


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


def _masked(workspace: Workspace) -> set[tuple[str, int]]:
    channels = workspace["channels"]
    return {(c["name"], i) for c in channels for i, flag in enumerate(c.get("mask", ())) if flag}


def _reaches_counts(operation: Mapping[str, Any]) -> bool:
    pointers = (operation[key] for key in ("path", "from") if key in operation)
    return any(pointer == "" or str(pointer).startswith("/observations") for pointer in pointers)


def blinded_patch(
    name: str, operations: Sequence[Any], workspace: Workspace, patched: Workspace
) -> Sequence[Any]:
    """Return a patch that does to the blinded workspace what `operations` did to the whole one."""
    masked, still_masked = _masked(workspace), _masked(patched)
    kept = {observation["name"] for observation in patched["observations"]}
    if not any(channel in kept for channel, _ in masked - still_masked):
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
