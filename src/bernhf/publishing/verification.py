"""`verify`: check a bundle's digests, make it again, and compare."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from bernhf import defaults
from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.interop.hs3.original import is_export, is_unchanged
from bernhf.keywords import public
from bernhf.parallel import Workers
from bernhf.publishing import completeness, contents, format_1
from bernhf.publishing.analyses import analyse
from bernhf.publishing.comparison import Comparison, Kind
from bernhf.publishing.contents import HS3, PATCHSET, RECORD, STOCK, STOCK_PATCHSET, WORKSPACE
from bernhf.publishing.corrections import (
    DEFAULT_BOUNDS,
    corrections,
    with_old_bounds,
    without_bounds,
)
from bernhf.publishing.folders import read_member
from bernhf.publishing.hepdata import submission_files
from bernhf.publishing.settings import FORMAT, BundleSettings
from bernhf.results import Result, Table
from bernhf.spec import Workspace, check_schema
from bernhf.spec.geometry import Json
from bernhf.spec.patchset import PatchSet

_MOST_SHOWN = 20
#: A corrected method can give these more models, tests or criteria than the record has.
_MAY_GROW = ("results/selection", "results/review", "steps")


@dataclass(frozen=True)
class Check:
    """One check: how many digests, numbers or points it `compared`, and each that differs.

    `superseded` has, by reason, the differences that come from a method that has since been
    corrected. They are no failures.
    """

    name: str
    compared: int
    differences: list[str]
    superseded: dict[str, list[str]] = field(default_factory=dict)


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


def _check(name: str, comparison: Comparison, reasons: Mapping[str, str]) -> Check:
    """Sort the differences into faults, and those whose place has a reason to be superseded."""
    check = Check(name, comparison.numbers, [])
    for place, line in comparison.differences.items():
        if place in reasons:
            check.superseded.setdefault(reasons[place], []).append(line)
        else:
            check.differences.append(line)
    return check


def _compare_part(place: str, old: Any, new: Any, record: Json) -> Comparison:
    """Compare a step's result, or another part of a record, in the keys that its format has."""
    if record["format"] > 1:
        return Comparison(place, old, new, "results")
    shape = format_1.SHAPES.get(place.removeprefix("results/"), {})
    return Comparison(place, old, format_1.cut_to(shape, new), "results of format 1")


def _compare_results(record: Json, again: Json) -> dict[str, Comparison]:
    """Compare each step's result, and whether it has one. Reasons may be reworded."""
    found = {}
    for step in {**record["results"], **again["results"]}:
        place, old, new = f"results/{step}", record["results"].get(step), again["results"].get(step)
        found[place] = _compare_part(place, old, new, record)
    return found | {"steps": Comparison("steps", _outcomes(record), _outcomes(again), "input")}


def _other_parts(record: Json) -> Json:
    """Return what a record says apart from results. The reasons for a failure are its notes."""
    failed = {step: {"reasons": reasons} for step, reasons in record["failed"].items()}
    return {
        "pyhf": record["pyhf"],
        "notes": record["notes"],
        "failed": failed if record["format"] > 1 else None,
    }


def _outcomes(record: Json) -> dict[str, str]:
    return {step: outcome for outcome in ("omitted", "failed") for step in record[outcome]}


def _places(comparisons: Iterable[Comparison]) -> set[str]:
    return {place for comparison in comparisons for place in comparison.differences}


def _superseded(
    places: set[str], files: Json, record: Json, again: Json, workers: Workers
) -> dict[str, str]:
    """Return the reason for each place at which a corrected method explains a difference."""
    settings, workspace = BundleSettings.of(record), Workspace(files[WORKSPACE])
    if settings.format > 1 or not places:
        return {}
    reasons: dict[str, str] = {}
    for correction in corrections(workspace, settings.measurement, record, again):
        reasons = dict.fromkeys(filter(correction.covers, places), correction.reason) | reasons
    left = places - reasons.keys()
    if left and (bounded := with_old_bounds(workspace, settings.measurement)):
        patchset = PatchSet(files[PATCHSET]) if PATCHSET in files else None
        then = vars(analyse(bounded, patchset, settings, workers))
        still = _places(_compare_results(record, then).values())
        for place in left:
            nested = (f"{place}/".startswith(f"{p}/") or p.startswith(f"{place}/") for p in still)
            if place.split("/")[1] in {**then["results"], **then["failed"]} and not any(nested):
                reasons[place] = DEFAULT_BOUNDS
    return reasons


