"""An unbinned channel as extended `mixture_dist`s, one for each range that no mask covers."""

from collections.abc import Sequence

from bernhf.interop.hs3.writing.components import Components, Json, number
from bernhf.interop.hs3.writing.densities import Density
from bernhf.interop.hs3.writing.expressions import normsys_factor, scale_terms
from bernhf.model import Model
from bernhf.model.formula import Formula
from bernhf.model.layout import Sample
from bernhf.shapes.quantities import is_derived


def _scale(out: Components, sample: Sample, density: Density) -> str:
    """Return the function that takes the integral of a sample's density to events."""
    (whole,) = density.integrals(sample.channel.edges[0])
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
    found: list[Json] = [{"extended": True, "summands": [], "coefficients": []} for _ in axes]
    for sample in samples:
        density = Density(out, Formula(sample, model.parameters), notes)
        scale = _scale(out, sample, density)
        factors = [factor for factor in model.factors if factor.sample is sample]
        for mixture, axis in zip(found, axes, strict=True):
            parts = density.distributions(axis["name"], axis["min"], axis["max"], factors)
            for name, size in parts:
                mixture["summands"].append(name)
                mixture["coefficients"].append(out.product(f"{density.stem}_events", [scale, size]))
    channel = samples[0].channel
    if not channel.extended:
        total = out.sum(f"{channel.name}_total", [c for m in found for c in m["coefficients"]])
        scale = out.function(f"{channel.name}_norm", f"{number(n_events or 1)}/{total}")
        for mixture in found:
            own = mixture["coefficients"]
            mixture["coefficients"] = [out.product(f"{c}_scaled", [c, scale]) for c in own]
    return found
