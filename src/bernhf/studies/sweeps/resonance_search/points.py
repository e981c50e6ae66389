"""The points of a search, each as a patch: from a scan of one parameter, or from a patchset."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bernhf.errors import BernhfError, InputError, Problem
from bernhf.infer.minimization.datasets import hidden_signal, make_fitter
from bernhf.infer.options import Settings
from bernhf.model import Model
from bernhf.spec import Workspace
from bernhf.spec.editing.parameters import components_of, named_parameters, set_name
from bernhf.spec.editing.spurious_signal import SPURIOUS_SIGNAL, refuse_unmeasured
from bernhf.spec.json_patch import diff
from bernhf.spec.nominal import parameters_in
from bernhf.spec.operations import prune
from bernhf.spec.patchset import Patch, PatchSet
from bernhf.studies.claim_checks import continued_tables
from bernhf.studies.signal_hypotheses import read_signals
from bernhf.studies.sweeps.sweep import Patches, as_patchset

#: A scan as "NAME=LO:HI:N" or "NAME=A,B,C", or as {name: values}.
Scan = str | Mapping[str, Sequence[float]]

#: The global p-value compares every pair of points.
MAX_POINTS = 2000

_FORM = "Write it like mass=100:160:31, or mass=100,110,125."


class Points(NamedTuple):
    """Patches of one workspace. `parameter` names what tells them apart, in its `unit` if known."""

    parameter: str
    unit: str
    patches: list[Patch]
    notes: Sequence[str] = ()


def _range(scan: str, text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(word) for word in text.split(",")]
        first, last, count = text.split(":")
        low, high, points = float(first), float(last), int(count)
    except ValueError:
        raise InputError(Problem(f"scan {scan!r}", "cannot be read", _FORM)) from None
    _check_count(points)
    if points > 1 and not low < high:
        raise InputError(Problem(f"scan {scan!r}", "its range does not rise", _FORM))
    with np.errstate(all="ignore"):
        return [float(f"{value:.12g}") for value in np.linspace(low, high, points)]


def _check_count(points: int) -> None:
    if not 1 <= points <= MAX_POINTS:
        raise InputError(Problem("search", f"has {points} points", f"Give 1 to {MAX_POINTS}."))


def read_scan(scan: Scan) -> tuple[str, list[float]]:
    """Return the name that a scan gives, and its values in rising order."""
    if isinstance(scan, str):
        name, _, text = (part.strip() for part in scan.rpartition("="))
        values = _range(scan, text)
    elif isinstance(scan, Mapping) and len(scan) == 1:
        ((name, given),) = scan.items()
        try:
            values = [float(value) for value in given]
        except (TypeError, ValueError):
            raise InputError(Problem(f"scan of {name!r}", "needs a list of numbers")) from None
    else:
        raise InputError(Problem("scan", "takes one name with its values", _FORM))
    if not name or not all(map(math.isfinite, values)):
        raise InputError(Problem("scan", "needs a name and finite values", _FORM))
    _check_count(len(values))
    return name, sorted(set(values))


class _Term(NamedTuple):
    size: float
    channels: list[str]


def _without_fixed_term(model: Model) -> tuple[Workspace, _Term | None]:
    """Take out the term of `add_spurious_signal`, which would stay put while the signal moves."""
    workspace = model.workspace
    uses = [(s, m) for s, m in model.layout.uses["histosys"] if m["name"] == SPURIOUS_SIGNAL]
    channels = list(dict.fromkeys(sample.channel.name for sample, _ in uses))
    if not uses or any(any(sample.spec.get("data", [1])) for sample, _ in uses):
        return workspace, None
    without = prune(workspace, samples=list({sample.name for sample, _ in uses}))
    unit = without.add_spurious_signal(1, channels=channels, measurement=model.measurement)
    return without, _Term(_term_yield(workspace) / _term_yield(unit), channels)


def _term_yield(workspace: Workspace) -> float:
    samples = (sample for channel in workspace["channels"] for sample in channel["samples"])
    modifiers = (modifier for sample in samples for modifier in sample["modifiers"])
    return sum(sum(one["data"]["hi_data"]) for one in modifiers if one["name"] == SPURIOUS_SIGNAL)


def _checked_scan(model: Model, name: str, values: list[float]) -> list[str]:
    """Refuse a scan that does not move the signal, or that leaves the range of a table.

    Return a note for each table that allows that, and is continued beyond its points.
    """
    place, samples = f"scan of {name!r}", model.signal.samples
    in_shapes = [
        one for sample in samples for one in parameters_in(sample.spec, sample.channel.spec)
    ]
    in_modifiers = [modifier["name"] for sample in samples for modifier in sample.spec["modifiers"]]
    if samples and set_name(name) not in map(set_name, [*in_shapes, *in_modifiers]):
        cause = (
            f"the signal of {model.poi!r} does not depend on it, so every point tests the same one"
        )
        others = [one for one in dict.fromkeys(in_shapes) if one != model.poi]
        keys = [
            formula.shape.location for formula in model.signal.formulas if formula.shape.location
        ]
        remedy = f"Scan {(others or keys)[0]!r}, or choose" if others or keys else "Choose"
        raise InputError(Problem(place, cause, f"{remedy} another signal with --poi."))
    model.layout.refuse_beyond_tables(name, values)
    tables = (table for table in continued_tables(model) if table.parameter == name)
    return list(dict.fromkeys(str(table) for table in tables if any(map(table.lacks, values))))


def scan_points(model: Model, scan: Scan) -> Points:
    """Hold a parameter at each value. A key of the signal's shape, such as `mean`, serves too."""
    name, values = read_scan(scan)
    if name == model.poi:
        raise InputError(Problem(f"scan of {name!r}", "that is the POI", "Scan a mass."))
    notes = _checked_scan(model, name, values) if name in model.parameters.positions else []
    refuse_unmeasured(model.workspace, name, values)
    workspace, term = _without_fixed_term(model)

    def holding(edited: Workspace, held: Mapping[str, float]) -> Workspace:
        # As constants, they spare every fit the shape's integrals and derivatives.
        in_shapes = named_parameters(edited)
        edited = edited.freeze_shapes({k: v for k, v in held.items() if k in in_shapes})
        for parameter, value in held.items():
            if parameter not in in_shapes or parameter in components_of(edited):
                edited = edited.with_parameter(
                    parameter, measurement=model.measurement, inits=value, fixed=True, bounds=None
                )
        if term:
            edited = edited.add_spurious_signal(
                term.size, channels=term.channels, measurement=model.measurement
            )
        return edited

    if name in model.parameters.positions:
        each = [holding(workspace, {name: value}) for value in values]
    else:
        signals = read_signals({"parameter": name, "values": values}, model).each
        for parameter in signals[0].held:  # the key stands for this parameter
            notes += _checked_scan(model, parameter, values)
        each = [holding(s.edit(workspace), {k: v[0] for k, v in s.held.items()}) for s in signals]
    patches = [
        Patch(f"{name} = {value:.12g}", (value,), {}, diff(model.workspace, edited))
        for value, edited in zip(values, each, strict=True)
    ]
    return Points(name, _unit(model, values), patches, notes)


