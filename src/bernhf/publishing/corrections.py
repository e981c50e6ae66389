"""The methods that have been corrected since format 1, and what each may change in a replay.

A correction explains a difference only in a bundle that it concerns, and only in the numbers that
it can reach. Where the old number can still be worked out, the record must hold that number.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bernhf.defaults import MOST_CATEGORIES_TOGETHER
from bernhf.errors import InputError
from bernhf.infer.estimation.goodness_of_fit import chi2_p, possible_bins
from bernhf.infer.minimization.datasets import blind_values, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Settings
from bernhf.model import Model
from bernhf.publishing.comparison import TOLERANCES
from bernhf.spec import Workspace
from bernhf.spec.geometry import Json

DEFAULT_BOUNDS = "pyhf's default bounds no longer apply"
_OLD_BOUNDS = {
    "normsys": (-5, 5),
    "histosys": (-5, 5),
    "staterror": (1e-10, 10),
    "shapesys": (1e-10, 10),
}
_NO_YIELD = 1e-80  # the model keeps an empty bin just above 0
_TESTS = "interval|cls|limit|significance|approximate_cls|grid"


class Correction(NamedTuple):
    """Why numbers have changed, and a pattern for the `places` that hold them."""

    reason: str
    places: str

    def covers(self, place: str) -> bool:
        """Say whether a place is one of these, or lies inside one."""
        return re.match(f"({self.places})(/|$)", place) is not None


#: The selection, the envelope and the absorption study are not among these.
_REVIEW = Correction(
    "the review's truths and criteria are redefined",
    "steps/review|results/review/"
    "(spurious|bias|coverage|verdict|criteria|remedy|next_step|reasons|left_out|notes|toy_fits|plan)",
)


def _steps(names: str) -> str:
    """Return the pattern for the whole of some steps: their results, and whether they have any."""
    return f"(results|steps)/({names})"


def with_old_bounds(workspace: Workspace, measurement: str) -> Workspace | None:
    """State the bounds that format 1 assumed. Return None if there are none to state."""
    model = Model(workspace, measurement, masks=False)
    parameters, settings = model.parameters, dict(model.layout.settings)
    for name, span in parameters.sets.items():
        if span.stop > span.start and (pair := _OLD_BOUNDS.get(parameters.kinds[span.start])):
            default = {"name": name, "bounds": [list(pair)] * (span.stop - span.start)}
            settings[name] = {**default, **settings.get(name, {})}
    if settings == model.layout.settings:
        return None
    index = [one["name"] for one in workspace["measurements"]].index(measurement)
    path = f"/measurements/{index}/config/parameters"
    try:
        return workspace.patch([{"op": "replace", "path": path, "value": list(settings.values())}])
    except InputError:  # a start lies outside them, which format 1 refused
        return None


def _same(recorded: Any, expected: Any) -> bool:
    numbers = all(isinstance(one, int | float) for one in (recorded, expected))
    return numbers and math.isclose(recorded, expected, rel_tol=TOLERANCES["result"])


def _get(document: Any, *path: str | int) -> Any:
    """Return a part of an untrusted document, or None."""
    try:
        for key in path:
            document = document[key]
    except (KeyError, IndexError, TypeError):
        return None
    return document


def _goodness_of_fit(then: Json, now: Json) -> Iterator[Correction]:
    """Format 1 took a selection's goodness of fit from chi-square, or from other toys."""
    reason = "the goodness of fit allows for low counts"
    for path in (("selection",), ("review", "selection")):
        old, new = _get(then, "results", *path), _get(now, "results", *path)
        place = "/".join(["results", *path])
        for k, rung in enumerate(_get(new, "ladder") or ()):
            if _same(_get(old, "ladder", k, "p_gof"), rung["p_gof_asymptotic"]):
                yield Correction(reason, f"{place}/ladder/{k}/p_gof")
        for k, test in enumerate(_get(new, "decisions") or ()):
            recorded = _get(old, "decisions", k)
            if test["against"] or not _same(
                _get(recorded, "p"), chi2_p(test["statistic"], test["dof"])
            ):
                continue
            had_toys = _get(recorded, "toys") is not None
            if not had_toys and not test["toys"] and _same(recorded["p"], test["p"]):
                continue
            yield Correction(reason, f"{place}/decisions/{k}/(p|toys|close|rejected)")
            if _get(recorded, "rejected") != test["rejected"]:
                yield Correction(reason, f"steps/selection|{place}/reasons|{_steps('review')}")