def _unsealed(hs3: Any) -> Any:
    """Return an HS3 file without its own digest, which follows the last digit of each number."""
    if not isinstance(hs3, Mapping) or not is_export(hs3) or not is_unchanged(hs3):
        return hs3
    return {**hs3, "misc": {**hs3["misc"], "bernhf": {**hs3["misc"]["bernhf"], "sha256": None}}}


def _parsed(content: Any) -> Any:
    """Return the documents of a YAML text. Anything else stands for itself."""
    try:
        return list(YAML(typ="safe").load_all(content)) if isinstance(content, str) else content
    except (YAMLError, ValueError, RecursionError):
        return content


def _check_hepdata(files: Json, record: Json) -> Check:
    """Compare the submission with the one that the checked files and record give."""
    made, check = submission_files(files, record), Check(contents.HEPDATA, 0, [])
    numbers = 0
    for name in sorted({*made, *(name for name in files if name.startswith(contents.HEPDATA))}):
        kind: Kind = "results" if name.endswith(".yaml") else "input"
        found = Comparison(name, _parsed(files.get(name)), _parsed(made.get(name)), kind)
        check.differences.extend(found.differences.values())
        numbers += found.numbers
    return replace(check, compared=numbers)


def _check_files(
    files: Json, made: Json, again: Json, settings: BundleSettings, superseded: Mapping[str, str]
) -> Iterator[Check]:
    """Compare the likelihood's files with those `made` anew, and then ask pyhf."""
    stock = again["pyhf"] or {}
    caveats = [stock, *stock.get("points", {}).values()]
    frozen = settings.freeze_shapes and any(caveat.get("approximation") for caveat in caveats)
    refitted = any(place.startswith("results/fit/parameters") for place in superseded)
    retested = any(not place.startswith("results/selection") for place in superseded)
    checks = []
    for name in (name for name in contents.LIKELIHOOD_FILES if name in files or name in made):
        compiled, old, new = name in (STOCK, STOCK_PATCHSET), files.get(name), made.get(name)
        kind: Kind = "input"
        if compiled or name == contents.STOCK_NAMES:
            kind = "fitted input" if frozen and compiled else "compiled input"
        elif name == HS3:
            old, new = _unsealed(old), _unsealed(new)
        comparison, reasons = Comparison(name, old, new, kind), {}
        if compiled and frozen and refitted:
            reasons = dict.fromkeys(comparison.differences, "its shapes come from the fit")
        elif compiled and retested and comparison.differences:
            rest = Comparison(name, without_bounds(old), without_bounds(new), kind)
            if not rest.differences:
                reasons = dict.fromkeys(comparison.differences, "its bounds follow the results")
        checks.append(_check(name, comparison, reasons))
    yield from checks
    if STOCK in files and not any(check.differences for check in checks):
        from bernhf.publishing.pyhf_crosscheck import against_pyhf

        yield Check("likelihood in pyhf", *against_pyhf(made if frozen else files, settings))


def _replay(files: Json, record: Json, workers: Workers) -> Iterator[Check]:
    try:
        settings = BundleSettings.of(record)
        patchset = PatchSet(files[PATCHSET], PATCHSET) if PATCHSET in files else None
        made, again = contents.assemble(Workspace(files[WORKSPACE]), patchset, settings, workers)
    except InputError as error:
        yield Check("replay", 0, [f"the bundle cannot be replayed: {error}"])
        return
    comparisons = _compare_results(record, again)
    removed = {place for found in comparisons.values() for place in found.removed}
    excusable = _places(comparisons.values()) - {p for p in removed if not p.startswith(_MAY_GROW)}
    superseded = _superseded(excusable, files, record, again, workers)
    yield from (_check(name, found, superseded) for name, found in comparisons.items())
    parts = {
        "settings": _compare_part("settings", record["settings"], again["settings"], record),
        RECORD: _compare_part(RECORD, _other_parts(record), _other_parts(again), record),
        "tolerances": Comparison("tolerances", record["tolerances"], again["tolerances"], "input"),
    }
    yield from (_check(name, found, {}) for name, found in parts.items())
    yield from _check_files(files, made, again, settings, superseded)


def _notes(record: Json) -> Iterator[str]:
    for name, now in contents.versions().items():
        if (then := record["versions"].get(name)) != now:
            yield f"It was published with {name} {then}, and replayed with {now}."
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
    folder: FilePath, *, jobs: int = defaults.JOBS, scheduler: str | None = None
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
    sound = not any(check.differences for check in checks)
    if sound and record["settings"].get("hepdata") and find_spec("hepdata_lib"):
        checks.append(_check_hepdata(files, record))
    verified = not any(check.differences for check in checks)
    return Verification(verified, contents.record_digest(record), checks, list(_notes(record)))
