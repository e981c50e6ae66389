"""`select_order`: fit the ladder, apply a rule, and say what the choice rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bernhf import defaults
from bernhf.errors import ResultError
from bernhf.infer.estimation.covariance import covariance_at
from bernhf.infer.estimation.goodness_of_fit import BAD_FIT, chi2_p
from bernhf.infer.estimation.identifiability import flatness
from bernhf.infer.estimation.mle import cautions
from bernhf.infer.minimization.datasets import blind_values, blinded, describe_held, make_fitter
from bernhf.infer.options import Counts, Settings, Source
from bernhf.infer.toy_mc.toy_engine import too_many_failed
from bernhf.keywords import public
from bernhf.parallel import progress
from bernhf.results import to_jsonable
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import NestedModels, Orders
from bernhf.studies.order_selection.result import MarginCost, OrderRow, SelectionResult
from bernhf.studies.order_selection.rules import Rule, choose, describe
from bernhf.studies.order_selection.toy_calibration import CalibratedTests


@public
def select_order(
    model: Source,
    *,
    modifier: str | Sequence[str] | None = None,
    max_order: int = defaults.MAX_ORDER,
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
    restarts: int = defaults.RESTARTS,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: str | None = None,
) -> SelectionResult:
    """Choose the order of the polynomials by likelihood-ratio tests.

    Parameters
    ----------
    model
        A workspace, or a `Model`.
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
        are selected one by one, and `.categories` has the result of each.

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
    if not nested.categories:
        return _result(tests, above, _climb(tests, above), notes)
    choices, results = {}, {}
    with progress("order selection: categories", len(nested.categories)) as advance:
        for name, own in above.categories.items():
            own_tests = calibrated(own.nested)
            choices[name] = _climb(own_tests, own, n_categories=len(nested.categories))
            results[name] = _result(own_tests, own, choices[name], [])
            advance(1)
    whole = _result(tests, above, _joined(tests, choices), notes)
    decisions = [test for own in results.values() for test in own.decisions] + whole.decisions
    return replace(whole, decisions=decisions, categories=results)


class _Choice(NamedTuple):
    """What a rule has selected, what the margin makes of it, and the `rows` to show."""

    selected: Orders | None
    used: Orders | None
    margin_stops: list[str]
    reasons: tuple[str, ...]
    rows: dict[Orders, OrderRow]


def _climb(tests: CalibratedTests, margin: Margin, n_categories: int = 1) -> _Choice:
    """Select among the nested models of a workspace, or of one of its `n_categories`."""
    nested = tests.nested
    ladder = [nested.root, *nested.line(nested.root, nested.directions[0])]
    straight = len(nested.directions) == 1
    nested.workspace(ladder[-1])  # one that is past a limit on size is refused before any fit
    with progress("order selection: fits", len(ladder)) as advance:
        for key in ladder if straight else ():
            # All that needs a model's arrays is done at once: a large one does not keep them.
            _ = tests.result(key).doubts, tests.result(key).errors
            advance(1)
    with progress("order selection: tests"):
        selected, reasons = _select(tests, n_categories)
    steps = dict(pairwise(ladder)) if straight else _steps_tried(tests)
    rows = {key: _order_row(tests, key, following) for key, following in steps.items()}
    for row in rows.values():
        if tests.toys and row.toys:
            reasons += too_many_failed(row.toys.failed, tests.toys)
    if selected is None or reasons:
        return _Choice(selected, None, [], reasons, rows)
    with progress("order selection: margin"):
        used, stops = margin.used(selected, tests.fits)
    return _Choice(selected, used, stops, _failures(tests, used, n_categories), rows)


def _joined(tests: CalibratedTests, choices: Mapping[str, _Choice]) -> _Choice:
    """Put the categories' choices together. The model in use must describe all data at once."""
    nested = tests.nested
    reasons = tuple(f"in {name}, {why}" for name, own in choices.items() for why in own.reasons)
    keys = [own.selected for own in choices.values() if own.selected is not None]
    if len(keys) < len(choices):
        return _Choice(None, None, [], reasons, {})
    selected = nested.joined(keys)
    rows = {selected: _order_row(tests, selected, None)}
    if reasons:
        return _Choice(selected, None, [], reasons, rows)
    used = nested.joined([own.used or key for own, key in zip(choices.values(), keys, strict=True)])
    reasons = tests.result(used).failures
    if not reasons and not tests.describes(used):
        reasons = ("each category is described alone, but the fit of all together is bad",)
    stops = [stop for own in choices.values() for stop in own.margin_stops]
    return _Choice(selected, used, stops, reasons, rows)


