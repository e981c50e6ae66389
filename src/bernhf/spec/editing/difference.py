"""The difference of two documents as an RFC 6902 patch.

jsonpatch's own takes 1 and 1.0 for equal, which changes the digest, and aligns lists by value,
which turns one changed number in a sample into a copy of the whole sample.
"""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from bernhf.results import plain

Operation = dict[str, Any]


def diff(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Operation]:
    """Return the JSON patch that turns one workspace into another, down to its digest.

    Channels, samples, modifiers and settings are matched by name, so that adding or removing one
    is one operation.
    """
    return list(_changes(old, new, ""))


def _changes(old: Any, new: Any, path: str) -> Iterator[Operation]:
    if old is new:
        return
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        yield from _object_changes(old, new, path)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        yield from _array_changes(old, new, path)
    elif repr(plain(old)) != repr(plain(new)):
        yield _setting("replace", path, new)


def _setting(op: str, path: str, value: Any) -> Operation:
    return {"op": op, "path": path, "value": plain(value)}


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
