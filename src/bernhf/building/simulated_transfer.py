"""A transfer factor that is measured in simulation, under the polynomial that the data set.

The simulated pass and fail regions are fitted as data would be. The polynomial of that fit then
multiplies the continuum of the real pass region, with its coefficients constrained by their
covariance. So the data's polynomial only has to describe what the simulation gets wrong.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bernhf.building.channels import Draft, document
from bernhf.building.observed import channel_sources
from bernhf.building.polynomials import Polynomials
from bernhf.building.samples import Json, modifier
from bernhf.building.transfer import with_transfers
from bernhf.errors import ResultError
from bernhf.infer import FitResult, fit
from bernhf.spec import Workspace
from bernhf.spec.problems import input_error, quote, within
from bernhf.studies.order_selection import select_order


class Simulated(NamedTuple):
    """The channels, the constraints on their new polynomials, and what the summary says of each."""

    drafts: list[Draft]
    constraints: list[Json]
    described: dict[str, Json]


def with_simulated_transfers(
    drafts: list[Draft], folder: Path, running: Mapping[str, Any]
) -> Simulated:
    """Give each pass region that has a `simulated_transfer` the polynomial of its simulation."""
    by_name = {draft.name: draft for draft in drafts}
    asking = [draft for draft in drafts if draft.options.simulated_transfer is not None]
    passing = [draft for draft in asking if draft.options.transfer is not None]
    if asking and not passing:
        remedy = "Give it to a channel that names its fail region as its 'transfer'."
        raise input_error("there is no pass region for it", remedy, "simulated_transfer")
    constraints, described = [], {}
    for draft in passing:
        name, failing = f"simulated_{draft.name}", by_name[str(draft.options.transfer)]
        with within(f"channel {quote(draft.name)}, simulated_transfer"):
            result = _fit_simulation(draft, failing.name, folder, name, running)
        in_fail, in_pass = (channel["samples"][0] for channel in result.model.workspace["channels"])
        ratio = in_pass["data"][0] / in_fail["data"][0]
        data = {k: v for k, v in in_pass["modifiers"][0]["data"].items() if k != "min_order"}
        continuum, *others = draft.backgrounds
        continuum = continuum | {
            "data": [ratio * count for count in failing.backgrounds[0]["data"]],
            "modifiers": [modifier(name, "bernstein", data), *continuum["modifiers"]],
        }
        by_name[draft.name] = replace(draft, backgrounds=[continuum, *others])
        constraints.append(_constraint(result, name))
        p_value = result.goodness_of_fit.p_value if result.goodness_of_fit else None
        described[draft.name] = {"polynomial": name, "ratio": ratio, "p_value": p_value}
    return Simulated(list(by_name.values()), constraints, described)


def _fit_simulation(
    passing: Draft, fail_name: str, folder: Path, name: str, running: Mapping[str, Any]
) -> FitResult:
    """Fit the simulated regions, at the stated order or at the one that they select."""
    given: Any = passing.options.simulated_transfer
    order = given.get("order")

    def region(key: str, channel: str) -> Draft:
        sources = replace(channel_sources(folder, passing.options), sample=key)
        with within(key):
            counts = replace(sources, adapt=passing.observed.adapt).read(given[key])
            if not counts.variances.any():
                remedy = "Give a histogram that stores its variances, or a column called 'error'."
                raise input_error("the source has no errors, so the ratio would have none", remedy)
        options = replace(
            passing.options,
            transfer=fail_name if key == "pass" else None,
            order=order,
            polynomial=None,
            polynomial_name=name,
            normalized=False,
        )
        # Simulation is never blinded.
        observed = replace(
            passing.observed, counts=counts, mask=passing.observed.outside, options=options
        )
        return Draft(channel, observed, [], [], None, is_fail_region=key == "fail")

    drafts = with_transfers([region("fail", fail_name), region("pass", passing.name)], [])
    polynomials = Polynomials(drafts)
    workspace = Workspace(document([polynomials.added_to(draft) for draft in drafts], []))
    remedy = "State a low 'order' in simulated_transfer, or merge bins."
    place = f"channel {quote(passing.name)}: the simulated transfer factor"
    if order is None:
        # No margin, and no demand for a good fit: the data's polynomial takes up what is left.
        if (selected := select_order(workspace, margin=0, **running).selected) is None:
            raise ResultError(f"{place} has no order that the selection accepts. {remedy}")
        workspace = workspace.with_orders(selected)
    result = fit(workspace, **running)
    if not result.valid or not np.isfinite(_constraint(result, name)["covariance"]).all():
        raise ResultError(f"{place} cannot be fitted, or has no uncertainty. {remedy}")
    return result


def _constraint(result: FitResult, name: str) -> Json:
    """Return the setting that holds a polynomial to its fit, within that fit's covariance."""
    span = result.model.parameters.sets[name]
    values = result.best.values[span].tolist()
    covariance = np.ma.filled(result.covariance[span, span], np.nan)
    covariance = (covariance + covariance.T) / 2  # exactly symmetric
    return {"name": name, "inits": values, "auxdata": values, "covariance": covariance.tolist()}
