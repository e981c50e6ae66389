"""Signal hypotheses: the workspace's own signal, a patchset, or a scan of a shape parameter."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, suggest
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Model
from bernhf.model.peak_motion import peak_motions
from bernhf.shapes.quantities import is_derived, names_in
from bernhf.spec import Workspace
from bernhf.spec.nominal import parameters_in
from bernhf.spec.patchset import PatchSet
from bernhf.studies.plan import NOMINAL

_SCANNED = "scanned_signal_parameter"
_MARGIN = 3  # widths of the peak between a default scan and the ends of the axis
_ITERATIONS = 4  # a width changes slowly with the mass


@dataclass(frozen=True, eq=False)
class SignalHypothesis:
    """Hypotheses that share one model: an `edit` of the workspace, and values to hold for each."""

    names: tuple[str, ...] = (NOMINAL,)
    edit: Callable[[Workspace], Workspace] = Workspace
    held: Mapping[str, list[float]] = field(default_factory=dict)


#: The signal as the workspace states it.
STATED_SIGNAL = SignalHypothesis()


@dataclass(frozen=True)
class SignalHypotheses:
    """The same hypotheses one by one, and `batched` into as few models as can be."""

    each: list[SignalHypothesis]
    batched: list[SignalHypothesis]
    parameter: str | None = None
    values: list[float] | None = None

    @property
    def names(self) -> list[str]:
        """The name of each hypothesis."""
        return [signal.names[0] for signal in self.each]


def _inside(end: float, side: int, motions: list[Any], start: Floats) -> float:
    """Return the place that is a margin inside an end of the axis, in the peak's widths there."""
    point, first, place = start[None].copy(), motions[0], end
    for _ in range(_ITERATIONS):
        place = end + side * _MARGIN * max(motion.width(point)[0] for motion in motions)
        if first.position is not None:
            point[0, first.position] = first.positions_at(np.array([place]))[0]
    return float(place)


def default_signals(fitter: Fitter, most: int) -> Any:
    """Return the plan's entry for a scan of the signal's mean, if it has one, at `most` points.

    The steps are a width or more apart, pass through the stated mean, and stay clear of the ends.
    """
    model, samples = fitter.model, fitter.model.signal.samples
    signal = {sample.index for sample in samples}
    motions = [
        motion for motion in peak_motions(model.formulas) if motion.formula.sample.index in signal
    ]
    locations = {motion.stated for motion in motions}
    if len(motions) < len(samples) or len(locations) != 1:
        return NOMINAL
    if locations & set(fitter.settings.fixed or ()):
        return NOMINAL
    start, first = model.parameters.start, motions[0]
    key, mean = first.formula.shape.location or "", first.location(start[None])[0]
    width = max(motion.width(start[None])[0] for motion in motions)
    lo = _inside(max(sample.channel.edges[0][0] for sample in samples), 1, motions, start)
    hi = _inside(min(sample.channel.edges[0][-1] for sample in samples), -1, motions, start)
    if any(is_derived(motion.formula.given.get(key, {})) for motion in motions):
        if first.position is None or lo >= hi:
            return NOMINAL
        # The scan is then in the parameter that moves the peak, and keeps to its bounds.
        ends = np.sort(first.positions_at(np.array([lo, hi])))
        key, mean, width = (
            str(first.stated),
            start[first.position],
            width * np.ptp(ends) / (hi - lo),
        )
        lo, hi = ends.clip(fitter.lower[first.position], fitter.upper[first.position])
    step = max(width, (hi - lo) / (most - 0.01))
    digit = 10 ** (np.floor(np.log10(step)) - 1)
    step = np.ceil(step / digit - 1e-9) * digit
    steps = np.arange(np.ceil((lo - mean) / step), np.floor((hi - mean) / step) + 1)
    values = sorted({float(f"{mean + k * step:.12g}") for k in (0, *steps)})
    return {"parameter": key, "values": values} if len(values) > 1 else NOMINAL


def read_signals(entry: Any, model: Model) -> SignalHypotheses:
    """Read an entry of a plan."""
    if entry == NOMINAL:
        return SignalHypotheses([STATED_SIGNAL], [STATED_SIGNAL])
    if "patchset" not in entry:
        return _scan(model, entry["parameter"], list(dict.fromkeys(map(float, entry["values"]))))
    patchset = PatchSet(entry["patchset"], "signals")
    if not entry.get("ignore_digest"):
        patchset.verify(model.workspace)
    apply = partial(patchset.apply, ignore_digest=True)  # the alternatives have other digests
    each = [SignalHypothesis((f"patch {p.name}",), partial(apply, key=p.name)) for p in patchset]
    numbers = [float(value) for p in patchset for value in p.values if not isinstance(value, str)]
    if len(patchset.labels) == 1 and len(numbers) == len(each):
        return SignalHypotheses(each, each, patchset.labels[0], numbers)
    return SignalHypotheses(each, each)


