"""The forms of the function families, and their starts.

Each family's logarithm is linear in its parameters, so a Poisson regression on the counts gives
starts that are all but the fit. Variables are centred on the events and scaled to at most 1.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.bernstein import coefficient_names
from bernhf.infer.estimation.goodness_of_fit import event_edges, histogram
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.layout import Sample
from bernhf.model.sample_yields import binned_yields, event_yields
from bernhf.shapes.evaluation import evaluate
from bernhf.shapes.expression import parse
from bernhf.spec.editing.base import Part, names_of
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.order_selection.ladder import Orders
from bernhf.studies.order_selection.rules import describe

EXPONENTIAL, POWER_LAW, DIJET = "exponential", "power law", "dijet"
TIMES_EXPONENTIAL = "template x exponential"

#: The shares of a dijet function's end point that the axis may reach, if no end point is stated.
#: Nearer the axis, its logarithm would follow a fluctuation in the last bins.
_REACHES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
#: A sample has no structure that the data could see if a function of this order comes within this
#: much of it in -2 ln L.
_SMOOTH_ORDER, _SMOOTH_DEVIANCE = 4, 1.0
_REGRESSION_STEPS = 40
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


@np.errstate(all="ignore")
def regression(design: Floats, offset: Floats, counts: Floats) -> tuple[Floats, float]:
    """Fit counts with exp(offset + design @ a). Return a, and the Poisson deviance."""

    def deviance(a: Floats) -> float:
        logs = offset + design @ a
        terms = np.exp(logs) - counts + counts * (np.log(counts.clip(1e-300)) - logs)
        return float(np.nan_to_num(2 * terms.sum(), nan=np.inf, posinf=np.inf))

    def solve(weights: Floats, targets: Floats) -> Floats:
        roots = np.sqrt(weights)
        return np.linalg.lstsq(design * roots[:, None], targets * roots)[0].astype(float)

    padded = counts + 0.5 * min(1, max(counts.mean(), 1e-3))  # an empty bin has no logarithm
    a = solve(padded, np.log(padded) - offset)
    for _ in range(_REGRESSION_STEPS):
        rates = np.exp((offset + design @ a).clip(-200, 200))
        step, before = solve(rates, counts / rates - 1), deviance(a)
        trials = (a + step / 2**k for k in range(20))
        a = next((trial for trial in trials if deviance(trial) <= before), a)
        if not deviance(a) < before - 1e-3:
            break
    return a, deviance(a)


class Spectrum(NamedTuple):
    """The samples under a polynomial in one channel, in its unmasked bins. Events are counted.

    `counts` are the data less the other samples, and `flat` the yields with no polynomial.
    """

    samples: list[Sample]
    edges: list[Floats]
    kept: Ints
    counts: Floats
    flat: Floats


@np.errstate(all="ignore")
def spectra(fitter: Fitter, values: Floats, polynomial: str) -> list[Spectrum]:
    """Return a polynomial's spectrum in each of its channels. `values` are a fit with it on."""
    model, data = fitter.model, fitter.data
    points = np.array([values, values])
    points[1, model.parameters.sets[polynomial]] = model.workspace.polynomials[polynomial].neutral
    edges = event_edges(model)
    in_bins, in_events = binned_yields(model, points), event_yields(model, points, edges, data)
    events, found = dict(zip(edges, data.events, strict=True)), []
    for channel in model.layout.channels:
        samples = [sample for sample in model.layout.samples if sample.channel is channel]
        own = np.array([polynomial in names_of(sample.spec["modifiers"]) for sample in samples])
        if channel.unbinned:
            axes, yields = [edges[channel.name]], in_events[channel.name]
            seen = histogram(events[channel.name], axes[0])[0]
            kept = np.flatnonzero(channel.open_bins(axes[0]))
            seen, yields = seen[kept], yields[:, :, kept]
        else:
            axes, yields = channel.edges, np.stack([in_bins[s.index] for s in samples], axis=1)
            seen, kept = model.sums_of_weights(data.counts[0])[channel.rows], channel.kept
            yields = model.layout.weighted(yields, channel.rows)
        if own.any() and len(kept):
            counts = (seen - yields[0, ~own].sum(axis=0)).clip(0)
            under = [sample for sample, mine in zip(samples, own, strict=True) if mine]
            found.append(Spectrum(under, axes, kept, counts, yields[1, own].sum(axis=0)))
    return found


