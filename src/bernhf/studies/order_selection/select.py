"""`select_order`: fit the ladder, apply a rule, and say what the choice rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.curvature.covariance import covariance_at
from bernhf.infer.curvature.identifiability import flatness
from bernhf.infer.curvature.imitation import imitated_signal
from bernhf.infer.estimation.mle import FitResult, cautions, unmeasurable
from bernhf.infer.goodness.goodness_of_fit import BAD_FIT, chi2_p
from bernhf.infer.minimization.datasets import blind_values, blinded, describe_held, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.toy_mc.tail import too_many_failed
from bernhf.keywords import public
from bernhf.parallel import Scheduler, progress
from bernhf.results import to_jsonable
from bernhf.studies.order_selection.ladder import Direction, Orders
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.result import (
    SEARCH_STARTS,
    MarginCost,
    OrderRow,
    SelectionResult,
)
from bernhf.studies.order_selection.rules import Rule, choose, describe
from bernhf.studies.order_selection.settings import LADDER_GROWTH
from bernhf.studies.order_selection.shared_distortion import (
    CategoryFits,
    lowest_model,
    shared_orders,
)
from bernhf.studies.order_selection.toy_calibration import CalibratedTests


@public
def select_order(
    model: Source,
    *,
    modifier: str | Sequence[str] | None = None,
    max_order: int | None = None,
    p_cut: float = defaults.P_CUT,
    rule: str = defaults.RULE,
    margin: int = defaults.MARGIN,
    toys: int | None = None,
    max_toys: int = defaults.MAX_TOYS,
    measurement: str | None = None,
    poi: str | None = None,
    data: Counts | None = None,
    fixed: Mapping[str, float] | None = None,
    backend: str = defaults.BACKEND,
    asimov: bool = False,
    asimov_poi: float | None = None,
    prefit: bool = False,
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> SelectionResult:
    """Choose the order of the polynomials by likelihood-ratio tests.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
    max_order
        The highest order that may be selected. By default the ladder ends at 6, and goes on as far
        as the bins allow if no order up to there describes the data.
    toys
        By default, toys calibrate the deciding p-values where chi-square fails. A number draws
        that many for every step, and 0 none.
    max_toys
        The most toys that the default draws for one p-value.

    Returns
    -------
    SelectionResult
        `.selected` is the rule's choice. Results belong at `.used`, which is `margin` orders
        higher: intervals at the selected order are too short. Check `.failures`, or use
        `.workspace`, which is at `.used` and refuses if there are any. Three or more categories
        are selected one by one, and `.categories` has the result of each. None of them is selected
        below the `.shared_order` of a distortion that they share.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.select_order(workspace)
    >>> result.used["shape"] - result.selected["shape"]
    3
    """
    base = make_fitter(model, Settings.of(locals()))
    hidden, base = blind_values(base), blinded(base)
    nested = NestedModels(
        base, [modifier] if isinstance(modifier, str) else modifier or (), max_order
    )
    calibrated = partial(CalibratedTests, rule=Rule(rule, p_cut), toys=toys, most=max_toys)
    tests, above = calibrated(nested), Margin(nested, margin, poi_held=base.model.poi in hidden)
    notes = [describe_held(hidden)] if hidden else []
    may_grow = max_order is None
    if not nested.categories:
        with progress("order selection"):
            return _result(tests, above, _climb(tests, above, nested.floor, may_grow), notes)
    margins, choices, results = above.categories, {}, {}
    alone = {name: calibrated(margin.nested) for name, margin in margins.items()}
    with progress("order selection", 2 * len(alone) + 1) as advance:
        for category in alone.values():
            _fit_ladder(category)
            advance(1)
        fits = [CategoryFits(category.nested, category.fits) for category in alone.values()]
        (shared,) = shared_orders(fits, tests.rule)
        for name, category in alone.items():
            start = lowest_model(category.nested, shared)
            choices[name] = _climb(category, margins[name], start, may_grow, len(alone))
            results[name] = _result(category, margins[name], choices[name], [])
            advance(1)
        nested.max_order = max(category.nested.max_order for category in alone.values())
        whole = _result(tests, above, _joined(tests, above, choices), notes + _shared_notes(shared))
    decisions = [test for one in results.values() for test in one.decisions] + whole.decisions
    order = max(shared.values(), default=None)
    return replace(whole, decisions=decisions, categories=results, shared_order=order)


class _Choice(NamedTuple):
    """What a rule has selected, what the margin makes of it, and the `rows` to show.

    `nearest` is the model that is `used` or, if there is none, the one that comes nearest to it.
    """

    selected: Orders | None
    used: Orders | None
    nearest: Orders
    margin_stops: list[str]
    reasons: tuple[str, ...]
    rows: dict[Orders, OrderRow]


def _fit_ladder(tests: CalibratedTests) -> list[Orders]:
    """Fit and return every model on a straight ladder. One with several directions has none."""
    nested = tests.nested
    ladder = [nested.root, *nested.line(nested.root, nested.directions[0])]
    nested.workspace(ladder[-1])  # one that is past a limit on size is refused before any fit
    if len(nested.directions) > 1:
        return []
    for key in ladder:
        # All that needs a model's arrays is done at once: a large one does not keep them.
        _ = tests.result(key).chi_square, tests.result(key).errors
    return ladder


def _climb(
    tests: CalibratedTests, margin: Margin, start: Orders, may_grow: bool, n_categories: int = 1
) -> _Choice:
    """Select among the nested models of a workspace, or of one of its `n_categories`.

    A ladder that `may_grow` is made longer, and climbed again, until an order describes the data.
    """
    nested = tests.nested
    while True:
        ladder = _fit_ladder(tests)
        selected, reasons, too_short = _select(tests, start, n_categories, may_grow)
        if not (too_short and may_grow and nested.max_order < nested.highest_allowed):
            break
        nested.max_order = min(LADDER_GROWTH * nested.max_order, nested.highest_allowed)
        tests.decisions.clear()
    steps = dict(pairwise(ladder)) if ladder else _steps_tried(tests)
    rows = {key: _order_row(tests, key, following) for key, following in steps.items()}
    for row in rows.values():
        if tests.toys and row.toys:
            reasons += too_many_failed(row.toys.failed, tests.toys)
    if selected is None:
        fitted = (key for key in rows if tests.fits[key].converged[0])
        return _Choice(None, None, max(fitted, key=nested.rank, default=start), [], reasons, rows)
    used, stops = margin.used(selected, tests.fits)
    if reasons:
        return _Choice(selected, None, used, [], reasons, rows)
    reasons = _failures(tests.result(used), n_categories)
    if not reasons and n_categories == 1:
        reasons = imitated_signal(*_measuring(tests, margin, used))
    return _Choice(selected, used, used, stops, reasons, rows)


def _joined(tests: CalibratedTests, margin: Margin, choices: Mapping[str, _Choice]) -> _Choice:
    """Put the categories' choices together. The model in use must describe all data at once."""
    nested = tests.nested
    reasons = tuple(f"in {name}, {why}" for name, one in choices.items() for why in one.reasons)
    used = nested.joined([one.nearest for one in choices.values()])
    keys = [one.selected for one in choices.values() if one.selected is not None]
    if len(keys) < len(choices):
        return _Choice(None, None, used, [], reasons, {})
    selected = nested.joined(keys)
    rows = {selected: _order_row(tests, selected, None)}
    if reasons:
        return _Choice(selected, None, used, [], reasons, rows)
    reasons = _failures(tests.result(used)) or imitated_signal(*_measuring(tests, margin, used))
    if not reasons and not tests.describes(used):
        reasons = ("each category is described alone, but the fit of all together is bad",)
    stops = [stop for one in choices.values() for stop in one.margin_stops]
    return _Choice(selected, used, used, stops, reasons, rows)


