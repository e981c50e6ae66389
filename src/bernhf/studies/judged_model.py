"""The mark by which a saved workspace names its own model as the one to judge and to report."""

from typing import Any

from bernhf.spec import Workspace
from bernhf.spec.frozen import thaw
from bernhf.studies.backgrounds.model_variants import stated_orders
from bernhf.studies.plan import Reviewed

_MARK = "reviewed_orders"


def _orders(workspace: Workspace) -> dict[str, Any]:
    return stated_orders(workspace, workspace.polynomials)


def marked(workspace: Workspace) -> Workspace:
    """Return a workspace whose metadata name its orders."""
    return workspace.with_metadata({_MARK: _orders(workspace)})


def is_marked(workspace: Workspace) -> bool:
    """Say whether a workspace names its model. The mark lapses if an order changes."""
    return bool(thaw(workspace.get("metadata", {}).get(_MARK)) == _orders(workspace))


def to_judge(reviewed: Reviewed, workspace: Workspace) -> Reviewed:
    """Return what a plan's `reviewed` stands for in a workspace: never "auto"."""
    if reviewed != "auto":
        return reviewed
    return "stated" if is_marked(workspace) else "selected"