def _unused(fitter: Fitter, stem: str) -> str:
    """Return a prefix for new parameters, which an expression can hold."""
    stem = re.sub(r"\W|^(?=\d)", lambda found: f"_{ord(found[0] or '_'):x}", stem, flags=re.ASCII)
    taken = [*fitter.model.parameters.sets, *fitter.model.layout.settings]
    while any(name.startswith(stem) for name in taken):
        stem += "_"
    return stem


def _has_free_scale(fitter: Fitter, samples: Sequence[Sample]) -> bool:
    """Say whether a free strength scales just these samples."""
    indices = {sample.index for sample in samples}
    return any(
        {sample.index for sample in strength.samples} == indices and not fitter.fixed[index]
        for index, strength in fitter.model.strengths.items()
    )


@dataclass(frozen=True)
class TimesExponential:
    """The samples as they are, with the exponential of a polynomial in place of each polynomial."""

    fitter: Fitter
    spectra: dict[str, list[Spectrum]]
    name: str = TIMES_EXPONENTIAL

    @property
    def lowest(self) -> Orders:
        """The first member."""
        return tuple((0,) * len(own[0].edges) for own in self.spectra.values())

    def member(self, key: Orders) -> Variant:
        """Return the continuum at some orders."""
        samples: dict[tuple[str, str], Part] = {}
        settings, stated = [], {}
        for (polynomial, own), orders in zip(self.spectra.items(), key, strict=True):
            assert orders is not None
            name = _unused(self.fitter, f"{polynomial}_exp")
            stated[polynomial] = orders[0] if len(orders) == 1 else list(orders)
            under = [sample for spectrum in own for sample in spectrum.samples]
            for sample in under:
                place = sample.channel.name, sample.name
                spec = samples.get(place, sample.spec)
                modifiers = [
                    _as_exponential(m, name, stated[polynomial]) if m["name"] == polynomial else m
                    for m in spec["modifiers"]
                ]
                samples[place] = {**spec, "modifiers": modifiers}
            settings += self._settings(polynomial, name, orders, under)
        return Variant(f"{self.name}, {describe(dict(stated))}", samples=samples, settings=settings)

    def _design(self, polynomial: str, orders: tuple[int, ...], spectrum: Spectrum) -> Floats:
        """Return the basis at some orders, (unmasked bins, coefficients)."""
        sample, factors = spectrum.samples[0], self.fitter.model.factors
        factor = next(f for f in factors if f.name == polynomial and f.sample is sample)
        modifier = _as_exponential(factor.modifier, polynomial, list(orders))
        factor = replace(factor, orders=orders, mean=None, modifier=modifier)
        if sample.channel.unbinned:
            return factor.at_points((spectrum.edges[0][1:] + spectrum.edges[0][:-1]) / 2).T
        return factor.at_bins().T[spectrum.kept]

    def _settings(
        self, polynomial: str, name: str, orders: tuple[int, ...], under: list[Sample]
    ) -> list[Part]:
        """Return the starts. The first coefficient is fixed where it would not add freedom."""
        own = self.spectra[polynomial]
        designs = [self._design(polynomial, orders, spectrum) for spectrum in own]
        flat, counts = (np.concatenate([getattr(s, k) for s in own]) for k in ("flat", "counts"))
        filled = flat > 0
        starts, _ = regression(np.vstack(designs)[filled], np.log(flat[filled]), counts[filled])
        first = self.fitter.model.parameters.positions.get(
            coefficient_names(polynomial, [0] * len(orders))[0]
        )
        pinned = first is not None and self.fitter.fixed[first]
        if not (pinned or _has_free_scale(self.fitter, under)):
            return [{"name": name, "inits": starts.tolist()}]
        level = self.fitter.start[first] if pinned else 0.0
        if pinned and not self.fitter.model.workspace.polynomials[polynomial].exponential:
            level = np.log(level) if level > 0 else starts[0]
        return [
            {"name": name, "inits": (starts - starts[0] + level).tolist()},
            {"name": coefficient_names(name, orders)[0], "fixed": True},
        ]


def _as_exponential(modifier: Part, name: str, order: int | list[int]) -> Part:
    kept = {k: v for k, v in modifier["data"].items() if k not in ("normalized", "min_order")}
    return {**modifier, "name": name, "data": {**kept, "order": order, "exponential": True}}


class _Term(NamedTuple):
    """A power of a variable, which is an expression in x."""

    variable: str
    power: int = 1

    @property
    def text(self) -> str:
        return f"{self.variable}**{self.power}" if self.power > 1 else self.variable

    def at(self, x: Floats) -> Floats:
        return evaluate(parse(self.variable), {"x": x}).value ** self.power


