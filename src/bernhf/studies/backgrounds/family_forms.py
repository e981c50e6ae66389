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
from bernhf.infer.goodness.goodness_of_fit import event_edges, histogram
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.layout import Sample
from bernhf.model.sample_yields import binned_yields, event_yields
from bernhf.spec.editing.base import Part, names_of
from bernhf.studies.backgrounds import settings
from bernhf.studies.backgrounds.model_variants import Variant
from bernhf.studies.order_selection.ladder import Orders
from bernhf.studies.order_selection.rules import describe

EXPONENTIAL, POWER_LAW, DIJET = "exponential", "power law", "dijet"
TIMES_EXPONENTIAL = "template x exponential"

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(settings.NODES_IN_A_BIN)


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
    for _ in range(settings.REGRESSION_STEPS):
        rates = np.exp(
            (offset + design @ a).clip(-settings.LARGEST_EXPONENT, settings.LARGEST_EXPONENT)
        )
        step, before = solve(rates, counts / rates - 1), deviance(a)
        trials = (a + step / 2**k for k in range(settings.REGRESSION_HALVINGS))
        a = next((trial for trial in trials if deviance(trial) <= before), a)
        if not deviance(a) < before - settings.REGRESSION_GAIN:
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
    events, out = dict(zip(edges, data.events, strict=True)), []
    for channel in model.layout.channels:
        samples = [sample for sample in model.layout.samples if sample.channel is channel]
        is_under = np.array(
            [polynomial in names_of(sample.spec["modifiers"]) for sample in samples]
        )
        if channel.unbinned:
            axes, yields = [edges[channel.name]], in_events[channel.name]
            seen = histogram(events[channel.name], axes[0])[0]
            kept = np.flatnonzero(channel.open_bins(axes[0]))
            seen, yields = seen[kept], yields[:, :, kept]
        else:
            axes, yields = channel.edges, np.stack([in_bins[s.index] for s in samples], axis=1)
            seen, kept = model.sums_of_weights(data.counts[0])[channel.rows], channel.kept
            yields = model.layout.weighted(yields, channel.rows)
        if is_under.any() and len(kept):
            counts = (seen - yields[0, ~is_under].sum(axis=0)).clip(0)
            under = [sample for sample, flag in zip(samples, is_under, strict=True) if flag]
            out.append(Spectrum(under, axes, kept, counts, yields[1, is_under].sum(axis=0)))
    return out


def _unused(fitter: Fitter, stem: str) -> str:
    """Return a prefix for new parameters, which an expression can hold."""
    stem = re.sub(r"\W|^(?=\d)", lambda match: f"_{ord(match[0] or '_'):x}", stem, flags=re.ASCII)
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
        return tuple((0,) * len(spectra[0].edges) for spectra in self.spectra.values())

    def member(self, key: Orders) -> Variant:
        """Return the continuum at some orders."""
        samples: dict[tuple[str, str], Part] = {}
        entries, stated = [], {}
        for (polynomial, spectra), orders in zip(self.spectra.items(), key, strict=True):
            assert orders is not None
            name = _unused(self.fitter, f"{polynomial}_exp")
            stated[polynomial] = orders[0] if len(orders) == 1 else list(orders)
            under = [sample for spectrum in spectra for sample in spectrum.samples]
            for sample in under:
                place = sample.channel.name, sample.name
                spec = samples.get(place, sample.spec)
                modifiers = [
                    _as_exponential(m, name, stated[polynomial]) if m["name"] == polynomial else m
                    for m in spec["modifiers"]
                ]
                samples[place] = {**spec, "modifiers": modifiers}
            entries += self._settings(polynomial, name, orders, under)
        return Variant(f"{self.name}, {describe(dict(stated))}", samples=samples, settings=entries)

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
        spectra = self.spectra[polynomial]
        designs = [self._design(polynomial, orders, spectrum) for spectrum in spectra]
        flat, counts = (
            np.concatenate([getattr(s, k) for s in spectra]) for k in ("flat", "counts")
        )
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
    """A power of a variable, which is an expression in x and also a `function` of it."""

    variable: str
    function: Callable[[Floats], Floats]
    power: int = 1

    @property
    def text(self) -> str:
        return f"{self.variable}**{self.power}" if self.power > 1 else self.variable

    def at(self, x: Floats) -> Floats:
        return self.function(x) ** self.power


class _Bins(NamedTuple):
    """Bins as in `Spectrum`, and the `ends` of all their axes."""

    centres: Floats
    widths: Floats
    counts: Floats
    flat: Floats
    ends: Floats


