"""The signal: the one definition, by behaviour, that every verb and figure uses.

The signal is the samples that vanish where the POI is 0. It does not matter whether a `normfactor`,
a `factor` or a formula's yield makes them do so.
"""

from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.model.formula import Formula
from bernhf.model.functions import Function
from bernhf.model.layout import Layout, Sample
from bernhf.model.parameters import Parameters
from bernhf.spec.strengths import strengths_of

#: A template is a peak if its core fills no more than this share of the bins.
_NARROW = 0.2


class Strength(NamedTuple):
    """A parameter at whose 0 some `samples` vanish.

    Their yields are proportional to a `power` of it, which is NaN if they follow no single power.
    """

    samples: list[Sample]
    power: float

    def size_at(self, values: Floats) -> Floats:
        """Return the samples' yields at some values, in units of their yields at 1."""
        return np.maximum(values, 0) ** self.power if self._is_curved else values

    def value_for(self, sizes: Floats) -> Floats:
        """Return the values at which the samples have those sizes: the inverse of `size_at`."""
        return np.maximum(sizes, 0) ** (1 / self.power) if self._is_curved else sizes

    @property
    def _is_curved(self) -> bool:
        return self.power != 1 and self.power > 0


def strengths_in(layout: Layout, parameters: Parameters) -> dict[int, Strength]:
    """Return every strength of a model, by the index of its parameter."""
    samples: dict[int, list[Sample]] = defaultdict(list)
    powers: dict[int, set[float]] = defaultdict(set)
    for sample in layout.samples:
        for name, power in strengths_of(sample.spec, layout.starts).items():
            samples[parameters.positions[name]].append(sample)
            powers[parameters.positions[name]].add(power)
    return {
        index: Strength(samples[index], power.pop() if len(power) == 1 else np.nan)
        for index, power in powers.items()
    }


def _is_peaked_template(sample: Sample) -> bool:
    """Say whether a template has two thirds of its yield in a few bins, away from the ends."""
    if "shape" in sample.spec or len(sample.channel.edges) != 1 or not sample.nominal.sum() > 0:
        return False
    shares = sample.nominal.clip(0).cumsum() / sample.nominal.clip(0).sum()
    first, last = np.searchsorted(shares, [1 / 6, 5 / 6])
    return 0 < first <= last < len(shares) - 1 and last - first + 1 <= _NARROW * len(shares)


class Signal:
    """What the POI scales. `samples` is empty, and `strength` None, if it scales nothing."""

    def __init__(
        self,
        parameters: Parameters,
        poi: int | None,
        strengths: dict[int, Strength],
        formulas: list[Formula],
        functions: list[Function],
    ) -> None:
        self._parameters, self._poi, self._strengths = parameters, poi, strengths
        self._formulas, self._functions = formulas, functions
        #: The index of the POI, if it is a strength.
        self.strength = poi if poi in strengths else None
        self.samples = [] if self.strength is None else strengths[self.strength].samples
        self.indices = frozenset(sample.index for sample in self.samples)
        #: Whether the signal is proportional to the POI, which may then be negative too.
        self.proportional = self.strength is not None and strengths[self.strength].power == 1

    def __contains__(self, sample: Sample) -> bool:
        return sample.index in self.indices

    @property
    def formulas(self) -> list[Formula]:
        """The formulas among the signal's samples."""
        return [formula for formula in self._formulas if formula.sample in self]

    @cached_property
    def with_other_signals(self) -> frozenset[int]:
        """The indices of the signal's samples, and of every other peak that is being measured.

        Such a peak stands on other samples, and has a free strength or the POI in its shape.
        """
        measured = {
            sample.index: sample
            for index, strength in self._strengths.items()
            if not self._parameters.fixed[index]
            for sample in strength.samples
        }
        peaks = [
            formula.sample
            for formula in self._formulas
            if formula.shape.location
            and (formula.sample.index in measured or self._poi in formula.indices)
        ]
        peaks += [sample for sample in measured.values() if _is_peaked_template(sample)]
        in_channel = Counter(sample.channel.name for sample in peaks)
        return self.indices | {
            sample.index
            for sample in peaks
            if in_channel[sample.channel.name] < len(sample.channel.spec["samples"])
        }

    def free_shape(self, fixed: Bools, values: Floats) -> list[int]:
        """Return the free, unconstrained shape parameters that nothing but the signal measures.

        A sample measures nothing if its strength is fixed at 0, or is constrained about 0 as that
        of a spurious-signal term is. `values` has those of the `fixed` parameters.
        """
        parameters = self._parameters
        candidates = {
            index
            for formula in self.formulas
            for index in formula.indices
            if parameters.shapes[index]
            and not fixed[index]
            and not parameters.is_constrained[index]
        }
        if not candidates:
            return []
        absent = np.where(fixed, values == 0, (parameters.sigma > 0) & (parameters.aux == 0))
        silent = self.indices | {
            sample.index
            for index, strength in self._strengths.items()
            if absent[index]
            for sample in strength.samples
        }
        parts: list[Formula | Function] = [*self._formulas, *self._functions]
        for part in parts:
            if part.sample.index not in silent:
                candidates.difference_update(part.indices)
        return sorted(candidates)
