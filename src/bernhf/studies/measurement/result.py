"""Intervals with what a measurement adds to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bernhf.infer.hypotests.intervals import IntervalResult
from bernhf.infer.profiling.profile import Interval
from bernhf.results import Cell, Rounded, Table, decimals, with_errors
from bernhf.studies.measurement.breakdown import Breakdown, Part
from bernhf.studies.measurement.per_channel import Compatibility


@dataclass(frozen=True)
class BrokenDownInterval(Interval):
    """An interval with its `breakdown`, which is always that of the chi-square interval."""

    breakdown: Breakdown | None = None


def _sides(part: Part) -> tuple[float, float] | None:
    return None if part.minus is None or part.plus is None else (part.minus, part.plus)


def quoted(interval: Interval) -> Rounded:
    """Write an interval as a paper would: the value, and its errors in one part or in two."""
    if (
        (parts := getattr(interval, "breakdown", None))
        and _sides(parts.stat)
        and _sides(parts.syst)
    ):
        return with_errors(
            interval.value, _sides(parts.stat), _sides(parts.syst), names=("stat", "syst")
        )
    return with_errors(interval.value, _sides(Part.of(interval)))


def _parts_table(name: str, whole: Interval, parts: Breakdown) -> Table:
    groups = sorted(parts.groups.items(), key=lambda item: -(item[1].plus or 0))
    total = Part.of(whole)
    listed = [
        *groups,
        ("all systematic", parts.syst),
        ("statistical", parts.stat),
        ("total", total),
    ]
    places = decimals(min(filter(None, (total.minus, total.plus)), default=1.0)) + 1

    def rounded(size: float | None) -> Rounded:
        return Rounded("-" if size is None else f"{round(size, places):.{max(places, 0)}f}")

    rows: list[list[Cell]] = [[label, rounded(p.minus), rounded(p.plus)] for label, p in listed]
    notes = ["Groups are correlated, so their parts need not add up."] if len(groups) > 1 else []
    return Table(f"The error on {name}", ["source", "minus", "plus"], rows, notes)


def _quoted_rows(intervals: Mapping[str, Interval]) -> list[list[Cell]]:
    return [[name, quoted(one), one.lower, one.upper] for name, one in intervals.items()]


@dataclass(frozen=True, repr=False)
class MeasurementResult(IntervalResult):
    """What `interval` returns with `breakdown`, `derived` or `per_channel`.

    `channels` has the interval of the `poi` in each channel, and `compatibility` tests that those
    are one value. Both are None without `per_channel`.
    """

    poi: str | None = None
    channels: dict[str, Interval] | None = None
    compatibility: Compatibility | None = field(default=None)

    def tables(self) -> list[Table]:
        """Describe the intervals, their parts, and the channels."""
        tables = super().tables()
        for name, interval in self.parameters.items():
            if parts := getattr(interval, "breakdown", None):
                tables.append(_parts_table(name, self.asymptotic.parameters[name], parts))
        columns = ["result", "lower", "upper"]
        if self.channels is not None and (test := self.compatibility):
            notes = []
            if test.p_value is not None:
                notes.append(
                    f"Compatibility with one value: q = {test.q:.3g} for {test.dof} degrees of "
                    f"freedom, p = {test.p_value:.3g}."
                )
            rows = _quoted_rows(self.channels)
            tables.append(Table(f"{self.poi} in each channel", ["channel", *columns], rows, notes))
        return [*tables, Table("Results", ["parameter", *columns], _quoted_rows(self.parameters))]
