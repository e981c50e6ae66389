"""Writing a bundle's folder whole or not at all, and reading nothing that lies outside one."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.files import read_bytes, write_atomic
from bernhf.publishing import archive
from bernhf.publishing.contents import RECORD
from bernhf.spec import json_bytes, read_json
from bernhf.spec.frozen import freeze
from bernhf.spec.locations import refuse


def _occupied(folder: Path, cause: str) -> InputError:
    return InputError(Problem(str(folder), cause, "Name a new folder: nothing is overwritten."))


def check_destination(folder: Path) -> None:
    """Refuse, before any work, what is neither a new or empty folder nor possibly this bundle."""
    if str(folder) == "-":
        raise _occupied(folder, "standard output cannot hold a folder")
    if not folder.exists():
        if not os.access(Path(os.path.realpath(folder)).parent, os.W_OK):
            raise InputError(Problem(str(folder), "its parent folder is missing or read-only"))
    elif not folder.is_dir():
        raise _occupied(folder, "is a file")
    elif not (folder / RECORD).is_file():
        if any(folder.iterdir()):
            raise _occupied(folder, "holds other files")
        if folder.samefile("."):
            raise _occupied(folder, "is the current folder, which cannot be replaced")


def encoded(name: str, content: Any) -> bytes:
    """Return the bytes of one of a bundle's files: the inverse of `read_member`."""
    if name.endswith(archive.ENDING):
        return archive.packed(content)
    return content.encode() if isinstance(content, str) else json_bytes(content)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make the folder appear with all its files. One that has them already is left as it is."""
    if (folder / RECORD).exists():
        paths = {folder / name: content for name, content in files.items()}
        if all(path.is_file() and path.read_bytes() == new for path, new in paths.items()):
            return
        raise _occupied(folder, "holds a different bundle")
    target = Path(os.path.realpath(folder))
    draft = target.with_name(f".bernhf-{os.urandom(6).hex()}.tmp")
    try:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomic(draft / name, content)
        if target.is_dir():
            shutil.copymode(target, draft)
            target.rmdir()  # which fails unless it is still empty
        draft.rename(target)
    except OSError as error:
        raise InputError(Problem(str(folder), f"cannot be written: {error.strerror}")) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_member(folder: Path, name: str) -> Any:
    """Return the JSON, the archived documents or the text of a regular file inside the folder."""
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(os.path.realpath(folder)):
        raise InputError(Problem(name, "leads outside the bundle", "Put the file itself there."))
    if not path.is_file():
        raise InputError(Problem(name, "is missing, or is not a regular file"))
    if name.endswith(archive.ENDING):
        return archive.unpacked(name, read_bytes(path))
    if not name.endswith(".json"):
        try:
            return read_bytes(path).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(Problem(name, f"is not UTF-8 text, at byte {error.start}")) from None
    document, faults = freeze(read_json(path))
    problems = (fault.within(document) for fault in faults)
    refuse(Problem(f"{name}, {p.place}", p.cause, p.remedy) for p in problems)
    return document
