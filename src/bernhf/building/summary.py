"""What `build` made, for the user to check at a glance. Masked counts stay out of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bernhf.building.channels import Draft
from bernhf.building.labelled_errors import SQUARED
from bernhf.results import Result, Table
from bernhf.shapes.quantities import names_in
from bernhf.spec import Workspace, axis_edges, bin_count
from bernhf.spec.editing.orders import order_as_json
from bernhf.spec.geometry import Json
from bernhf.spec.nominal import Starts, nominal_total
from bernhf.studies.order_selection import SelectionResult

_LONGEST_EXPRESSION, _LONGEST_FORMULA = 20, 70
_ORIGINS = {
    ("counts", "independent"): "sqrt(N) of its entries",
    ("weights", "independent"): "its events' weights",
    ("Sumw2", "independent"): "Sumw2",
    ("Sumw2", "absent"): "none: no Sumw2",
    (SQUARED, "ignore"): "none: Sumw2 is the contents squared",
}
_FATES = {"independent": "independent by bin", "correlated": "correlated", "ignore": "ignored"}
_FIT_COLUMNS = {
    "mass": "mass",
    "effective_events": "events",
    "yield": "yield",
    "mean": "mean",
    "sigma": "sigma",
    "p_value": "p",
    "misfit": "misfit",
}


@dataclass(frozen=True, repr=False)
class BuildSummary(Result):
    """For each channel: its binning, its unmasked events, its samples and the shapes tried.

    `orders` has each polynomial's `used` order, which the workspace states. If it was not stated
    in the recipe, it also has the order that was `selected`, which is lower by the margin.
    """

    channels: dict[str, Json]
    orders: dict[str, Json]
    notes: list[str]
    reasons: tuple[str, ...]

    @property
    def failures(self) -> tuple[str, ...]:
        """Why no order is fit for results."""
        return self.reasons

    def tables(self) -> list[Table]:
        tables = [table for name, c in self.channels.items() for table in _tables(name, c)]
        rows = [
            (name, _order(orders, "selected"), _order(orders, "used"))
            for name, orders in self.orders.items()
        ]
        columns = ("polynomial", "selected", "used")
        return tables + ([Table("Orders", columns, rows, self.notes)] if rows else [])


def _order(orders: Json, key: str) -> str:
    if key not in orders:
        return "-"
    return "none needed" if orders[key] is None else str(orders[key])


def _order_notes(selection: SelectionResult | None) -> list[str]:
    if selection is None:
        return ["The order is as stated, and untested: `bernhf select-order` tests it."]
    if selection.failures:
        return ["The selection failed, so this model is NOT fit for results.", *selection.notes]
    margin = (
        f"The data choose the selected order. The workspace has up to {selection.margin} more, "
        "for distortions that are too small to detect"
    )
    if cost := selection.margin_cost:
        margin += f"; that multiplies the error on {selection.poi} by {cost.ratio:.2f}"
    shown = "`bernhf select-order` shows the tests, and `--order` states an order instead."
    return [f"{margin}.", *selection.margin_stops, *selection.notes, shown]


def describe_sources(draft: Draft) -> dict[str, Any]:
    """Return what only the sources know: the origin of each error, and what fell outside."""
    counts = draft.observed.counts
    used = [list(origin) for origin in counts.origins] if draft.observed.is_weighted else []
    sources = {"data": {"errors": used, "outside": counts.outside}, "samples": draft.read}
    names = [list(axis.labels) for axis in counts.axes]
    return sources | ({"bin_names": names} if any(names) else {})


def summarize_build(workspace: Workspace, selection: SelectionResult | None = None) -> BuildSummary:
    """Describe a workspace that `build` made, and the selection that chose its orders."""
    orders: dict[str, Any] = {
        name: {"used": order_as_json(polynomial.orders)}
        for name, polynomial in workspace.polynomials.items()
    }
    for name, order in ((selection and selection.selected) or {}).items():
        orders[name]["selected"] = order
    metadata = workspace.get("metadata", {})
    tried, raised = metadata.get("shapes_tried", {}), metadata.get("orders_raised", {})
    starts = Starts(workspace["channels"], workspace.measurement()["config"]["parameters"])
    pairs = zip(workspace["channels"], workspace.blinded()["observations"], strict=True)
    return BuildSummary(
        {
            c["name"]: _channel(c, o, starts)
            | {"shapes_tried": tried.get(c["name"], []), "order_raised_to": raised.get(c["name"])}
            | {"simulation_fits": metadata.get("simulation_fits", {}).get(c["name"], {})}
            | {"simulated_transfer": metadata.get("simulated_transfers", {}).get(c["name"])}
            | {"sources": metadata.get("sources", {}).get(c["name"], {})}
            for c, o in pairs
        },
        orders,
        _order_notes(selection) if orders else [],
        selection.failures if selection else (),
    )


def _channel(channel: Json, observation: Json, starts: Starts) -> dict[str, Any]:
    masks = channel.get("mask", [])
    if "events" in observation:
        counts = observation.get("weights", [len(observation["events"])])
    else:
        counts = observation["data"]
    return {
        "range": [edges[[0, -1]].tolist() for edges in axis_edges(channel)],
        "bins": bin_count(channel),
        "masked": len(masks) if "events" in observation else sum(masks),
        "events": sum(counts),
        "weighted": "weights" in observation or "variances" in observation,
        "samples": {
            sample["name"]: {
                "yield": _total(sample, starts),
                "shape": sample.get("shape"),
                "modifiers": [{"name": m["name"], "type": m["type"]} for m in sample["modifiers"]],
            }
            for sample in channel["samples"]
        },
    }


def _total(sample: Json, starts: Starts) -> float:
    return nominal_total(sample, starts) if "shape" in sample else float(sum(sample["data"]))


def _value(value: Any) -> str:
    """Show a key of a shape. A long expression is shown by its parameters."""
    if not isinstance(value, Mapping):
        return value if isinstance(value, str) else f"{value:.5g}"
    text = value.get("expr")
    if text is not None and len(text) <= _LONGEST_EXPRESSION:
        return str(text).replace(" ", "")
    return f"f({','.join(names_in(value))})"


def _formula(shape: Json | None) -> str:
    if shape is None:
        return "histogram"
    values = [f"{key}={_value(value)}" for key, value in shape.items() if key != "type"]
    if len(text := " ".join([shape["type"], *values])) <= _LONGEST_FORMULA:
        return text
    keys = (value for key, value in shape.items() if key not in ("type", "expr"))
    names = dict.fromkeys(name for value in keys for name in names_in(value))
    return f"{shape['type']}, a function of {', '.join(names)}" if names else text


def _uncertainty(origins: list[list[str]]) -> str:
    words = [_ORIGINS.get((label, fate)) or f"{label} ({_FATES[fate]})" for label, fate in origins]
    return ", ".join(words)


def _sources(sources: Json, is_weighted: bool) -> Table:
    data = sources["data"]
    of_data = (_uncertainty(data["errors"]) or "scaled counts") if is_weighted else "Poisson"
    rows = [("data", of_data, f"{data['outside']:.6g}")]
    rows += [
        (name, _uncertainty(read["errors"]) or "none in the source", f"{read['outside']:.6g}")
        for name, read in sources["samples"].items()
    ]
    notes = [
        f"Bins 1 to {len(names)} are {', '.join(names[:20])}{', ...' if len(names) > 20 else '.'}"
        for names in sources.get("bin_names", [])
        if names
    ]
    return Table("Sources", ("source", "uncertainty", "outside the range"), rows, notes)


def _fit_notes(sample: str, first: Json) -> list[str]:
    """Say what a fitted sample rests on, besides its own events."""
    notes = []
    if first["type"] is None:
        notes.append(f"{sample} has no yield inside the range, and is left out of this channel.")
    elif lender := first.get("borrowed_from"):
        notes.append(f"{sample} has too few events to fit, and borrows the shape of {lender}.")
    if mass := first.get("shifts_with"):
        notes.append(
            f"{sample} was simulated at one mass. It shifts with {mass}, at that width and yield."
        )
    return notes


def _tables(name: str, channel: Json) -> list[Table]:
    span = " by ".join(f"{lo:g}:{hi:g}" for lo, hi in channel["range"])
    bins = f"{channel['bins']} bins" if channel["bins"] else "unbinned"
    events = f"{channel['events']:.10g} {'weighted ' if channel['weighted'] else ''}events"
    if channel["masked"]:
        noun = ("bin" if channel["bins"] else "range") + ("s" if channel["masked"] > 1 else "")
        events += f" outside {channel['masked']} masked {noun}"
    rows = [
        (
            key,
            s["yield"],
            _formula(s["shape"]),
            ", ".join(f"{m['type']} {m['name']}" for m in s["modifiers"]),
        )
        for key, s in channel["samples"].items()
    ]
    title = f"Channel {name}: {bins} on {span}, {events}"
    notes = []
    if order := channel["order_raised_to"]:
        notes.append(f"The order is raised to {order}: less would treat the fitted shape as known.")
    if transfer := channel["simulated_transfer"]:
        goodness = "" if transfer["p_value"] is None else f", with p = {transfer['p_value']:.2g}"
        notes.append(
            f"In simulation, pass over fail is {transfer['ratio']:.4g} times the polynomial "
            f"{transfer['polynomial']}{goodness}. That fit's covariance constrains it."
        )
    tables = [Table(title, ("sample", "yield", "form", "modifiers"), rows, notes)]
    if channel["sources"]:
        tables.append(_sources(channel["sources"], channel["weighted"]))
    if fits := channel["simulation_fits"]:
        fitted = [(key, *map(fit.get, _FIT_COLUMNS)) for key in fits for fit in fits[key]]
        columns = ("sample", *_FIT_COLUMNS.values())
        notes = ["A misfit shows if it is significant."]
        notes += [note for key, rows in fits.items() for note in _fit_notes(key, rows[0])]
        tables.append(Table("Fits to simulation", columns, fitted, notes))
    if len(channel["shapes_tried"]) > 1:
        tried = [
            (_formula({"type": row["type"], **row.get("held", {})}), row["n_par"], row["delta_aic"])
            for row in channel["shapes_tried"]
        ]
        failed = any(row[2] is None for row in tried)
        notes = ["The simplest shape is kept, unless another has a clearly lower AIC."]
        notes += ["A dash marks a fit that did not converge."] if failed else []
        tables.append(Table("Shapes tried", ("shape", "parameters", "AIC - best"), tried, notes))
    return tables
