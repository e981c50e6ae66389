"""`file:name`: a local file, and the part of it that is meant."""

import io
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bernhf.errors import suggest
from bernhf.files import note_input, read_bytes
from bernhf.spec.problems import input_error, quote

_BRACKETED = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\]|\((?:in )?([kMGT]?eV[^()]*)\))", re.I | re.S)


@dataclass(frozen=True)
class Location:
    """A file or folder that exists, and the name of a histogram or column in it, if given."""

    path: Path
    name: str = ""

    @property
    def suffix(self) -> str:
        """The kind of file. A folder can only be read as a set of Parquet files."""
        if os.path.isdir(self.path):
            return ".parquet"
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def text(self) -> str:
        """Return the file's text, with every line ended by a newline."""
        try:
            text = io.TextIOWrapper(io.BytesIO(read_bytes(self.path)), "utf-8-sig").read()
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise input_error(
                "the file is not UTF-8 text", "Save it as UTF-8.", f"line {line}"
            ) from None
        if "\0" in text:
            raise input_error("the file is not UTF-8 text", "Save it as UTF-8.")
        return text


def locate(source: str | Path, folder: Path) -> Location:
    """Split at the colon that leaves the name of a file, since either part may hold colons."""
    text = str(source)
    for cut in [len(text), *(m.start() for m in re.finditer(":", text[:4096]))]:
        path = Path("-") if text[:cut] == "-" else folder / os.path.expanduser(text[:cut])
        if text[:cut] == "-" or (cut and os.path.exists(path)):
            note_input(path)
            return Location(path, text[cut + 1 :].strip())
    raise input_error(
        "there is no such file", "Give FILE or FILE:NAME, for a file on this machine."
    )


def split_unit(label: str) -> tuple[str, str]:
    """Split `mass [GeV]` into a name and a unit."""
    match = _BRACKETED.fullmatch(label.strip()[:200])
    return (match[1], match[2] or match[3] or "") if match else (label.strip(), "")


def pick(name: str, labels: Sequence[str], noun: str) -> int:
    """Return the index of the label that a user means: by its text, or by its number from 1."""
    wanted = name.casefold()
    for matches in (
        [i for i, label in enumerate(labels) if label == name],
        [i for i, label in enumerate(labels) if label.casefold() == wanted],
        [i for i, label in enumerate(labels) if split_unit(label)[0].casefold() == wanted],
        [i for i in range(len(labels)) if str(i + 1) == name],
    ):
        if len(matches) == 1:
            return matches[0]
        if matches:
            remedy = f"Give its number, as in FILE:{matches[0] + 1}."
            raise input_error(f"more than one {noun} is called {quote(name)}", remedy)
    named = [label for label in labels if label]
    remedy = suggest(name, named) if named else f"Give its number, from 1 to {len(labels)}."
    raise input_error(f"there is no {noun} {quote(name)}", remedy)
