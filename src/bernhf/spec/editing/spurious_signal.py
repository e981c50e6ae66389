"""A constrained, signal-shaped term that stands for a background model's bias."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Self, TypeVar

from bernhf.errors import InputError, Problem
from bernhf.keywords import public
from bernhf.shapes.quantities import names_in, value_of
from bernhf.spec.editing.base import Editable, Names, Part, as_list, each, each_config, names_of
from bernhf.spec.editing.parameters import components_of
from bernhf.spec.geometry import is_unbinned
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import Starts, stated_starts, yields_at_start
from bernhf.spec.strengths import strengths_of

#: The parameter of the term that a review adds, and allows for.
TERM = "spurious_signal"
#: No part of a table is smaller than this share of its largest, since a yield must be positive.
_FLOOR = 1e-3

W = TypeVar("W", bound=Editable)


def _sets_the_unit(modifier: Part, poi: str) -> bool:
    """Say whether a factor on the signal is part of what one unit of the POI means."""
    if modifier["type"] == "bernstein":
        return not modifier["data"].get("normalized", False)
    if modifier["type"] == "factor":
        return poi not in names_in(modifier["data"])
    return modifier["name"] != poi and modifier["type"] in ("normfactor", "shapefactor", "lumi")


def _signals(channel: Part, config: Part) -> list[Part]:
    """Return the samples of a channel that are proportional to the POI."""
    starts = Starts([channel], config["parameters"])
    return [s for s in channel["samples"] if strengths_of(s, starts).get(config["poi"]) == 1]


def _with_terms(channel: Part, config: Part, starts: Starts, name: str, size: float) -> Part:
    signals, terms = _signals(channel, config), []
    for signal in signals:
        shift = size * yields_at_start(signal, channel, starts)
        data = {"hi_data": shift.tolist(), "lo_data": (0 - shift).tolist()}
        factors = [m for m in signal["modifiers"] if _sets_the_unit(m, config["poi"])]
        terms.append(
            {
                "name": name if len(signals) == 1 else f"{name}_{signal['name']}",
                "data": [0.0] * len(shift),
                "modifiers": [{"name": name, "type": "histosys", "data": data}, *factors],
            }
        )
    return {**channel, "samples": [*channel["samples"], *terms]}


def _moving_term(signal: Part, config: Part, along: str, sizes: Mapping[float, float]) -> Part:
    """Return a sample of the signal's shape, whose yield is theta times a table."""
    starts, floor = stated_starts(config["parameters"]), _FLOOR * max(sizes.values())
    starts = dict.fromkeys(names_in(signal["yield"]), 0.0) | dict(starts)
    totals = (float(value_of(signal["yield"], starts | {along: at}).value) for at in sizes)
    values = [max(size, floor) * total for size, total in zip(sizes.values(), totals, strict=True)]
    factors = [m for m in signal["modifiers"] if _sets_the_unit(m, config["poi"])]
    return {
        "name": f"{TERM}_{signal['name']}",
        "shape": signal["shape"],
        "yield": {"of": along, "at": list(sizes), "values": values},
        "modifiers": [{"name": f"{TERM}_size", "type": "factor", "data": {"expr": TERM}}, *factors],
    }


def with_moving_term(
    workspace: W, measurement: str, parameter: str, sizes: Mapping[float, float]
) -> W:
    """Add a term that follows a formula signal, and has `sizes` along one of its parameters.

    `parameter` is a name, or a key of the formula. A constant there becomes a fixed parameter.
    """
    config = workspace.measurement(measurement)["config"]
    signals = [one for channel in workspace["channels"] for one in _signals(channel, config)]
    if TERM in components_of(workspace):
        refuse([Problem(f"parameter {TERM!r}", "already exists", "Review the model without it.")])
    if not signals or not all("shape" in signal for signal in signals):
        refuse([Problem("", "the signal is not a formula", "Use add_spurious_signal on each.")])
    settings: list[Part] = [{"name": TERM, "inits": [0.0], "auxdata": [0.0], "sigmas": [1.0]}]
    along = signals[0]["shape"].get(parameter, parameter)
    if constant := not isinstance(along, str):
        settings.append({"name": f"signal_{parameter}", "inits": [along], "fixed": True})
        along = f"signal_{parameter}"

    def with_terms(channel: Part) -> Part:
        own, samples = names_of(_signals(channel, config)), list(channel["samples"])
        for k, sample in enumerate(channel["samples"]):
            if sample["name"] in own:
                if constant:
                    samples[k] = {**sample, "shape": {**sample["shape"], parameter: along}}
                samples.append(_moving_term(samples[k], config, along, sizes))
        return {**channel, "samples": samples}

    edited = each(workspace, "channels", with_terms)
    return workspace._rebuilt(
        each_config(edited, lambda _, own: {**own, "parameters": [*own["parameters"], *settings]})
    )


class SpuriousSignalEdits(Editable):
    """The edit that follows a spurious-signal study."""

    @public
    def add_spurious_signal(
        self,
        size: float,
        *,
        name: str = TERM,
        channels: Names | None = None,
        measurement: str | None = None,
    ) -> Self:
        """Add the yields theta * size * S, where theta = `name` has a unit Gaussian constraint.

        S is the nominal signal, that of the samples whose normfactor is the measurement's POI, so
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
            cause = f"no sample has the POI {poi!r} as a normfactor" if poi else "there is no POI"
            problems.append(Problem("", cause, "Apply a signal patch, or choose a POI."))
        if name in components_of(self):
            problems.append(Problem(f"parameter {name!r}", "already exists", "Give another name."))
        for channel in chosen:
            place = f"channel {channel['name']!r}"
            if is_unbinned(channel):
                problems.append(Problem(place, "is unbinned", "Use bin_events first."))
            elif not _signals(channel, config):
                problems.append(Problem(place, f"has no sample with the normfactor {poi!r}"))
        refuse(problems)
        starts = Starts(self["channels"], config["parameters"])
        edited = {c["name"]: _with_terms(c, config, starts, name, abs(float(size))) for c in chosen}
        return self._rebuilt(each(self, "channels", lambda c: edited.get(c["name"], c)))
