"""A channel of RooFit pdfs on data, as the keys, the observation and the samples of ours.

RooFit takes a pdf on binned data at each bin's centre. A sum of pdfs becomes a sample for each, and
so do the pdfs of a choice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bernhf.errors import InputError
from bernhf.interop.roofit import observations
from bernhf.interop.roofit.binned_pdfs import BINNED_PDFS, is_sum_of
from bernhf.interop.roofit.components import Axis, Component, Events, Histogram, Json
from bernhf.interop.roofit.composite_pdfs import COMPOSITE_PDFS, as_curve
from bernhf.interop.roofit.curves import CURVES
from bernhf.interop.roofit.densities import Choice, Curve, Density, Mixture, Polynomial, Steps
from bernhf.interop.roofit.functions import FUNCTIONS, steps_of_histogram
from bernhf.interop.roofit.terms import Operand, Term, parts_of, product, term_of, total
from bernhf.interop.roofit.translator import Classes, Parameters, Translator, placed
from bernhf.interop.roofit.writing import Writer, shape_of

CLASSES = Classes(FUNCTIONS, CURVES | BINNED_PDFS | COMPOSITE_PDFS)
#: A product of more factors than this is not looked into.
_MOST_FACTORS = 100


class _Leaf(NamedTuple):
    """A pdf that is one sample. `path` numbers it within its sums, and `form` within a choice."""

    density: Curve | Steps
    share: Term
    path: tuple[int, ...] = ()
    form: tuple[Choice, int] | None = None


@dataclass
class Translation:
    """What the channels of one model share."""

    parameters: Parameters
    notes: list[str] = field(default_factory=list)
    #: The choices that go by each index.
    choices: dict[str, list[Choice]] = field(default_factory=dict)
    #: By channel and sample: a Bernstein polynomial, and the sample's keys without it.
    polynomials: dict[tuple[str, str], tuple[Polynomial, Json]] = field(default_factory=dict)

    def settings(self) -> list[Json]:
        """Return the entries in a measurement of the parameters and the indices."""
        indices = [
            {"name": name, "inits": [first.start]} for name, (first, *_) in self.choices.items()
        ]
        return [*self.parameters.settings(), *indices]


def _leaves(density: Density, above: _Leaf | None = None) -> Iterator[_Leaf]:
    above = above or _Leaf(Curve(None), term_of(1))
    if isinstance(density, Mixture):
        for i, part in enumerate(density.parts, 1):
            inner = above._replace(share=above.share * part.weight, path=(*above.path, i))
            yield from _leaves(part.density, inner)
    elif isinstance(density, Choice):
        if above.form:
            raise InputError("it has one RooMultiPdf inside another")
        for i, part in enumerate(density.parts):
            yield from _leaves(part.density, above._replace(form=(density, i)))
    else:
        yield above._replace(density=density)


class Channel:
    """`pdfs` are all that the channel has, since together they decide whether it can be binned."""

    def __init__(
        self,
        translation: Translation,
        name: str,
        data: Histogram | Events,
        pdfs: Sequence[Component | Histogram],
    ) -> None:
        self._translation, self.name = translation, name
        self.translator = Translator(CLASSES, translation.parameters, data.observables)
        densities = [leaf.density for pdf in pdfs for leaf in self.leaves(pdf)]
        steps = [density for density in densities if isinstance(density, Steps)]
        binnings = [axis for density in steps for axis in density.axes]
        with placed(f"channel {name!r}"):
            used = self.translator.used_axes | {axis.name for axis in binnings}
            data = observations.projected(data, used)
            if isinstance(data, Events) and len(steps) == len(densities):
                data = observations.in_common_bins(data, binnings)
            elif isinstance(data, Events):
                data = observations.without_weights(data)
        self.data, self.axes = data, data.observables

    @property
    def keys(self) -> Json:
        """The channel's keys, but for its name and samples."""
        return {"axes": [axis.json(isinstance(self.data, Histogram)) for axis in self.axes]}

    @property
    def observation(self) -> Json:
        """The observation's keys, but for its name."""
        if isinstance(self.data, Histogram):
            return {"data": self.data.counts.tolist()}
        return {"events": self.data.values[0].tolist()}

    def leaves(self, pdf: Component | Histogram) -> list[_Leaf]:
        """Return the pdfs of which one is the sum, or among which it chooses."""
        if isinstance(pdf, Histogram):
            return list(_leaves(steps_of_histogram(pdf)))
        with placed(pdf.place):
            return list(_leaves(self.translator.density(pdf)))

    def samples_of(
        self, pdf: Component, name: str, events: Term, steps: Steps | None = None
    ) -> list[Json]:
        """Return the samples of a pdf that expects so many events. `steps` replace its own bins."""
        if events.axes:
            pdf.refuse("its number of events depends on the observable")
        samples, choices = [], {}
        for leaf in [_Leaf(steps, term_of(1))] if steps else self.leaves(pdf):
            label = f"{name} ({'.'.join(map(str, leaf.path))})" if leaf.path else name
            with placed(pdf.place):
                sample = self._sample(label, leaf, events)
            if isinstance(leaf.density, Steps) and leaf.density.clipped:
                self._translation.notes.append(
                    f"{pdf.place}: RooFit takes its negative bins as 0, but counts them in its "
                    "expected total. Here the total is that of the bins."
                )
            if leaf.form:
                choice, index = leaf.form
                choices[choice.index] = choice
                sample["form"] = {"choice": choice.index, "index": index}
            samples.append(sample)
        for choice in choices.values():
            self._translation.choices.setdefault(choice.index, []).append(choice)
        return samples

    def template(self, histogram: Histogram) -> Json:
        """Return the keys of a sample that is a histogram, with its own total."""
        if isinstance(self.data, Histogram) and histogram.observables == self.axes:
            return {"data": histogram.counts.tolist()}
        steps = Steps(histogram.observables, histogram.counts.tolist(), is_histogram=True)
        with placed(f"channel {self.name!r}"):
            if (contents := self.bin_contents(steps)) is not None:
                return {"data": [content.value for content in contents]}
            writer = Writer(self._translation.parameters, [axis.name for axis in self.axes])
            curve = Curve(as_curve(self.translator, steps_of_histogram(histogram)))
            keys = {"shape": shape_of(curve, writer), "yield": float(histogram.counts.sum())}
            return keys | self._bin_rule(curve) | {"definitions": writer.definitions}

    def _sample(self, name: str, leaf: _Leaf, events: Term) -> Json:
        parameters, density = self._translation.parameters, leaf.density
        factors = [*(parts_of(events, "*", _MOST_FACTORS) or [events])]
        contents = self.bin_contents(density) if isinstance(density, Steps) else None
        if contents is not None:
            factors = _per_unit_of(factors, contents)
        # A free number of events is a normalisation like any other, and tools should see it so.
        plain = {f.detail: f for f in factors if f.operation == "parameter" and f.value >= 0}
        plain = {
            key: f
            for key, f in plain.items()
            if key not in parameters.named and factors.count(f) == 1
        }
        modifiers: list[Json] = [{"name": key, "type": "normfactor", "data": None} for key in plain]
        scale = product([*(f for f in factors if f not in plain.values()), leaf.share])
        writer = Writer(parameters, [axis.name for axis in self.axes])
        if contents is None:
            curve = (
                density if isinstance(density, Curve) else Curve(as_curve(self.translator, density))
            )
            keys = {
                "yield": writer.quantity(scale) if scale.is_number else writer.derived(scale),
                **self._bin_rule(curve),
            }
            if curve.polynomial and not leaf.path and not leaf.form:
                rest = shape_of(curve.polynomial.rest, writer)
                self._translation.polynomials[self.name, name] = curve.polynomial, rest
            keys = {"shape": shape_of(curve, writer), **keys}
        else:
            keys = self._template(name, contents, scale, writer, modifiers)
        definitions = {"definitions": writer.definitions} if writer.definitions else {}
        return {"name": name, **keys, **definitions, "modifiers": modifiers}

    def _bin_rule(self, curve: Curve) -> Json:
        if len(self.axes) > 1:
            raise InputError("it is a formula in a channel of two observables, and ours have one")
        is_binned = isinstance(self.data, Histogram)
        if curve.integrated and not (is_binned and self.axes[0].has_bins_of(curve.integrated)):
            raise InputError("it is integrated over bins that are not those of the data")
        return {"in_bins": "centre"} if is_binned and not curve.integrated else {}

    def _template(
        self, name: str, contents: list[Term], scale: Term, writer: Writer, modifiers: list[Json]
    ) -> Json:
        """Return the keys of a sample of `contents` x `scale`, and add its modifiers."""
        factors = parts_of(scale, "*", _MOST_FACTORS) or [scale]
        number = product(factor for factor in factors if factor.is_number).value
        varying = product(factor for factor in factors if not factor.is_number)
        stem = f"{self.name}_{name}"
        if not varying.is_number:
            modifiers.append(
                {"name": f"{stem}_yield", "type": "factor", "data": writer.derived(varying)}
            )
        if not all(content.is_number for content in contents):
            bins = [1.0 if content.is_number else writer.quantity(content) for content in contents]
            modifiers.append({"name": f"{stem}_bins", "type": "factor", "data": {"bins": bins}})
        return {"data": [number * (c.value if c.is_number else 1) for c in contents]}

    def bin_contents(self, steps: Steps) -> list[Term] | None:
        """Return what steps put in each bin of the data, or None if they change within one."""
        if {axis.name for axis in steps.axes} != {axis.name for axis in self.axes}:
            theirs, ours = (", ".join(a.name for a in axes) for axes in (steps.axes, self.axes))
            raise InputError(f"its observables ({theirs}) are not those of the channel ({ours})")
        if isinstance(self.data, Events):
            return None
        by_name = {axis.name: axis for axis in steps.axes}
        shape = [len(axis.edges) - 1 for axis in steps.axes]
        order = [list(by_name).index(axis.name) for axis in self.axes]
        indices = np.arange(len(steps.contents)).reshape(shape).transpose(order)
        shares = np.ones(())
        for i, axis in enumerate(self.axes):
            if (overlap := _overlap(axis, by_name[axis.name])) is None:
                return None
            indices, shares = (
                indices.take(overlap[0], axis=i),
                np.multiply.outer(shares, overlap[1]),
            )
        contents: list[Operand] = steps.contents
        if not steps.is_histogram and not np.isclose(shares.sum(), len(contents)):
            raise InputError("its bins reach beyond the range of the data, so it is not normalised")
        pairs = zip(indices.ravel().tolist(), shares.ravel().tolist(), strict=True)
        return [term_of(contents[index] * share) for index, share in pairs]


def _overlap(data: Axis, steps: Axis) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the step that holds each bin of the data, and that bin's share of it."""
    if data.has_bins_of(steps):
        return np.arange(len(data.edges) - 1), np.ones(len(data.edges) - 1)
    lo, hi = data.ends
    if not data.has_edges(steps.edges[(lo <= steps.edges) & (steps.edges <= hi)]):
        return None
    centres = (data.edges[:-1] + data.edges[1:]) / 2
    index = (np.searchsorted(steps.edges, centres) - 1).clip(0, len(steps.edges) - 2)
    inside = (steps.ends[0] < centres) & (centres < steps.ends[1])
    return index, inside * np.diff(data.edges) / np.diff(steps.edges)[index]


def _per_unit_of(factors: list[Term], contents: list[Term]) -> list[Term]:
    """Return the factors of a number of events over the sum of some bins. One is often that sum."""
    for i, factor in enumerate(factors):
        if not factor.is_number and is_sum_of(factor, contents):
            return factors[:i] + factors[i + 1 :]
    if (whole := total(contents)).is_number and not whole.value > 0:
        raise InputError("its bins add up to 0 or less")
    return [*factors, 1 / whole]