@dataclass(frozen=True)
class Function:
    """A function of x in place of the sample that a polynomial multiplies, in each of its channels.

    Its order is its number of shape parameters. With t for x and l for ln x, both centred and
    scaled, its logarithm is a1 t + a2 t^2 + ... for the exponential, a1 l + a2 l^2 + ... for the
    power law, and a1 ln(1 - x/sqrt_s) + a2 l + a3 l^2 + ... for the dijet function.
    """

    name: str
    fitter: Fitter
    polynomial: str
    spectra: list[Spectrum]

    @property
    def lowest(self) -> Orders:
        """The first member. A dijet function has at least its two usual factors."""
        return ((2 if self.name == DIJET else 1,),)

    @cached_property
    def _bins(self) -> _Bins:
        """The unmasked bins of all channels."""
        edges = [spectrum.edges[0] for spectrum in self.spectra]
        pairs = list(zip(edges, self.spectra, strict=True))
        return _Bins(
            centres=np.concatenate([((e[:-1] + e[1:]) / 2)[one.kept] for e, one in pairs]),
            widths=np.concatenate([np.diff(e)[one.kept] for e, one in pairs]),
            counts=np.concatenate([spectrum.counts for spectrum in self.spectra]),
            flat=np.concatenate([spectrum.flat for spectrum in self.spectra]),
            ends=np.array([min(e[0] for e in edges), max(e[-1] for e in edges)]),
        )

    def _variable(self, text: str, function: Callable[[Floats], Floats]) -> _Term:
        values, ends = function(self._bins.centres), function(self._bins.ends)
        centre = float(np.average(values, weights=self._bins.counts + 1e-9))
        scale = float(np.abs(ends - centre).max())
        shifted = f"{text} {'-' if centre > 0 else '+'} {abs(centre)!r}"
        return _Term(f"(({shifted}) / {scale!r})", lambda x: (function(x) - centre) / scale)

    def _terms(self, order: int, sqrt_s: float) -> list[_Term]:
        terms = []
        if self.name == DIJET:
            terms = [self._variable(f"log(1 - x / {sqrt_s!r})", lambda x: np.log1p(-x / sqrt_s))]
        straight = self.name == EXPONENTIAL
        t = self._variable("x", np.asarray) if straight else self._variable("log(x)", np.log)
        return terms + [t._replace(power=k) for k in range(1, order - len(terms) + 1)]

    def _end_points(self) -> list[float]:
        """Return the dijet function's stated end point, or else those to try."""
        if self.name != DIJET:
            return [np.inf]
        shape = self.spectra[0].samples[0].spec.get("shape", {})
        # With p1 = 0, sqrt_s is a mere unit.
        if (
            shape.get("type") == "dijet"
            and shape["p1"]
            and isinstance(shape["sqrt_s"], int | float)
            and shape["sqrt_s"] > self._bins.ends[1]
        ):
            return [float(shape["sqrt_s"])]
        return [float(self._bins.ends[1]) / reach for reach in settings.DIJET_REACHES]

    def _design(self, terms: list[_Term]) -> Floats:
        centres = self._bins.centres
        return np.column_stack([np.ones(len(centres)), *(term.at(centres) for term in terms)])

    def _regress(self, order: int, counts: Floats) -> tuple[float, list[_Term], Floats]:
        """Return the deviance, the terms and the coefficients at the best end point."""
        fits = []
        for sqrt_s in self._end_points():
            terms = self._terms(order, sqrt_s)
            coefficients, deviance = regression(
                self._design(terms), np.log(self._bins.widths), counts
            )
            fits.append((deviance, terms, coefficients[1:]))
        return min(fits, key=lambda fit: fit[0])

    def imitates_the_sample(self, order: int = settings.SMOOTH_ORDER) -> bool:
        """Say whether the function can follow the sample's own shape, as far as the data see."""
        flat, total = self._bins.flat, self._bins.counts.sum()
        if not (flat.min() >= 0 and flat.sum() > 0):
            return False
        return self._regress(order, flat * total / flat.sum())[0] < settings.SMOOTH_DEVIANCE

    def member(self, key: Orders) -> Variant:
        """Return the continuum at an order."""
        (order,), samples = key[0] or (), [spectrum.samples[0] for spectrum in self.spectra]
        _, terms, starts = self._regress(order, self._bins.counts)
        stem = _unused(self.fitter, f"{self.polynomial}_{self.name.replace(' ', '_')}")
        if _can_be_a_template(self.fitter, self.polynomial, samples):
            specs, entries = self._in_bins(stem, terms, starts)
        else:
            specs, entries = self._as_formula(stem, terms, starts)
        replaced = {}
        for sample, spec in zip(samples, specs, strict=True):
            others = [m for m in sample.spec["modifiers"] if m["name"] != self.polynomial]
            modifiers = [*spec["modifiers"], *others]
            replaced[sample.channel.name, sample.name] = {
                "name": sample.name,
                **spec,
                "modifiers": modifiers,
            }
        n_tuned = int(len(self._end_points()) > 1)
        return Variant(
            f"{self.name}, order {order}", samples=replaced, settings=entries, n_tuned=n_tuned
        )

    def _as_formula(
        self, stem: str, terms: list[_Term], starts: Floats
    ) -> tuple[list[Part], list[Part]]:
        """Return the one sample as a formula, and the starts of its parameters."""
        ((sample,),) = (spectrum.samples for spectrum in self.spectra)
        names = [f"{stem}_{k + 1}" for k in range(len(terms))]
        exponent = " + ".join(f"{a} * {term.text}" for a, term in zip(names, terms, strict=True))
        inits, modifiers = dict(zip(names, starts.tolist(), strict=True)), []
        if _has_level(self.fitter, self.polynomial, [sample]):
            modifiers.append({"name": f"{stem}_norm", "type": "normfactor", "data": None})
            inits[f"{stem}_norm"] = float(self._bins.counts.sum() / self._bins.flat.sum())
        spec = {
            "shape": {"type": "formula", "expr": f"exp({exponent})"},
            "yield": _total(sample),
            "modifiers": modifiers,
        }
        return [spec], [{"name": name, "inits": [value]} for name, value in inits.items()]

    def _in_bins(
        self, stem: str, terms: list[_Term], starts: Floats
    ) -> tuple[list[Part], list[Part]]:
        """Return the fitted function's integrals as templates, times the change from that fit.

        The change is small and smooth, so its value at a bin's centre serves. That saves the
        integration in every step of every fit, which is most of what a formula costs.
        """

        def integrals(edges: Floats, level: float, coefficients: Floats, most: float) -> Floats:
            halves = np.diff(edges)[:, None] / 2
            x = edges[:-1, None] + halves * (1 + _NODES)
            logs = level + np.stack([term.at(x) for term in terms], axis=-1) @ coefficients
            return (np.exp(logs.clip(-settings.LARGEST_EXPONENT, most)) * halves) @ _WEIGHTS

        first = [
            integrals(one.edges[0], 0, starts, settings.LARGEST_EXPONENT)[one.kept]
            for one in self.spectra
        ]
        change, _ = regression(
            self._design(terms), np.log(np.concatenate(first)), self._bins.counts
        )
        modifiers, entries = [], list[Part]()
        for k, term in enumerate({term.variable: term for term in terms}.values()):
            data = {
                "order": term.power,
                "exponential": True,
                "coordinates": [term.variable],
                "domain": [sorted(term.function(self._bins.ends).tolist())],
            }
            modifiers.append({"name": f"{stem}_{k}", "type": "bernstein", "data": data})
            if k:  # the first factor has the level
                entries.append({"name": f"{stem}_{k}[0]", "fixed": True})
        fitted = change[0], starts + change[1:], settings.LARGEST_LOG_DENSITY
        templates = [integrals(spectrum.edges[0], *fitted).tolist() for spectrum in self.spectra]
        return [{"data": template, "modifiers": modifiers} for template in templates], entries


