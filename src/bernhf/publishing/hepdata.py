"""A bundle's HEPData submission, written with hepdata_lib."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from ruamel.yaml import YAML

import bernhf
from bernhf.errors import InputError, Problem, ResultError, import_extra
from bernhf.infer.minimization.datasets import blind_values, make_fitter
from bernhf.infer.options import Settings
from bernhf.parallel import Workers
from bernhf.publishing import contents
from bernhf.publishing.hepdata_tables import Column, DataTable, tables
from bernhf.publishing.settings import BundleSettings
from bernhf.spec import Workspace
from bernhf.spec.geometry import Json

#: Enough for any count, and for bin edges that are close together and far from 0.
_DIGITS = 15
_NO_VALUE = "-"
#: The files for pyhf go into one archive, which `pyhf contrib download` fetches and unpacks.
_ARCHIVE = "pyhf-likelihood.tar.gz"
_IN_ARCHIVE = (contents.STOCK, contents.STOCK_PATCHSET, contents.STOCK_NAMES)
#: HEPData's `type` of each attachment. It offers HistFactory and HS3 files to their readers.
_TYPES = {
    _ARCHIVE: "HistFactory",
    contents.WORKSPACE: "JSON",
    contents.PATCHSET: "JSON",
    contents.HS3: "HS3",
}
#: HEPData refuses a larger table, and a larger upload.
MAX_TABLE_BYTES, MAX_UPLOAD_BYTES = 10 * 2**20, 52_000_000


def library() -> ModuleType:
    """Return hepdata_lib, or say how to get it."""
    return import_extra("hepdata_lib", "hepdata")


def _variable(column: Column, independent: bool) -> Any:
    variable = library().Variable(
        column.name,
        is_independent=independent,
        is_binned=isinstance(column.values[0], tuple),
        units=column.unit,
        values=[_NO_VALUE if value is None else value for value in column.values],
        zero_uncertainties_warning=False,
    )
    variable.digits = _DIGITS
    if any(column.errors):
        uncertainty = library().Uncertainty(column.error_label)
        uncertainty.values = [error or 0 for error in column.errors]
        variable.add_uncertainty(uncertainty)
    return variable


def _write(table: DataTable, folder: str) -> None:
    """Write a table's file, and append its entry to submission.yaml."""
    out = library().Table(table.name)
    out.description, out.location = table.description, "The published likelihood"
    for independent, columns in ((True, table.independent), (False, table.dependent)):
        for column in columns:
            out.add_variable(_variable(column, independent))
    out.write_yaml(folder)


def _write_head(attached: list[str], record: Json, folder: str) -> None:
    """Write the first document of submission.yaml.

    hepdata_lib would write it only together with an archive in the working directory.
    """
    resources = []
    for name in attached:
        description = contents.DESCRIPTIONS.get(name, contents.DESCRIPTIONS[contents.STOCK])
        if name == _ARCHIVE and record["pyhf"]["approximation"]:
            description += f". {record['pyhf']['approximation']}"
        resource = {"description": f"{name}: {description}", "location": name}
        resources.append(resource | {"type": _TYPES[name]})
    comment = "The data, the fit and the results of the attached likelihood."
    if record["failed"]:
        comment += f" These steps failed: {', '.join(record['failed'])}."
    head = {"comment": comment, "additional_resources": resources}
    yaml = YAML(typ="safe")
    yaml.explicit_start, yaml.default_flow_style = True, False
    yaml.dump(head, Path(folder, "submission.yaml"))


def submission_files(files: Json, record: Json) -> dict[str, Any]:
    """Return the submission's files by their names in the bundle: YAML text, or JSON documents."""
    if "fit" not in record["results"] or not record["results"]["fit"]["converged"]:
        raise ResultError("a HEPData submission needs a fit, and that failed: see `bernhf fit`")
    workspace = Workspace(files[contents.WORKSPACE])
    options = BundleSettings.of(record).options(Workers())
    fitter = make_fitter(workspace, Settings(**options), weighted_events=True)
    fitted = bernhf.yields(fitter.model, fixed=blind_values(fitter), **options)
    attached = {name: files[name] for name in _TYPES if name in files}
    if contents.STOCK in files:
        attached = {_ARCHIVE: {n: files[n] for n in _IN_ARCHIVE if n in files}, **attached}
    with TemporaryDirectory() as folder:
        _write_head(list(attached), record, folder)
        for table in tables(workspace, fitted, record["results"]):
            _write(table, folder)
        made = {path.name: path.read_text(encoding="utf-8") for path in Path(folder).iterdir()}
    made |= attached
    return {contents.HEPDATA + name: made[name] for name in sorted(made)}


def check_sizes(bundle: Mapping[str, bytes]) -> None:
    """Refuse a bundle whose submission HEPData would refuse for its size."""
    files = {name: content for name, content in bundle.items() if name.startswith(contents.HEPDATA)}
    remedy = "Use fewer bins or signal points, or publish without --hepdata."
    problems = [
        Problem(name, f"has {len(content):,} bytes; HEPData takes {MAX_TABLE_BYTES:,}", remedy)
        for name, content in files.items()
        if name.endswith(".yaml") and len(content) > MAX_TABLE_BYTES
    ]
    if (zipped := sum(len(zlib.compress(one)) for one in files.values())) > MAX_UPLOAD_BYTES:
        cause = f"has {zipped:,} bytes when zipped; HEPData takes {MAX_UPLOAD_BYTES:,}"
        problems.append(Problem(contents.HEPDATA, cause, remedy))
    if problems:
        raise InputError(*problems)
