"""Which figures belong to each kind of result. None is drawn until it is asked for."""

from collections.abc import Callable, Mapping
from functools import partial, singledispatch
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bernhf.errors import InputError, Problem
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.estimation.postfit_yields import YieldsResult
from bernhf.infer.estimation.toy_study import ToysResult
from bernhf.infer.hypotests.hypotest import LimitResult
from bernhf.infer.hypotests.intervals import IntervalResult
from bernhf.infer.profiling.contours import ContourResult
from bernhf.infer.profiling.impacts import RankingResult
from bernhf.infer.profiling.scans import ScanResult
from bernhf.plot import (
    bias_study,
    coverage_study,
    experiment,
    limits,
    maps,
    measured_values,
    nuisances,
    order_selection,
    polynomials,
    profiles,
    resonance_search,
    signal_absorption,
    signal_grid,
    spurious_signal,
    stacks,
    subtraction,
    toy_study,
)
from bernhf.plot.categories import categories, shared_edges
from bernhf.plot.discrete_profiling import envelope
from bernhf.plot.display import Display
from bernhf.plot.labels import labels_of, using_labels
from bernhf.plot.presentation import Presentation
from bernhf.results import Result, join_names
from bernhf.studies.order_selection.result import SelectionResult
from bernhf.studies.reviewing.bias_study import BiasResult
from bernhf.studies.reviewing.coverage_study import CoverageResult
from bernhf.studies.reviewing.discrete_profiling import EnvelopeResult
from bernhf.studies.reviewing.full_review import ReviewResult
from bernhf.studies.reviewing.signal_absorption import AbsorptionResult
from bernhf.studies.reviewing.spurious_signal import SpuriousResult
from bernhf.studies.sweeps.resonance_search import SearchResult
from bernhf.studies.sweeps.signal_grid import GridResult

Recipes = dict[str, Callable[[], Figure]]

_PER_SHEET = 4  # channels with panels of their own on one figure
_PER_OVERVIEW = 64  # channels side by side
_OVERVIEW_BINS = 30  # channels that have more bins than this cannot be read side by side
_MOST_SHEETS = 25
_MOST_PULL_PAGES = 5

# The results that have one figure, with its title.
_SINGLE: Mapping[type, tuple[str, Callable[..., Figure]]] = {
    ScanResult: ("Profile likelihood", profiles.scan),
    LimitResult: ("CLs", limits.cls_bands),
    EnvelopeResult: ("Envelope", envelope),
    SpuriousResult: ("Spurious signal", spurious_signal.spurious),
    CoverageResult: ("Coverage", coverage_study.coverage),
    AbsorptionResult: ("Absorption", signal_absorption.absorption),
}


def recipes(result: Result, presentation: Presentation) -> Recipes:
    """Return, by title, what draws each figure of a result. The main one is first."""

    def presented(draw: Callable[[], Figure]) -> Figure:
        with using_labels(labels_of(result)):
            figure = draw()
        return (
            figure if presentation.label is None else experiment.label(figure, presentation.label)
        )

    every = _recipes(result, presentation)
    words = (presentation.figure or "").casefold()
    titles = [title for title in every if title.casefold() == words]
    titles = titles or [title for title in every if words in title.casefold()]
    if every and not titles:
        cause = f"no title has {presentation.figure!r} in it"
        raise InputError(Problem("figure", cause, f"They are {join_names(list(every), 30)}."))
    return {title: partial(presented, every[title]) for title in titles}


@singledispatch
def _recipes(result: Result, presentation: Presentation) -> Recipes:
    single = (entry for kind, entry in _SINGLE.items() if isinstance(result, kind))
    return {title: partial(draw, result) for title, draw in single}


def _numbered(title: str, page: int, count: int) -> str:
    return f"{title} ({page} of {count})" if count > 1 else title


