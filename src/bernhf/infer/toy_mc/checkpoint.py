"""The finished parts of a job, kept beside its output file until that has been written.

Inside `resuming`, every run of toys keeps its finished batches, and a sweep its finished points.
The same job, started again, takes them from the file and computes only the rest.
"""

import base64
import hashlib
import io
import json
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from bernhf import __version__
from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.parallel import Workers, inside_a_task
from bernhf.results import to_jsonable

#: One finished part, as plain JSON.
Outcome = dict[str, Any]


def fingerprint(*inputs: Any) -> str:
    """Hash some inputs by value. A pickle is many times as quick to write as their JSON."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, protocol=5)
    pickler.fast = True  # no memo, so it does not matter which equal parts are one object
    pickler.dump(inputs)
    return hashlib.sha256(stream.getbuffer()).hexdigest()


class Checkpoint:
    """A line of JSON for each finished part, under the fingerprint of all that it depends on.

    Lines are only appended, so a kill can damage no more than the last one.
    """

    def __init__(self, output: FilePath, inputs: Sequence[Any]) -> None:
        self._path = Path(f"{os.fspath(output)}.resume")
        self._append("")
        self._job, self._runs = fingerprint(__version__, *inputs), count()
        #: Set if the output is written but incomplete, so that a later run can finish it.
        self.still_needed = False
        #: What an earlier run has left, by key, and how many of its toys this one has used.
        self.parts: dict[str, Outcome] = {}
        self.resumed_toys = 0
        with self._path.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError, KeyError, RecursionError):
                    key, part = json.loads(line)
                    self.parts[key] = dict(part)

    def _append(self, text: str) -> None:
        try:
            with self._path.open("a", encoding="ascii") as stream:
                stream.write(text)
        except OSError as error:
            cause = f"cannot be written: {error.strerror}"
            raise InputError(Problem(str(self._path), cause)) from error

    def add(self, key: str, part: Outcome) -> None:
        """Keep a part. Its line starts afresh, in case the last was cut short."""
        self._append("\n" + json.dumps([key, to_jsonable(part)]))

    def next_run(self, identity: Any) -> str:
        """Return the key of the job's next run of toys. A job always has the same runs."""
        return fingerprint(self._job, next(self._runs), identity)

    def close(self, finished: bool) -> None:
        """Remove the file, unless the job is unfinished and there are parts to keep."""
        if finished or (self._path.exists() and not self._path.stat().st_size):
            self._path.unlink(missing_ok=True)


_CHECKPOINT: ContextVar[Checkpoint | None] = ContextVar("checkpoint", default=None)


@contextmanager
def resuming(output: FilePath | None, *inputs: Any) -> Iterator[Checkpoint | None]:
    """Keep the checkpoint of an output file while that is being made. Write the file inside.

    The `inputs` are all that the job's toys depend on: its name, its workspace, its `Settings` and
    its other options. Standard output, a device or a pipe has no checkpoint.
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
    checkpoint, finished = Checkpoint(output, inputs), False
    outer = _CHECKPOINT.set(checkpoint)
    try:
        yield checkpoint
        finished = not checkpoint.still_needed
    finally:
        _CHECKPOINT.reset(outer)
        checkpoint.close(finished)


def kept_tasks(
    workers: Workers, function: Callable[[Any], dict[str, Any]], tasks: Sequence[Any], identity: Any
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Like `Workers.run`, for tasks that give named arrays. A checkpoint keeps and returns them."""
    checkpoint = None if inside_a_task() else _CHECKPOINT.get()
    if checkpoint is None:
        yield from workers.run(function, tasks)
        return
    run, waiting = checkpoint.next_run(identity), []
    for index in range(len(tasks)):
        if columns := _decoded(checkpoint.parts.pop(f"{run}:{index}", {})):
            checkpoint.resumed_toys += len(next(iter(columns.values())))
            yield index, columns
        else:
            waiting.append(index)
    for place, columns in workers.run(function, [tasks[index] for index in waiting]):
        checkpoint.add(f"{run}:{waiting[place]}", _encoded(columns))
        yield waiting[place], columns


def _encoded(columns: dict[str, Any]) -> Outcome:
    """Write numbers as their bytes, which keeps every digit and NaN, and names as a list."""
    return {
        name: rows.tolist()
        if rows.dtype == object
        else {
            "type": rows.dtype.str,
            "shape": rows.shape,
            "bytes": base64.b64encode(rows.tobytes()).decode(),
        }
        for name, rows in columns.items()
    }


def _decoded(part: Outcome) -> dict[str, Any]:
    """Return the arrays of a part, or none if it is damaged."""
    try:
        return {
            name: np.array(rows, dtype=object)
            if isinstance(rows, list)
            else np.frombuffer(base64.b64decode(rows["bytes"]), rows["type"]).reshape(rows["shape"])
            for name, rows in part.items()
        }
    except (ValueError, TypeError, KeyError):
        return {}
