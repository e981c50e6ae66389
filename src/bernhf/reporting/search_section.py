"""A report's search, which leads the page, and the model at its largest excess."""

from dataclasses import replace
from functools import partial

from bernhf.model import Model
from bernhf.reporting.result import Section
from bernhf.reporting.sections import ReportContext, attempt
from bernhf.studies.sweeps.resonance_search import search
from bernhf.studies.sweeps.resonance_search.points import Points, masks_hide_a_point, search_points

_BLINDED = "Masks hide the signal at some points, so the whole search is on Asimov data."


def points_of(context: ReportContext) -> Points | None:
    """Return the points that the report was asked to search, if any. A bad scan is refused."""
    scan, patchset = context.request.scan, context.request.patchset
    if scan is None and patchset is None:
        return None
    return search_points(context.model.workspace, scan, patchset, context.settings)


def search_section(context: ReportContext, points: Points) -> Section:
    """Run the search: the expected one, if masks hide any point's signal."""
    workspace, request = context.model.workspace, context.request
    blinded = not context.asimov and masks_hide_a_point(workspace, points, context.settings)
    asimov = context.asimov or blinded
    run = partial(
        search,
        workspace,
        request.scan,
        patchset=request.patchset,
        ignore_digest=True,  # it was checked against the workspace as given
        cl=request.cl,
        toys=request.test_toys,
        **replace(context.settings, asimov=asimov).keywords(),
    )
    section = attempt("search", "Expected search" if asimov else "Search", run, strict=True)
    return replace(section, asimov=asimov, notes=(_BLINDED,) if blinded else ())


def at_best_point(
    context: ReportContext, points: Points, section: Section
) -> tuple[ReportContext, list[str]]:
    """Return the context with the signal of the search's best point, and a note that says so."""
    if section.result is None or (best := section.result.best) is None:
        return context, []
    patch = points.patches[section.result.points.index(best)]
    model = Model(context.model.workspace.patch(patch.operations), context.model.measurement)
    why = "the most sensitive point" if section.asimov else "the largest excess"
    note = f"The fit, and the results that follow it, are for {best.name}: {why}."
    return replace(context, model=model), [note]
