"""The peaks of a model whose position or width floats, and where each is allowed to be."""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.model import Model
from bernhf.model.formula import Formula
from bernhf.model.layout import Sample

#: A constrained position is looked for within this many sigma of its constraint.
_PLAUSIBLE = 5.0
#: A width with no lower bound is looked for down to this share of its start. Fits may go further.
_NARROWEST = 0.25


class Peak(NamedTuple):
    """The samples that share one `position`, which is None if it is a number.

    `widths` are their unconstrained width parameters, and `shape` all that no other sample has.
    `factors` gives for each sample the normfactor that can switch it off, or None.
    """

    position: int | None
    formulas: list[Formula]
    widths: list[int]
    shape: list[int]
    factors: list[int | None]

    @property
    def samples(self) -> list[Sample]:
        """The samples that make the peak."""
        return [formula.sample for formula in self.formulas]

    @property
    def switches(self) -> list[int]:
        """The normfactors among `factors`, each once."""
        return sorted({i for i in self.factors if i is not None})

    @property
    def axis(self) -> tuple[float, float]:
        """The range that the axes of its channels cover."""
        edges = [sample.channel.edges[0] for sample in self.samples]
        return min(own[0] for own in edges), max(own[-1] for own in edges)

    def location(self, values: Floats) -> float:
        """Return where it lies at one point."""
        stated = self.formulas[0].stated_location
        return values[self.position] if self.position is not None else float(stated or 0)

    def narrowest(self, values: Floats) -> float:
        """Return the least width among its samples."""
        return min(f.shape.width(f.arguments_at(values)) for f in self.formulas)


def find_peaks(model: Model) -> list[Peak]:
    """Return the peaks that have a parameter for their position or width, unless blinded."""
    parameters = model.parameters
    formulas = model.formulas
    groups: dict[str | float, list[Formula]] = {}
    for formula in formulas:
        if formula.stated_location is not None and not _is_blinded(formula.sample):
            groups.setdefault(formula.stated_location, []).append(formula)
    if not groups:
        return []
    scaled: dict[int, set[int]] = {}
    for sample, modifier in model.layout.uses["normfactor"]:
        scaled.setdefault(parameters.index(modifier["name"]), set()).add(sample.index)
    peaked = {formula.sample.index for members in groups.values() for formula in members}
    switches = [i for i, samples in scaled.items() if samples <= peaked]
    switches.sort(key=lambda i: (parameters.names[i] != model.poi, parameters.fixed[i]))

    peaks = []
    for location, members in groups.items():
        indices = {i for f in members for i in f.indices_of(f.shape.widths)}
        elsewhere = {i for f in formulas if f not in members for i in f.indices}
        peak = Peak(
            position=parameters.index(location) if isinstance(location, str) else None,
            formulas=members,
            widths=sorted(i for i in indices if not parameters.sigma[i]),
            shape=sorted({i for f in members for i in f.indices} - elsewhere),
            factors=[
                next((i for i in switches if f.sample.index in scaled[i]), None) for f in members
            ],
        )
        if peak.position is not None or peak.widths:
            peaks.append(peak)
    return peaks


def _is_blinded(sample: Sample) -> bool:
    """Say whether most of a sample starts in masked bins."""
    return bool(sample.nominal[sample.channel.kept].sum() < 0.5 * sample.nominal.sum())


def bounds_on_axis(model: Model) -> tuple[Floats, Floats]:
    """Return the model's bounds, with the axis range for a signal's position that has none.

    A formula is normalised over the axis, so a peak that leaves it becomes a spike at its end.
    """
    parameters, signal = model.parameters, {sample.index for sample in model.signal_samples}
    lower, upper = parameters.lower.copy(), parameters.upper.copy()
    for peak in find_peaks(model):
        i, (lo, hi) = peak.position, peak.axis
        is_signal = all(sample.index in signal for sample in peak.samples)
        if i is not None and is_signal and has_background(peak) and lo < parameters.start[i] < hi:
            lower[i] = lo if np.isinf(lower[i]) else lower[i]
            upper[i] = hi if np.isinf(upper[i]) else upper[i]
    return lower, upper


def has_background(peak: Peak) -> bool:
    """Say whether each of a peak's channels has some other sample."""
    names = [sample.channel.name for sample in peak.samples]
    return all(names.count(s.channel.name) < len(s.channel.spec["samples"]) for s in peak.samples)


def position_range(model: Model, peak: Peak, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return where a peak is looked for: on the axis, within its bounds and its constraint."""
    parameters, i, (lo, hi) = model.parameters, peak.position, peak.axis
    if reach := _PLAUSIBLE * float(parameters.sigma[i]):
        lo, hi = np.clip(parameters.aux[i] + np.array([-reach, reach]), lo, hi)
    lo, hi = np.clip([lo, hi], lower[i], upper[i])
    return lo, hi


def width_range(
    model: Model, widths: list[int], lower: Floats, upper: Floats
) -> tuple[float, float]:
    """Return the least and the greatest factor on the widths' starts that is looked at."""
    start = model.parameters.start[widths]
    least = np.where(has_no_floor(model, lower)[widths], _NARROWEST, lower[widths] / start)
    return least.min(), (upper[widths] / start).max()


def has_no_floor(model: Model, lower: Floats) -> Bools:
    """Say which lower bounds do no more than keep a width positive."""
    return lower < 1e-4 * model.parameters.start
