"""A patchset for a blinded workspace, with no masked count in it and no digest of one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.spec import Workspace, digest
from bernhf.spec.editing.difference import diff
from bernhf.spec.patchsets import Patch, PatchSet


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


def _unblinding(point: Patch) -> InputError:
    remedy = "Keep the workspace's masks in the patch, or lift them in the workspace."
    return InputError(Problem(f"patch {point.name!r}", "would publish masked counts", remedy))


def _blinded_patches(patchset: PatchSet, workspace: Workspace) -> Iterator[Sequence[Any]]:
    blinded, masked = workspace.blinded(), _masked(workspace)
    for point in patchset:
        patched = patchset.apply(workspace, point.name, ignore_digest=True)
        if not (masked or _masked(patched)):
            yield point.operations
            continue
        kept = {observation["name"] for observation in patched["observations"]}
        changes = [operation for operation in point.operations if operation["op"] != "test"]
        unseen = blinded.patch(changes).blinded()
        lifted = any(channel in kept for channel, _ in masked - _masked(patched))
        if lifted or unseen != patched.blinded():
            raise _unblinding(point)
        yield diff(blinded, unseen)


def blinded_patchset(patchset: PatchSet, workspace: Workspace) -> dict[str, Any]:
    """Return the document that applies to `workspace.blinded()`. Every patch must be valid."""
    return reissued(patchset, workspace.blinded(), _blinded_patches(patchset, workspace))