def _sheets(title: str, draw: Callable[..., Figure], names: list[str], size: int) -> Recipes:
    """Share channels out over as few figures as hold them."""
    count = ceil(len(names) / size)
    return {
        _numbered(title, i + 1, count): partial(draw, names[i * size : (i + 1) * size])
        for i in range(min(count, _MOST_SHEETS))
    }


def _stage(display: Display, presentation: Presentation, prefit: bool) -> Recipes:
    stage, names = "Pre-fit" if prefit else "Post-fit", list(display.channels)
    spectra = [name for name in names if len(display.counted[name].masked) > 1]
    look: dict[str, Any] = {
        "prefit": prefit,
        "log": presentation.log,
        "lower_panel": presentation.lower_panel,
    }
    each = partial(stacks.channels, display, **look)
    if len(names) == 1:
        return {stage: partial(stacks.spectrum, display, **look)}
    if len(names) <= _PER_SHEET and spectra == names:
        return {stage: each}
    side_by_side = _sheets(stage, partial(stacks.overview, display, **look), names, _PER_OVERVIEW)
    sheets = _sheets(f"{stage} channels", each, spectra, _PER_SHEET)
    is_crowded = np.median([len(one.masked) for one in display.counted.values()]) > _OVERVIEW_BINS
    return (
        sheets
        if is_crowded and len(names) <= _PER_SHEET * _MOST_SHEETS and spectra == names
        else side_by_side | sheets
    )


def _polynomials(fit: FitResult) -> Recipes:
    names = polynomials.polynomial_names(fit)[:_MOST_SHEETS]
    return {f"Polynomial {name}": partial(polynomials.polynomial, fit, name) for name in names}


def _pulls(result: FitResult | RankingResult) -> Recipes:
    count = ceil(len(nuisances.constrained_pulls(result)) / nuisances.PER_PAGE)
    return {
        _numbered("Pulls", page, count): partial(nuisances.pulls, result, page=page)
        for page in range(1, min(count, _MOST_PULL_PAGES) + 1)
    }


def _weighted_sum(display: Display, presentation: Presentation) -> Recipes:
    names = [name for name in categories(display) if len(display.counted[name].masked) > 1]
    if len(names) < 2 or len(shared_edges(display, names)) < 3:
        return {}
    return {"Weighted sum": partial(subtraction.weighted_sum, display, names, log=presentation.log)}


def _for_papers(display: Display, presentation: Presentation) -> Recipes:
    """Return spectra with their backgrounds subtracted, and the views of two-axis channels."""
    planes = list(display.projections)
    names = [name for name in categories(display) if len(display.counted[name].masked) > 1]
    names += [name for name in planes if display.is_signal[name].any()]
    subtracted = partial(subtraction.subtracted, display, log=presentation.log)
    few = names if len(names) <= _PER_SHEET else []
    out: Recipes = {f"Background subtracted in {name}": partial(subtracted, name) for name in few}
    look: dict[str, Any] = {"log": presentation.log, "lower_panel": presentation.lower_panel}
    pages: Recipes = {}
    for name in planes[:_MOST_SHEETS]:
        out[f"Projection of {name}"] = partial(stacks.projection, display, name, **look)
        out[f"Pull map of {name}"] = partial(maps.pull_map, display, name)
        count = ceil((min(map(len, display.counted[name].edges)) - 1) / stacks.SLICES_PER_PAGE)
        for page in range(1, count + 1):
            title = _numbered(f"Slices of {name}", page, count)
            pages[title] = partial(stacks.slices, display, name, page=page, **look)
    return out | dict(islice(pages.items(), _MOST_SHEETS))


def _spectra(fit: FitResult, presentation: Presentation, between: Recipes) -> Recipes:
    """Return a fit's spectra, with some other figures `between` the stages and those for papers.

    Many categories lead with their weighted sum.
    """
    display = Display(fit, presentation.rebin, presentation.event_bins)
    stages = _stage(display, presentation, prefit=False) | _stage(
        display, presentation, prefit=True
    )
    added = _weighted_sum(display, presentation)
    first = added if len(categories(display)) == len(display.channels) > _PER_SHEET else {}
    return first | stages | between | added | _for_papers(display, presentation)