def _unit(model: Model, values: list[float]) -> str:
    """Return the unit of the signal's axis, if the values lie on it."""
    for sample in model.signal.samples:
        channel = sample.channel
        for axis, edges in zip(channel.spec.get("axes", ()), channel.edges, strict=False):
            if edges[0] <= values[0] and values[-1] <= edges[-1]:
                return str(axis.get("unit", ""))
    return ""


def patchset_points(patchset: PatchSet) -> Points:
    """Return a patchset's points: in rising order, if each has one number for its value."""
    patches = list(patchset)
    _check_count(len(patches))
    if all(len(p.values) == 1 and not isinstance(p.values[0], str) for p in patches):
        patches.sort(key=lambda patch: patch.values[0])
    return Points(", ".join(patchset.labels), "", patches)


def search_points(
    workspace: Workspace, scan: Scan | None, patchset: Patches | None, settings: Settings
) -> Points:
    """Return the points of a scan or of a patchset, whichever is given."""
    if scan is not None and patchset is None:
        return scan_points(Model(settings.with_poi(workspace), settings.measurement), scan)
    if patchset is not None and scan is None:
        return patchset_points(as_patchset(patchset))
    remedy = "Give --scan NAME=LO:HI:N, or --patchset FILE."
    raise InputError(Problem("search", "needs either a scan or a patchset", remedy))


def masks_hide_a_point(workspace: Workspace, points: Points, settings: Settings) -> bool:
    """Say whether a search is blinded, and so can only give expected results."""
    if not any(any(channel.get("mask", ())) for channel in workspace["channels"]):
        return False
    observed = replace(settings, asimov=False, asimov_poi=None, prefit=False)
    for patch in points.patches:
        with suppress(BernhfError):  # the search will list this point as failed
            if hidden_signal(make_fitter(workspace.patch(patch.operations), observed)):
                return True
    return False
