"""`select_order`: fit the ladder, apply a rule, and say what the choice rests on."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from bernhf.errors import ResultError
from bernhf.infer.covariance import covariance_at
from bernhf.infer.datasets import blind_values, blinded, describe_held, make_fitter
from bernhf.infer.fit_display import cautions
from bernhf.infer.goodness_of_fit import chi2_p
from bernhf.infer.identifiability import flatness
from bernhf.infer.options import Options, Source
from bernhf.infer.toy_engine import MOST_TOYS, too_many_failed
from bernhf.results import plain
from bernhf.studies.order_selection.margin import MARGIN, Margin
from bernhf.studies.order_selection.nested_models import Family, Key
from bernhf.studies.order_selection.result import MarginCost, Rung, SelectionResult
from bernhf.studies.order_selection.rules import Rule, choose, describe
from bernhf.studies.order_selection.toy_calibration import Calibrated


def select_order(
    workspace: Source,
    *,
    modifier: str | Sequence[str] | None = None,
    max_order: int = 6,
    p_cut: float = 0.1,
    rule: str = "guarded",
    margin: int = MARGIN,
    toys: int | None = None,
    max_toys: int = MOST_TOYS,
    **options: Unpack[Options],
) -> SelectionResult:
    """Choose the order of the named polynomials, by default of all of them together.

    `rule` is guarded, sequential, f-test, aic or bic. The deciding p-values are calibrated with
    up to `max_toys` toys each where chi-square fails; `toys=N` draws N for every step instead,
    and `toys=0` none.
    `.selected` is the rule's choice. Results belong at `.used`, which is `margin` orders higher on
    each polynomial and axis: intervals at the selected order are too short.
    Check `.failures`, or use `.workspace`, which is at `.used` and refuses if there are any.
    """
    base = make_fitter(workspace, options)
    hidden, base = blind_values(base), blinded(base)
    held = base.model.poi in hidden
    family = Family(base, [modifier] if isinstance(modifier, str) else modifier or (), max_order)
    evidence = Calibrated(family, Rule(rule, p_cut), toys, max_toys)
    above = Margin(family, margin, poi_held=held)
    ladder = [family.root, *family.line(family.root, family.directions[0])]
    straight = len(family.directions) == 1
    for key in ladder if straight else ():
        evidence.fits[key]
    selected, reasons = _select(evidence)
    steps = dict(pairwise(ladder)) if straight else _steps_tried(evidence)
    rungs = {key: _rung(evidence, key, following) for key, following in steps.items()}
    for rung in rungs.values():
        if toys and rung.toys:
            reasons += too_many_failed(rung.toys.failed, toys)
    notes = [describe_held(hidden)] if hidden else []
    notes += _notes(evidence, selected)
    used, stops, cost = None, list[str](), None
    if selected is not None and not reasons:
        used, stops = above.used(selected, evidence.fits)
        reasons = evidence.result(used).failures
        cost = _cost(evidence, above, selected, used)
        notes += _used_notes(evidence, used)
    return SelectionResult(
        selected=None if selected is None else family.orders(selected),
        used=None if used is None else family.orders(used),
        margin=margin,
        margin_stops=stops,
        margin_cost=cost,
        ladder=list(rungs.values()),
        decisions=list(evidence.decisions.values()),
        modifiers=family.names,
        rule=rule,
        p_cut=p_cut,
        max_order=max_order,
        seed=base.settings.seed,
        poi=base.model.poi,
        poi_held=held,
        notes=notes,
        reasons=reasons,
        chosen=None if selected is None else rungs[selected],
        in_use=None if used is None else rungs.get(used) or _rung(evidence, used, None),
    )


def _cost(evidence: Calibrated, margin: Margin, selected: Key, used: Key) -> MarginCost | None:
    """Compare the POI's errors, if it has them."""
    low, high = (_poi_error(evidence, margin, key) for key in (selected, used))
    if not low or not high:
        return None
    return MarginCost(selected_error=low, used_error=high, ratio=high / low)


def _poi_error(evidence: Calibrated, margin: Margin, key: Key) -> float | None:
    """Return the fitted error or, while masks hide the signal, the one expected without them."""
    fit, fitter = evidence.result(key), margin.measuring(key)
    if fit.model.poi is None:
        return None
    if fitter is fit.fitter:
        return fit.errors[fit.model.poi]
    values = fitter.model.vector(dict(fit.values))
    try:
        expected = fitter.expected_data(values)
    except ResultError:  # the sidebands' fit is negative under the mask
        return None
    spread = covariance_at(fitter, values[None], flatness(fitter, values).anchors, expected)
    error = float(spread.errors()[0, fitter.model.poi_index()])
    return error if np.isfinite(error) else None


def _select(evidence: Calibrated) -> tuple[Key | None, tuple[str, ...]]:
    """Return the choice, and any reasons not to use it."""
    family = evidence.family
    try:
        if (selected := choose(evidence)) is None:
            limit = f"the data want more than the maximum order, {family.max_order}"
            return None, (
                f"no order was selected: {limit}. Raise --max-order, or mend the template",
            )
        reasons = evidence.result(selected).failures
        if not evidence.describes(selected):
            worst = describe(family.orders(selected))
            reasons += (f"no order describes the data: the rule picks {worst}, whose fit is bad",)
    except ResultError as error:
        return None, (f"no order was selected: {error}",)
    return selected, reasons


