"""What a bundle holds. `publish` writes it, and `verify` makes it again to compare."""

from collections.abc import Iterator, Mapping
from functools import partial
from importlib.metadata import version
from platform import python_version
from typing import Any

from bernhf import __version__
from bernhf.errors import BernhfError, InputError
from bernhf.interop.hs3.export import to_hs3
from bernhf.parallel import Workers
from bernhf.publishing.analyses import Findings, analyse
from bernhf.publishing.blinding import blinded_patchset
from bernhf.publishing.comparison import TOLERANCES
from bernhf.publishing.methods import METHODS
from bernhf.publishing.pyhf_files import exported, stock_patchset, stock_workspace
from bernhf.publishing.settings import BundleSettings
from bernhf.results import to_jsonable
from bernhf.spec import Workspace, digest
from bernhf.spec.editing.orders import order_as_json
from bernhf.spec.patchset import PatchSet
from bernhf.studies.limits_and_intervals import cls

RECORD, README = "record.json", "README.md"
WORKSPACE = "workspace.json"
PATCHSET = "patchset.json"
STOCK = "pyhf-workspace.json"
STOCK_PATCHSET = "pyhf-patchset.json"
STOCK_NAMES = "pyhf-names.json"
HS3 = "hs3.json"
HEPDATA = "hepdata/"
SUBMISSION = f"{HEPDATA}submission.yaml"

DESCRIPTIONS = {
    WORKSPACE: "the likelihood, in bernhf's format; any masked count is set to 0",
    PATCHSET: "the signal points, as patches to it",
    STOCK: "the likelihood for stock pyhf",
    STOCK_PATCHSET: "the signal points, as patches to that",
    STOCK_NAMES: "where pyhf has each parameter and bin",
    HS3: "the likelihood in HS3, for ROOT",
}
LIKELIHOOD_FILES = tuple(DESCRIPTIONS)

Json = dict[str, Any]


def versions() -> dict[str, str]:
    """Return the versions of all that can change a number."""
    libraries = {name: version(name) for name in ("numpy", "scipy", "pyhf")}
    return {"bernhf": __version__, "python": python_version(), **libraries}


def file_digest(content: Any) -> str:
    """Hash a JSON document, or the lines of a text: line ends and indentation do not count."""
    return digest(content.splitlines() if isinstance(content, str) else content)


def record_digest(record: Mapping[str, Any]) -> str:
    """Hash a record, apart from the place where that hash goes."""
    return digest({key: value for key, value in record.items() if key != "digest"})


def _compile_into(
    files: Json,
    findings: Findings,
    workspace: Workspace,
    patchset: PatchSet | None,
    settings: BundleSettings,
) -> Json | None:
    """Add the files for stock pyhf, or the reason for their absence. Return what to record."""
    try:
        export = exported(workspace, settings)
    except BernhfError as error:
        if settings.freeze_shapes and not isinstance(error, InputError):
            findings.failed[STOCK] = [str(error)]
        else:
            findings.omitted[STOCK] = str(error)
        return None
    files[STOCK], files[STOCK_NAMES] = stock_workspace(export), export.name_map()
    about = {key: getattr(export, key) for key in ("approximation", "on_edge", "notes")}
    if export.approximation and "cls" in findings.results:
        test = partial(cls, export.source, settings.test_poi, toys=0, **settings.options(Workers()))
        findings.run("approximate_cls", test)
    if patchset is not None:
        try:
            files[STOCK_PATCHSET], about["points"] = stock_patchset(
                workspace, patchset, files[STOCK], settings
            )
        except InputError as error:
            findings.omitted[STOCK_PATCHSET] = str(error)
    return to_jsonable(about)


def _notes(workspace: Workspace, record: Mapping[str, Any]) -> Iterator[str]:
    for name, order in record["results"].get("selection", {}).get("used", {}).items():
        stated = order_as_json(workspace.polynomials[name].orders)
        if order != stated:
            yield (
                f"The results are for {name} at the workspace's order, {stated}, but the rule "
                f"and its margin give {order}. To publish that, use select-order "
                "--save-workspace first."
            )
    stock = record["pyhf"] or {}
    yield from stock.get("notes", ())
    if points := stock.get("points"):
        yield f"pyhf may give other results at {len(points)} points: see pyhf/points in the record."


def assemble(
    workspace: Workspace,
    patchset: PatchSet | None,
    settings: BundleSettings,
    workers: Workers,
    *,
    replaying: bool = False,
) -> tuple[Json, Json]:
    """Return the likelihood's documents by file name, and the record without its digests.

    Masked counts are set to 0 before anything else is done.
    """
    blinded = workspace.blinded()
    files: Json = {WORKSPACE: dict(blinded)}
    if patchset is not None:
        files[PATCHSET] = blinded_patchset(patchset, workspace)
        patchset = PatchSet(files[PATCHSET])
    findings = analyse(blinded, patchset, settings, workers, replaying=replaying)
    stock = _compile_into(files, findings, blinded, patchset, settings)
    if settings.format > 1:
        try:
            files[HS3] = to_hs3(blinded, measurement=settings.measurement)
        except InputError as error:
            findings.omitted[HS3] = str(error)
    record = {
        "format": settings.format,
        "versions": versions(),
        "methods": dict(METHODS),
        "settings": to_jsonable(settings),
        "tolerances": dict(TOLERANCES),
        **vars(findings),
        "pyhf": stock,
    }
    return files, record | {"notes": list(_notes(workspace, record))}
