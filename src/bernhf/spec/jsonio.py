"""JSON files in and out, and pyhf's digest."""

import gzip
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from bernhf.errors import InputError, Problem, suggest
from bernhf.files import FilePath, read_bytes, source_name, write_atomic
from bernhf.keywords import public
from bernhf.spec.frozen import strict_json
from bernhf.spec.locations import Steps, describe, quoted, refuse
from bernhf.spec.size_limits import MAX_CONTAINERS, MAX_NESTING, MAX_VALUES

_LINE_WIDTH = 100
_SYNTAX = (
    "The file must hold JSON alone, which has plain double quotes, null, true and false,"
    " and no comments or trailing commas."
)
_compact = json.JSONEncoder(ensure_ascii=False).encode


class _Ambiguous(dict[str, Any]):
    """An object that was read with some keys repeated."""

    repeated: list[str]


def read_json(path: FilePath) -> Any:
    """Return the JSON in a file, plain or gzipped, with no check against a schema."""
    name, content = source_name(path), read_bytes(path)
    _check_size(content, name)
    ambiguous = False

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal ambiguous
        made = dict(pairs)
        if len(made) < len(pairs):
            ambiguous, made = True, _Ambiguous(made)
            made.repeated = [k for k, n in Counter(key for key, _ in pairs).items() if n > 1]
        return made

    try:
        document = json.loads(content, object_pairs_hook=make_object)
        if ambiguous:
            refuse(_repeated_keys(document, document, (), name))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(_unreadable(error, name)) from None
    return document


def _check_size(content: bytes, name: str) -> None:
    """Bound the memory that parsing may take, which a file's size alone does not."""
    if len(content) <= MAX_CONTAINERS:
        return
    if content.count(b"[") + content.count(b"{") > MAX_CONTAINERS:
        cause = f"is over the limit of {MAX_CONTAINERS:,} lists and objects"
        raise InputError(Problem(name, cause, "Split it."))
    if content.count(b",") > MAX_VALUES:
        raise InputError(Problem(name, f"is over the limit of {MAX_VALUES:,} values", "Split it."))


def _unreadable(error: Exception, name: str) -> Problem:
    """Explain why parsing failed, without quoting the file: it may hold masked counts."""
    if isinstance(error, RecursionError):
        return Problem(name, f"is nested more than {MAX_NESTING} levels deep", "Flatten it.")
    if isinstance(error, UnicodeDecodeError):
        line = error.object.count(b"\n", 0, error.start) + 1
        return Problem(f"{name}, line {line}", "is not UTF-8 text", "Save it as JSON in UTF-8.")
    if not isinstance(error, json.JSONDecodeError):
        return Problem(name, "holds an integer of thousands of digits", "Give a finite number.")
    if not error.doc.strip():
        return Problem(name, "is empty", "Check the command that wrote it.")
    if name.endswith(".txt") and not error.pos:
        remedy = "If it is a datacard, make a workspace of it with `bernhf convert --to bernhf`."
    elif error.doc[error.pos :].strip():
        remedy = _SYNTAX
    else:
        remedy = "The file ends too early: it may have been cut short."
    place = f"{name}, line {error.lineno}, column {error.colno}"
    return Problem(place, f"not valid JSON ({error.msg.removesuffix(' at')})", remedy)


def _repeated_keys(document: Any, node: Any, steps: Steps, name: str) -> Iterator[Problem]:
    if isinstance(node, _Ambiguous):
        place = f"{name}, {describe(document, steps) or 'top level'}"
        for key in node.repeated:
            yield Problem(place, f"the key {quoted(key)} is given more than once", "Keep one.")
    for step, child in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(child, dict | list):
            yield from _repeated_keys(document, child, (*steps, step), name)


def json_bytes(document: Any) -> bytes:
    """Return strict JSON in UTF-8, with numbers as read and each list of them on one line."""
    return (_layout(strict_json(document), "") + "\n").encode()


def _layout(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict):
        start, end = "{}"
        parts = [f"{_compact(key)}: {_layout(item, inner)}" for key, item in value.items()]
    elif isinstance(value, list) and any(issubclass(t, dict | list) for t in {*map(type, value)}):
        start, end = "[]"
        parts = [_layout(item, inner) for item in value]
    else:
        return _compact(value)
    if len(indent) + sum(len(part) + 2 for part in parts) <= _LINE_WIDTH:
        return start + ", ".join(parts) + end
    return f"{start}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{end}"


@public
def save(document: Any, path: FilePath) -> None:
    """Write a workspace, or any JSON, atomically. The same document gives the same bytes.

    Parameters
    ----------
    document
        What to write.
    path
        A name that ends in `.gz` is gzipped, and `-` is standard output.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.save(workspace, "copy.json.gz")
    >>> bernhf.load("copy.json.gz") == workspace
    True
    """
    content = json_bytes(document)
    if os.fspath(path).lower().endswith(".gz"):
        content = gzip.compress(content, compresslevel=6, mtime=0)
        content = content[:9] + b"\xff" + content[10:]  # the header's operating system: unknown
    write_atomic(path, content)


@public
def digest(document: Any, algorithm: str = "sha256") -> str:
    """Return pyhf's digest: the hash of the JSON with sorted keys, in which 1 and 1.0 differ.

    Parameters
    ----------
    document
        A workspace, or any JSON.
    algorithm
        The name of a hash in `hashlib`.

    Returns
    -------
    str
        The digest, in hexadecimal.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> len(bernhf.digest(workspace))
    64
    """
    known = sorted(name for name in hashlib.algorithms_guaranteed if "shake" not in name)
    if algorithm not in known:
        cause = f"there is no digest algorithm {quoted(algorithm)}"
        raise InputError(Problem("", cause, suggest(algorithm, known)))
    text = json.dumps(strict_json(document), sort_keys=True, ensure_ascii=False)
    return hashlib.new(algorithm, text.encode()).hexdigest()