def _result(
    tests: CalibratedTests, margin: Margin, choice: _Choice, notes: list[str]
) -> SelectionResult:
    nested, (selected, used, stops, reasons, rows) = tests.nested, choice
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
    )


def _cost(
    tests: CalibratedTests, margin: Margin, selected: Orders, used: Orders
) -> MarginCost | None:
    """Compare the POI's errors, if it has them."""
    low, high = (_poi_error(tests, margin, key) for key in (selected, used))
    if not low or not high:
        return None
    return MarginCost(selected_error=low, used_error=high, ratio=high / low)


def _poi_error(tests: CalibratedTests, margin: Margin, key: Orders) -> float | None:
    """Return the fitted error or, while masks hide the signal, the one expected without them."""
    fit, fitter = tests.result(key), margin.measuring(key)
    if fit.model.poi is None:
        return None
    if fitter is fit.fitter:
        return fit.errors[fit.model.poi]
    values = fitter.model.vector(dict(fit.values))
    try:
        expected = fitter.expected_data(values)
    except ResultError:  # the sidebands' fit is negative under the mask
        return None
    covariance = covariance_at(fitter, values[None], flatness(fitter, values).anchors, expected)
    error = float(covariance.errors()[0, fitter.model.poi_index()])
    return error if np.isfinite(error) else None


def _failures(tests: CalibratedTests, key: Orders, n_categories: int) -> tuple[str, ...]:
    """Return what is wrong with a fit. One category of several need not measure the POI."""
    fit = tests.result(key)
    return () if n_categories > 1 and fit.converged else fit.failures


def _select(tests: CalibratedTests, n_categories: int) -> tuple[Orders | None, tuple[str, ...]]:
    """Return the choice, and any reasons not to use it."""
    nested = tests.nested
    try:
        if (selected := choose(tests)) is None:
            limit = f"the data want more than the maximum order, {nested.max_order}"
            return None, (
                f"no order was selected: {limit}. Raise --max-order, or mend the template",
            )
        reasons = _failures(tests, selected, n_categories)
        # Among many categories, one would often fall below the usual cut by chance.
        if not tests.describes(selected, BAD_FIT / n_categories):
            worst = describe(nested.orders(selected))
            reasons += (f"no order describes the data: the rule picks {worst}, whose fit is bad",)
    except ResultError as error:
        return None, (f"no order was selected: {error}",)
    return selected, reasons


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
        sample = tests.sample(key, following)
        toys = sample.p(tests.statistic(key, following)[0], tests.toys or 0)
        drawn = sample.statistics
        out.update(p_toys=toys.p, toys=toys, toy_q=drawn[~np.isnan(drawn)])
    return out


def _order_row(tests: CalibratedTests, key: Orders, following: Orders | None) -> OrderRow:
    nested, step = tests.nested, _step_numbers(tests, key, following)
    fit, orders = tests.result(key), nested.orders(key)
    goodness, dof = fit.chi_square, max(nested.bins - nested.rank(key), 0)
    poi = (
        fit.model.poi
        if fit.valid and fit.model.poi and not fit.fitter.fixed[fit.model.poi_index()]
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


def _notes(tests: CalibratedTests, selected: Orders | None) -> list[str]:
    nested, notes = tests.nested, []
    involved = {key for low, high, _ in tests.decisions if high for key in (low, high)}
    if doubts := tests.doubts(*involved):
        remedy = "but it decided, as toys are off" if tests.toys == 0 else "so toys decided"
        notes.append(f"Chi-square is unreliable here ({', '.join(doubts)}), {remedy}.")
    if failed := [key for key, found in tests.fits.done.items() if not found.converged[0]]:
        notes.append(
            f"These fits failed: {'; '.join(describe(nested.orders(key)) for key in failed)}."
        )
    if selected is None or nested.categories:
        return notes
    if nested.floor != nested.root:
        least = describe(nested.orders(nested.floor))
        notes.append(f"The search starts at {least}: the workspace allows no less.")
    fit = tests.result(selected)
    if fit.chi_square:
        counted = fit.chi_square.event_bins.items()
        notes += [
            f"The deviance counts {name} in {n} equal bins; q is unbinned." for name, n in counted
        ]
    if not any(next(nested.gains(selected, d), None) for d in nested.directions):
        notes.append("No higher order adds any freedom, so this choice could not be tested.")
    elif tests.rule.name in ("aic", "bic") and any(
        o and max(o) == nested.max_order for o in selected
    ):
        notes.append("The criterion is lowest at the maximum order: try a higher --max-order.")
    return notes