Form = TimesExponential | Function


def _total(sample: Sample) -> Any:
    return sample.spec.get("yield") or float(sample.nominal.sum())


def _has_level(fitter: Fitter, polynomial: str, samples: list[Sample]) -> bool:
    """Say whether the polynomial, and nothing else, lets the samples' total float."""
    normalized = fitter.model.workspace.polynomials[polynomial].normalized
    return not (normalized or _has_free_scale(fitter, samples))


def _can_be_a_template(fitter: Fitter, polynomial: str, samples: list[Sample]) -> bool:
    return _has_level(fitter, polynomial, samples) and all(
        not sample.channel.unbinned and isinstance(_total(sample), int | float)
        for sample in samples
    )


def _replaceable(fitter: Fitter, polynomial: str, spectra: list[Spectrum]) -> bool:
    """Say whether a function can stand for the polynomial's samples with nothing else lost.

    A formula is normalised over its own axis, so only templates can carry one function on from
    one channel into the next.
    """
    if any(len(spectrum.samples) > 1 or len(spectrum.edges) > 1 for spectrum in spectra):
        return False
    samples, model = [spectrum.samples[0] for spectrum in spectra], fitter.model
    if len(samples) > 1 and not _can_be_a_template(fitter, polynomial, samples):
        return False
    indices = {sample.index for sample in samples}
    others = (m for sample in samples for m in sample.spec["modifiers"] if m["name"] != polynomial)
    shape = {i for f in model.formulas if f.sample.index in indices for i in f.indices}
    elsewhere = {i for f in model.formulas if f.sample.index not in indices for i in f.indices}
    return (
        all("axes" in sample.channel.spec for sample in samples)
        and all(m["type"] in ("normfactor", "normsys", "lumi") for m in others)
        and indices.isdisjoint(model.signal.indices)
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
    by_name = {name: spectra(fitter, values, name) for name in polynomials}
    if not all(sum(s.counts[s.flat > 0].sum() for s in under) > 0 for under in by_name.values()):
        return []
    times_exponential, (name, under) = (
        TimesExponential(fitter, by_name),
        next(iter(by_name.items())),
    )
    if len(by_name) > 1 or not _replaceable(fitter, name, under):
        return [times_exponential]
    positive = all(spectrum.edges[0][0] > 0 for spectrum in under)
    families = (EXPONENTIAL, POWER_LAW, DIJET) if positive else (EXPONENTIAL,)
    functions = [Function(family, fitter, name, under) for family in families]
    if not any(function.imitates_the_sample() for function in functions):
        return [times_exponential]
    if all("shape" in spectrum.samples[0].spec for spectrum in under):
        return [*functions]
    if functions[0].imitates_the_sample(order=1):  # then the two exponential families are one
        return [times_exponential, *functions[1:]]
    return [times_exponential, *functions]
