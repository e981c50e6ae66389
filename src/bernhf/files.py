"""Reading and writing bytes: gzip, `-` for the standard streams, and atomic replacement."""

import errno
import gzip
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

from bernhf.errors import InputError, Problem

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 512 * 2**20
_CHUNK = 2**20


def source_name(path: FilePath) -> str:
    """Name an input file for a message."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def read_bytes(path: FilePath) -> bytes:
    """Return what a file holds, decompressed if it is gzipped. `-` is standard input."""
    name = source_name(path)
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
