"""`report`: every study that a workspace allows, in the order in which a reviewer reads them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Unpack

from bernhf.errors import InputError, Problem
from bernhf.files import FilePath
from bernhf.infer.datasets import blind_values, describe_held
from bernhf.infer.options import Options, Settings
from bernhf.model import Model
from bernhf.reporting.budget import default_budget
from bernhf.reporting.provenance import provenance
from bernhf.reporting.request import Request
from bernhf.reporting.result import Report, Section
from bernhf.reporting.reviewed import review_sections
from bernhf.reporting.sections import Runner
from bernhf.reporting.verdicts import summarize
from bernhf.spec import Workspace
from bernhf.spec.inspection import inspect
from bernhf.studies.context import Subject
from bernhf.studies.model_variants import stated_orders
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.plan import read_plan


def report(
    workspace: Mapping[str, Any],
    plan: Mapping[str, Any] | FilePath | None = None,
    *,
    title: str | None = None,
    skip: str | Sequence[str] = (),
    keep_order: bool = False,
    toys: int | None = None,
    max_toys: int | None = None,
    max_order: int | None = None,
    p_cut: float | None = None,
    rule: str | None = None,
    margin: int | None = None,
    cl: float = 0.95,
    source: Sequence[str] = ("workspace.json",),
    **options: Unpack[Options],
) -> Report:
    """Run every study that a workspace allows. Write the page with `.save`, and check `.failures`.

    plan: the review's. The keywords below override it.
    skip: studies to leave out.
    keep_order: give results at the workspace's order, whichever is selected.
    toys, max_toys: per cell of the bias and coverage studies, and the most for one p-value; 0 for
        none. By default they fall with the model's size. With either at 0, the results for the
        POI are asymptotic; otherwise they use toys where the formulae fail.
    max_order, p_cut, rule, margin: of the selection. Results are at its `used` orders.
    cl: the level of the limit.
    source: how the command that the page quotes names the workspace and its patches.
    """
    skipped = (skip,) if isinstance(skip, str) else tuple(skip)
    request = Request(
        title=title,
        skip=skipped,
        keep_order=keep_order,
        toys=toys,
        max_toys=max_toys,
        max_order=max_order,
        p_cut=p_cut,
        rule=rule,
        margin=margin,
        cl=cl,
    )
    stated = read_plan(plan)
    given = _runner(workspace, request, stated, options)
    order, *studies = review_sections(given, stated["skip"], strict=plan is not None)
    selection = None if order.failures else order.result
    runner, selection = _at_reviewed_order(given, selection)
    fitted = runner.fit(selection)
    order, fitted = (replace(one, asimov=runner.asimov) for one in (order, fitted))
    if plan is not None:
        source = [*source, "--plan", "plan.json" if isinstance(plan, Mapping) else os.fspath(plan)]
    measurement = given.model.measurement
    record = provenance(given, runner.model, source, None if plan is None else stated)
    sections = [
        order,
        fitted,
        *runner.inferences(fitted),
        *(replace(one, asimov=runner.asimov and one.key == "envelope") for one in studies),
        runner.yields(fitted),
        Section(
            "model", "Model", inspect(runner.model.workspace, measurement=measurement), folded=True
        ),
        Section("provenance", "Reproducing this report", record),
    ]
    notes = [*_order_notes(given.model, runner.model, selection), *_data_notes(runner)]
    return Report(
        title or f"Statistical report on the measurement \u201c{measurement}\u201d",
        summarize(sections, given.model.poi, notes),
        {section.key: section for section in sections},
    )


def _runner(
    workspace: Mapping[str, Any], request: Request, plan: dict[str, Any], options: Options
) -> Runner:
    """Refuse bad options, and erase the masked counts before anything can see them."""
    if options.get("data") is not None:
        remedy = "Put the counts into the workspace with `with_observation`."
        raise InputError(Problem("data", "would not be covered by the report's digest", remedy))
    options = {**options, "seed": options.get("seed", plan["seed"])}
    Settings(**options).workers  # noqa: B018  (this checks them)
    model = Model(Workspace(workspace).blinded(), options.get("measurement"))
    runner = Runner(model, request, request.applied(plan, default_budget(model)), options)
    runner.observed  # noqa: B018  (this checks the names of fixed parameters)
    return runner


def _at_reviewed_order(
    runner: Runner, selection: SelectionResult | None
) -> tuple[Runner, SelectionResult | None]:
    """Return the runner of the model that the review judges, and the selection if that chose it."""
    model, wanted = runner.model, runner.plan["reviewed"]
    if wanted == "selected" and selection is not None:
        return replace(runner, model=Model(selection.workspace, model.measurement)), selection
    if wanted in ("selected", "stated"):
        return runner, None
    orders = Subject(model, runner.plan, runner.options).reviewed.orders
    workspace = reduce(lambda ws, pair: ws.with_order(*pair), orders.items(), model.workspace)
    return replace(runner, model=Model(workspace, model.measurement)), None


def _order_notes(given: Model, used: Model, selection: SelectionResult | None) -> list[str]:
    names = tuple(given.workspace.polynomials)
    stated, taken = (describe(stated_orders(model.workspace, names)) for model in (given, used))
    if selection is not None and selection.selected and selection.used != selection.selected:
        why = f"the selected {describe(selection.selected)} and a margin"
        note = f"Results are for {taken}: {why}."
        if taken != stated:
            note += f" The workspace states {stated}."
        return [note, *selection.margin_stops]
    if taken != stated:
        chooser = "the plan's" if selection is None else "the selected"
        return [f"Results are for {chooser} {taken}. The workspace states {stated}."]
    if names and selection is None:
        return [f"Results are for the workspace's own {stated}, not for a selected order."]
    return []


def _data_notes(runner: Runner) -> list[str]:
    model = runner.model
    if runner.asimov:
        return ["Every result is expected, not observed: the data are Asimov data."]
    if not runner.masked:
        return []
    bins = model.unmasked.layout.n_rows
    note = f"Blinded: {bins - model.layout.n_rows} of {bins} bins are masked."
    if held := blind_values(runner.observed):
        note += f" {describe_held(held)}"
    if model.poi and not runner.hidden:
        note += " Observed results use the other bins."
    return [note + " Expected results use Asimov data in every bin." * bool(model.poi)]
