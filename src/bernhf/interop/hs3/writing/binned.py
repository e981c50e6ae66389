"""A binned channel as a `histfactory_dist`.

Only the modifiers on whose meaning the readers agree are used: `normfactor`, `normsys`, `histosys`
and `shapefactor`. All else is a `shapefactor` that names one function for each bin.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bernhf.arrays import Floats
from bernhf.interop.hs3.writing.components import Components, Json, number
from bernhf.interop.hs3.writing.constraints import Constraints
from bernhf.interop.hs3.writing.densities import Density
from bernhf.interop.hs3.writing.expressions import (
    normsys_factor,
    polynomial_value,
    scale_terms,
    shift,
    smooth_magnitude,
    term_of,
)
from bernhf.model import Model
from bernhf.model.formula import Formula
from bernhf.model.layout import Channel, Sample
from bernhf.shapes.quantities import is_derived

#: ROOT clips a sample with a histosys at 0. One that gets there within this many sigmas, and has
#: no `clip`, is raised by a pedestal, which a second sample takes away again.
CLIP_SIGMAS = 10
_PEDESTAL_SIGMAS = 100


def axis_of(out: Components, channel: Channel) -> Json:
    """Return the channel's own axis if its unmasked bins form one, and otherwise number them."""
    kept = channel.kept
    edges = np.arange(len(kept) + 1.0)
    if len(channel.edges) == 1 and kept[-1] - kept[0] + 1 == len(kept):
        edges = channel.edges[0][kept[0] : kept[-1] + 2]
    return {"name": out.name(f"obs_{channel.name}"), "edges": edges.tolist()}


