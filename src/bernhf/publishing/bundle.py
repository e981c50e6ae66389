"""`publish`: a folder with a likelihood, its results, and all that is needed to check them."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bernhf.files import FilePath
from bernhf.parallel import Workers
from bernhf.publishing import contents
from bernhf.publishing.folders import check_destination, write_folder
from bernhf.publishing.plans import blind_plan
from bernhf.publishing.readme import readme
from bernhf.publishing.settings import Recipe
from bernhf.results import Result, Table
from bernhf.spec import Workspace, json_bytes, read_json, schema_path
from bernhf.studies.order_selection.margin import MARGIN
from bernhf.studies.plan import Plan, read_plan
from bernhf.studies.signal_grid.run import Patches, as_patchset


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


def _notes(workspace: Workspace, record: Mapping[str, Any]) -> Iterator[str]:
    for name, order in record["results"].get("selection", {}).get("used", {}).items():
        orders = workspace.polynomials[name].orders
        stated = None if orders is None else orders[0] if len(orders) == 1 else list(orders)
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


def _plan(given: Mapping[str, Any] | FilePath | None, recipe: Recipe, workspace: Workspace) -> Plan:
    """Return the review's plan in full. By default it selects and tests as the bundle does."""
    default = {"selection": recipe.selection, "envelope": {"toys": recipe.test_toys}}
    plan = read_plan(default if given is None else given)
    plan["seed"] = recipe.seed or plan["seed"]
    blind_plan(plan, workspace)
    return plan


def publish(
    workspace: Mapping[str, Any],
    folder: FilePath,
    *,
    patchset: Patches | None = None,
    ignore_digest: bool = False,
    measurement: str | None = None,
    rule: str = "guarded",
    p_cut: float = 0.1,
    max_order: int = 6,
    margin: int = MARGIN,
    toys: int | None = None,
    test_poi: float = 1.0,
    cl: float = 0.95,
    freeze_shapes: bool = False,
    bin_events: int | None = None,
    review: bool = False,
    plan: Mapping[str, Any] | FilePath | None = None,
    restarts: int = 0,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Bundle:
    """Write a bundle into a new or empty folder. The same input gives the same bytes.

    `rule`, `p_cut`, `max_order` and `margin` are those of `select_order`, and `freeze_shapes` and
    `bin_events` those of `compile`. `toys` is for the selection and every test: by default they
    draw toys where the formulae fail, and with 0 never. A number below 1,000 is for the selection
    alone. `review`, or a `plan`, adds the review. Check `.failures`.
    """
    workspace, workers = Workspace(workspace), Workers(jobs, scheduler)
    recipe = Recipe(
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
    )
    if review or plan is not None:
        recipe = replace(recipe, plan=_plan(plan, recipe, workspace))
    check_destination(Path(folder))
    points = None if patchset is None else as_patchset(patchset)
    if points is not None and not ignore_digest:
        points.verify(workspace)
    files, record = contents.assemble(workspace, points, recipe, workers)
    optional = {"patchset": points, "review_plan": recipe.plan}
    for name in ["workspace", "record", *(n for n, part in optional.items() if part is not None)]:
        files[f"schemas/{name}.json"] = read_json(schema_path(name))
    record["notes"] = list(_notes(workspace, record))
    files[contents.README] = readme(files, record)
    record["files"] = {name: contents.file_digest(files[name]) for name in sorted(files)}
    record["digest"] = contents.record_digest(record)
    files[contents.RECORD] = record
    encoded = {n: c.encode() if isinstance(c, str) else json_bytes(c) for n, c in files.items()}
    write_folder(Path(folder), encoded)
    return Bundle(os.fspath(folder), record["notes"], record)
