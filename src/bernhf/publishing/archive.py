"""Several JSON documents as one .tar.gz, the form in which HEPData serves a likelihood to pyhf."""

import gzip
import io
import json
import tarfile
from collections.abc import Mapping
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.spec import json_bytes

ENDING = ".tar.gz"


def packed(documents: Mapping[str, Any]) -> bytes:
    """Return the archive. It holds no dates or owners, so equal documents give equal bytes."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, document in documents.items():
            member, text = tarfile.TarInfo(name), json_bytes(document)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return gzip.compress(content.getvalue(), mtime=0)


def unpacked(name: str, tar: bytes) -> dict[str, Any]:
    """Return the documents of an archive that has been decompressed. Nothing is written."""
    documents = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(tar), mode="r:") as archive:
            for member in archive:
                plain = member.isfile() and not member.issparse() and member.name not in documents
                if not plain or (stream := archive.extractfile(member)) is None:
                    raise ValueError(f"{member.name!r} is no regular file, or is there twice")
                documents[member.name] = json.load(stream)
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise InputError(Problem(name, f"is no archive of JSON files: {error}")) from None
    return documents