def _scan(model: Model, parameter: str, values: list[float]) -> SignalHypotheses:
    """Scan a parameter by its name, or by its key in the signal's formula."""
    names = tuple(f"{parameter} = {value:.12g}" for value in values)
    stated = _scanned(model, parameter, min(values), max(values))
    pairs = list(zip(names, values, strict=True))
    if isinstance(stated, str):
        each = [SignalHypothesis((name,), held={stated: [value]}) for name, value in pairs]
        return SignalHypotheses(
            each, [SignalHypothesis(names, held={stated: values})], parameter, values
        )
    edit = partial(_restated, model.measurement, parameter)
    each = [SignalHypothesis((name,), partial(edit, value, None)) for name, value in pairs]
    together = SignalHypothesis(names, partial(edit, values[0], _SCANNED), {_SCANNED: values})
    return SignalHypotheses(each, [together] if len(each) > 1 else each, parameter, values)


def _scanned(model: Model, parameter: str, least: float, most: float) -> str | float:
    """Return what the signal's formulas have for a parameter: one name, or one constant."""
    place = f"scan of {parameter!r}"
    signal = model.signal.indices
    formulas = [formula for formula in model.formulas if formula.sample.index in signal]
    functions = [function for function in model.functions if function.sample.index in signal]
    names = [name for f in formulas for value in f.given.values() for name in names_in(value)]
    names += [name for function in functions for name in function.parameters]
    slots = [(formula, key) for formula in formulas for key in formula.given]
    motions = [motion for motion in peak_motions(model.formulas) if motion.formula in formulas]
    stated: list[Any] = [parameter]
    if parameter in names:
        uses = [(formula, key) for formula, key in slots if formula.given[key] == parameter]
        moved = [motion for motion in motions if motion.stated == parameter]
    elif not signal or len(formulas) < len(signal):
        raise InputError(Problem(place, "the signal is not a formula", "Give a patchset."))
    else:
        uses = [(formula, key) for formula, key in slots if key == parameter]
        moved = [motion for motion in motions if motion.formula.shape.location == parameter]
        stated = [formula.given[key] for formula, key in uses]
    if not stated:
        known = dict.fromkeys([*(key for _, key in slots), *names])
        cause = "the signal's formula has no such parameter"
        raise InputError(Problem(place, cause, suggest(parameter, known)))
    if derived := next(filter(is_derived, stated), None):
        remedy = f"Scan one of its parameters: {', '.join(names_in(derived))}."
        raise InputError(Problem(place, "it is an expression or a table", remedy))
    if len(set(stated)) > 1:
        raise InputError(Problem(place, "the signal's samples differ in it", "Give a patchset."))
    if least <= 0 and any(key in formula.shape.positive for formula, key in uses):
        raise InputError(Problem(place, f"reaches {least:g}", "Keep it above 0."))
    if moved:
        ends = [
            motion.positions_at(motion.formula.sample.channel.edges[0][[0, -1]]) for motion in moved
        ]
        if least < np.min(ends) or most > np.max(ends):
            remedy = f"Keep it from {np.min(ends):g} to {np.max(ends):g}."
            raise InputError(Problem(place, "leaves the axis", remedy))
    return stated[0]


def _restated(
    measurement: str, key: str, value: float, name: str | None, workspace: Workspace
) -> Workspace:
    """Put a value into the signal's formulas: as a constant, or as the start of a parameter."""
    chosen = workspace.measurement(measurement)
    operations: list[dict[str, Any]] = [
        {"op": "replace", "path": f"{path}/shape/{key}", "value": name or value}
        for path in _formulas(workspace, chosen["config"]["poi"], key)
    ]
    for k in range(len(workspace["measurements"]) if name else 0):
        path = f"/measurements/{k}/config/parameters/-"
        operations.append({"op": "add", "path": path, "value": {"name": name, "inits": [value]}})
    return workspace.patch(operations)


def _formulas(workspace: Workspace, poi: str, key: str) -> Iterator[str]:
    for c, channel in enumerate(workspace["channels"]):
        for s, sample in enumerate(channel["samples"]):
            named = [*(m["name"] for m in sample["modifiers"]), *parameters_in(sample, channel)]
            if key in sample.get("shape", {}) and poi in named:
                yield f"/channels/{c}/samples/{s}"
