"""`report`: every study that a workspace allows, in the order in which a reviewer reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bernhf import defaults
from bernhf.errors import InputError, Problem
from bernhf.files import FilePath, write_atomic
from bernhf.infer.estimation.yield_totals import checked_window, merged_names
from bernhf.infer.minimization.datasets import blind_values, describe_held
from bernhf.infer.options import Counts, Settings
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.parallel import Scheduler
from bernhf.reporting.provenance import provenance
from bernhf.reporting.request import Request
from bernhf.reporting.result import ReportSummary, Section
from bernhf.reporting.search_section import at_best_point, points_of, search_section
from bernhf.reporting.sections import ReportContext, review_sections
from bernhf.reporting.subject import describe_subject
from bernhf.reporting.verdicts import summarize
from bernhf.results import Result, Table, to_jsonable
from bernhf.spec import Workspace
from bernhf.spec.inspection import inspect
from bernhf.studies.backgrounds.model_variants import stated_orders
from bernhf.studies.budget import default_budget
from bernhf.studies.judged_model import to_judge
from bernhf.studies.next_step import plan_name
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.order_selection.rules import describe
from bernhf.studies.plan import Plan, read_plan
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.sweeps.resonance_search.points import Scan
from bernhf.studies.sweeps.sweep import Patches, as_patchset

if TYPE_CHECKING:
    from rich.console import Console

    from bernhf.plot.presentation import Presentation, Reference


@dataclass(frozen=True, repr=False)
class Report(Result):
    """Terminals and notebooks show the `summary`. `html` is the page, and `tables()` all of it."""

    title: str
    summary: ReportSummary
    sections: dict[str, Section]
    presentation: "Presentation | None" = field(default=None, repr=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """Those of the summary."""
        return self.summary.failures

    def closing(self) -> list[Table]:
        """Return that of the summary."""
        return self.summary.closing()

    def tables(self) -> list[Table]:
        """Return the summary, and then each section's notes and tables."""
        return self._tables({})

    def paper_tables(self) -> list[Table]:
        """Return the same with the workspace's display labels."""
        return self._tables(self.display_labels)

    def _tables(self, labels: Mapping[str, str]) -> list[Table]:
        tables = self.summary.tables()
        for section in self.sections.values():
            if section.notes:
                tables.append(Table(section.title, notes=section.notes))
            tables += section.tables(labels)
        return tables

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: the summary, and each section with its whole result."""
        return {**super().to_dict(), "failures": to_jsonable(self.failures)}

    def show(self, console: "Console") -> None:
        """Print the summary to a terminal."""
        self.summary.show(console)

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()

    @cached_property
    def html(self) -> str:
        """The page."""
        from bernhf.reporting.html import render_page

        return render_page(
            self.title, self.summary, self.sections, self.presentation, self.display_labels
        )

    def save(self, path: FilePath) -> None:
        """Write the page."""
        write_atomic(path, self.html.encode())


@public
def report(
    workspace: Mapping[str, Any],
    plan: Mapping[str, Any] | FilePath | None = None,
    *,
    scan: Scan | None = None,
    patchset: Patches | None = None,
    ignore_digest: bool = False,
    title: str | None = None,
    label: str | None = None,
    scale: float | Mapping[float, float] = 1.0,
    theory: float | Mapping[float, float] | None = None,
    limit_label: str | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
    lower_panel: str | None = None,
    log: bool | None = None,
    reference: "Reference | None" = None,
    derived: Mapping[str, str] | None = None,
    window: Sequence[float] | None = None,
    merge: Mapping[str, Sequence[str]] | None = None,
    skip: str | Sequence[str] = (),
    keep_order: bool = False,
    toys: int | None = None,
    max_toys: int | None = None,
    max_order: int | None = None,
    p_cut: float | None = None,
    rule: str | None = None,
    margin: int | None = None,
    cl: float = defaults.LIMIT_CL,
    source: Sequence[str] = ("workspace.json",),
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int | None = None,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> Report:
    """Run every study that a workspace allows, for one self-contained page.

    Parameters
    ----------
    workspace
        The workspace. Its masked counts are erased first.
    plan
        The review's plan, as for `review`. Any keyword that is not None overrides it.
    scan, patchset, ignore_digest
        Lead with a `search` over these. The fit and what follows it are then at its best point.
    title
        The title of the page.
    label, scale, theory, limit_label, rebin, event_bins, lower_panel, log, reference
        For the figures, as in `plot.save`.
    derived
        Functions of parameters that get an interval too, as in `interval`.
    window, merge
        For the table of yields, as in `yields`.
    skip
        Studies to leave out. "review" stands for all of its own.
    keep_order
        Give results at the workspace's order, and not at the selected one with its margin.
    toys
        Toys per cell of the bias and coverage studies; by default fewer for a larger model.
    max_toys
        The most toys for one p-value, likewise. With this or `toys` at 0, the results for the POI
        are asymptotic; otherwise they use toys where the formulae fail.
    cl
        The level of the limit.
    source
        How the command that the page quotes names the workspace and its patches.
    data
        Refused, as the report's digest would not cover them.

    Returns
    -------
    Report
        The summary and the sections. Write the page with `.save`, and check `.failures`.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> page = bernhf.report(workspace, skip=["review", "ranking"], toys=0)
    >>> page.sections["fit"].result.valid
    True
    """
    skip = (skip,) if isinstance(skip, str) else tuple(skip)
    request, stated = Request.of(locals()), read_plan(plan)
    presentation = _presentation(locals())
    seed = stated.seed if seed is None else seed
    given = _context(workspace, request, stated, Settings.of(locals()))
    if patchset is not None and not ignore_digest:
        as_patchset(patchset).verify(Workspace(workspace))
    points_of(given)  # this checks the scan
    plan_file = None if plan is None else plan_name(plan)
    invocation = request.invocation(source, plan_file, given.settings)
    (order, *studies), next_step = review_sections(
        given, invocation, stated.skip, strict=plan is not None
    )
    selection = None if order.failures else order.result
    context, selection = _at_reviewed_order(given, selection)
    reviewed, searches = context.model, []
    at_point: list[str] = []
    if points := points_of(context):
        searches = [search_section(context, points)]
        context, at_point = at_best_point(context, points, searches[0])
    fitted = context.fit(None if at_point else selection)
    order, fitted = (replace(one, asimov=context.asimov) for one in (order, fitted))
    if plan_file:
        source = [*source, "--plan", plan_file]
    measurement = given.model.measurement
    record = provenance(given, reviewed, source, None if plan is None else stated)
    sections = [
        *searches,
        order,
        fitted,
        *context.inferences(fitted),
        *(replace(one, asimov=context.asimov and one.key == "envelope") for one in studies),
        context.yields(fitted),
        Section(
            "model", "Model", inspect(context.model.workspace, measurement=measurement), folded=True
        ),
        Section("provenance", "Reproducing this report", record),
    ]
    notes = [
        _subject(context, fitted),
        *_order_notes(given.model, reviewed, selection),
        *at_point,
        *_data_notes(context),
    ]
    return Report(
        title or f"Statistical report on the measurement \u201c{measurement}\u201d",
        replace(summarize(sections, context.model.poi, notes), next_step=next_step),
        {section.key: section for section in sections},
        presentation,
    ).with_display_labels(given.model.workspace.get("labels", {}))


def _presentation(arguments: Mapping[str, Any]) -> "Presentation | None":
    """Check the figures' options now. Without any, matplotlib is not loaded yet."""
    keys = (
        "label",
        "theory",
        "limit_label",
        "rebin",
        "event_bins",
        "lower_panel",
        "log",
        "reference",
    )
    if arguments["scale"] == 1 and all(arguments[key] is None for key in keys):
        return None
    from bernhf.plot.presentation import Presentation

    return Presentation.of(arguments)


