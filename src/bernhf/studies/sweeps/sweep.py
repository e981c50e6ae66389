"""Running one test at many points of a signal, here or on workers: what grids and searches share.

A point is a patch of the workspace, and its outcome is plain JSON, so that it can be kept in a
checkpoint. A point that fails has the one key "failure", and does not stop the others.
Under `TRANSIENT` an outcome may hold any object that saves later work, which is not kept.
"""

import csv
import io
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from bernhf import __version__
from bernhf.errors import BernhfError, InputError, ResultError
from bernhf.files import FilePath, write_atomic
from bernhf.infer.toy_mc.checkpoint import Checkpoint, Outcome, fingerprint
from bernhf.parallel import Workers, progress
from bernhf.results import Cell, Result, spreadsheet_text
from bernhf.spec import Workspace, save
from bernhf.spec.patchset import Patch, PatchSet, load_patchset

#: Takes a patched workspace to its outcome. It must be picklable.
Test = Callable[[Workspace], Outcome]
Patches = PatchSet | Mapping[str, Any] | FilePath

TRANSIENT = "transient"

#: The five expected values, as the columns of a table name them.
BAND_NAMES = ("minus2", "minus1", "median", "plus1", "plus2")


class SweepResult(Result):
    """A result with one row for each point."""

    def csv_rows(self) -> list[list[Cell]]:
        """Return a header and the rows."""
        raise NotImplementedError

    def to_csv(self, path: FilePath | None = None) -> str:
        """Return the rows as text, and write it to any path. No name can be taken for a formula."""
        text = io.StringIO()
        csv.writer(text).writerows(
            [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]
            for row in self.csv_rows()
        )
        if path is not None:
            write_atomic(path, text.getvalue().encode())
        return text.getvalue()

    def save(self, path: FilePath) -> None:
        """Write CSV if the name ends in `.csv`, and otherwise JSON."""
        if os.fspath(path).lower().endswith(".csv"):
            self.to_csv(path)
        else:
            save(self.to_dict(), path)


def once_each(sentences: Mapping[str, Sequence[str]]) -> list[str]:
    """Given each point's sentences, return each sentence once, after the points that have it."""
    holders: dict[str, list[str]] = {}
    for point, said in sentences.items():
        for sentence in said:
            holders.setdefault(sentence, []).append(point)
    return [
        f"{points[0]}: {sentence}" if len(points) == 1 else f"At {len(points)} points: {sentence}"
        for sentence, points in holders.items()
    ]


class Swept(NamedTuple):
    """The outcome of each point, in order, and how many of them a checkpoint had."""

    outcomes: list[Outcome]
    resumed: int


def as_patchset(patches: Patches) -> PatchSet:
    """Return a patchset, given one, its JSON or its file."""
    if isinstance(patches, str | os.PathLike):
        return load_patchset(patches)
    return patches if isinstance(patches, PatchSet) else PatchSet(patches)


def _evaluate(background: Workspace, test: Test, patch: Patch) -> Outcome | InputError:
    """Return an outcome, or the test's refusal: that may be about the options, not the point."""
    try:
        workspace = background.patch(patch.operations)
    except BernhfError as error:
        return {"failure": str(error)}
    try:
        return test(workspace)
    except InputError as error:
        return error
    except (ResultError, ArithmeticError, ValueError) as error:
        return {"failure": str(error) or repr(error)}


def sweep(
    background: Workspace,
    test: Test,
    patches: Sequence[Patch],
    workers: Workers,
    checkpoint: Checkpoint | None,
) -> Swept:
    """Test every point that the checkpoint does not have."""
    done: dict[int, Outcome] = {}
    if checkpoint:
        shared = fingerprint(__version__, dict(background), test)
        keys = [fingerprint(shared, patch.values, patch.operations) for patch in patches]
        done = {k: checkpoint.parts[key] for k, key in enumerate(keys) if key in checkpoint.parts}
    resumed, waiting = len(done), [k for k in range(len(patches)) if k not in done]
    evaluate, refusals = partial(_evaluate, background, test), []
    with progress("signal points", len(patches)) as advance:
        advance(resumed)
        for task, outcome in workers.run(evaluate, [patches[k] for k in waiting]):
            if isinstance(outcome, InputError):
                refusals.append(outcome)
                outcome = {"failure": str(outcome)}
            done[waiting[task]] = outcome
            if checkpoint and "failure" not in outcome:
                kept = {key: value for key, value in outcome.items() if key != TRANSIENT}
                checkpoint.add(keys[waiting[task]], kept)
            advance(1)
    if len(refusals) == len(patches) and len(set(map(str, refusals))) == 1:
        raise refusals[0]
    return Swept([done[k] for k in range(len(patches))], resumed)
