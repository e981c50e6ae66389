"""Which figures belong to each kind of result. None is drawn until it is asked for."""

from collections.abc import Callable, Mapping
from functools import partial, singledispatch
from itertools import islice
from math import ceil

from matplotlib.figure import Figure

from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.estimation.postfit_yields import YieldsResult, fitted_yields
from bernhf.infer.estimation.toy_study import ToysResult
from bernhf.infer.estimation.weighted_sum import categories, shared_edges
from bernhf.infer.hypotests.hypotest import LimitResult
from bernhf.infer.profiling.impacts import RankingResult
from bernhf.infer.profiling.scans import ContourResult, ScanResult
from bernhf.plot import (
    bias_study,
    coverage_study,
    discrete_profiling,
    limits,
    maps,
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
from bernhf.plot.binning import two_axis_channels
from bernhf.results import Result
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

LIMITS = "Limits"

_PER_SHEET = 4  # channels with panels of their own on one figure
_PER_OVERVIEW = 64  # channels side by side
_MOST_SHEETS = 25
_MOST_PULL_PAGES = 5

# The results that have one figure, with its title.
_SINGLE: Mapping[type, tuple[str, Callable[..., Figure]]] = {
    ScanResult: ("Profile likelihood", profiles.scan),
    ContourResult: ("Contours", profiles.contour),
    LimitResult: ("CLs", limits.cls_bands),
    EnvelopeResult: ("Envelope", discrete_profiling.envelope),
    SpuriousResult: ("Spurious signal", spurious_signal.spurious),
    CoverageResult: ("Coverage", coverage_study.coverage),
    AbsorptionResult: ("Absorption", signal_absorption.absorption),
}


@singledispatch
def recipes(result: Result) -> Recipes:
    """Return, by title, what draws each figure of a result. The main one is first."""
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


def _stage(yields: YieldsResult, prefit: bool) -> Recipes:
    stage, names = "Pre-fit" if prefit else "Post-fit", list(yields.channels)
    spectra = [name for name in names if len(yields.channels[name].observed) > 1]
    out: Recipes = {}
    if len(names) == 1:
        out[stage] = partial(stacks.spectrum, yields, prefit=prefit)
    elif len(names) <= _PER_SHEET and spectra == names:
        out[stage] = partial(stacks.channels, yields, prefit=prefit)
    else:
        out |= _sheets(stage, partial(stacks.overview, yields, prefit=prefit), names, _PER_OVERVIEW)
        each = partial(stacks.channels, yields, prefit=prefit)
        out |= _sheets(f"{stage} channels", each, spectra, _PER_SHEET)
    if not prefit:
        for name in two_axis_channels(yields)[:_MOST_SHEETS]:
            out[f"Pull map of {name}"] = partial(maps.pull_map, yields, name)
    return out


def _polynomials(fit: FitResult) -> Recipes:
    names = polynomials.polynomial_names(fit)[:_MOST_SHEETS]
    return {f"Polynomial {name}": partial(polynomials.polynomial, fit, name) for name in names}


def _pulls(result: FitResult | RankingResult) -> Recipes:
    count = ceil(len(nuisances.constrained_pulls(result)) / nuisances.PER_PAGE)
    return {
        _numbered("Pulls", page, count): partial(nuisances.pulls, result, page=page)
        for page in range(1, min(count, _MOST_PULL_PAGES) + 1)
    }


def _for_papers(yields: YieldsResult) -> Recipes:
    """Return the weighted sum, the spectra with their backgrounds subtracted, and the slices."""
    out: Recipes = {}
    model = yields.fit.model
    names = [name for name in categories(model) if len(yields.channels[name].observed) > 1]
    unbinned = {channel.name for channel in model.unbinned_channels}
    fewest_edges = 2 if unbinned.issuperset(names) else 3
    if len(names) > 1 and len(shared_edges(model, names)) >= fewest_edges:
        out["Weighted sum"] = partial(subtraction.weighted_sum, yields, names)
    for name in names if len(names) <= _PER_SHEET else ():
        out[f"Background subtracted in {name}"] = partial(subtraction.subtracted, yields, name)
    pages: Recipes = {}
    for name in two_axis_channels(yields):
        count = ceil((min(map(len, yields.channels[name].edges)) - 1) / stacks.SLICES_PER_PAGE)
        for page in range(1, count + 1):
            title = _numbered(f"Slices of {name}", page, count)
            pages[title] = partial(stacks.slices, yields, name, page=page)
    return out | dict(islice(pages.items(), _MOST_SHEETS))


def _stages(yields: YieldsResult) -> Recipes:
    return _stage(yields, prefit=False) | _stage(yields, prefit=True)


@recipes.register
def _(result: YieldsResult) -> Recipes:
    return _stages(result) | _for_papers(result)


@recipes.register
def _(result: FitResult) -> Recipes:
    if not result.converged:
        return {}
    yields = fitted_yields(result)
    out = _stages(yields) | _polynomials(result) | _pulls(result)
    if len(nuisances.correlated(result)) > 1:
        out["Correlations"] = partial(nuisances.correlations, result)
    return out | _for_papers(yields)


@recipes.register
def _(result: SearchResult) -> Recipes:
    if result.best is None:
        return {}
    return {
        LIMITS: partial(resonance_search.mass_limits, result),
        "Local p0": partial(resonance_search.local_p0, result),
    }


@recipes.register
def _(result: SelectionResult) -> Recipes:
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


@recipes.register
def _(result: RankingResult) -> Recipes:
    out: Recipes = {"Ranking": partial(nuisances.ranking, result)} if result.impacts else {}
    return out | {"Error by group": partial(nuisances.error_groups, result)}


@recipes.register
def _(result: ToysResult) -> Recipes:
    out: Recipes = {"Estimators": partial(toy_study.estimators, result)}
    if result.errors:
        out["Pulls in toys"] = partial(toy_study.toy_pulls, result)
    if len(toy_study.pull_moments(result)) > toy_study.MOST_PANELS:
        out["All pulls in toys"] = partial(toy_study.toy_summary, result)
    return out


@recipes.register
def _(result: GridResult) -> Recipes:
    out: Recipes = {}
    for where in signal_grid.planes(result)[:_MOST_SHEETS]:
        title = "Exclusion" + "".join(f", {label} = {value}" for label, value in where.items())
        out[title] = partial(signal_grid.exclusion, result, where=where)
    return out or {"Signal points": partial(signal_grid.signal_points, result)}


@recipes.register
def _(result: BiasResult) -> Recipes:
    out: Recipes = {"Bias": partial(bias_study.bias, result)}
    if len({cell.injected for cell in result.cells}) > 1:
        out["Linearity"] = partial(bias_study.linearity, result)
    return out


@recipes.register
def _(result: ReviewResult) -> Recipes:
    return {k: make for study in result.studies.values() for k, make in recipes(study).items()}
