"""What a workspace's masks hide from a fit.

A parameter is hidden if it has no constraint, the samples that it acts on lie mostly in masked
bins or ranges, and the rest cannot measure it. The last condition keeps a background free that has
a wide window or a small control region. A signal strength is hidden without it.

A polynomial is judged as a whole: the sidebands measure its middle coefficients too.
"""

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np

from bernhf.arrays import NO_YIELD, Bools, Floats
from bernhf.model.data import Events
from bernhf.model.layout import Channel, Sample
from bernhf.model.model import Model

#: The unmasked bins measure a yield if they give it a relative error below this.
_MEASURED = 0.5
#: A channel with masked ranges is judged in this many bins, which resolve a peak's tails.
_EVENT_BINS = 256


class _Yields:
    """A model's yields at the start values, in the unmasked bins and in all."""

    @np.errstate(all="ignore")
    def __init__(self, model: Model) -> None:
        self._model = model
        self._cells, self._all_cells = _cells(model), _cells(model.unmasked)
        rates = np.bincount(model.layout.cell_row, self._cells, model.layout.n_rows)
        # The counts set the precision where a normalisation starts far too low.
        self._precision = np.maximum(model.data.counts[0], rates) / np.maximum(rates, NO_YIELD) ** 2
        #: For each unbinned sample: its unmasked yields in bins, and its whole yield.
        self._events: dict[int, tuple[Floats, float]] = {}
        self._event_precision: dict[str, Floats] = {}
        start = _switched_on(model.unmasked)[None]
        terms = model.unmasked.likelihood.unbinned
        for channel, term, events in zip(
            model.unbinned_channels, terms, model.data.events, strict=True
        ):
            edges = channel.event_bins(_EVENT_BINS)
            whole = np.abs(term.density.integrals(start, edges)[0])
            self._add_events(channel, edges, whole, events)

    def _add_events(self, channel: Channel, edges: Floats, whole: Floats, events: Events) -> None:
        samples = [sample for sample in self._model.layout.samples if sample.channel is channel]
        seen = whole * channel.open_bins(edges)
        for sample, unmasked, total in zip(samples, seen, whole.sum(axis=1), strict=True):
            self._events[sample.index] = unmasked, total
        # Such narrow bins are too sparse to set the precision one by one, so all events do.
        squares = (events.weight**2).sum()
        effective = events.weight.sum() ** 2 / squares if squares else 0
        rates = np.maximum(seen.sum(axis=0), NO_YIELD)
        count = (
            effective if events.weighted or not channel.extended else max(effective, rates.sum())
        )
        self._event_precision[channel.name] = count / rates.sum() / rates

    def mostly_masked(self, samples: list[Sample]) -> bool:
        """Say whether masks hide over half of the yield of some samples."""
        everywhere = self._model.unmasked.layout.samples
        seen = sum(self._cells[sample.cells].sum() for sample in samples)
        whole = sum(self._all_cells[everywhere[sample.index].cells].sum() for sample in samples)
        for unmasked, total in (self._events[s.index] for s in samples if s.channel.unbinned):
            seen, whole = seen + unmasked.sum(), whole + total
        return bool(seen < whole / 2)

    def measured(self, samples: list[Sample]) -> bool:
        """Say whether the unmasked bins measure the summed yield of some samples."""
        rates = np.zeros(len(self._precision))
        events: dict[str, Any] = defaultdict(float)
        for sample in samples:
            rates[sample.channel.rows] += self._cells[sample.cells]
            if sample.channel.unbinned:
                events[sample.channel.name] += self._events[sample.index][0]
        information = rates**2 @ self._precision
        information += sum(
            unmasked**2 @ self._event_precision[name] for name, unmasked in events.items()
        )
        return bool(information > _MEASURED**-2)


def _switched_on(model: Model) -> Floats:
    """Return the start values, with any factor that starts at 0 switched on."""
    parameters = model.parameters
    values = parameters.start.copy()
    values[[index for index in model.strengths if values[index] == 0]] = 1
    for function in model.functions:
        if function.value(values[None])[0] == 0:
            values[function.indices] += parameters.scale[function.indices]
    return values


def _cells(model: Model) -> Floats:
    """Return the size of each cell at the start."""
    return np.abs(model.likelihood.cells.at(_switched_on(model)[None]).cells[0])


def _shaped_samples(model: Model) -> dict[str, list[Sample]]:
    """Return the samples of each polynomial, and of each parameter of a shape or a function."""
    samples = defaultdict(list)
    for sample, modifier in model.layout.uses["bernstein"]:
        samples[modifier["name"]].append(sample)
    for sample, indices in _dependent_samples(model):
        for index in indices:
            if index not in model.strengths:
                samples[model.parameters.names[index]].append(sample)
    return samples


def _dependent_samples(model: Model) -> list[tuple[Sample, set[int]]]:
    """Return each sample that has a formula or a function, with the parameters of both."""
    by_sample: dict[int, set[int]] = defaultdict(set)
    for part in chain(model.formulas, model.functions):
        by_sample[part.sample.index].update(part.indices)  # type: ignore[attr-defined]
    return [(model.layout.samples[k], indices) for k, indices in by_sample.items()]


def hidden_parameters(model: Model) -> Bools:
    """Say which parameters the masks hide. Masked counts play no part in the answer."""
    parameters, hidden = model.parameters, np.zeros(len(model.parameters), dtype=bool)
    if model.unmasked is model:
        return hidden
    yields = _Yields(model)
    unscaled: set[int] = set()
    for index, (samples, _) in model.strengths.items():
        is_signal = index == model.signal.strength
        if yields.mostly_masked(samples) and (is_signal or not yields.measured(samples)):
            hidden[index] = True
            if not parameters.fixed[index]:
                unscaled.update(sample.index for sample in samples)
    for name, samples in _shaped_samples(model).items():
        # A sample that may not be there at all says nothing about its own shape.
        present = [sample for sample in samples if sample.index not in unscaled]
        is_coupling = name == model.poi and parameters.kinds[parameters.index(name)] == "factor"
        unmeasured = is_coupling or not yields.measured(present)
        hidden[parameters.sets[name]] = yields.mostly_masked(samples) and unmeasured
    hidden[parameters.constrained] = False
    return hidden