def _degrees_of_freedom(fitter: Fitter) -> Iterator[Correction]:
    if not possible_bins(fitter).all():
        places = [
            "results/fit/goodness_of_fit/(dof|p_value|p_pearson|low_counts)",
            r"results/selection/ladder/\d+/(dof|p_gof|low_counts|criterion|toys|p_toys)",
            "results/selection/(decisions|selected)|steps/selection",
            _steps("review"),
        ]
        yield Correction("bins that can hold no event are no degrees of freedom", "|".join(places))


def _missed_minimum(fitter: Fitter, then: Json, now: Json) -> bool:
    """Say whether the recorded fit failed, or ended at a point that is not the minimum."""
    recorded, lowest = _get(then, "results", "fit"), _get(now, "results", "fit", "twice_nll")
    names = fitter.model.parameters.names
    values = [_get(recorded, "parameters", name, "value") for name in names]
    if lowest is None or not all(isinstance(value, int | float) for value in values):
        return False
    if "fit" in then["failed"]:
        return True
    there, tolerance = fitter.model.twice_nll(values), TOLERANCES["likelihood"]
    stated = _get(recorded, "twice_nll")
    if not math.isfinite(there) or (_same(stated, there) and there > lowest + tolerance):
        return True
    # An unbinned fit could end below the minimum, at a density that is negative between events.
    return bool(fitter.data.events) and _same(stated, there) and there < lowest - tolerance


def _minima(fitter: Fitter, then: Json, now: Json) -> Iterator[Correction]:
    free_shapes = (fitter.model.parameters.shapes & ~fitter.fixed).any()
    if free_shapes and _missed_minimum(fitter, then, now):
        reason = "the fit now finds the lowest minimum that the model allows"
        yield Correction(reason, _steps(f"fit|selection|review|{_TESTS}"))
    for key in ("p0", "z"):
        local = _get(now, "results", "significance", "local", key)
        if _same(_get(then, "results", "significance", key), local):
            yield Correction("the significance is now global", f"results/significance/{key}")
    if fitter.signal_shape():
        reason = "every fit now looks for a free peak over its whole range"
        yield Correction(reason, _steps("selection|review|interval|cls|limit|grid"))


def _blinding(fitter: Fitter, now: Json) -> Iterator[Correction]:
    if blind_values(fitter).keys() - {fitter.model.poi}:
        reason = "a blinded fit now holds all that the masks hide"
        yield Correction(reason, _steps("fit|selection|review"))
    for step, why in {**now["omitted"], **now["failed"]}.items():
        if "a mask hides most of the signal" in str(why):
            yield Correction("a masked signal has no observed result", _steps(re.escape(step)))


def _poi_range(fitter: Fitter, then: Json, now: Json) -> Iterator[Correction]:
    model = fitter.model
    if model.poi is None:
        return
    best = _get(now, "results", "fit", "parameters", model.poi)
    if best and best["at_bound"] and _same(best["value"], fitter.upper[model.poi_index()]):
        reason = "the POI's upper bound no longer caps a significance"
        yield Correction(reason, _steps("significance"))
    background = model.expected({model.poi: 0})
    if np.any(possible_bins(fitter) & (background < _NO_YIELD)):
        for step in then["failed"]:
            yield Correction("bins with no background now have results", _steps(re.escape(step)))


def _categories(model: Model) -> Iterator[Correction]:
    count = min(len(model.layout.channels), len(model.workspace.polynomials))
    if count > MOST_CATEGORIES_TOGETHER:
        reason = "the orders of three or more categories are now selected one by one"
        yield Correction(reason, _steps("selection|review"))


def corrections(workspace: Workspace, measurement: str, then: Json, now: Json) -> list[Correction]:
    """Return those that concern a format 1 record, `then`, whose replay is `now`."""
    fitter = make_fitter(workspace, Settings(measurement=measurement))
    return [
        _REVIEW,
        *_blinding(fitter, now),
        *_categories(fitter.model),
        *_degrees_of_freedom(fitter),
        *_goodness_of_fit(then, now),
        *_minima(fitter, then, now),
        *_poi_range(fitter, then, now),
    ]


def without_bounds(document: Any) -> Any:
    """Return a file for pyhf without the bounds, which `compile` fits to the results."""
    if isinstance(document, Mapping):
        return {key: without_bounds(part) for key, part in document.items() if key != "bounds"}
    if not isinstance(document, list | tuple):
        return document
    parts = [without_bounds(part) for part in document]
    return [part for part in parts if not (isinstance(part, dict) and list(part) == ["name"])]
