"""The functions behind the verbs that edit. Each takes any mapping that is a valid workspace."""

from typing import Any

from bernhf.spec.editing.base import Part
from bernhf.spec.editing.combining import combined
from bernhf.spec.workspace import Workspace


def patch(workspace: Part, *patches: Any) -> Workspace:
    """Apply RFC 6902 patches in turn."""
    return Workspace(workspace).patch(*patches)


def prune(workspace: Part, *args: Any, **options: Any) -> Workspace:
    """Remove parts by name: see `Workspace.prune`."""
    return Workspace(workspace).prune(*args, **options)


def rename(workspace: Part, *args: Any, **options: Any) -> Workspace:
    """Rename parts: see `Workspace.rename`."""
    return Workspace(workspace).rename(*args, **options)


def add_polynomial(workspace: Part, *args: Any, **options: Any) -> Workspace:
    """Multiply samples by a polynomial: see `Workspace.add_polynomial`."""
    return Workspace(workspace).add_polynomial(*args, **options)


def combine(left: Part, right: Part, join: str = "none", merge_channels: bool = False) -> Workspace:
    """Join two workspaces. Parameters of one name become one parameter.

    `join` says what happens to a channel, observation or measurement that both have: "none"
    refuses it; "outer" refuses it unless the two agree, and merges measurements; "left outer" and
    "right outer" keep that side's, and warn of what they drop. With `merge_channels`, channels of
    one name pool their samples, under the same rule.
    """
    return Workspace(combined(Workspace(left), Workspace(right), join, merge_channels))
