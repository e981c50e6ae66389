"""What a HEPData submission tabulates: the spectra, the fit, the limits and the review."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from bernhf.infer.estimation.postfit_yields import ChannelYields, YieldsResult
from bernhf.spec import is_unbinned
from bernhf.spec.geometry import Json

_BAND = ("-2 sigma", "-1 sigma", "median", "+1 sigma", "+2 sigma")


class Column(NamedTuple):
    """A variable. A value is a number, a text, a bin's (low, high), or None if there is none."""

    name: str
    values: Sequence[Any]
    unit: str = ""
    errors: Sequence[float | None] = ()
    error_label: str = "total"


class DataTable(NamedTuple):
    """A table, whose rows the `independent` columns label. Its file is named after it."""

    name: str
    description: str
    independent: list[Column]
    dependent: list[Column]


def _bins(channel: Json, edges: list[list[float]]) -> list[Column]:
    """Return a column for each axis, with a row for each bin in C order."""
    axes = channel.get("axes") or [{}]
    columns = zip(*product(*map(pairwise, edges)), strict=True)
    return [
        Column(axis.get("name") or unnamed, bins, axis.get("unit", ""))
        for axis, bins, unnamed in zip(axes, columns, "xy", strict=False)
    ]


def _channel_tables(
    number: int, channel: Json, found: ChannelYields, weights: Sequence[float]
) -> Iterator[DataTable]:
    bins, where = _bins(channel, found.edges), f"the channel {channel['name']}"
    remarks = " A dash marks a masked bin." if None in found.observed else ""
    if is_unbinned(channel):
        remarks += " The fit is unbinned, and the attached likelihoods have the events."
    data = Column("Data", found.observed)
    if np.any(np.not_equal(weights, 1)):
        pairs = zip(found.observed, weights, strict=True)
        errors = [None if total is None else (abs(total) * w) ** 0.5 for total, w in pairs]
        data = data._replace(errors=errors, error_label="stat")
    yield DataTable(f"Spectrum {number}", f"Events per bin in {where}.{remarks}", bins, [data])
    bands = [("Total", found.postfit.total), *found.postfit.samples.items()]
    yield DataTable(
        f"Fit {number}",
        f"Fitted events per bin in {where}, in all and by sample. Errors are correlated.{remarks}",
        bins,
        [Column(name, band.values, errors=band.errors) for name, band in bands],
    )


def _parameters(fit: Json) -> DataTable:
    found = fit["parameters"]
    errors = [None if one["fixed"] else one["error"] for one in found.values()]
    return DataTable(
        "Parameters",
        "The best fit. A parameter that is fixed, or that the data cannot measure, has no error.",
        [Column("Parameter", list(found))],
        [Column("Value", [one["value"] for one in found.values()], errors=errors)],
    )


def _observed_and_band(
    what: str, rows: Sequence[Json], observed: str, expected: str
) -> Iterator[Column]:
    yield Column(f"Observed {what}", [row[observed] for row in rows])
    for i, side in enumerate(_BAND):
        yield Column(f"Expected {what}, {side}", [row[expected][i] for row in rows])


def _about_limits(result: Json) -> str:
    return f"Upper limits on {result['poi']} at {100 * result['cl']:.4g}% CL, from CLs."


def _limit(limit: Json) -> DataTable:
    columns = [*_observed_and_band("limit", [limit], "observed", "expected")]
    columns.append(Column("Method", [limit["method"]]))
    return DataTable("Limit", _about_limits(limit), [Column("Parameter", [limit["poi"]])], columns)


def _search(search: Json) -> Iterator[DataTable]:
    points, kind = search["points"], "Expected local" if search["asimov"] else "Local"
    values = [p["value"] if isinstance(p["value"], int | float) else p["name"] for p in points]
    scanned = [Column(search["parameter"], values, search["unit"])]
    limits = [*_observed_and_band("limit", points, "observed", "expected")]
    if search["asimov"]:  # its "observed" limits are those of Asimov data
        limits = limits[1:]
    local = [Column(f"{kind} {key}", [point[key] for point in points]) for key in ("p0", "z")]
    yield DataTable("Search", _about_limits(search), scanned, limits + local)
    if (overall := search["global"]) and (best := search["best"]):
        yield DataTable(
            "Largest excess",
            "Its significance at that point, and allowing for all the points of the search.",
            [Column("Point", [best["name"]])],
            [
                Column(f"{scope} {key}", [numbers[key]])
                for scope, numbers in (("Local", best), ("Global", overall))
                for key in ("p0", "z")
            ],
        )


def _grid(grid: Json) -> DataTable:
    points = list(grid["results"].values())
    labels = [
        Column(label, [point["values"][i] for point in points])
        for i, label in enumerate(grid["labels"])
    ]
    return DataTable(
        "Signal points",
        f"CLs of each point of the attached patchset, at a POI of {grid['test_poi']:g}.",
        labels,
        [
            Column("Patch", list(grid["results"])),
            *_observed_and_band("CLs", points, "CLs_obs", "CLs_exp"),
        ],
    )


def _review(review: Json) -> DataTable:
    criteria = review["criteria"]
    names, verdicts, values, errors, thresholds = (
        [criterion[key] for criterion in criteria]
        for key in ("name", "verdict", "value", "error", "threshold")
    )
    return DataTable(
        "Review",
        f"The review of the background model, {review['reviewed']}: {review['verdict']}.",
        [Column("Criterion", names)],
        [
            Column("Verdict", verdicts),
            Column("Value", values, errors=errors, error_label="toys"),
            Column("Threshold", thresholds),
        ],
    )


def tables(workspace: Json, fitted: YieldsResult, results: Json) -> Iterator[DataTable]:
    """Yield the tables of a blinded workspace, its fitted yields, and its record's results."""
    for number, channel in enumerate(workspace["channels"], 1):
        name = channel["name"]
        weights = fitted.count_weights[name].tolist()
        yield from _channel_tables(number, channel, fitted.channels[name], weights)
    if results["fit"]["parameters"]:
        yield _parameters(results["fit"])
    if "limit" in results:
        yield _limit(results["limit"])
    if "search" in results:
        yield from _search(results["search"])
    if "grid" in results:
        yield _grid(results["grid"])
    if "review" in results:
        yield _review(results["review"])
