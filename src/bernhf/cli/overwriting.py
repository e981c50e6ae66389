"""An output never replaces an input, unless both are workspaces."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any

from bernhf.errors import InputError, Problem

_OUTPUTS = {"output_file", "plot", "latex", "csv", "names", "save_plan", "save_workspace"}
_WORKSPACES = {"workspace", "left", "right"}
#: The commands whose `-o` is a workspace, by the names of their functions.
_EDITS = {"patch", "prune", "rename", "combine", "add_polynomial", "unblind", "apply"}


def _files(value: Any) -> Iterator[str]:
    """Yield the existing files that an option names, also as `file:part` or `name=file`."""
    for word in value if isinstance(value, list | tuple) else [value]:
        if isinstance(word, str | os.PathLike):
            text = os.fspath(word)
            forms = {text, text.partition("=")[2]}
            yield from filter(os.path.isfile, {*forms, *(f.rpartition(":")[0] for f in forms)})


def _check(command: str, given: Mapping[str, Any]) -> None:
    for option in _OUTPUTS & given.keys():
        if not isinstance(target := given[option], str | os.PathLike) or not os.path.isfile(target):
            continue
        same_kind = {"save_plan": {"plan"}, "save_workspace": _WORKSPACES}.get(option, set())
        if option == "output_file" and command in _EDITS:
            same_kind = _WORKSPACES
        for name in given.keys() - _OUTPUTS - same_kind:
            if any(os.path.samefile(target, source) for source in _files(given[name])):
                cause = "is an input of this command, and the output is of another kind"
                raise InputError(Problem(os.fspath(target), cause, "Name another file."))


def keeps_its_inputs(command: Callable[..., Any]) -> Callable[..., Any]:
    """Make a command refuse, before it does any work, to write over one of its inputs."""

    @wraps(command)
    def checked(**given: Any) -> Any:
        _check(command.__name__, given)
        return command(**given)

    return checked
