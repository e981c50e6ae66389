"""`verify`: check a bundle's digests, make it again, and compare."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bernhf import defaults
from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.keywords import public
from bernhf.parallel import Scheduler, Workers
from bernhf.publishing import completeness, contents
from bernhf.publishing.contents import PATCHSET, RECORD, WORKSPACE
from bernhf.publishing.folders import read_member
from bernhf.publishing.methods import superseded_methods
from bernhf.publishing.replay import Check, Replay
from bernhf.publishing.settings import FORMAT
from bernhf.results import Result, Table
from bernhf.spec import check_schema
from bernhf.spec.geometry import Json

_MOST_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Verification(Result):
    """`digest` is that of the record as it now is: compare it with the one that was announced."""

    verified: bool
    digest: str
    checks: list[Check]
    notes: list[str]

    @property
    def failures(self) -> tuple[str, ...]:
        """The first differences of each check. `checks` has them all."""
        shown: list[str] = []
        for check in self.checks:
            shown += check.differences[:_MOST_SHOWN]
            if (more := len(check.differences) - _MOST_SHOWN) > 0:
                shown.append(f"{check.name} has {more} more differences, which --json lists")
        return tuple(shown)

    def tables(self) -> list[Table]:
        """List the checks."""
        rows = [
            (one.name, one.compared, len(one.differences), sum(map(len, one.superseded.values())))
            for one in self.checks
        ]
        title = f"The bundle is {'verified' if self.verified else 'NOT verified'}"
        notes = [*self.notes, f"The record's digest is {self.digest}."]
        superseded = [
            Table(f"{check.name} is superseded: {reason}", notes=lines[:_MOST_SHOWN])
            for check in self.checks
            for reason, lines in check.superseded.items()
        ]
        columns = ("check", "compared", "differences", "superseded")
        return [*superseded, Table(title, columns, rows, notes)]


def _read_record(folder: Path) -> Json:
    if not os.path.lexists(folder / RECORD):
        remedy = "Name the folder that `bernhf publish` wrote."
        raise InputError(Problem(str(folder), f"is no folder with a {RECORD}", remedy))
    record = read_member(folder, RECORD)
    stated = record.get("format") if isinstance(record, Mapping) else None
    if isinstance(stated, int) and stated > FORMAT:
        cause = f"has the format {stated}, and this release reads up to {FORMAT}"
        raise InputError(Problem(RECORD, cause, "Upgrade bernhf."))
    check_schema(record, "record", RECORD)
    superseded_methods(record)  # this refuses a record of a later release
    return record


def _read_files(folder: Path, record: Json) -> tuple[dict[str, Any], Check]:
    files, found, differences = {}, {RECORD: contents.record_digest(record)}, []
    for name in record["files"]:
        try:
            files[name] = read_member(folder, name)
            found[name] = contents.file_digest(files[name])
        except InputError as error:
            differences.append(str(error))
    stated = {**record["files"], RECORD: record["digest"]}
    differences += [
        f"{name} has the digest {digest}, but the record says {stated[name]}"
        for name, digest in found.items()
        if digest != stated[name]
    ]
    return files, Check("digests", len(stated), differences)


def _replay(files: Json, record: Json, workers: Workers) -> list[Check]:
    try:
        return list(Replay(files, record, workers).checks())
    except InputError as error:
        return [Check("replay", 0, [f"the bundle cannot be replayed: {error}"])]


def _notes(record: Json) -> Iterator[str]:
    for name, now in contents.versions().items():
        if (then := record["versions"].get(name)) != now:
            yield f"It was published with {name} {then}, and replayed with {now}."
    if superseded_methods(record):
        yield "Where a method is superseded, only the record's digest vouches for its numbers."
    if record["failed"]:
        yield f"The record says that these steps failed: {', '.join(record['failed'])}."
    if record["settings"].get("hepdata") and not find_spec("hepdata_lib"):
        yield "Without the extra `hepdata`, only the digests of the submission have been checked."
    if record["pyhf"] is None:
        yield "It has no files for stock pyhf, so pyhf has not checked the likelihood."
    elif record["pyhf"]["approximation"]:
        yield "Its files for stock pyhf are an approximation, and pyhf has checked only that."


@public
def verify(
    folder: FilePath, *, jobs: int = defaults.JOBS, scheduler: Scheduler | None = None
) -> Verification:
    """Check a bundle's digests, compute its results again, and compare.

    The bundle is not trusted: it cannot choose the tolerances, nor have another file read.

    Parameters
    ----------
    folder
        The folder that `publish` wrote.

    Returns
    -------
    Verification
        `.failures` names each file and number that is not as it should be.

    Examples
    --------
    >>> import tempfile
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bundle = bernhf.publish(workspace, folder)
    ...     bernhf.verify(folder).verified
    True
    """
    workers, record = Workers(jobs, scheduler), _read_record(Path(folder))
    files, digests = _read_files(Path(folder), record)
    gaps = list(completeness.gaps(Path(folder), files, record))
    checks = [digests, Check("completeness", len(record["results"]), gaps)]
    if all(name in files for name in (WORKSPACE, PATCHSET) if name in record["files"]):
        checks += _replay(files, record, workers)
    verified = not any(check.differences for check in checks)
    return Verification(verified, contents.record_digest(record), checks, list(_notes(record)))