def _steps_tried(evidence: Calibrated) -> dict[Key, Key | None]:
    """Return each model that a greedy search fitted, with its strongest next step if it has one."""
    family, fits = evidence.family, evidence.fits
    steps: dict[Key, Key | None] = {}
    for key in sorted(filter(family.within, fits.done), key=family.n_par):
        following = (next(family.gains(key, d), None) for d in family.directions)
        tried = [
            to
            for to in following
            if to in fits.done and to is not None and np.isfinite(fits.q(key, to)[0])
        ]
        steps[key] = min(tried, key=lambda to: evidence.test(key, to, 0), default=None)
    return steps


def _step_numbers(evidence: Calibrated, key: Key, following: Key | None) -> dict[str, Any]:
    """Return a rung's comparison with the next."""
    out: dict[str, Any] = dict.fromkeys(("q", "q_dof", "p", "p_toys", "toys", "toy_q", "criterion"))
    if evidence.rule.name in ("aic", "bic") and evidence.fits[key].converged[0]:
        offset = evidence.fits.saturated(key)[0] - evidence.fits[key].deviance[0]
        out["criterion"] = evidence.criterion(key, 0) + float(offset) * (
            not evidence.family.base.data.events
        )
    if following is None or np.isnan(q := float(evidence.fits.q(key, following)[0])):
        return out
    gained = evidence.dof(key, following)
    out.update(q=q, q_dof=gained, p=chi2_p(q, gained))
    if gained > 0 and evidence.rule.name == "f-test":
        out["criterion"] = evidence.test(key, following, 0)[0]
    if gained > 0 and (evidence.toys or (key, following) in evidence.samples):
        sample = evidence.sample(key, following)
        toys = sample.p(evidence.statistic(key, following)[0], evidence.toys or 0)
        drawn = sample.statistics
        out.update(p_toys=toys.p, toys=toys, toy_q=drawn[~np.isnan(drawn)])
    return out


def _rung(evidence: Calibrated, key: Key, following: Key | None) -> Rung:
    family, step = evidence.family, _step_numbers(evidence, key, following)
    fit, orders = evidence.result(key), family.orders(key)
    goodness, dof = fit.chi_square, max(family.bins - family.rank(key), 0)
    poi = (
        fit.model.poi
        if fit.valid and fit.model.poi and not fit.fitter.fixed[fit.model.poi_index()]
        else None
    )
    return Rung(
        order=orders if len(orders) > 1 else orders[family.names[0]],
        n_par=family.n_par(key),
        deviance=goodness.deviance if goodness else None,
        dof=dof,
        p_gof_asymptotic=goodness.p_value if goodness else None,
        pearson=plain(goodness.pearson) if goodness else None,
        poi=fit.values[poi] if poi else None,
        poi_error=fit.errors[poi] if poi else None,
        low_counts=bool(goodness and goodness.low_counts),
        fit=fit,
        **step,
    )


def _used_notes(evidence: Calibrated, used: Key) -> list[str]:
    fit, given = evidence.result(used), evidence.family.base.model.workspace
    kept = {measurement["name"] for measurement in fit.model.workspace["measurements"]}
    left_out = [
        f"The workspace for results leaves out the measurement {measurement['name']!r}: its "
        "settings on single coefficients have no meaning at another order."
        for measurement in given["measurements"]
        if measurement["name"] not in kept
    ]
    return cautions(fit) + left_out


def _notes(evidence: Calibrated, selected: Key | None) -> list[str]:
    family, notes = evidence.family, []
    involved = {key for low, high, _ in evidence.decisions if high for key in (low, high)}
    if doubts := evidence.doubts(*involved):
        remedy = "but it decided, as toys are off" if evidence.toys == 0 else "so toys decided"
        notes.append(f"Chi-square is unreliable here ({', '.join(doubts)}), {remedy}.")
    if failed := [key for key, found in evidence.fits.done.items() if not found.converged[0]]:
        notes.append(
            f"These fits failed: {'; '.join(describe(family.orders(key)) for key in failed)}."
        )
    if selected is None:
        return notes
    if family.floor != family.root:
        least = describe(family.orders(family.floor))
        notes.append(f"The search starts at {least}: the workspace allows no less.")
    fit = evidence.result(selected)
    if fit.chi_square:
        counted = fit.chi_square.event_bins.items()
        notes += [
            f"The deviance counts {name} in {n} equal bins; q is unbinned." for name, n in counted
        ]
    if not any(next(family.gains(selected, d), None) for d in family.directions):
        notes.append("No higher order adds any freedom, so this choice could not be tested.")
    elif evidence.rule.name in ("aic", "bic") and any(
        o and max(o) == family.max_order for o in selected
    ):
        notes.append("The criterion is lowest at the maximum order: try a higher --max-order.")
    return notes
