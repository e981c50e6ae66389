"""The result of a search."""

from dataclasses import dataclass, field
from typing import Any

from bernhf.infer.discovery.significance import PValue
from bernhf.infer.goodness.goodness_of_fit import GoodnessOfFit
from bernhf.infer.hypotests.claims import goodness_notes
from bernhf.infer.hypotests.hypotest import BAND_TITLES
from bernhf.infer.toy_mc.formulae_or_toys import describe_method
from bernhf.results import Cell, Table
from bernhf.studies.sweeps.sweep import BAND_NAMES, SweepResult, once_each

#: What a point is scanned at: a number or, from a patchset, a word or one value for each label.
Value = float | str | tuple[float | str, ...]


@dataclass(frozen=True)
class SearchPoint:
    """One point: its local `p0` and `z`, the `fitted` POI, and the upper limits.

    `expected` runs from -2 to +2 sigma. `method` names that of the significance and of the limit,
    and `asymptotic` has the formulae's numbers. A point that failed has a `failure` and no numbers.
    A limit that does not exist is None. Toys leave an `error` on the observed limit, and
    `expected_errors` and a `z_error` on the others. `objections` are as in `LimitResult`.
    """

    name: str
    value: Value
    p0: float | None = None
    z: float | None = None
    q0: float | None = None
    fitted: float | None = None
    observed: float | None = None
    expected: list[float | None] = field(default_factory=lambda: [None] * len(BAND_NAMES))
    method: dict[str, str] | None = None
    asymptotic: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    failure: str | None = None
    error: float | None = None
    expected_errors: list[float | None] | None = None
    z_error: float | None = None
    objections: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class GlobalSignificance:
    """The chance, with no signal, of so large an excess at any of the points.

    `method` is "toys", "toys and upcrossings" or "asymptotic". `error` is what `toys` leave on z.
    """

    p0: float
    z: float
    method: str
    toys: int | None
    error: float | None
    asymptotic: PValue


@dataclass(frozen=True, repr=False)
class SearchResult(SweepResult):
    """The `points` of a scan of `parameter`, and the `best` of them: that of the largest excess.

    `global_`, which is "global" in JSON, allows for having looked at them all. Expected results
    have none. `orders` are those of the polynomials, and None under the envelope.
    `goodness_of_fit` is that of the best point's fit, and `objections` are to that fit.
    """

    parameter: str
    unit: str
    poi: str
    cl: float
    asimov: bool
    orders: dict[str, Any] | None
    points: list[SearchPoint]
    best: SearchPoint | None
    global_: GlobalSignificance | None
    notes: list[str]
    global_failure: str | None = None
    goodness_of_fit: GoodnessOfFit | None = None
    objections: list[str] = field(default_factory=list)
    resumed: int = field(default=0, repr=False, compare=False)

    def __getattr__(self, name: str) -> Any:
        """Answer to the JSON key "global" too, which Python's grammar keeps from being a field."""
        if name == "global":
            return self.global_
        raise AttributeError(f"'SearchResult' object has no attribute {name!r}")

    @property
    def failures(self) -> tuple[str, ...]:
        """What has no result, and why the model cannot bear the results that there are."""
        lost = [f"point {point.name}: {point.failure}" for point in self.points if point.failure]
        if self.global_failure:
            lost.append(f"the global p-value: {self.global_failure}")
        objections = once_each({point.name: point.objections for point in self.points})
        return (*lost, *self.objections, *objections)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return {key.removesuffix("_"): value for key, value in super().to_dict().items()}

    def _rows(self) -> list[list[Cell]]:
        return [
            [_cell(point), point.p0, point.z, point.fitted, point.observed, *point.expected]
            for point in self.points
        ]

    def csv_rows(self) -> list[list[Cell]]:
        """Return a header and one row for each point."""
        band = [f"expected_{side}" for side in BAND_NAMES]
        header: list[Cell] = [self.parameter, "p0", "z", "fitted", "observed", *band, "failure"]
        pairs = zip(self._rows(), self.points, strict=True)
        return [header, *([*row, point.failure] for row, point in pairs)]

    def tables(self) -> list[Table]:
        """List the points, and then the largest excess."""
        scanned = f"{self.parameter} [{self.unit}]" if self.unit else self.parameter
        columns = [scanned, "local p0", "z", f"fitted {self.poi}", "observed", *BAND_TITLES]
        kind = "Expected local p0" if self.asimov else "Local p0"
        title = f"{kind}, and upper limits on {self.poi} at {100 * self.cl:.4g}% (CLs)"
        notes = [*self.notes, *self._point_notes()]
        if self.resumed:
            notes.append(f"{self.resumed} of these points come from an interrupted run.")
        return [Table(title, columns, self._rows(), notes), *self._excess()]

    def _point_notes(self) -> list[str]:
        """Give each note once, with the points that have it, and count those that took toys."""
        notes = once_each({point.name: point.notes for point in self.points})
        methods = [set(point.method.values()) for point in self.points if point.method]
        drawn = sum(used != {"asymptotic"} for used in methods)
        if drawn:
            notes.append(f"{drawn} points take toys, or exact sums, in place of the formulae.")
        return notes

    def _excess(self) -> list[Table]:
        if self.best is None or self.global_ is None:
            return []
        overall = self.global_
        rows: list[list[Cell]] = [
            ["local", self.best.p0, self.best.z, ""],
            ["global", overall.p0, overall.z, describe_method(overall.method, overall.toys)],
        ]
        notes = []
        if overall.toys:
            rows.append(["global", overall.asymptotic.p0, overall.asymptotic.z, "asymptotic"])
            notes.append(f"The global z has a toy error of {overall.error:.2g}.")
        notes += goodness_notes(self.goodness_of_fit, "the fit there")
        return [Table(f"Largest excess, at {self.best.name}", ["", "p0", "z", ""], rows, notes)]


def _cell(point: SearchPoint) -> Cell:
    return point.name if isinstance(point.value, tuple) else point.value
