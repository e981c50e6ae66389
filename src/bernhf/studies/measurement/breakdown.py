"""The statistical and systematic parts of an interval, each side by itself.

`stat` is the interval with every constrained parameter held at its best fit. `syst` is the rest, in
quadrature. A group's part is what the interval loses, in quadrature, when the group is held.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bernhf.arrays import Bools
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.groups import Patterns, groups_by_kind, named_groups, systematic
from bernhf.infer.profiling.profile import Interval, profile_intervals


@dataclass(frozen=True)
class Part:
    """The sizes of an error below and above the value. A side that has no end is None."""

    minus: float | None
    plus: float | None

    @classmethod
    def of(cls, interval: Interval) -> "Part":
        """Return the two sides of an interval."""
        ends = (interval.lower, interval.upper)
        return cls(*(None if end is None else abs(end - interval.value) for end in ends))

    def less(self, other: "Part") -> "Part":
        """Subtract in quadrature."""
        sides = ((self.minus, other.minus), (self.plus, other.plus))
        return Part(
            *(None if a is None or b is None else max(a * a - b * b, 0) ** 0.5 for a, b in sides)
        )


@dataclass(frozen=True)
class Breakdown:
    """`stat` and `syst` add up in quadrature. Groups are correlated, so theirs need not."""

    stat: Part
    syst: Part
    groups: dict[str, Part]


def _holding(fitter: Fitter, members: Bools) -> Fitter:
    """Return a fitter with some parameters held at the best fit, which is then its own too."""
    best = fitter.valid_best_fit()
    held = fitter.holding({int(i): best.values[i] for i in np.flatnonzero(members)})
    held.best = best
    return held


def breakdown_of(
    fitter: Fitter,
    index: int,
    whole: Interval,
    cl: float,
    patterns: Patterns,
    converted: Callable[[Interval], Interval] = lambda interval: interval,
) -> Breakdown:
    """Break down the chi-square interval, `whole`, of one parameter.

    `converted` turns each interval of the parameter into one of the quantity that is quoted.
    """
    total, others = Part.of(whole), np.arange(len(fitter.start)) != index

    def with_held(members: Bools) -> Part:
        if not members.any():
            return total
        return Part.of(converted(profile_intervals(_holding(fitter, members), [index], cl)[0]))

    constrained, named = systematic(fitter) & others, named_groups(fitter, patterns)
    by_kind = groups_by_kind(fitter, constrained, named)
    groups = by_kind if len(by_kind) > 1 else {}  # one kind alone would repeat `syst`
    if named:
        groups = named | {f"other {kind.removeprefix('other ')}": by_kind[kind] for kind in by_kind}
    stat = with_held(constrained)
    parts = {name: total.less(with_held(members & others)) for name, members in groups.items()}
    return Breakdown(stat, total.less(stat), parts)