def _result(
    tests: CalibratedTests, margin: Margin, choice: _Choice, notes: list[str]
) -> SelectionResult:
    nested, (selected, used, nearest, stops, reasons, rows) = tests.nested, choice
    notes, cost = [*notes, *_notes(tests, selected)], None
    if selected is not None and used is not None:
        cost = _cost(tests, margin, selected, used)
        notes += _used_notes(tests, used)
    return SelectionResult(
        selected=None if selected is None else nested.orders(selected),
        used=None if used is None else nested.orders(used),
        margin=margin.size,
        margin_stops=stops,
        margin_cost=cost,
        ladder=list(rows.values()),
        decisions=list(tests.decisions.values()),
        categories={},
        shared_order=None,
        modifiers=nested.names,
        rule=tests.rule.name,
        p_cut=tests.rule.p_cut,
        max_order=nested.max_order,
        seed=nested.base.settings.seed,
        poi=nested.base.model.poi,
        poi_held=margin.poi_held,
        notes=notes,
        reasons=reasons,
        chosen=None if selected is None else rows[selected],
        in_use=None if used is None else rows.get(used) or _order_row(tests, used, None),
        best_attempt=nested.fitter(nearest).model.workspace,
    )


def _cost(
    tests: CalibratedTests, margin: Margin, selected: Orders, used: Orders
) -> MarginCost | None:
    """Compare the POI's errors, if it has them."""
    low, high = (_poi_error(tests, margin, key) for key in (selected, used))
    if not low or not high:
        return None
    return MarginCost(selected_error=low, used_error=high, ratio=high / low)


