"""`report`: every study that a workspace allows, in the order in which a reviewer reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from bernhf.errors import InputError, Problem
from bernhf.infer.fitter import make_fitter
from bernhf.infer.options import Options, Settings
from bernhf.model import Model
from bernhf.reporting.budget import default_budget
from bernhf.reporting.outcome import Report, Section
from bernhf.reporting.provenance import Provenance, versions
from bernhf.reporting.request import Request
from bernhf.reporting.studies import Runner
from bernhf.reporting.verdicts import summarize
from bernhf.spec import Workspace, digest
from bernhf.spec.overview import inspect


def report(
    workspace: Mapping[str, Any],
    *,
    title: str | None = None,
    skip: str | Sequence[str] = (),
    max_toys: int | None = None,
    max_order: int = 6,
    p_cut: float = 0.1,
    rule: str = "guarded",
    cl: float = 0.95,
    source: Sequence[str] = ("workspace.json",),
    **options: Unpack[Options],
) -> Report:
    """Run every study that a workspace allows. Write the page with `.save`, and check `.failures`.

    `skip` names studies to leave out. `max_toys` is the most toys for one test or study; by
    default it falls with the model's size. `cl` is the limit's level. `source` is how the command
    that the page quotes names the workspace and its patches.
    """
    skipped = (skip,) if isinstance(skip, str) else tuple(skip)
    request = Request(title, skipped, max_toys, max_order, p_cut, rule, cl)
    if options.get("data") is not None:
        remedy = "Put the counts into the workspace with `with_observation`."
        raise InputError(Problem("data", "would not be covered by the report's digest", remedy))
    settings = Settings(**options)
    settings.workers  # noqa: B018
    given = Model(Workspace(workspace).blinded(), settings.measurement)
    make_fitter(given, {**options, "asimov": False, "asimov_poi": None})
    runner = Runner(
        given, request, default_budget(given) if max_toys is None else max_toys, options
    )

    order = runner.order()
    selection = None if order.failures else order.result
    if selection is not None:
        runner = replace(runner, model=selection.chosen.fit.model)
    fitted = runner.fit(selection)
    contents = inspect(runner.model.workspace, measurement=given.measurement)
    sections = [
        order,
        fitted,
        *runner.inferences(fitted.result),
        runner.yields(fitted.result),
        Section("model", "Model", contents, folded=True),
        Section("provenance", "Reproducing this report", _provenance(given, runner, source)),
    ]
    notes = [*_order_notes(given, runner.model, order), *_data_notes(runner)]
    return Report(
        title or f"Statistical report: {given.measurement}",
        summarize(sections, given.poi, notes),
        {section.key: section for section in sections},
    )


def _changes(given: Model, used: Model) -> list[str]:
    """Describe the polynomials whose order is not the workspace's."""

    def order(model: Model, name: str) -> str:
        orders = model.workspace.polynomials[name].orders
        return "null" if orders is None else str(orders[0] if len(orders) == 1 else list(orders))

    return [
        f"{name} is at order {order(used, name)}, where the workspace has {order(given, name)}"
        for name in given.workspace.polynomials
        if order(used, name) != order(given, name)
    ]


def _order_notes(given: Model, used: Model, order: Section) -> list[str]:
    if changes := _changes(given, used):
        return [f"All results are at the selected order: {'; '.join(changes)}."]
    if given.workspace.polynomials and (order.failures or order.left_out):
        return ["All results are at the workspace's own order, which no test has selected."]
    return []


def _data_notes(runner: Runner) -> list[str]:
    model = runner.model
    if runner.options.get("asimov"):
        return ["Every result is expected, not observed: the data are Asimov data."]
    if model.unmasked is model:
        return []
    masked = model.unmasked.layout.n_rows - model.layout.n_rows
    note = f"Blinded: {masked} of {model.unmasked.layout.n_rows} bins are masked."
    if runner.hidden:
        note += f" They hold most of the signal, so the fit has {model.poi} = 0."
    elif model.poi:
        note += " Observed results use the other bins."
    return [note + " Expected results use Asimov data in every bin." * bool(model.poi)]


def _provenance(given: Model, runner: Runner, source: Sequence[str]) -> Provenance:
    settings, digests = Settings(**runner.options), {"workspace": digest(given.workspace)}
    if _changes(given, runner.model):
        digests["workspace at the selected order"] = digest(runner.model.workspace)
    return Provenance(
        runner.request.command(source, runner.options),
        digests,
        given.unmasked is not given,
        given.measurement,
        settings.seed,
        runner.toys,
        versions(settings.backend),
    )