@dataclass(frozen=True)
class Function:
    """A function of x in place of the one sample that a polynomial multiplies.

    Its order is its number of shape parameters. With t for x and l for ln x, both centred and
    scaled, its logarithm is a1 t + a2 t^2 + ... for the exponential, a1 l + a2 l^2 + ... for the
    power law, and a1 ln(1 - x/sqrt_s) + a2 l + a3 l^2 + ... for the dijet function.
    """

    name: str
    fitter: Fitter
    polynomial: str
    spectrum: Spectrum

    @property
    def lowest(self) -> Orders:
        """The first member. A dijet function has at least its two usual factors."""
        return ((2 if self.name == DIJET else 1,),)

    @cached_property
    def _centres(self) -> Floats:
        (edges,) = self.spectrum.edges
        return ((edges[:-1] + edges[1:]) / 2)[self.spectrum.kept]

    def _variable(self, text: str, function: Callable[[Floats], Floats]) -> _Term:
        values, ends = function(self._centres), function(self.spectrum.edges[0][[0, -1]])
        centre = float(np.average(values, weights=self.spectrum.counts + 1e-9))
        scale = float(np.abs(ends - centre).max())
        shifted = f"{text} {'-' if centre > 0 else '+'} {abs(centre)!r}"
        return _Term(f"(({shifted}) / {scale!r})")

    def _terms(self, order: int, sqrt_s: float) -> list[_Term]:
        terms = []
        if self.name == DIJET:
            terms = [self._variable(f"log(1 - x / {sqrt_s!r})", lambda x: np.log1p(-x / sqrt_s))]
        straight = self.name == EXPONENTIAL
        t = self._variable("x", np.asarray) if straight else self._variable("log(x)", np.log)
        powers = range(1, order - len(terms) + 1)
        return terms + [_Term(t.variable, k) for k in powers]

    def _end_points(self) -> list[float]:
        """Return the dijet function's stated end point, or else those to try."""
        if self.name != DIJET:
            return [np.inf]
        shape = self.spectrum.samples[0].spec.get("shape", {})
        # With p1 = 0, sqrt_s is a mere unit.
        if (
            shape.get("type") == "dijet"
            and shape["p1"]
            and isinstance(shape["sqrt_s"], int | float)
        ):
            return [float(shape["sqrt_s"])]
        return [float(self.spectrum.edges[0][-1]) / reach for reach in _REACHES]

    def _design(self, terms: list[_Term]) -> Floats:
        return np.column_stack([np.ones(len(self._centres)), *(t.at(self._centres) for t in terms)])

    def _regress(self, order: int, counts: Floats) -> tuple[float, list[_Term], Floats]:
        """Return the deviance, the terms and the coefficients at the best end point."""
        widths, fits = np.diff(self.spectrum.edges[0])[self.spectrum.kept], []
        for sqrt_s in self._end_points():
            terms = self._terms(order, sqrt_s)
            coefficients, deviance = regression(self._design(terms), np.log(widths), counts)
            fits.append((deviance, terms, coefficients[1:]))
        return min(fits, key=lambda fit: fit[0])

    def imitates_the_sample(self, order: int = _SMOOTH_ORDER) -> bool:
        """Say whether the function can follow the sample's own shape, as far as the data see."""
        flat, total = self.spectrum.flat, self.spectrum.counts.sum()
        if not (flat.min() >= 0 and flat.sum() > 0):
            return False
        return self._regress(order, flat * total / flat.sum())[0] < _SMOOTH_DEVIANCE

    def member(self, key: Orders) -> Variant:
        """Return the continuum at an order."""
        (order,), (sample,) = key[0] or (), self.spectrum.samples
        _, terms, starts = self._regress(order, self.spectrum.counts)
        stem = _unused(self.fitter, f"{self.polynomial}_{self.name.replace(' ', '_')}")
        total = sample.spec.get("yield") or float(sample.nominal.sum())
        normalized = self.fitter.model.workspace.polynomials[self.polynomial].normalized
        has_level = not (normalized or _has_free_scale(self.fitter, [sample]))
        if has_level and not sample.channel.unbinned and isinstance(total, int | float):
            spec, settings = self._in_bins(stem, terms, starts)
        else:
            spec, settings = self._as_formula(stem, terms, starts, has_level)
            spec["yield"] = total
        spec["modifiers"] += [m for m in sample.spec["modifiers"] if m["name"] != self.polynomial]
        return Variant(
            f"{self.name}, order {order}",
            samples={(sample.channel.name, sample.name): {"name": sample.name, **spec}},
            settings=settings,
            n_tuned=int(len(self._end_points()) > 1),
        )

    def _as_formula(
        self, stem: str, terms: list[_Term], starts: Floats, has_level: bool
    ) -> tuple[dict[str, Any], list[Part]]:
        names = [f"{stem}_{k + 1}" for k in range(len(terms))]
        exponent = " + ".join(f"{a} * {term.text}" for a, term in zip(names, terms, strict=True))
        inits, modifiers = dict(zip(names, starts.tolist(), strict=True)), []
        if has_level:
            modifiers.append({"name": f"{stem}_norm", "type": "normfactor", "data": None})
            inits[f"{stem}_norm"] = float(self.spectrum.counts.sum() / self.spectrum.flat.sum())
        spec = {"shape": {"type": "formula", "expr": f"exp({exponent})"}, "modifiers": modifiers}
        return spec, [{"name": name, "inits": [value]} for name, value in inits.items()]

    def _in_bins(
        self, stem: str, terms: list[_Term], starts: Floats
    ) -> tuple[dict[str, Any], list[Part]]:
        """Return the fitted function's integrals as a template, times the change from that fit.

        The change is small and smooth, so its value at a bin's centre serves. That saves the
        integration in every step of every fit, which is most of what a formula costs.
        """
        (edges,), kept, counts = self.spectrum.edges, self.spectrum.kept, self.spectrum.counts
        halves = np.diff(edges)[:, None] / 2
        x = edges[:-1, None] + halves * (1 + _NODES)
        at_nodes, design = np.stack([term.at(x) for term in terms], axis=-1), self._design(terms)
        template = (np.exp((at_nodes @ starts).clip(-200, 200)) * halves) @ _WEIGHTS
        change, _ = regression(design, np.log(template[kept]), counts)
        logs = change[0] + at_nodes @ (starts + change[1:])
        template = (np.exp(logs.clip(-200, 30)) * halves) @ _WEIGHTS
        modifiers, settings = [], list[Part]()
        for k, (variable, order) in enumerate(dict(terms).items()):
            ends = sorted(_Term(variable).at(edges[[0, -1]]).tolist())
            data = {
                "order": order,
                "exponential": True,
                "coordinates": [variable],
                "domain": [ends],
            }
            modifiers.append({"name": f"{stem}_{k}", "type": "bernstein", "data": data})
            if k:  # the first factor has the level
                settings.append({"name": f"{stem}_{k}[0]", "fixed": True})
        return {"data": template.tolist(), "modifiers": modifiers}, settings


