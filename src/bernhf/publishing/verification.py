"""`verify`: check a bundle's digests, make it again, and compare."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.jobs import Workers
from bernhf.publishing import contents
from bernhf.publishing.comparison import Comparison, Kind
from bernhf.publishing.contents import FORMAT, PATCHSET, RECORD, STOCK, STOCK_PATCHSET, WORKSPACE
from bernhf.publishing.folders import read_member
from bernhf.publishing.recipe import Recipe
from bernhf.results import Result, Table
from bernhf.spec import Workspace, check_schema
from bernhf.spec.patchsets import PatchSet

_MOST_SHOWN = 20
_LIKELIHOOD_FILES = (WORKSPACE, PATCHSET, STOCK, STOCK_PATCHSET, contents.STOCK_NAMES)

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Check:
    """One check: how many digests, numbers or points it `compared`, and each that differs."""

    name: str
    compared: int
    differences: list[str]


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
        rows = [(check.name, check.compared, len(check.differences)) for check in self.checks]
        title = f"The bundle is {'verified' if self.verified else 'NOT verified'}"
        notes = [*self.notes, f"The record's digest is {self.digest}."]
        return [Table(title, ("check", "compared", "differences"), rows, notes)]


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
    unlisted = (name for name in _LIKELIHOOD_FILES if name not in stated)
    differences += [f"{n} is not in the record" for n in unlisted if os.path.lexists(folder / n)]
    return files, Check("digests", len(stated), differences)


def _compared(name: str, found: Any, replayed: Any, kind: Kind) -> Check:
    comparison = Comparison(name, found, replayed, kind)
    return Check(name, comparison.numbers, comparison.differences)


def _summary(record: Json) -> Json:
    """Return the parts of a record that a replay must repeat. Reasons may be reworded."""
    kept = {key: record[key] for key in ("settings", "pyhf")}
    return kept | {key: {"steps": sorted(record[key])} for key in ("omitted", "failed")}


def _replay(files: Json, record: Json, workers: Workers) -> Iterator[Check]:
    try:
        recipe = Recipe(**record["settings"])
        patchset = PatchSet(files[PATCHSET], PATCHSET) if PATCHSET in files else None
        made, again = contents.assemble(Workspace(files[WORKSPACE]), patchset, recipe, workers)
    except InputError as error:
        yield Check("replay", 0, [f"the bundle cannot be replayed: {error}"])
        return
    for step in {**record["results"], **again["results"]}:
        found, replayed = (one["results"].get(step) for one in (record, again))
        yield _compared(f"results/{step}", found, replayed, "results")
    yield _compared(RECORD, _summary(record), _summary(again), "results")
    yield _compared("tolerances", record["tolerances"], again["tolerances"], "input")
    names = [name for name in _LIKELIHOOD_FILES if name in files or name in made]
    stock = again["pyhf"] or {}
    caveats = [stock, *stock.get("points", {}).values()]
    frozen = recipe.freeze_shapes and any(caveat.get("approximation") for caveat in caveats)
    kinds: dict[str, Kind] = (
        {STOCK: "fitted input", STOCK_PATCHSET: "fitted input"} if frozen else {}
    )
    documents = [_compared(n, files.get(n), made.get(n), kinds.get(n, "input")) for n in names]
    yield from documents
    if STOCK in files and not any(check.differences for check in documents):
        from bernhf.publishing.second_opinion import against_pyhf

        yield Check("likelihood in pyhf", *against_pyhf(made if frozen else files, recipe))


def _notes(record: Json) -> Iterator[str]:
    for name, now in contents.versions().items():
        if (then := record["versions"].get(name)) != now:
            yield f"It was published with {name} {then}, and replayed with {now}."
    if record["failed"]:
        yield f"The record says that these steps failed: {', '.join(record['failed'])}."
    if record["pyhf"] is None:
        yield "It has no files for stock pyhf, so pyhf has not checked the likelihood."
    elif record["pyhf"]["approximation"]:
        yield "Its files for stock pyhf are an approximation, and pyhf has checked only that."


def verify(folder: FilePath, *, jobs: int = 1, scheduler: str | None = None) -> Verification:
    """Check a bundle. `.failures` names each file and number that is not as it should be.

    The bundle is not trusted: it cannot choose the tolerances, nor have another file read.
    """
    workers, record = Workers(jobs, scheduler), _read_record(Path(folder))
    files, digests = _read_files(Path(folder), record)
    checks = [digests]
    if all(name in files for name in (WORKSPACE, PATCHSET) if name in record["files"]):
        checks += _replay(files, record, workers)
    verified = not any(check.differences for check in checks)
    return Verification(verified, contents.record_digest(record), checks, list(_notes(record)))
