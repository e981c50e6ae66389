"""A binned channel as a `histfactory_dist`.

Only the modifiers on whose meaning the readers agree are used: `normfactor`, `normsys`, `histosys`
and `shapefactor`. All else is a `shapefactor` that names one function for each bin.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from bernhf.arrays import Floats
from bernhf.interop.hs3.writing.components import Components, Json, number
from bernhf.interop.hs3.writing.densities import Density
from bernhf.interop.hs3.writing.expressions import (
    normsys_factor,
    polynomial_value,
    scale_terms,
    smooth_magnitude,
)
from bernhf.model import Model
from bernhf.model.formula import Formula
from bernhf.model.layout import Channel, Sample
from bernhf.modifiers import PER_BIN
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
    """Writes one sample. `implied` has the constraint of each systematic that is centred on 0.

    Readers take such a constraint from the `normsys` or `histosys`. One with other auxiliary data
    is written out in functions, since pyhs3 would centre it on 0 regardless.
    """

    def __init__(
        self, out: Components, model: Model, sample: Sample, implied: Mapping[str, str]
    ) -> None:
        self._out, self._model, self._sample, self._implied = out, model, sample, implied
        self._kept = sample.channel.kept
        self._stem = f"{sample.channel.name}_{sample.name}"

    def _of_type(self, *kinds: str) -> list[Mapping]:
        return [m for m in self._sample.spec["modifiers"] if m["type"] in kinds]

    def samples(self, notes: list[str], scale: Floats) -> Iterator[Json]:
        """Yield HS3 samples that add up to this one, times `scale` in each bin."""
        out = self._out
        nominal, functions = self._nominal_and_functions(notes)
        factors = list(self._stock_factors())

        def part(label: str, contents: Floats, *modifiers: Json, extra: str = "") -> Json:
            own = [*functions, [extra] * len(contents)] if extra else functions
            if own:
                wish = f"{self._stem}{label}_factor"
                products = [out.product(wish, names) for names in zip(*own, strict=True)]
                modifiers = (*modifiers, _shapefactor(out.name(f"{wish}s"), products))
            data = {"contents": (contents * scale).tolist(), "errors": [0.0] * len(contents)}
            name = out.name(self._stem + label)
            return {"name": name, "data": data, "modifiers": [*factors, *modifiers]}

        shifts = {
            m["name"]: np.array([m["data"]["lo_data"], m["data"]["hi_data"]], float)[:, self._kept]
            for m in self._of_type("histosys")
        }
        native = {name: ends for name, ends in shifts.items() if name in self._implied}
        clips = self._sample.spec.get("clip", False)
        if clips and len(native) < len(shifts):  # ROOT would clip only a part of the sum
            functions.append(list(self._clipped_sums(nominal, shifts)))
            # A normsys of 1 still implies the parameter's constraint.
            carried = {m["name"] for m in self._of_type("normsys")}
            unit = {"lo": 1.0, "hi": 1.0}
            carriers = (self._systematic(n, "normsys", unit) for n in native if n not in carried)
            yield part("", np.ones_like(nominal), *carriers)
            return
        if clips and not shifts:
            nominal = nominal.clip(0)
        pedestal = _pedestal(nominal, [] if clips else list(native.values()))
        histosys = []
        for name, ends in native.items():
            lo, hi = ({"contents": end.tolist()} for end in (ends + pedestal) * scale)
            histosys.append(self._systematic(name, "histosys", {"lo": lo, "hi": hi}))
        yield part("", nominal + pedestal, *histosys)
        if pedestal.any():
            yield part("_pedestal", -pedestal)
        for name, (lo, hi) in shifts.items():
            if name not in native:
                yield part(f"_{name}_odd", (hi - lo) / 2, extra=out.symbol(name))
                even = (hi + lo) / 2 - nominal
                yield part(f"_{name}_even", even, extra=smooth_magnitude(out, name))

    def _clipped_sums(self, nominal: Floats, shifts: Mapping[str, Floats]) -> Iterator[str]:
        """Yield each bin's function for the yield with its shifts, or 0 where that is negative."""
        out = self._out
        pulls = {name: (out.symbol(name), smooth_magnitude(out, name)) for name in shifts}
        for i, level in enumerate(nominal):
            terms = [number(level)]
            for name, (pull, magnitude) in pulls.items():
                lo, hi = shifts[name][:, i]
                terms.append(f"{number((hi - lo) / 2)}*{pull}")
                terms.append(f"{number((hi + lo) / 2 - level)}*{magnitude}")
            total = out.function(f"{self._stem}_shifted", "+".join(terms))
            yield out.function(
                f"{self._stem}_clipped", f"({total}+sqrt({total}*{total}))/{number(2)}"
            )

    def _systematic(self, name: str, kind: str, data: Json) -> Json:
        theirs = self._out.names[name]
        constraint = {"constraint": "Gauss", "constraint_name": self._implied[name]}
        return {"name": theirs, "type": kind, "parameter": theirs, "data": data, **constraint}

    def _stock_factors(self) -> Iterator[Json]:
        names, parameters = self._out.names, self._model.parameters
        for m in self._of_type("normfactor", "lumi"):
            yield {"name": names[m["name"]], "type": "normfactor", "parameter": names[m["name"]]}
        for m in self._of_type("normsys"):
            if m["name"] in self._implied:
                yield self._systematic(m["name"], "normsys", dict(m["data"]))
        for m in self._of_type(*PER_BIN):
            indices = parameters.bins[m["name"], self._sample.channel.name]
            members = [names[parameters.names[i]] for i in indices]
            yield _shapefactor(f"{members[0]}_set", members)

    def _nominal_and_functions(self, notes: list[str]) -> tuple[Floats, list[list[str]]]:
        """Return the contents, and for each further factor its function in each bin."""
        out, sample, parameters = self._out, self._sample, self._model.parameters
        nominal, functions = sample.nominal[self._kept], []
        overall = scale_terms(out, sample)
        shifted = (m for m in self._of_type("normsys") if m["name"] not in self._implied)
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
        if overall:
            functions.append([out.product(f"{self._stem}_overall", overall)] * len(nominal))
        return nominal, functions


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
