"""The peaks of a model whose position or width floats, and where each is allowed to be."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.infer.minimization import settings
from bernhf.model import Model
from bernhf.model.column_groups import parameter_uses
from bernhf.model.formula import Formula
from bernhf.model.layout import Sample
from bernhf.model.peak_motion import PeakMotion, peak_motions


@dataclass(frozen=True, eq=False)
class Peak:
    """The samples that share one `position`, which is None if it is a number.

    `widths` are their unconstrained width parameters, `shape` all that no other sample has, and
    `parameters` marks all that act on them. `factors` gives for each sample the strength that can
    switch it off, or None.
    """

    position: int | None
    motions: list[PeakMotion]
    widths: list[int]
    shape: list[int]
    parameters: Bools
    factors: list[int | None]
    #: The scan that was last made of it, under what that depends on.
    last_scan: dict[bytes, Any] = field(default_factory=dict, repr=False)

    @property
    def formulas(self) -> list[Formula]:
        """The formula of each sample."""
        return [motion.formula for motion in self.motions]

    @property
    def samples(self) -> list[Sample]:
        """The samples that make the peak."""
        return [formula.sample for formula in self.formulas]

    @cached_property
    def strengths(self) -> list[int]:
        """The strengths among `factors`, each once."""
        return sorted({i for i in self.factors if i is not None})

    @cached_property
    def can_vanish(self) -> bool:
        """Whether strengths can switch off all of it."""
        return None not in self.factors

    @cached_property
    def has_background(self) -> bool:
        """Whether each of its channels has some other sample."""
        sizes = Counter(sample.channel.name for sample in self.samples)
        return all(sizes[s.channel.name] < len(s.channel.spec["samples"]) for s in self.samples)

    @cached_property
    def axis(self) -> tuple[float, float]:
        """The range that the axes of its channels cover."""
        edges = [sample.channel.edges[0] for sample in self.samples]
        return min(axis[0] for axis in edges), max(axis[-1] for axis in edges)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The values of the position between which it lies on that axis."""
        ends = self.motions[0].positions_at(np.array(self.axis))
        return ends.min(), ends.max()

    def narrowest(self, points: Floats) -> Floats:
        """Return the least width among its samples, at each of some points."""
        return np.min([motion.width(points) for motion in self.motions], axis=0)


def find_peaks(model: Model) -> list[Peak]:
    """Return the peaks that have a parameter for their position or width, unless blinded."""
    if find_peaks not in model.memo:
        model.memo[find_peaks] = _peaks_of(model)
    return model.memo[find_peaks]


def _peaks_of(model: Model) -> list[Peak]:
    parameters, formulas = model.parameters, model.formulas
    groups: dict[str | float, list[PeakMotion]] = {}
    for motion in peak_motions(model.formulas):
        if not _is_blinded(model, motion.formula.sample):
            groups.setdefault(motion.stated, []).append(motion)
    if not groups:
        return []
    scaled = {i: {s.index for s in strength.samples} for i, strength in model.strengths.items()}
    peaked = {motion.formula.sample.index for motions in groups.values() for motion in motions}
    strengths = [
        i for i, samples in scaled.items() if samples <= peaked and not parameters.is_constrained[i]
    ]
    strengths.sort(key=lambda i: (parameters.names[i] != model.poi, parameters.fixed[i]))

    peaks, uses = [], list(parameter_uses(model.layout, parameters))
    for motions in groups.values():
        members, position = [motion.formula for motion in motions], motions[0].position
        indices = {i for f in members for i in f.indices_of(f.shape.widths)} - {position}
        samples, acting = {f.sample.index for f in members}, np.zeros(len(parameters), dtype=bool)
        acting[[i for sample, used in uses if sample.index in samples for i in used]] = True
        elsewhere = {i for f in formulas if f.sample.index not in samples for i in f.indices}
        elsewhere |= {i for f in members for i in f.indices if not parameters.shapes[i]}
        peak = Peak(
            position=position,
            motions=motions,
            widths=sorted(
                i for i in indices if not parameters.is_constrained[i] and parameters.start[i] > 0
            ),
            shape=sorted({i for f in members for i in f.indices} - elsewhere),
            parameters=acting,
            factors=[
                next((i for i in strengths if f.sample.index in scaled[i]), None) for f in members
            ],
        )
        if peak.position is not None or peak.widths:
            peaks.append(peak)
    return peaks


def _is_blinded(model: Model, sample: Sample) -> bool:
    """Say whether most of a sample starts in masked bins or ranges."""
    if sample.channel.masked:
        edges = sample.channel.event_bins(1)
        yields = model.layout.yields_between(sample, edges)
        return bool(yields[sample.channel.open_bins(edges)].sum() < 0.5 * yields.sum())
    return bool(sample.nominal[sample.channel.kept].sum() < 0.5 * sample.nominal.sum())


def bounds_on_axis(model: Model) -> tuple[Floats, Floats]:
    """Return the model's bounds, with the axis range for a signal's position that has none.

    A formula is normalised over the axis, so a peak that leaves it becomes a spike at its end.
    """
    parameters = model.parameters
    lower, upper = parameters.lower.copy(), parameters.upper.copy()
    for peak in find_peaks(model):
        if (i := peak.position) is None or np.isfinite(lower[i] - upper[i]):
            continue
        lo, hi = peak.span
        is_signal = any(sample in model.signal for sample in peak.samples)
        if is_signal and peak.has_background and lo < parameters.start[i] < hi:
            lower[i] = lo if np.isinf(lower[i]) else lower[i]
            upper[i] = hi if np.isinf(upper[i]) else upper[i]
    return lower, upper


def position_range(model: Model, peak: Peak, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return where a peak is looked for: on the axis, within its bounds and its constraint."""
    parameters, i, (lo, hi) = model.parameters, peak.position, peak.span
    if reach := settings.PLAUSIBLE_PULL * float(parameters.width[i]):
        lo, hi = np.clip(parameters.aux[i] + np.array([-reach, reach]), lo, hi)
    lo, hi = np.clip([lo, hi], lower[i], upper[i])
    return lo, hi


def width_range(
    model: Model, widths: list[int], lower: Floats, upper: Floats
) -> tuple[float, float]:
    """Return the least and the greatest factor on the widths' starts that is looked at."""
    start = model.parameters.start[widths]
    least = np.where(has_no_floor(model, lower)[widths], settings.NARROWEST, lower[widths] / start)
    return least.min(), (upper[widths] / start).max()


def has_no_floor(model: Model, lower: Floats) -> Bools:
    """Say which lower bounds do no more than keep a width positive."""
    return lower < settings.NO_FLOOR * model.parameters.start