@_recipes.register
def _(result: YieldsResult, presentation: Presentation) -> Recipes:
    return _spectra(result.fit, presentation, {})


@_recipes.register
def _(result: FitResult, presentation: Presentation) -> Recipes:
    if not result.converged:
        return {}
    parameters = _polynomials(result) | _pulls(result)
    if len(nuisances.correlated(result)) > 1:
        parameters["Correlations"] = partial(nuisances.correlations, result)
    return _spectra(result, presentation, parameters)


@_recipes.register
def _(result: IntervalResult, presentation: Presentation) -> Recipes:
    draws = {"By channel": measured_values.by_channel} if getattr(result, "channels", None) else {}
    draws |= {"Intervals": measured_values.intervals} if result.parameters else {}
    return {k: partial(draw, result, reference=presentation.reference) for k, draw in draws.items()}


@_recipes.register
def _(result: ContourResult, presentation: Presentation) -> Recipes:
    return {"Contours": partial(profiles.contour, result, reference=presentation.reference)}


@_recipes.register
def _(result: SearchResult, presentation: Presentation) -> Recipes:
    if result.best is None:
        return {}
    units = {key: getattr(presentation, key) for key in ("scale", "theory", "limit_label", "log")}
    return {
        "Limits": partial(resonance_search.mass_limits, result, **units),
        "Local p0": partial(resonance_search.local_p0, result),
    }


@_recipes.register
def _(result: SelectionResult, presentation: Presentation) -> Recipes:
    if not order_selection.fitted_rows(result):
        return {}
    out: Recipes = {"Order selection": partial(order_selection.selection, result)}
    if 1 < len(names := order_selection.corrected_channels(result)) <= _PER_SHEET:
        out |= {
            f"Orders in {name}": partial(order_selection.orders, result, name) for name in names
        }
    if (row := result.in_use or result.chosen) is not None and (fit := row.fit).converged:
        out |= _polynomials(fit)
        names = [name for name in polynomials.polynomial_names(fit) if name in result.modifiers]
        out |= {f"Basis of {name}": partial(polynomials.basis, fit, name) for name in names}
    return out


@_recipes.register
def _(result: RankingResult, presentation: Presentation) -> Recipes:
    out: Recipes = {"Ranking": partial(nuisances.ranking, result)} if result.impacts else {}
    return out | {"Error by group": partial(nuisances.error_groups, result)}


@_recipes.register
def _(result: ToysResult, presentation: Presentation) -> Recipes:
    out: Recipes = {"Estimators": partial(toy_study.estimators, result)}
    if result.errors:
        out["Pulls in toys"] = partial(toy_study.toy_pulls, result)
    if len(toy_study.pull_moments(result)) > toy_study.MOST_PANELS:
        out["All pulls in toys"] = partial(toy_study.toy_summary, result)
    return out


@_recipes.register
def _(result: GridResult, presentation: Presentation) -> Recipes:
    out: Recipes = {}
    for where in signal_grid.planes(result)[:_MOST_SHEETS]:
        title = "Exclusion" + "".join(f", {label} = {value}" for label, value in where.items())
        out[title] = partial(signal_grid.exclusion, result, where=where)
    return out or {"Signal points": partial(signal_grid.signal_points, result)}


@_recipes.register
def _(result: BiasResult, presentation: Presentation) -> Recipes:
    out: Recipes = {"Bias": partial(bias_study.bias, result)}
    if len({cell.injected for cell in result.cells}) > 1:
        out["Linearity"] = partial(bias_study.linearity, result)
    return out


@_recipes.register
def _(result: ReviewResult, presentation: Presentation) -> Recipes:
    each = (_recipes(study, presentation) for study in result.studies.values())
    return {title: draw for study in each for title, draw in study.items()}