class BinnedSample:
    """Writes one sample. A systematic that is not a standard one is written out in functions."""

    def __init__(
        self,
        out: Components,
        model: Model,
        sample: Sample,
        constraints: Constraints,
        notes: list[str],
    ) -> None:
        self._out, self._model, self._sample, self._constraints = out, model, sample, constraints
        self._kept = sample.channel.kept
        self._stem = f"{sample.channel.name}_{sample.name}"
        self._nominal, self._functions = self._nominal_and_functions(notes)

    def _is_standard(self, modifier: Mapping) -> bool:
        return self._constraints.is_standard(self._sample, modifier)

    def _of_type(self, *kinds: str) -> list[Mapping]:
        return [m for m in self._sample.spec["modifiers"] if m["type"] in kinds]

    def samples(self, scale: Floats) -> Iterator[Json]:
        """Yield HS3 samples that add up to this one, times `scale` in each bin."""
        out, spec, nominal = self._out, self._sample.spec, self._nominal
        factors = list(self._stock_factors())

        def part(label: str, contents: Floats, *modifiers: Json, extra: Sequence[str] = ()) -> Json:
            if functions := [*self._functions, extra] if extra else self._functions:
                wish = f"{self._stem}{label}_factor"
                products = [out.product(wish, names) for names in zip(*functions, strict=True)]
                modifiers = (*modifiers, _shapefactor(out.name(f"{wish}s"), products))
            return _sample(out.name(self._stem + label), contents * scale, [*factors, *modifiers])

        def ends_of(modifier: Mapping) -> Floats:
            data = modifier["data"]
            return np.array([data["lo_data"], data["hi_data"]], float)[:, self._kept]

        standard = {
            m["name"]: ends_of(m) for m in self._of_type("histosys") if self._is_standard(m)
        }
        others = [m for m in self._of_type("histosys") if m["name"] not in standard]
        clips = spec.get("clip", False)
        if spec.get("morphing") or (clips and others):
            yield part("", np.ones_like(nominal), extra=self._morphed_bins())
            return
        if clips and not standard:
            nominal = nominal.clip(0)
        pedestal = _pedestal(nominal, [] if clips else list(standard.values()))
        histosys = []
        for name, ends in standard.items():
            lo, hi = ({"contents": end.tolist()} for end in (ends + pedestal) * scale)
            histosys.append(self._systematic(name, "histosys", {"lo": lo, "hi": hi}))
        yield part("", nominal + pedestal, *histosys)
        if pedestal.any():
            yield part("_pedestal", -pedestal)
        for modifier in others:
            name, (lo, hi) = modifier["name"], ends_of(modifier)
            yield part(f"_{name}_odd", (hi - lo) / 2, extra=[out.symbol(name)] * len(lo))
            even = smooth_magnitude(out, name, modifier["data"].get("smoothing", 1))
            yield part(f"_{name}_even", (hi + lo) / 2 - nominal, extra=[even] * len(lo))

    def _morphed_bins(self) -> list[str]:
        """Return each bin's function for the template with its shifts, floor and normalisation."""
        out, spec, nominal = self._out, self._sample.spec, self._sample.nominal
        morphing = spec.get("morphing", {})
        floor = morphing.get("floor", 0 if spec.get("clip") else None)
        in_logs, bins = morphing.get("logarithmic"), []
        for i, level in enumerate(nominal.tolist()):
            shifts = []
            for modifier in self._of_type("histosys"):
                data = modifier["data"]
                down, up = (_step(level, data[side][i], in_logs) for side in ("lo_data", "hi_data"))
                if down or up:
                    shifts.append(shift(out, modifier["name"], down, up, data.get("smoothing", 1)))
            total = "+".join(shifts) or "0.0"
            raw = f"{number(max(level, 0))}*exp({total})" if in_logs else f"{number(level)}+{total}"
            value = out.function(f"{self._stem}_shifted", raw)
            if floor is not None:
                value = out.function(f"{self._stem}_kept", f"max({value},{number(floor)})")
            bins.append(value)
        if morphing.get("normalized"):
            whole = out.sum(f"{self._stem}_total", bins)
            norm = out.function(f"{self._stem}_rescaling", f"{number(nominal.sum())}/{whole}")
            bins = [out.product(f"{self._stem}_rescaled", [value, norm]) for value in bins]
        return [bins[i] for i in self._kept]

    def shift_errors(self) -> Iterator[tuple[str, list[str | None]]]:
        """Yield the name of each `binshift`, and this sample's error in each bin, as a function."""
        out = self._out
        for modifier in self._of_type("binshift"):
            scale = [out.symbol(m["name"]) for m in self._of_type("normfactor", "lumi")]
            scale += [
                normsys_factor(out, m) for m in self._of_type("normsys") if self._is_standard(m)
            ]
            errors: list[str | None] = []
            for k, i in enumerate(self._kept):
                error = modifier["data"][i]
                factors = [number(error), *scale, *(functions[k] for functions in self._functions)]
                errors.append(
                    out.function(f"{self._stem}_error", "*".join(factors)) if error else None
                )
            yield modifier["name"], errors

    def _systematic(self, name: str, kind: str, data: Json) -> Json:
        theirs = self._out.names[name]
        constraint = {"constraint": "Gauss", "constraint_name": self._constraints.implied[name]}
        return {"name": theirs, "type": kind, "parameter": theirs, "data": data, **constraint}

    def _stock_factors(self) -> Iterator[Json]:
        names, parameters = self._out.names, self._model.parameters
        for m in self._of_type("normfactor", "lumi"):
            yield {"name": names[m["name"]], "type": "normfactor", "parameter": names[m["name"]]}
        for m in self._of_type("normsys"):
            if self._is_standard(m):
                yield self._systematic(m["name"], "normsys", dict(m["data"]))
        for m in self._of_type("shapefactor", "shapesys", "staterror"):
            indices = parameters.bins[m["name"], self._sample.channel.name]
            members = [names[parameters.names[i]] for i in indices]
            yield _shapefactor(f"{members[0]}_set", members)

    def _nominal_and_functions(self, notes: list[str]) -> tuple[Floats, list[list[str]]]:
        """Return the contents, and for each further factor its function in each bin."""
        out, sample, parameters = self._out, self._sample, self._model.parameters
        nominal, functions = sample.nominal[self._kept], []
        overall = scale_terms(out, sample)
        shifted = (m for m in self._of_type("normsys") if not self._is_standard(m))
        overall += [normsys_factor(out, modifier) for modifier in shifted]
        if "shape" in sample.spec and (formula := Formula(sample, parameters)).indices:
            integrals = Density(out, formula, notes).integrals(sample.channel.edges[0])
            whole = out.sum(f"{self._stem}_whole", integrals)
            overall.append(out.function(f"{self._stem}_norm", f"{number(1)}/{whole}"))
            functions.append([integrals[i] for i in self._kept])
            nominal = np.full(len(nominal), sample.total)
        if is_derived(sample.spec.get("yield")):
            nominal = nominal / sample.total
        for factor in (f for f in self._model.factors if f.sample is sample):
            names = list(parameters.names[factor.coefficients])
            designs = factor.at_bins().T[self._kept]
            values = (polynomial_value(out, factor, names, design) for design in designs)
            functions.append([out.function(f"{factor.name}_in_bin", text) for text in values])
        for quantities in sample.bin_functions:
            terms = (term_of(out, f"{self._stem}_in_bin", quantities[i]) for i in self._kept)
            functions.append([out.function(f"{self._stem}_in_bin", term) for term in terms])
        for modifier in self._of_type("bincount"):
            members = _members(self._model, modifier["name"], sample.channel)
            one = out.constant(f"{self._stem}_one", 1)
            functions.append([out.symbol(name) if name else one for name in members])
        if overall:
            functions.append([out.product(f"{self._stem}_overall", overall)] * len(nominal))
        return nominal, functions


