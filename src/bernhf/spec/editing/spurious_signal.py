"""A constrained, signal-shaped term that stands for a background model's bias."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Self, TypeVar

from bernhf.errors import InputError, Problem
from bernhf.keywords import public
from bernhf.spec.editing.base import Editable, Names, Part, as_list, each, each_config, names_of
from bernhf.spec.editing.parameters import components_of
from bernhf.spec.geometry import is_unbinned
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import Starts, scale_functions, with_substitutes, yields_at_start
from bernhf.spec.strengths import strengths_of

#: The parameter of the term that a review adds, and allows for.
SPURIOUS_SIGNAL = "spurious_signal"
#: The key of the metadata that say over which range of a signal's parameter a term was measured.
_MEASURED = "spurious_signal_measured"
#: No part of a table is smaller than this share of its largest, since a yield must be positive.
_FLOOR = 1e-3

W = TypeVar("W", bound=Editable)


def _sets_the_unit(modifier: Part, poi: str) -> bool:
    """Say whether a factor on the signal is part of what one unit of the POI means."""
    if modifier["type"] == "bernstein":
        return not modifier["data"].get("normalized", False)
    kinds = ("normfactor", "shapefactor", "lumi", "factor")
    return modifier["type"] in kinds and (modifier["name"], modifier["type"]) != (poi, "normfactor")


def _signals(channel: Part, config: Part) -> list[Part]:
    """Return the samples of a channel that are proportional to the POI."""
    starts = Starts([channel], config["parameters"])
    return [s for s in channel["samples"] if strengths_of(s, starts).get(config["poi"]) == 1]


def _unit_signal(signal: Part, channel: Part, poi: str) -> Part:
    """Return a signal at a POI of 1, without its systematics."""
    unit = with_substitutes(signal, channel, {poi: 1})
    return {**unit, "modifiers": [m for m in unit["modifiers"] if _sets_the_unit(m, poi)]}


def _with_terms(channel: Part, config: Part, starts: Starts, name: str, size: float) -> Part:
    signals, terms = _signals(channel, config), []
    for signal in signals:
        unit = _unit_signal(signal, channel, config["poi"])
        shift = size * yields_at_start(unit, channel, starts)
        data = {"hi_data": shift.tolist(), "lo_data": (0 - shift).tolist()}
        term = {
            "name": name if len(signals) == 1 else f"{name}_{signal['name']}",
            "data": [0.0] * len(shift),
            "modifiers": [{"name": name, "type": "histosys", "data": data}, *unit["modifiers"]],
        }
        uses_definitions = "definitions" in unit and scale_functions({**unit, "yield": 1})
        terms.append({**term, "definitions": unit["definitions"]} if uses_definitions else term)
    return {**channel, "samples": [*channel["samples"], *terms]}


def _moving_term(unit: Part, along: str, sizes: Mapping[float, float]) -> Part:
    """Return a sample that is theta, times a table of `sizes`, times one `unit` of the signal.

    Between its points the table stays between their values, and beyond them it has no value.
    """
    floor = _FLOOR * max(sizes.values())
    table = {"of": along, "at": list(sizes), "values": [max(s, floor) for s in sizes.values()]}
    factors = {
        "size": {"expr": SPURIOUS_SIGNAL},
        "table": {**table, "interpolation": "monotone", "beyond": "refuse"},
    }
    modifiers = [
        {"name": f"{SPURIOUS_SIGNAL}_{key}", "type": "factor", "data": data}
        for key, data in factors.items()
    ]
    name = f"{SPURIOUS_SIGNAL}_{unit['name']}"
    return {**unit, "name": name, "modifiers": [*modifiers, *unit["modifiers"]]}


def with_moving_term(
    workspace: W, measurement: str, parameter: str, sizes: Mapping[float, float]
) -> W:
    """Add a term that follows a formula signal, and has `sizes` along one of its parameters.

    `parameter` is a name, or a key of the formula. A constant there becomes a fixed parameter.
    """
    config = workspace.measurement(measurement)["config"]
    signals = [one for channel in workspace["channels"] for one in _signals(channel, config)]
    if SPURIOUS_SIGNAL in components_of(workspace):
        place = f"parameter {SPURIOUS_SIGNAL!r}"
        refuse([Problem(place, "already exists", "Review the model without it.")])
    if not signals or not all("shape" in signal for signal in signals):
        refuse([Problem("", "the signal is not a formula", "Use add_spurious_signal on each.")])
    constraint = {"inits": [0.0], "auxdata": [0.0], "sigmas": [1.0]}
    settings: list[Part] = [{"name": SPURIOUS_SIGNAL, **constraint}]
    along = signals[0]["shape"].get(parameter, parameter)
    if constant := not isinstance(along, str):
        settings.append({"name": f"signal_{parameter}", "inits": [along], "fixed": True})
        along = f"signal_{parameter}"

    def with_terms(channel: Part) -> Part:
        names, samples = names_of(_signals(channel, config)), list(channel["samples"])
        for k, sample in enumerate(channel["samples"]):
            if sample["name"] in names:
                if constant:
                    samples[k] = {**sample, "shape": {**sample["shape"], parameter: along}}
                unit = _unit_signal(samples[k], channel, config["poi"])
                samples.append(_moving_term(unit, along, sizes))
        return {**channel, "samples": samples}

    def with_settings(_: str, stated: Part) -> Part:
        return {**stated, "parameters": [*stated["parameters"], *settings]}

    return workspace._rebuilt(each_config(each(workspace, "channels", with_terms), with_settings))


def measured_over(workspace: W, ranges: Mapping[str, Sequence[float]]) -> W:
    """Record the values of the signal's parameters at which a term of one size was measured."""
    stated = {name: [min(values), max(values)] for name, values in ranges.items()}
    metadata = {**workspace.get("metadata", {}), _MEASURED: stated}
    return workspace._rebuilt({**workspace, "metadata": metadata}) if stated else workspace