Form = TimesExponential | Function


def _replaceable(fitter: Fitter, polynomial: str, own: list[Spectrum]) -> bool:
    """Say whether a function can stand for the polynomial's sample with nothing else lost."""
    if len(own) > 1 or len(own[0].samples) > 1 or len(own[0].edges) > 1:
        return False
    (sample,), model = own[0].samples, fitter.model
    others = (m for m in sample.spec["modifiers"] if m["name"] != polynomial)
    shape = {i for f in model.formulas if f.sample is sample for i in f.indices}
    elsewhere = {i for f in model.formulas if f.sample is not sample for i in f.indices}
    return (
        "axes" in sample.channel.spec
        and all(m["type"] in ("normfactor", "normsys", "lumi") for m in others)
        and sample not in model.signal
        and shape.isdisjoint([*elsewhere, *model.parameters.constrained])
        and model.poi not in {model.parameters.names[i] for i in shape}
    )


def forms(fitter: Fitter, values: Floats, polynomials: Sequence[str]) -> list[Form]:
    """Return the families for some polynomials, from a fit in which they are all on.

    Functions replace a sample only if one of them can follow its shape, since a threshold or a
    peak in a template is knowledge. A formula that they replace needs no other family.
    """
    if not {factor.name for factor in fitter.model.factors}.issuperset(polynomials):
        return []  # one acts on masked bins alone
    found = {name: spectra(fitter, values, name) for name in polynomials}
    if not all(sum(one.counts[one.flat > 0].sum() for one in own) > 0 for own in found.values()):
        return []
    times_exponential, (name, own) = TimesExponential(fitter, found), next(iter(found.items()))
    if len(found) > 1 or not _replaceable(fitter, name, own):
        return [times_exponential]
    families = (EXPONENTIAL, POWER_LAW, DIJET) if own[0].edges[0][0] > 0 else (EXPONENTIAL,)
    functions = [Function(family, fitter, name, own[0]) for family in families]
    if not any(function.imitates_the_sample() for function in functions):
        return [times_exponential]
    if "shape" in own[0].samples[0].spec:
        return [*functions]
    if functions[0].imitates_the_sample(order=1):  # then the two exponential families are one
        return [times_exponential, *functions[1:]]
    return [times_exponential, *functions]