def binned_samples(
    out: Components,
    model: Model,
    samples: Sequence[Sample],
    constraints: Constraints,
    notes: list[str],
) -> list[Json]:
    """Return the HS3 samples of a channel, in its effective counts."""
    channel, layout = samples[0].channel, model.layout
    scale = layout.effective(np.ones(len(channel.kept)), channel.rows)
    if (scale != 1).any():
        notes.append(f"Channel {channel.name!r} is weighted, so it is in effective counts.")
    writers = [BinnedSample(out, model, sample, constraints, notes) for sample in samples]
    parts = [part for writer in writers for part in writer.samples(scale)]
    errors: dict[str, list[list[str | None]]] = {}
    for name, in_bins in (pair for writer in writers for pair in writer.shift_errors()):
        errors.setdefault(name, []).append(in_bins)
    for name, by_sample in errors.items():
        pairs = zip(_members(model, name, channel), zip(*by_sample, strict=True), strict=True)
        gains = [_gain(out, name, pull, list(filter(None, in_bin))) for pull, in_bin in pairs]
        modifiers = [_shapefactor(out.name(f"{name}_gains"), gains)]
        parts.append(_sample(out.name(f"{channel.name}_{name}"), scale, modifiers))
    if layout.pedestal is not None and (pedestal := layout.pedestal[channel.rows]).any():
        notes.append(f"Channel {channel.name!r} has negative weights, so it stands on a pedestal.")
        parts.append(_sample(out.name(f"{channel.name}_pedestal"), pedestal, []))
    return parts


def _gain(out: Components, wish: str, pull: str | None, errors: list[str]) -> str:
    """Return the function for what a `binshift` adds to one bin."""
    if not pull or not errors:
        return out.constant(f"{wish}_none", 0)
    squares = "+".join(f"{error}*{error}" for error in errors)
    sigma = errors[0] if len(errors) == 1 else f"sqrt({squares})"
    return out.function(f"{wish}_gain", f"{out.symbol(pull)}*{sigma}")


def _members(model: Model, modifier: str, channel: Channel) -> list[str | None]:
    """Return the parameter of each unmasked bin, for a modifier that may leave some without."""
    names = model.parameters.names
    return [
        names[i] if i < len(names) else None for i in model.parameters.bins[modifier, channel.name]
    ]


def _step(nominal: float, varied: float, in_logs: bool) -> float:
    if not in_logs:
        return varied - nominal
    return float(np.log(varied / nominal)) if min(varied, nominal) > 0 else 0.0


def _sample(name: str, contents: Floats, modifiers: list[Json]) -> Json:
    data = {"contents": contents.tolist(), "errors": [0.0] * len(contents)}
    return {"name": name, "data": data, "modifiers": modifiers}


def _shapefactor(name: str, members: list[str]) -> Json:
    return {"name": name, "type": "shapefactor", "parameters": members}


def _pedestal(nominal: Floats, shifts: list[Floats]) -> Floats:
    """Return what to add to each bin to keep it above 0, given each histosys's (lo, hi)."""
    if not shifts:
        return np.zeros_like(nominal)
    per_sigma = np.linalg.norm(np.abs(np.array(shifts) - nominal).max(axis=1), axis=0)
    if (nominal >= CLIP_SIGMAS * per_sigma).all():
        return np.zeros_like(nominal)
    return np.maximum(_PEDESTAL_SIGMAS * per_sigma - nominal, 0)
