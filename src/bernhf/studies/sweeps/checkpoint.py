"""The finished points of a run, kept beside its output file until that has been written."""

import hashlib
import io
import json
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.files import FilePath, read_bytes
from bernhf.results import to_jsonable

Outcome = dict[str, Any]


def fingerprint(*inputs: Any) -> str:
    """Hash some inputs by value. A pickle is many times as quick to write as their JSON."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, protocol=5)
    pickler.fast = True  # no memo, so it does not matter which equal parts are one object
    pickler.dump(inputs)
    return hashlib.sha256(stream.getbuffer()).hexdigest()


class Checkpoint:
    """A line of JSON for each point, under the fingerprint of all that its result depends on.

    Lines are only appended, so a kill can damage no more than the last one.
    """

    def __init__(self, output: FilePath) -> None:
        self._path = Path(f"{os.fspath(output)}.resume")
        self._append("")
        #: Set if the output is written but incomplete, so that a later run can finish it.
        self.still_needed = False
        self.points: dict[str, Outcome] = {}
        for line in read_bytes(self._path).splitlines():
            with suppress(ValueError, TypeError, KeyError):
                key, point = json.loads(line)
                self.points[key] = dict(point)

    def _append(self, text: str) -> None:
        try:
            with self._path.open("a", encoding="ascii") as stream:
                stream.write(text)
        except OSError as error:
            cause = f"cannot be written: {error.strerror}"
            raise InputError(Problem(str(self._path), cause)) from error

    def add(self, key: str, point: Outcome) -> None:
        """Keep a point. Its line starts afresh, in case the last was cut short."""
        self._append("\n" + json.dumps([key, to_jsonable(point)]))

    def close(self, finished: bool) -> None:
        """Remove the file, unless the run is unfinished and there are points to keep."""
        if finished or (self._path.exists() and not self._path.stat().st_size):
            self._path.unlink(missing_ok=True)


@contextmanager
def open_checkpoint(output: FilePath | None) -> Iterator[Checkpoint | None]:
    """Keep the checkpoint of an output file while that is being made.

    Standard output, a device or a pipe has none.
    """
    if output is not None and Path(output).is_dir():
        raise InputError(Problem(os.fspath(output), "is a folder", "Name a file."))
    if (
        output is None
        or os.fspath(output) == "-"
        or (Path(output).exists() and not Path(output).is_file())
    ):
        yield None
        return
    checkpoint, finished = Checkpoint(output), False
    try:
        yield checkpoint
        finished = not checkpoint.still_needed
    finally:
        checkpoint.close(finished)
