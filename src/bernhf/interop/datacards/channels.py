"""The channels of a card: each one's samples and data, whatever kind of shapes it has."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.interop.datacards.bin_errors import Simulated, add_bin_errors
from bernhf.interop.datacards.card import Card, Column, Effect, Nuisance, column_place, on_line
from bernhf.interop.datacards.histograms import TH1
from bernhf.interop.datacards.morphing import (
    FLOOR,
    Json,
    Variation,
    counts_sample,
    pdf_sample,
    rate_modifier,
    single_precision,
    yields_at_nominal,
)
from bernhf.interop.datacards.parameters import CardParameters
from bernhf.interop.datacards.shapes import Shape, Shapes
from bernhf.interop.datacards.tables import TableHistogram
from bernhf.spec.problems import input_error, quote, within
from bernhf.spec.size_limits import MAX_VALUES

_Histogram = TH1 | TableHistogram
#: How far the card's number may be from a histogram's total, as Combine has it.
_RATE_TOLERANCE, _DATA_TOLERANCE = 0.01, 0.005
#: Bins whose sizes differ by less than this share are equal.
_SAME_SIZE = 1e-6
_TAKE_THE_SHAPES = "Write -1 to take it from the shape."


class _Morph(NamedTuple):
    """A `shape` line on a process, with the shapes that it names."""

    nuisance: Nuisance
    scale: float
    up: Shape
    down: Shape


@dataclass
class _Process:
    """A column with its shapes. `factors` are the parameters that multiply it."""

    column: Column
    rate: float
    nominal: Shape
    factors: list[str]
    morphs: list[_Morph] = field(default_factory=list)
    on_rate: list[tuple[Nuisance, Effect]] = field(default_factory=list)

    @property
    def sideband(self) -> tuple[int, float] | None:
        """The count and the transfer factor of its gmN."""
        pairs = ((n.arguments[0], value) for n, value in self.on_rate if n.kind == "gmN")
        return next(((int(n), v) for n, v in pairs if not isinstance(v, tuple)), None)

    @property
    def scale(self) -> float:
        """What multiplies its normalised shape, besides its parameters."""
        if sideband := self.sideband:
            return sideband[1]
        is_constant = not self.factors and all(value == 1 for _, value in self.on_rate)
        return float(f"{self.rate:g}") if is_constant else self.rate  # Combine's rounding

    @property
    def logarithmic(self) -> bool:
        """Whether the logarithms of its bins are morphed."""
        kinds = {"shapeN" in morph.nuisance.kind: morph.nuisance for morph in self.morphs}
        if len(kinds) > 1:
            cause = f"{quote(kinds[True].name)} is a shapeN, and {quote(kinds[False].name)} is not"
            raise input_error(cause, "A process is morphed in one way.")
        return True in kinds


def _total(shape: Shape) -> float | None:
    """Return the number of events in a histogram or a dataset. A pdf has none."""
    return float(shape.counts.sum()) if hasattr(shape, "counts") else getattr(shape, "total", None)


class Channels:
    """`strengths` has the factor of each column: a parameter, "1" or "0"."""

    def __init__(
        self,
        card: Card,
        shapes: Shapes,
        parameters: CardParameters,
        strengths: Mapping[Column, str],
        new_name: Callable[[str], str],
    ) -> None:
        self._card, self._shapes, self._parameters = card, shapes, parameters
        self._new_name, self._numbers = new_name, 0
        #: The modifiers that `autoMCStats` has added.
        self.bin_errors: list[str] = []
        self._processes: dict[str, list[_Process]] = {name: [] for name in card.channels}
        effects = defaultdict(list)
        for nuisance in card.nuisances:
            for column, value in nuisance.effects.items():
                effects[column].append((nuisance, value))
        self._ignored: dict[int, None] = {}
        for column, rate in card.rates.items():
            if rate != 0 and strengths[column] != "0":
                with within(column_place(column)):
                    self._read(column, strengths[column], effects[column])
        if self._ignored:
            lines = ", ".join(map(str, list(self._ignored)[:8]))
            card.notes.append(
                f"As in Combine, a shape does nothing to a counted process: line {lines}."
            )
        nominal = (p.nominal for processes in self._processes.values() for p in processes)
        self._most_bins = max(
            (len(h.counts) for h in nominal if isinstance(h, _Histogram)), default=0
        )

    def _shape(self, column: Column, variation: str = "", required: bool = True) -> Shape:
        shape = self._shapes.get(column, variation, required)
        self._numbers += len(getattr(shape, "counts", ()))
        if self._numbers > MAX_VALUES:
            raise input_error(f"the card's histograms have over {MAX_VALUES:,} bins in all")
        return shape

    def _read(self, column: Column, strength: str, effects: list[tuple[Nuisance, Effect]]) -> None:
        factors = [strength] * (strength != "1") + self._card.rate_parameters.get(column, [])
        process = _Process(column, self._card.rates[column], self._shape(column), factors)
        if (total := _total(process.nominal)) == 0 and process.rate == -1:
            self._card.notes.append(
                f"The histogram of {column_place(column)} is empty, and is left out."
            )
            return
        if total is not None:
            process.rate = total if process.rate == -1 else process.rate
            is_off = abs(total - process.rate) > _RATE_TOLERANCE * max(1, process.rate)
            if total == 0 or (process.rate > 0 and is_off):
                cause = f"the rate is {process.rate:g}, but the shape adds up to {total:g}"
                raise input_error(cause, _TAKE_THE_SHAPES)
        for nuisance, value in effects:
            with within(f"{quote(nuisance.name)} of line {nuisance.line}"):
                self._read_effect(process, nuisance, value)
        self._processes[column[0]].append(process)

    def _read_effect(self, process: _Process, nuisance: Nuisance, value: Effect) -> None:
        if nuisance.kind == "gmN":
            _check_sideband(process, nuisance, value)
        if not nuisance.kind.startswith("shape"):
            process.on_rate.append((nuisance, value))
            return
        stored = self._card.stored_as.get((nuisance.name, process.column), nuisance.name)
        may_be_rate = nuisance.kind.endswith("?")
        if (up := self._shape(process.column, f"{stored}Up", required=not may_be_rate)) is None:
            if may_be_rate:
                process.on_rate.append((nuisance, value))
            else:
                self._ignored[nuisance.line] = None
        elif isinstance(value, tuple) or value < 0:
            raise input_error("it has a shape, and so needs one positive number")
        elif any(morph.nuisance.name == nuisance.name for morph in process.morphs):
            raise input_error("it is on this process twice", "Keep one line, or rename the other.")
        else:
            down = self._shape(process.column, f"{stored}Down")
            process.morphs.append(_Morph(nuisance, value, up, down))

    def channel(self, name: str) -> tuple[Json, Json]:
        """Return a channel and its observation."""
        with within(f"channel {quote(name)}"):
            if not (processes := self._processes[name]):
                raise input_error(
                    "no process has a rate", "Give one a rate, or remove the channel."
                )
            data = self._shape((name, "data_obs"))
            kinds = {_kind(shape) for shape in [data, *(process.nominal for process in processes)]}
            if len(kinds) > 1:
                raise input_error(f"it mixes {' with '.join(sorted(kinds))}", "Use one kind.")
            if name in self._card.bin_errors and not isinstance(data, _Histogram):
                self._card.notes.append(
                    f"autoMCStats needs TH1s, which {quote(name)} does not have."
                )
            self._check_observed(name, data)
        if data is None:
            keys, seen = {}, {"data": [float(f"{self._card.observed[name]:f}")]}
            samples = [self._finished(p, {"data": [p.scale], "modifiers": []}) for p in processes]
        elif isinstance(data, _Histogram):
            keys, seen = _axes(data), {"data": single_precision(data.counts).tolist()}
            samples = self._of_histograms(name, len(data.counts))
        else:
            shapes = [process.nominal for process in processes]
            stored = self._shapes.workspaces.channel(data, shapes, name=name)
            keys, seen, samples = stored.keys, stored.observation, []
            for process in processes:
                with within(column_place(process.column)):
                    samples += [self._finished(process, s) for s in self._stored(stored, process)]
        return {"name": name, **keys, "samples": samples}, {"name": name, **seen}

    def _check_observed(self, name: str, data: Shape) -> None:
        """The numbers stay out of the messages, since the analysis may be blind."""
        stated, total = self._card.observed.get(name, -1), _total(data)
        if data is None and stated < 0:
            remedy = "Give a count on an 'observation' line. `--asimov --prefit` never looks at it."
            raise input_error("it has no observed count", remedy)
        if total and stated >= 0 and abs(total - stated) > (_DATA_TOLERANCE * stated or 0.01):
            raise input_error("the observation is not the total of data_obs", _TAKE_THE_SHAPES)

    def _finished(self, process: _Process, sample: Json) -> Json:
        """Return a sample with its name, and with all that multiplies the process."""
        sample = {"name": process.column[1], **sample}
        for name in process.factors:
            self._parameters.scale(sample, name)
        for nuisance, value in process.on_rate:
            with on_line(nuisance.line):
                self._parameters.apply(sample, nuisance, value)
        sample["modifiers"] = _with_one_normsys_each(sample["modifiers"])
        return sample

    def _of_histograms(self, channel: str, bins: int) -> list[Json]:
        rule, samples, simulated = self._card.bin_errors.get(channel), [], []
        for process in self._processes[channel]:
            with within(column_place(process.column)):
                sides = [side for morph in process.morphs for side in (morph.up, morph.down)]
                for histogram in [process.nominal, *sides]:
                    if not isinstance(histogram, _Histogram) or len(histogram.counts) != bins:
                        cause = f"it is not a TH1 with the {bins} bins of the data"
                        raise input_error(cause, place=getattr(histogram, "place", "a variation"))
                nominal, logarithmic = single_precision(process.nominal.counts), process.logarithmic
                variations = _variations(process, lambda h: single_precision(h.counts))
                if rule is None:
                    padded = bins < self._most_bins
                    sample = pdf_sample(
                        nominal, variations, process.scale, logarithmic=logarithmic, padded=padded
                    )
                else:
                    unit = 1 / max(process.sideband[0], 1) if process.sideband else 1.0
                    how = {"logarithmic": logarithmic, "rescale": rule.rescale_variations}
                    sample = counts_sample(nominal, variations, unit, **how)
                if rule is None or rule.rescale_variations:
                    sample["modifiers"] += _rate_modifiers(process, process.nominal.counts.sum())
                samples.append(sample := self._finished(process, sample))
                if rule is not None:
                    is_signal = process.column[1] in self._card.signals
                    contents = yields_at_nominal(nominal, logarithmic)
                    factor, errors = (
                        self._parameters.factor_at_start(sample),
                        process.nominal.errors,
                    )
                    simulated.append(Simulated(sample, is_signal, contents, errors, unit, factor))
        if rule is not None:
            self.bin_errors += add_bin_errors(channel, simulated, rule, self._new_name)
        return samples

    def _stored(self, channel: Any, process: _Process) -> list[Json]:
        """Return the samples of a process whose shape is in a RooWorkspace."""
        nominal, name = process.nominal, process.column[1]
        if hasattr(nominal, "counts"):
            return [self._of_stored_histogram(channel, process)]
        how = {"name": name, "rate": process.scale, "signal": name in self._card.signals}
        if not process.morphs:
            return channel.samples(nominal, **how)
        if _is_histogram_pdf(nominal):

            def contents(pdf: Shape) -> Floats:
                same_total = _is_histogram_pdf(pdf) and replace(pdf, norm=nominal.norm)
                return _bins(channel.samples(same_total, **how)[0] if same_total else {})

            (sample,) = channel.samples(nominal, **how)
            morphed = self._morphed(channel, process, contents, _bins(sample).sum())
            return [sample | morphed | {"modifiers": sample["modifiers"] + morphed["modifiers"]}]
        morphs = [(m.nuisance.name, m.scale, m.up, m.down) for m in process.morphs]
        samples = channel.samples(nominal, **how, morphs=morphs)
        for sample in samples:
            sample["modifiers"] += _rate_modifiers(process, channel.nominal_total(nominal))
        return samples

    def _of_stored_histogram(self, channel: Any, process: _Process) -> Json:
        def contents(shape: Shape) -> Floats:
            return _bins(channel.template(shape) if hasattr(shape, "counts") else {})

        if process.morphs:
            sample = self._morphed(channel, process, contents, process.scale)
            sample["modifiers"] += _rate_modifiers(process, process.nominal.counts.sum())
            return sample
        if "data" not in (keys := channel.template(process.nominal)):
            return keys | {"yield": process.scale, "modifiers": []}
        return pdf_sample(_bins(keys), [], process.scale, floor=0)

    def _morphed(
        self, channel: Any, process: _Process, contents: Callable[[Shape], Floats], rate: float
    ) -> Json:
        """Combine morphs a RooDataHist by way of a TH1F of shares, which it takes for densities."""
        sizes = reduce(np.multiply.outer, (np.diff(axis.edges) for axis in channel.axes)).ravel()
        if np.ptp(sizes) > _SAME_SIZE * sizes.min():
            self._card.notes.append(
                f"Channel {quote(channel.name)} has RooDataHists with shape lines and bins of "
                "unequal widths. Combine then multiplies each bin by its width, and so does this "
                "workspace. To fit the histograms as they are, give them as TH1s."
            )

        def shares(shape: Shape) -> Floats:
            counts = contents(shape)
            return single_precision((counts / counts.sum()).clip(0)) * sizes

        how = {"logarithmic": process.logarithmic, "floor": FLOOR * sizes.mean()}
        return pdf_sample(shares(process.nominal), _variations(process, shares), rate, **how)


def _kind(shape: Shape) -> str:
    if shape is None:
        return "counts (FAKE)"
    return "TH1s" if isinstance(shape, _Histogram) else "objects of a RooWorkspace"


def _axes(data: _Histogram) -> Json:
    """Combine numbers the bins, and so takes edges that do not rise, which are then left out."""
    name = {"name": data.axis_title} if data.axis_title else {}
    return (
        {"axes": [{**name, "edges": data.edges.tolist()}]} if np.diff(data.edges).min() > 0 else {}
    )


def _check_sideband(process: _Process, nuisance: Nuisance, value: Effect) -> None:
    if process.sideband:
        raise input_error("the process has another gmN", "Keep one.")
    count, factor = int(nuisance.arguments[0]), value if isinstance(value, float) else np.nan
    if not abs(factor * count - process.rate) <= max(0.05 * max(process.rate, 1), factor):
        cause = f"{count} events times {factor:g} are not the rate, {process.rate:g}"
        raise input_error(cause, "Make them agree.")


def _variations(process: _Process, contents: Callable[[Shape], Floats]) -> list[Variation]:
    return [
        Variation(morph.nuisance.name, morph.scale, contents(morph.up), contents(morph.down))
        for morph in process.morphs
    ]


def _rate_modifiers(process: _Process, total: float) -> list[Json]:
    modifiers = (
        rate_modifier(m.nuisance.name, m.scale, total, m.up.counts.sum(), m.down.counts.sum())
        for m in process.morphs
    )
    return [modifier for modifier in modifiers if modifier]


def _is_histogram_pdf(shape: Shape) -> bool:
    return hasattr(shape, "component") and shape.component.kind == "RooHistPdf"


def _bins(keys: Json) -> Floats:
    if "data" not in keys:
        raise input_error("a shape line needs histograms of one kind, with the bins of the data")
    return np.array(keys["data"])


def _with_one_normsys_each(modifiers: list[Json]) -> list[Json]:
    """Multiply the log-normal factors that one parameter has on one sample into one."""
    counts = Counter(m["name"] for m in modifiers if m["type"] == "normsys")
    first: dict[str, Json] = {}
    kept = []
    for modifier in modifiers:
        if modifier["type"] == "normsys" and counts[modifier["name"]] > 1:
            data = first.setdefault(modifier["name"], modifier["data"])
            if data is not modifier["data"]:
                data |= {side: data[side] * modifier["data"][side] for side in ("lo", "hi")}
                continue
        kept.append(modifier)
    return kept
