"""JSON Patch (RFC 6902): applying one, and finding the one between two documents.

Applying copies only along the patched paths. The jsonpatch library copies the whole document, and
quotes it in its errors, masked counts too. Its difference takes 1 and 1.0 for equal, which changes
the digest, and turns one changed number in a sample into a copy of the whole sample.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from bernhf.errors import InputError, Problem, suggest
from bernhf.keywords import public
from bernhf.results import to_jsonable
from bernhf.spec.frozen import freeze, thaw
from bernhf.spec.locations import Steps, describe, quoted
from bernhf.spec.size_limits import MAX_COPIED_BYTES

Operation = dict[str, Any]

_NEEDS = {
    "add": "value",
    "remove": "path",
    "replace": "value",
    "move": "from",
    "copy": "from",
    "test": "value",
}
_INDEX = re.compile("0|[1-9][0-9]{0,17}")
_WRONG_BASE = "Check that the patch was made for this workspace."


class _Failure(Exception):
    """An operation cannot be done. The arguments are the cause and the remedy."""


def apply_patches(document: Any, patches: Iterable[tuple[str, Any]]) -> Any:
    """Return the patched document, unvalidated. Each patch comes with its name for messages."""
    draft = _Draft(document)
    for name, patch in patches:
        for i, operation in enumerate(_operations(name, patch)):
            try:
                draft.apply(operation)
            except _Failure as failure:
                place = f"{name}, operation {i}{_caption(operation)}"
                raise InputError(Problem(place, *failure.args)) from None
    return draft.root[""]


def _operations(name: str, patch: Any) -> Iterable[Any]:
    if isinstance(patch, Mapping) and "patches" in patch:
        cause = "is a patchset, not a single patch"
        raise InputError(Problem(name, cause, "Choose one of its patches by name."))
    if isinstance(patch, Mapping | str | bytes) or not isinstance(patch, Iterable):
        remedy = 'Write it as [{"op": "add", "path": "/...", "value": ...}].'
        raise InputError(Problem(name, "a JSON Patch must be a list of operations", remedy))
    return patch


def _caption(operation: Any) -> str:
    words = [operation.get(key) for key in ("op", "path")] if isinstance(operation, Mapping) else []
    text = " ".join(word[:200] for word in words if isinstance(word, str))
    return f" ({text})" if text else ""


def _tokens(operation: Mapping[str, Any], key: str) -> list[str]:
    """Split a JSON Pointer. The first token, always empty, stands for the whole document."""
    pointer = operation.get(key)
    if not isinstance(pointer, str) or pointer[:1] not in ("", "/"):
        raise _Failure(f"{key!r} must be a JSON Pointer", "Write it like /channels/0/samples/1.")
    if re.search("~(?![01])", pointer):
        raise _Failure(f"{key!r} has a '~' that escapes nothing", "Write ~ as ~0, and / as ~1.")
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")]


def _equal(one: Any, other: Any) -> bool:
    """Compare as JSON does: 1 equals 1.0, but not true."""
    if one != other:
        return False
    if isinstance(one, Mapping):
        return all(_equal(value, other[key]) for key, value in one.items())
    if isinstance(one, list | tuple):
        return all(map(_equal, one, other))
    return isinstance(one, bool) == isinstance(other, bool)


class _Draft:
    """A document under edit. Only the containers in `_owned` are ours to change."""

    def __init__(self, document: Any) -> None:
        self.root = {"": document}
        self._owned: dict[int, Any] = {}
        self._copied = 0

    def apply(self, operation: Any) -> None:
        kind = operation.get("op") if isinstance(operation, Mapping) else None
        if not isinstance(kind, str) or kind not in _NEEDS:
            raise _Failure("has no known 'op'", suggest(str(kind)[:50], _NEEDS))
        if _NEEDS[kind] not in operation:
            raise _Failure(f"the key {_NEEDS[kind]!r} is missing", "Add it.")
        path = _tokens(operation, "path")
        if kind == "add":
            self._add(path, operation["value"])
        elif kind == "remove":
            self._remove(path)
        elif kind == "replace":
            parent, step = self._locate(path)
            parent[step] = operation["value"]
        elif kind == "move":
            self._move(_tokens(operation, "from"), path)
        elif kind == "copy":
            self._add(path, self._copy(_tokens(operation, "from")))
        elif not _equal(self._get(path), freeze(operation["value"])[0]):
            raise _Failure("the value there is not the one that is tested for", _WRONG_BASE)

    def _get(self, path: list[str]) -> Any:
        parent, step = self._locate(path)
        value, faults = freeze(parent[step])
        if not faults:
            parent[step] = value  # so that reading it again is free
        return value

    def _add(self, path: list[str], value: Any) -> None:
        parent, step = self._locate(path, new=True)
        if isinstance(parent, list):
            parent.insert(step, value)
        else:
            parent[step] = value

    def _remove(self, path: list[str]) -> Any:
        if len(path) == 1:
            raise _Failure("the whole workspace cannot be removed", "Give a longer path.")
        parent, step = self._locate(path)
        return parent.pop(step)

    def _move(self, source: list[str], path: list[str]) -> None:
        if len(path) > len(source) and path[: len(source)] == source:
            raise _Failure("a value cannot be moved into itself", "Use 'copy'.")
        self._add(path, self._remove(source))

    def _copy(self, source: list[str]) -> Any:
        value = self._get(source)
        self._copied += len(json.dumps(value))
        if self._copied > MAX_COPIED_BYTES:
            cause = f"the copies are over the limit of {MAX_COPIED_BYTES >> 20} MiB"
            raise _Failure(cause, "Use 'add' with the value written out.")
        return thaw(value)  # not left frozen, which would pass for validated

    def _locate(self, path: list[str], new: bool = False) -> tuple[Any, Any]:
        """Return the container that holds a place, made ours, and the key or index in it."""
        parent: Any = self.root
        steps: list[Any] = [""]
        for depth, token in enumerate(path[1:], start=2):
            parent = self._own(parent, steps[-1])
            steps.append(self._step(parent, token, steps, new and depth == len(path)))
        return parent, steps[-1]

    def _own(self, parent: Any, step: Any) -> Any:
        value = parent[step]
        if id(value) not in self._owned:
            value = value.tolist() if hasattr(value, "tolist") else value
            if isinstance(value, Mapping | list | tuple):
                value = dict(value) if isinstance(value, Mapping) else list(value)
                self._owned[id(value)] = value
        parent[step] = value
        return value

    def _step(self, node: Any, token: str, steps: list[Any], new: bool) -> str | int:
        if isinstance(node, dict):
            if new or token in node:
                return token
            cause, remedy = f"has no key {quoted(token)}", suggest(token[:50], map(str, node))
        elif isinstance(node, list):
            if new and token == "-":
                return len(node)
            if _INDEX.fullmatch(token) and int(token) < len(node) + new:
                return int(token)
            cause, remedy = f"has {len(node)} entries and no index {quoted(token)}", _WRONG_BASE
        else:
            cause, remedy = f"is a single value, with no part {quoted(token)}", _WRONG_BASE
        where: Steps = tuple(steps[1:])
        raise _Failure(f"{describe(self.root[''], where) or 'the workspace'} {cause}", remedy)


@public
def diff(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Operation]:
    """Return the JSON patch that turns one workspace into another, down to its digest.

    Channels, samples, modifiers and settings are matched by name, so that adding or removing one
    is one operation.

    Parameters
    ----------
    old, new
        The workspaces.

    Returns
    -------
    list of dict
        The operations, for `patch`.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.diff(workspace, workspace.with_poi(None))
    [{'op': 'replace', 'path': '/measurements/0/config/poi', 'value': ''}]
    """
    return list(_changes(old, new, ""))


def _changes(old: Any, new: Any, path: str) -> Iterator[Operation]:
    if old is new:
        return
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        yield from _object_changes(old, new, path)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        yield from _array_changes(old, new, path)
    elif repr(to_jsonable(old)) != repr(to_jsonable(new)):
        yield _setting("replace", path, new)


def _setting(op: str, path: str, value: Any) -> Operation:
    return {"op": op, "path": path, "value": to_jsonable(value)}


def _object_changes(
    old: Mapping[str, Any], new: Mapping[str, Any], path: str
) -> Iterator[Operation]:
    for key in {**old, **new}:
        inner = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in new:
            yield {"op": "remove", "path": inner}
        elif key not in old:
            yield _setting("add", inner, new[key])
        else:
            yield from _changes(old[key], new[key], inner)


def _array_changes(old: Sequence[Any], new: Sequence[Any], path: str) -> Iterator[Operation]:
    if all(isinstance(item, Mapping) and "name" in item for item in (*old, *new)):
        yield from _named_changes(old, new, path)
        return
    if len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        changes = [change for i, (a, b) in pairs for change in _changes(a, b, f"{path}/{i}")]
        if len(changes) <= max(1, len(old) // 8):
            yield from changes
            return
    yield _setting("replace", path, new)


def _named_changes(old: Sequence[Any], new: Sequence[Any], path: str) -> Iterator[Operation]:
    """Work from the front: all before position j is by then as it is in `new`."""
    before, after = ([(str(p["name"]), str(p.get("type"))) for p in side] for side in (old, new))
    for tag, i, i_end, j, j_end in SequenceMatcher(None, before, after, False).get_opcodes():
        if i_end - i != j_end - j:
            yield from ({"op": "remove", "path": f"{path}/{j}"} for _ in range(i, i_end))
            yield from (_setting("add", f"{path}/{k}", new[k]) for k in range(j, j_end))
            continue
        for k, (a, b) in enumerate(zip(old[i:i_end], new[j:j_end], strict=True), start=j):
            changes = list(_changes(a, b, f"{path}/{k}"))
            if tag != "equal":  # renamed, or another part altogether: take the shorter
                whole = [_setting("replace", f"{path}/{k}", b)]
                changes = min(changes, whole, key=lambda operations: len(repr(operations)))
            yield from changes
