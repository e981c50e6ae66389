"""Which options of a command name its outputs. `bernhf.files.guarding` keeps its inputs safe."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any

from bernhf.files import Output, guarding

_WORKSPACES = ("workspace", "left", "right")
#: Each option that names an output, with the options whose file it may replace: those of its kind.
_OUTPUTS = {
    "output_file": (),
    "plot": (),
    "latex": (),
    "csv": (),
    "names": (),
    "save_plan": ("plan",),
    "save_workspace": _WORKSPACES,
}
#: The commands whose `-o` is a workspace, by the names of their functions.
_EDITS = {"patch", "prune", "rename", "combine", "add_polynomial", "unblind", "apply"}


def _outputs(command: str, given: Mapping[str, Any]) -> Iterator[Output]:
    for option, same_kind in _OUTPUTS.items():
        if isinstance(path := given.get(option), str | os.PathLike):
            if option == "output_file" and command in _EDITS:
                same_kind = _WORKSPACES
            yield Output(path, [os.fspath(given[name]) for name in same_kind if given.get(name)])


def keeps_its_inputs(command: Callable[..., Any]) -> Callable[..., Any]:
    """Make a command check its outputs before it does any work."""

    @wraps(command)
    def guarded(**given: Any) -> Any:
        with guarding(list(_outputs(command.__name__, given))):
            return command(**given)

    return guarded
