"""`publish`: a folder with a likelihood, its results, and all that is needed to check them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bernhf import defaults
from bernhf.files import FilePath
from bernhf.keywords import public
from bernhf.parallel import Scheduler, Workers
from bernhf.publishing import contents
from bernhf.publishing.blinding import blinded_plan
from bernhf.publishing.folders import check_destination, encoded, write_folder
from bernhf.publishing.hepdata import check_sizes, library, submission_files
from bernhf.publishing.pyhf_trials import trials
from bernhf.publishing.readme import readme
from bernhf.publishing.settings import BundleSettings
from bernhf.results import Result, Table
from bernhf.spec import Workspace, read_json, schema_path
from bernhf.spec.patchset import PatchSet
from bernhf.studies.plan import read_plan
from bernhf.studies.sweeps.resonance_search.points import Scan, read_scan
from bernhf.studies.sweeps.sweep import Patches, as_patchset


@dataclass(frozen=True, repr=False)
class Bundle(Result):
    """A bundle that has been written. `record` is its record.json."""

    folder: str
    notes: list[str]
    record: dict[str, Any]

    @property
    def failures(self) -> tuple[str, ...]:
        """The steps that have no trustworthy result. The record lists them too."""
        failed = self.record["failed"]
        return tuple(f"{step}: {reason}" for step in failed for reason in failed[step])

    def tables(self) -> list[Table]:
        """Say what was recorded and what was not."""
        record = self.record
        steps = dict.fromkeys(record["results"], "recorded")
        steps |= dict.fromkeys(record["omitted"], "left out")
        steps |= dict.fromkeys(record["failed"], "FAILED")
        reasons = [f"No {step}: {why}" for step, why in record["omitted"].items()]
        notes = [*reasons, *self.notes, f"The record's digest is {record['digest']}."]
        return [Table(f"Published in {self.folder}", ("part", ""), list(steps.items()), notes)]


def _plan(
    given: Mapping[str, Any] | FilePath | None, settings: BundleSettings, workspace: Workspace
) -> contents.Json:
    """Return the review's plan in full. By default it selects and tests as the bundle does."""
    default = {"selection": settings.selection, "envelope": {"toys": settings.test_toys}}
    plan = read_plan(default if given is None else given)
    return blinded_plan(replace(plan, seed=settings.seed or plan.seed), workspace)


def _with_poi(
    workspace: Workspace, points: PatchSet | None, measurement: str, poi: str
) -> Workspace:
    """Return the workspace with another POI, which it may be left to the signal points to add."""
    if points is None:
        return workspace.with_poi(poi, measurement=measurement)
    workspace.patch(next(iter(points)).operations).with_poi(poi)  # this checks the name
    index = [one["name"] for one in workspace["measurements"]].index(measurement)
    path = f"/measurements/{index}/config/poi"
    return workspace.patch([{"op": "replace", "path": path, "value": poi}])


@public
def publish(
    workspace: Mapping[str, Any],
    folder: FilePath,
    *,
    scan: Scan | None = None,
    patchset: Patches | None = None,
    search_patchset: bool = False,
    ignore_digest: bool = False,
    measurement: str | None = None,
    poi: str | None = None,
    rule: str = defaults.RULE,
    p_cut: float = defaults.P_CUT,
    max_order: int | None = None,
    margin: int = defaults.MARGIN,
    toys: int | None = None,
    test_poi: float = 1.0,
    cl: float = defaults.LIMIT_CL,
    freeze_shapes: bool = False,
    bin_events: int | None = None,
    review: bool = False,
    plan: Mapping[str, Any] | FilePath | None = None,
    hepdata: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> Bundle:
    """Write a bundle: the likelihood, its results, and all that is needed to check them.

    The same input gives the same bytes.

    Parameters
    ----------
    workspace
        The workspace. Its masked counts are set to 0.
    folder
        A new or empty folder.
    scan
        Record a `search` over this scan. If masks hide any point's signal, it is the expected one.
    patchset
        Signal points to publish and test: a `PatchSet`, its JSON or its file.
    search_patchset
        Record a `search` over those points too.
    ignore_digest
        Use a patchset that was made for another workspace.
    poi
        The parameter of interest, in place of the measurement's. The bundle's workspace names it.
    toys
        For the selection and every test: by default they draw toys where the formulae fail, and
        with 0 never. A number below 1,000 is for the selection alone.
    test_poi
        The value of the POI that CLs tests.
    cl
        The level of the limit.
    freeze_shapes
        As for `compile`, in the files for stock pyhf.
    bin_events
        Likewise.
    review
        Add the review.
    plan
        Add the review, with this plan.
    hepdata
        Add a HEPData submission, in the folder `hepdata`. This needs the extra of that name.

    Returns
    -------
    Bundle
        The folder and its record. Check `.failures`.

    Examples
    --------
    >>> import tempfile
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bernhf.publish(workspace, folder).failures
    ()
    """
    workspace, workers = Workspace(workspace), Workers(jobs, scheduler)
    settings = BundleSettings(
        measurement=workspace.measurement(measurement)["name"],
        seed=seed,
        restarts=restarts,
        rule=rule,
        p_cut=p_cut,
        max_order=max_order,
        margin=margin,
        toys=toys,
        test_poi=float(test_poi),
        cl=cl,
        freeze_shapes=bool(freeze_shapes),
        bin_events=bin_events,
        plan=None,
        scan=None if scan is None else dict([read_scan(scan)]),
        search_patchset=bool(search_patchset),
        hepdata=bool(hepdata),
    )
    if hepdata:
        library()  # before any work is spent
    check_destination(Path(folder))
    points = None if patchset is None else as_patchset(patchset)
    if points is not None and not ignore_digest:
        points.verify(workspace)
    if poi is not None:
        workspace = _with_poi(workspace, points, settings.measurement, poi)
    if review or plan is not None:
        settings = replace(settings, plan=_plan(plan, settings, workspace))
    files, record = contents.assemble(workspace, points, settings, workers)
    optional = {"patchset": points, "review_plan": settings.plan}
    for name in ["workspace", "record", *(n for n, part in optional.items() if part is not None)]:
        files[f"schemas/{name}.json"] = read_json(schema_path(name))
    if hepdata:
        files |= submission_files(files, record)
    tried = trials(files, record)
    files[contents.README] = readme(files, record, tried)
    record["files"] = {name: contents.file_digest(files[name]) for name in sorted(files)}
    record["digest"] = contents.record_digest(record)
    files[contents.RECORD] = record
    content = {name: encoded(name, document) for name, document in files.items()}
    check_sizes(content)
    write_folder(Path(folder), content)
    notes = [
        f"Neither of pyhf's optimisers gives results/{step}, so the README has no command for it."
        for step, trial in tried.items()
        if trial.tried and trial.options is None
    ]
    return Bundle(os.fspath(folder), record["notes"] + notes, record)