def refuse_unmeasured(workspace: Part, parameter: str, values: Sequence[float]) -> None:
    """Refuse to move a term of one size to signals at which no review has measured it."""
    ranges = workspace.get("metadata", {}).get(_MEASURED)
    match ranges.get(parameter) if isinstance(ranges, Mapping) else None:
        case [int() | float() as lo, int() | float() as hi] if min(values) < lo or max(values) > hi:
            cause = f"leaves {lo:g} to {hi:g}, where the spurious-signal term was measured"
            remedy = "Keep to that range, or review the model without its term over the whole scan."
            refuse([Problem(f"scan of {parameter!r}", cause, remedy)])


class SpuriousSignalEdits(Editable):
    """The edit that follows a spurious-signal study."""

    @public
    def add_spurious_signal(
        self,
        size: float,
        *,
        name: str = SPURIOUS_SIGNAL,
        channels: Names | None = None,
        measurement: str | None = None,
    ) -> Self:
        """Add the yields theta * size * S, where theta = `name` has a unit Gaussian constraint.

        S is the nominal signal, that of the samples that are proportional to the POI, so
        `size` is in units of the POI. The term is a sample of no yield with a histosys, which stock
        pyhf reads. It keeps the signal's free factors, `factor` modifiers and lumi, but not its
        other systematics, and a formula is taken at its parameters' starts. `channels` defaults to
        all that have signal.
        """
        if isinstance(size, bool) or not isinstance(size, Real) or not 0 < abs(size) < math.inf:
            raise InputError(
                f"a spurious signal's size is a finite number other than 0, not {size!r}"
            )
        config = self.measurement(measurement)["config"]
        poi, named = config["poi"], [self._channel(channel) for channel in as_list(channels)]
        chosen = (
            named if channels is not None else [c for c in self["channels"] if _signals(c, config)]
        )
        problems = []
        if not chosen:
            cause = f"no sample is proportional to the POI {poi!r}" if poi else "there is no POI"
            problems.append(Problem("", cause, "Apply a signal patch, or choose a POI."))
        if name in components_of(self):
            problems.append(Problem(f"parameter {name!r}", "already exists", "Give another name."))
        for channel in chosen:
            place = f"channel {channel['name']!r}"
            if is_unbinned(channel):
                problems.append(Problem(place, "is unbinned", "Use bin_events first."))
            elif not _signals(channel, config):
                problems.append(Problem(place, f"has no sample that is proportional to {poi!r}"))
        refuse(problems)
        starts = Starts(self["channels"], config["parameters"])
        edited = {c["name"]: _with_terms(c, config, starts, name, abs(float(size))) for c in chosen}
        return self._rebuilt(each(self, "channels", lambda c: edited.get(c["name"], c)))