def _measuring(tests: CalibratedTests, margin: Margin, key: Orders) -> tuple[Fitter, Floats]:
    """Return the fitter that will measure the POI, and a model's fit as a point of it."""
    fitter = margin.measuring(key)
    return fitter, fitter.model.vector(dict(tests.result(key).values))


def _poi_error(tests: CalibratedTests, margin: Margin, key: Orders) -> float | None:
    """Return the fitted error or, while masks hide the signal, the one expected without them."""
    fit = tests.result(key)
    if fit.model.poi is None:
        return None
    if not margin.poi_held:
        return fit.errors[fit.model.poi]
    fitter, values = _measuring(tests, margin, key)
    try:
        expected = fitter.expected_data(values)
    except ResultError:  # the sidebands' fit is negative under the mask
        return None
    covariance = covariance_at(fitter, values[None], flatness(fitter, values).anchors, expected)
    error = float(covariance.errors()[0, fitter.model.poi_index()])
    return error if np.isfinite(error) else None


def _failures(fit: FitResult, n_categories: int = 1) -> tuple[str, ...]:
    """Return why a fit gives no POI. One category of several need not measure it."""
    if not fit.converged:
        return fit.failures
    if n_categories == 1 and fit.model.poi and fit.flatness.touches(poi := fit.model.poi_index()):
        return (unmeasurable(fit.fitter, fit.flatness, poi),)
    return ()


def _select(
    tests: CalibratedTests, start: Orders, n_categories: int, may_grow: bool
) -> tuple[Orders | None, tuple[str, ...], bool]:
    """Return the choice, any reasons not to use it, and whether higher orders might mend them."""
    nested = tests.nested
    try:
        if (selected := choose(tests, start=start)) is None:
            cause = f"the data want more than the maximum order, {nested.max_order}"
            remedy = "Raise --max-order, or mend the template"
            if may_grow:
                cause = f"the data want more than order {nested.max_order}, the highest to try"
                remedy = "Look for a peak or a step that the model lacks, or narrow the range"
            return None, (f"no order was selected: {cause}. {remedy}",), True
        reasons = _failures(tests.result(selected), n_categories)
        # Among many categories, one would often fall below the usual cut by chance.
        if tests.describes(selected, BAD_FIT / n_categories):
            return selected, reasons, _is_at_the_top(tests, selected)
    except ResultError as error:
        return None, (f"no order was selected: {error}",), False
    worst = describe(nested.orders(selected))
    bad_fit = f"no order describes the data: the rule picks {worst}, whose fit is bad"
    looks_ahead = tests.rule.name not in ("sequential", "f-test")
    return selected, (*reasons, bad_fit), looks_ahead


def _is_at_the_top(tests: CalibratedTests, selected: Orders) -> bool:
    """Say whether AIC or BIC is lowest at the maximum order, and so might be lower beyond it."""
    at_maximum = any(orders and max(orders) == tests.nested.max_order for orders in selected)
    return tests.rule.name in ("aic", "bic") and at_maximum


def _steps_tried(tests: CalibratedTests) -> dict[Orders, Orders | None]:
    """Return each model that a greedy search fitted, with its strongest next step if it has one."""
    nested, fits = tests.nested, tests.fits
    steps: dict[Orders, Orders | None] = {}
    for key in sorted(filter(nested.within, fits.done), key=nested.n_par):
        following = (next(nested.gains(key, d), None) for d in nested.directions)
        tried = [
            to
            for to in following
            if to in fits.done and to is not None and np.isfinite(fits.q(key, to)[0])
        ]
        steps[key] = min(tried, key=lambda to: tests.test(key, to, 0), default=None)
    return steps


