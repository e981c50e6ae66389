"""HistFactory likelihoods with Bernstein-polynomial background corrections.

Every public name lives in this one namespace. Each is imported on first use, so that a command
pays only for what it runs.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# One line per module: the names that it gives to the flat namespace.
_EXPORTS = {
    "errors": "BernhfError InputError ResultError Problem",
    "spec": "Workspace load save digest",
    "spec.editing.operations": "patch prune rename combine add_polynomial",
    "spec.json_patch": "diff",
    "spec.patchset": "PatchSet load_patchset",
    "spec.inspection": "validate inspect",
    "model": "Model Data",
    "infer.mle": "fit FitResult",
    "infer.scans": "scan contour",
    "infer.hypotest": "cls",
    "infer.discovery": "significance",
    "infer.cramer_rao_bound": "cramer_rao",
    "infer.impacts": "ranking",
    "infer.postfit_yields": "yields",
    "infer.toy_study": "toys",
    "interop.minuit": "to_minuit",
    "studies.order_selection": "select_order",
    "studies.uncertainty": "interval limit",
    "studies.reviewing": "review envelope spurious bias coverage absorption",
    "building": "build",
    "reporting.builder": "report",
    "reporting.latex": "to_latex",
    "compiler": "Compilation compile_workspace",
    "interop.pyhf_export": "compile to_pyhf",
    "publishing.bundle": "publish",
    "publishing.verification": "verify",
    "interop.pyhf_optimizer": "Optimizer",
    "studies.signal_grid": "grid GridResult",
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("bernhf.plot")
    if name not in _HOME:
        raise AttributeError(f"module 'bernhf' has no attribute {name!r}")
    return getattr(import_module(f"bernhf.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "plot"]
