"""A channel of formulas as extended `mixture_dist`s, one for each range that no mask covers.

That serves events. It also serves formulas that are taken at the centres of bins, since that is
what RooFit does with a distribution on binned data.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from bernhf.errors import InputError, Problem
from bernhf.interop.hs3.writing.components import Components, Json, number
from bernhf.interop.hs3.writing.densities import Density
from bernhf.interop.hs3.writing.expressions import normsys_factor, scale_terms
from bernhf.model import Model
from bernhf.model.formula import Formula
from bernhf.model.layout import Channel, Sample
from bernhf.modifiers import PER_BIN
from bernhf.shapes.quantities import is_derived
from bernhf.spec.geometry import is_unbinned
from bernhf.spec.locations import place_of
from bernhf.spec.nominal import at_centres


def is_mixture(channel: Mapping[str, Any]) -> bool:
    """Say whether a channel is written as mixtures, and not as a `histfactory_dist`."""
    return is_unbinned(channel) or any(map(at_centres, channel["samples"]))


def refuse_unless_formulas(channel: Channel, samples: Sequence[Sample], is_weighted: bool) -> None:
    """Refuse a channel with formulas at its bins' centres, unless a mixture can hold all of it."""
    fact = "HS3 takes formulas at the centres of bins only in a channel that has nothing else"
    if is_weighted or len(channel.kept) < channel.size:
        raise InputError(
            Problem(place_of(channel=channel.name), f"{fact}, and this has a mask or weights")
        )
    for sample in samples:
        kinds = {modifier["type"] for modifier in sample.spec["modifiers"]}
        if not at_centres(sample.spec) or sample.bin_functions or not kinds.isdisjoint(PER_BIN):
            place = place_of(channel=channel.name, sample=sample.name)
            raise InputError(Problem(place, f"{fact}, and this sample is given bin by bin"))


def _scale(out: Components, sample: Sample, density: Density) -> str:
    """Return the function that takes the integral of a sample's density to events."""
    (whole,) = density.integrals(sample.channel.edges[0][[0, -1]])
    total = 1.0 if is_derived(sample.spec["yield"]) else sample.total
    factors = [out.function(f"{density.stem}_norm", f"{number(total)}/{whole}")]
    for modifier in sample.spec["modifiers"]:
        if modifier["type"] in ("normfactor", "lumi"):
            factors.append(out.names[modifier["name"]])
        elif modifier["type"] == "normsys":
            factors.append(normsys_factor(out, modifier))
    return out.product(f"{density.stem}_overall", factors + scale_terms(out, sample))


def mixtures(
    out: Components,
    model: Model,
    samples: Sequence[Sample],
    axes: Sequence[Json],
    n_events: float,
    notes: list[str],
) -> list[Json]:
    """Return the keys of the mixture on each of `axes`.

    A channel that is not extended always expects `n_events`, so their number tells nothing.
    """
    keys: list[Json] = [{"extended": True, "summands": [], "coefficients": []} for _ in axes]
    for sample in samples:
        density = Density(out, Formula(sample, model.parameters), notes)
        scale = _scale(out, sample, density)
        factors = [factor for factor in model.factors if factor.sample is sample]
        for mixture, axis in zip(keys, axes, strict=True):
            parts = density.distributions(axis["name"], axis["min"], axis["max"], factors)
            for name, size in parts:
                mixture["summands"].append(name)
                mixture["coefficients"].append(out.product(f"{density.stem}_events", [scale, size]))
    channel = samples[0].channel
    if not channel.extended:
        total = out.sum(f"{channel.name}_total", [c for m in keys for c in m["coefficients"]])
        scale = out.function(f"{channel.name}_norm", f"{number(n_events or 1)}/{total}")
        for mixture in keys:
            events = mixture["coefficients"]
            mixture["coefficients"] = [out.product(f"{c}_scaled", [c, scale]) for c in events]
    return keys