def _context(
    workspace: Mapping[str, Any], request: Request, plan: Plan, settings: Settings
) -> ReportContext:
    """Refuse bad options, and erase the masked counts before anything can see them."""
    if settings.data is not None:
        remedy = "Put the counts into the workspace with `with_observation`."
        raise InputError(Problem("data", "would not be covered by the report's digest", remedy))
    settings.workers  # noqa: B018  (this checks them)
    model = Model(settings.with_poi(workspace).blinded(), settings.measurement)
    context = ReportContext(model, request, request.applied(plan, default_budget(model)), settings)
    merged_names(model, request.merge or {})
    checked_window(request.window)
    context.observed  # noqa: B018  (this checks the names of fixed parameters)
    return context


def _at_reviewed_order(
    context: ReportContext, selection: SelectionResult | None
) -> tuple[ReportContext, SelectionResult | None]:
    """Return the context of the reviewed model, and the selection if that chose it."""
    model, wanted = context.model, to_judge(context.plan.reviewed, context.model.workspace)
    if wanted == "selected" and selection is not None:
        return replace(context, model=Model(selection.workspace, model.measurement)), selection
    if wanted in ("selected", "stated"):
        return context, None
    orders = StudyContext(model, context.plan, context.settings).reviewed.orders
    return replace(
        context, model=Model(model.workspace.with_orders(orders), model.measurement)
    ), None


def _subject(context: ReportContext, fitted: Section) -> str:
    """Say which model and signal the results are for. A free mass is at its fit."""
    fitter, values = context.observed, context.observed.start
    if fitted.result is not None and fitted.result.valid:
        fitter = fitted.result.fitter
        values = fitter.model.vector(dict(fitted.result.values))
    return " ".join(describe_subject(fitter, values))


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


def _data_notes(context: ReportContext) -> list[str]:
    model = context.model
    if context.asimov:
        return ["Every result is expected, not observed: the data are Asimov data."]
    if not context.masked:
        return []
    bins = model.unmasked.layout.n_rows
    note = f"Blinded: {bins - model.layout.n_rows} of {bins} bins are masked."
    if held := blind_values(context.observed):
        note += f" {describe_held(held)}"
    if model.poi and not context.hidden:
        note += " Observed results use the other bins."
    if model.poi:
        note += " Expected results use Asimov data in every bin."
    return [note]
