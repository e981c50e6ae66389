"""Reading and writing bytes: gzip, `-` for the standard streams, and no file lost."""

import errno
import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from bernhf.errors import InputError, Problem

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 512 * 2**20
_CHUNK = 2**20


def source_name(path: FilePath) -> str:
    """Name an input file for a message."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


class Output(NamedTuple):
    """A file that a command will write, and the inputs of its own kind that it `may_replace`."""

    path: FilePath
    may_replace: Collection[str] = ()


_OUTPUTS: ContextVar[Sequence[Output]] = ContextVar("outputs", default=())


def _why_unwritable(path: FilePath) -> str | None:
    target = Path(os.path.realpath(path))
    if target.is_dir():
        return "it is a folder"
    if target.exists() and not os.access(target, os.W_OK):
        return "it is read-only"
    if os.path.exists(path) and not target.is_file():  # a device or a pipe
        return None
    if not target.parent.is_dir():
        return "its folder does not exist"
    return None if os.access(target.parent, os.W_OK) else "its folder is read-only"


def _are_one_file(first: FilePath, second: FilePath) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.isfile(first) and os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def guarding(outputs: Sequence[Output]) -> Iterator[None]:
    """Refuse outputs that cannot be written or share a name, and then any that is read as an input.

    Inputs are read before the work starts, so it does not matter how they were named: on the
    command line, or in a recipe, a plan or a datacard.
    """
    files = [output for output in outputs if os.fspath(output.path) != "-"]
    problems = [
        Problem(os.fspath(output.path), f"cannot be written: {why}")
        for output in files
        if (why := _why_unwritable(output.path))
    ]
    problems += [
        Problem(os.fspath(second.path), "is named for two outputs", "Give each a file of its own.")
        for first, second in combinations(outputs, 2)
        if _are_one_file(first.path, second.path)
    ]
    if problems:
        raise InputError(*problems)
    token = _OUTPUTS.set([output for output in files if os.path.isfile(output.path)])
    try:
        yield
    finally:
        _OUTPUTS.reset(token)


def _holds(path: FilePath, file: FilePath) -> bool:
    """Say whether an input is a certain file, or a folder that holds it."""
    with suppress(OSError, ValueError):
        if os.fspath(path) == "-":
            return os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(file))
        resolved = Path(os.path.realpath(file))
        return any(os.path.samefile(path, place) for place in (resolved, *resolved.parents))
    return False


def note_input(path: FilePath) -> None:
    """Refuse to read what the running command would write over. Every reader calls this."""
    for output in _OUTPUTS.get():
        if os.fspath(path) not in output.may_replace and _holds(path, output.path):
            cause = "is an input of this command, and the output is of another kind"
            raise InputError(Problem(os.fspath(output.path), cause, "Name another file."))


def read_bytes(path: FilePath) -> bytes:
    """Return what a file holds, decompressed if it is gzipped. `-` is standard input."""
    name = source_name(path)
    note_input(path)
    try:
        if os.fspath(path) == "-":
            content = _read_within_limit(sys.stdin.buffer, name)  # type: ignore[arg-type]
        else:
            with open(path, "rb") as stream:
                content = _read_within_limit(stream, name)
        if content.startswith(b"\x1f\x8b"):
            return _read_within_limit(gzip.GzipFile(fileobj=io.BytesIO(content)), name)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        cause = f"the gzip data are damaged ({error})"
        raise InputError(Problem(name, cause, "Copy or compress the file again.")) from None
    except OSError as error:
        raise InputError(Problem(name, f"cannot be read: {error.strerror}")) from error
    return content


def _read_within_limit(stream: io.BufferedIOBase, name: str) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        content.write(chunk)
        if content.tell() > MAX_FILE_BYTES:
            cause = f"is over the limit of {MAX_FILE_BYTES >> 20} MiB, uncompressed"
            raise InputError(Problem(name, cause, "Split it, or write it without indentation."))
    return content.getvalue()


def write_atomic(path: FilePath, content: bytes | Iterable[bytes]) -> None:
    """Write a file so that it is either as before or complete. `-` is standard output.

    A link is followed, a file that is replaced keeps its permissions, and a device or a pipe is
    written in place. Content that is too large to hold may come in pieces.
    """
    pieces = [content] if isinstance(content, bytes) else content
    if os.fspath(path) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            with target.open("wb") as stream:
                stream.writelines(pieces)
        else:
            _replace(Path(os.path.realpath(target)), pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(Problem(str(path), f"cannot be written: {error.strerror}")) from error


def _replace(target: Path, pieces: Iterable[bytes]) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    draft = target.with_name(f".bernhf-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            stream.writelines(pieces)
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
