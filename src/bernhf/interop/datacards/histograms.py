"""The TH1s of a ROOT file.

uproot finds and decompresses each. A card may name ten thousand, and uproot takes a millisecond to
make an object of one, so their few arrays are taken straight from the bytes. ROOT starts each part
of an object with its length, which lets all others be skipped.
"""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, import_extra
from bernhf.files import note_input
from bernhf.spec.problems import input_error
from bernhf.spec.size_limits import MAX_BINS

_CONTENTS = {
    "TH1F": ">f4",
    "TH1D": ">f8",
    "TH1I": ">i4",
    "TH1L": ">i8",
    "TH1S": ">i2",
    "TH1C": "i1",
}
_HAS_LENGTH = 0x40000000
#: A part starts with its length and its version.
_PART_HEAD = 6
#: The size of a TObject, and the length from which a text's own takes more than one byte.
_OBJECT, _LONG_TEXT = 10, 255
#: Between the axes and the contour levels: two shorts for bars, and eight doubles of statistics.
_STATISTICS = 2 * 2 + 8 * 8
#: A histogram at the limit on bins, with its errors, its edges and room for labels.
_MOST_BYTES = 32 * MAX_BINS


class TH1:
    """One histogram, without its underflow and overflow. `place` names it in messages."""

    def __init__(self, raw: bytes, kind: str, place: str) -> None:
        self._raw, self.place = raw, place
        with self._reading():
            cells, _ = self._array(self._after(_PART_HEAD), _CONTENTS[kind])
            self.counts = self._finite(cells[1:-1])
            if not 0 < len(self.counts) <= MAX_BINS:
                raise ValueError

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (ValueError, struct.error):
            raise input_error("the histogram is damaged", "Write it again.", self.place) from None

    def _finite(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise input_error("a bin or its error is not a finite number", place=self.place)
        return values

    def _after(self, start: int, parts: int = 1) -> int:
        """Return where some consecutive parts end."""
        for _ in range(parts):
            (length,) = struct.unpack_from(">I", self._raw, start)
            if not length & _HAS_LENGTH:
                raise ValueError
            start += 4 + (length & ~_HAS_LENGTH)
        return start

    def _array(self, start: int, kind: str = ">f8") -> tuple[Floats, int]:
        """Return an array that starts with its size, and where it ends."""
        (size,) = struct.unpack_from(">I", self._raw, start)
        values = np.frombuffer(self._raw, kind, size, start + 4)
        return values.astype(float), start + 4 + values.nbytes

    @cached_property
    def _x_axis(self) -> int:
        """It follows the name, the styles of lines, areas and markers, and the number of cells."""
        return self._after(2 * _PART_HEAD, parts=4) + 4

    @cached_property
    def edges(self) -> Floats:
        """The bin edges."""
        with self._reading():
            start = self._after(self._x_axis + _PART_HEAD, parts=2)  # its name, and its style
            bins, lo, hi = struct.unpack_from(">idd", self._raw, start)
            edges, _ = self._array(start + 20)
            if bins != len(self.counts) or len(edges) not in (0, bins + 1):
                raise ValueError
            return edges if len(edges) else np.linspace(lo, hi, bins + 1)

    @cached_property
    def axis_title(self) -> str:
        """The title of the x axis. It follows the axis's name, and each starts with its length."""
        with self._reading():
            start = self._x_axis + 2 * _PART_HEAD + _OBJECT
            start += 1 + struct.unpack_from("B", self._raw, start)[0]
            (length,) = struct.unpack_from("B", self._raw, start)
            title = self._raw[start + 1 : start + 1 + length].decode(errors="replace")
            return title if length < _LONG_TEXT else ""

    @cached_property
    def errors(self) -> Floats:
        """The error of each bin, as ROOT's GetBinError gives it."""
        with self._reading():
            _, start = self._array(self._after(self._x_axis, parts=3) + _STATISTICS)
            squares, _ = self._array(start)
            if len(squares) not in (0, len(self.counts) + 2):
                raise ValueError
            return np.sqrt(np.abs(self._finite(squares[1:-1]) if len(squares) else self.counts))


class _Folder:
    """One of uproot's directories, with the cycles of each name in the order of the file."""

    def __init__(self, directory: Any) -> None:
        self.directory = directory
        self.stored = dict.fromkeys(directory.iterkeys(recursive=False, cycle=True))
        self.cycles: dict[str, list[int]] = {}
        for name, _, cycle in (stored.rpartition(";") for stored in self.stored):
            self.cycles.setdefault(name, []).append(int(cycle))


class HistogramFile:
    """A ROOT file that stays open for as long as `closing` does."""

    def __init__(self, path: Path, closing: ExitStack) -> None:
        self._path, uproot = path, import_extra("uproot", "root")
        #: The histograms that were read, though the file has a later cycle of them.
        self.outdated: list[str] = []
        note_input(path)
        with self._reading():
            stream = closing.enter_context(path.open("rb"))
            # Handing each small read to a thread takes longer than the read.
            self._top = closing.enter_context(uproot.open(stream, use_threads=False))
            self._folders: dict[str, _Folder | None] = {"": _Folder(self._top)}

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # a damaged file fails in uproot or any of its decompressors
            cause = f"cannot be read as a ROOT file ({type(error).__name__})"
            raise InputError(Problem(str(self._path), cause, "Copy it again.")) from None

    def _folder(self, path: str) -> _Folder | None:
        if path not in self._folders:
            key = self._key(path)
            is_folder = key is not None and key.fClassName.startswith("TDirectory")
            self._folders[path] = _Folder(key.get()) if is_folder else None
        return self._folders[path]

    def _key(self, name: str) -> Any:
        """Of several cycles ROOT takes the first in the file. uproot writes the oldest there."""
        path, _, leaf = name.rpartition("/")
        if (folder := self._folder(path)) is None or leaf not in folder.cycles:
            return folder.directory.key(leaf) if folder and leaf in folder.stored else None
        if (cycles := folder.cycles[leaf])[0] != max(cycles):
            self.outdated.append(name)
        return folder.directory.key(f"{leaf};{cycles[0]}")

    def get(self, name: str) -> TH1 | None:
        """Return a histogram, or None if the file has nothing of that name."""
        place = f"{self._path}:{name}"
        with self._reading():
            if (key := self._key(name.strip("/"))) is None:
                return None
            if key.fClassName not in _CONTENTS:
                remedy = "Combine takes a TH1, or WORKSPACE:OBJECT."
                raise input_error(f"this is a {key.fClassName}", remedy, place)
            if key.data_uncompressed_bytes > _MOST_BYTES:
                raise input_error(f"it has over {MAX_BINS:,} bins, which is the limit", place=place)
            chunk, _ = key.get_uncompressed_chunk_cursor()
            return TH1(bytes(chunk.raw_data), key.fClassName, place)

    def names(self) -> list[str]:
        """Return what the file holds, to suggest for a wrong name."""
        with self._reading():
            return self._top.keys(cycle=False)