def _step_numbers(tests: CalibratedTests, key: Orders, following: Orders | None) -> dict[str, Any]:
    """Return a row's comparison with the next."""
    out: dict[str, Any] = dict.fromkeys(("q", "q_dof", "p", "p_toys", "toys", "toy_q", "criterion"))
    if tests.rule.name in ("aic", "bic") and tests.fits[key].converged[0]:
        out["criterion"] = tests.criterion(key, 0)
        if not tests.nested.base.data.events:  # count from the saturated model
            out["criterion"] += float(tests.fits.saturated(key)[0] - tests.fits[key].deviance[0])
    if following is None or np.isnan(q := float(tests.fits.q(key, following)[0])):
        return out
    gained = tests.dof(key, following)
    out.update(q=q, q_dof=gained, p=chi2_p(q, gained))
    if gained > 0 and tests.rule.name == "f-test":
        out["criterion"] = tests.test(key, following, 0)[0]
    if gained > 0 and (tests.toys or (key, following) in tests.samples):
        run = tests.sample(key, following)
        drawn = run.grow(tests.toys or 0)["statistic"]
        toys = run.tail(tests.statistic(key, following)[0])
        out.update(p_toys=toys.p, toys=toys, toy_q=drawn[~np.isnan(drawn)])
    return out


def _order_row(tests: CalibratedTests, key: Orders, following: Orders | None) -> OrderRow:
    nested, step = tests.nested, _step_numbers(tests, key, following)
    fit, orders = tests.result(key), nested.orders(key)
    goodness, dof = fit.chi_square, max(nested.bins - nested.rank(key), 0)
    poi = (
        fit.model.poi
        if not _failures(fit) and fit.model.poi and not fit.fitter.fixed[fit.model.poi_index()]
        else None
    )
    return OrderRow(
        order=orders if len(orders) > 1 else orders[nested.names[0]],
        n_par=nested.n_par(key),
        deviance=goodness.deviance if goodness else None,
        dof=dof,
        p_gof_asymptotic=goodness.p_value if goodness else None,
        pearson=to_jsonable(goodness.pearson) if goodness else None,
        poi=fit.values[poi] if poi else None,
        poi_error=fit.errors[poi] if poi else None,
        low_counts=bool(goodness and goodness.low_counts),
        fit=fit,
        **step,
    )


def _used_notes(tests: CalibratedTests, used: Orders) -> list[str]:
    fit, given = tests.result(used), tests.nested.base.model.workspace
    kept = {measurement["name"] for measurement in fit.model.workspace["measurements"]}
    left_out = [
        f"The workspace for results leaves out the measurement {measurement['name']!r}: its "
        "settings on single coefficients have no meaning at another order."
        for measurement in given["measurements"]
        if measurement["name"] not in kept
    ]
    return cautions(fit) + left_out


def _shared_notes(shared: Mapping[Direction, int]) -> list[str]:
    if not shared:
        return []
    orders = ", ".join(map(str, shared.values()))
    return [f"Together the categories ask for order {orders}, so none is selected lower."]


def _notes(tests: CalibratedTests, selected: Orders | None) -> list[str]:
    nested, notes = tests.nested, []
    involved = {
        key
        for (low, high, _), test in tests.decisions.items()
        if high and (test.toys or tests.toys == 0)
        for key in (low, high)
    }
    if violations := tests.wilks_violations(*involved):
        remedy = "but it decided, as toys are off" if tests.toys == 0 else "so toys decided"
        notes.append(f"Chi-square is unreliable here ({', '.join(violations)}), {remedy}.")
    if failed := [key for key, fit in tests.fits.done.items() if not fit.converged[0]]:
        notes.append(
            f"These fits failed: {'; '.join(describe(nested.orders(key)) for key in failed)}."
        )
    if selected is None or nested.categories:
        return notes
    if nested.floor != nested.root:
        least = describe(nested.orders(nested.floor))
        notes.append(f"{SEARCH_STARTS} {least}: the workspace allows no less.")
    if max((max(orders) for orders in selected if orders), default=0) > defaults.MAX_ORDER:
        notes.append("So high an order may follow a peak that the model lacks: look at the fit.")
    fit = tests.result(selected)
    if fit.chi_square:
        counted = fit.chi_square.event_bins.items()
        notes += [
            f"The deviance counts {name} in {n} equal bins; q is unbinned." for name, n in counted
        ]
    if not any(next(nested.gains(selected, d), None) for d in nested.directions):
        notes.append("No higher order adds any freedom, so this choice could not be tested.")
    elif _is_at_the_top(tests, selected):
        notes.append("The criterion is lowest at the maximum order: try a higher --max-order.")
    return notes
