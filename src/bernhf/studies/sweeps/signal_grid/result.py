"""The result of a signal grid."""

from dataclasses import dataclass, field
from typing import Any

from bernhf.infer.toy_mc.formulae_or_toys import describe_method
from bernhf.results import Cell, Table
from bernhf.spec.patchset import Values
from bernhf.studies.sweeps.sweep import BAND_NAMES, SweepResult, once_each


@dataclass(frozen=True)
class GridPoint:
    """One signal point: its `values`, one per label, and its CLs or its upper limits.

    `expected` runs from -2 to +2 sigma. A point that failed has a `failure`, and None for numbers.
    A limit that does not exist is None too. `asymptotic` has the formulae's numbers, and the other
    fields are as in `CLsResult`.
    """

    values: Values
    observed: float | None = None
    expected: list[float | None] = field(default_factory=lambda: [None] * len(BAND_NAMES))
    notes: list[str] = field(default_factory=list)
    failure: str | None = None
    method: str | None = None
    toys: int | None = None
    error: float | None = None
    asymptotic: dict[str, Any] | None = None
    expected_errors: list[float | None] | None = None
    objections: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class GridResult(SweepResult):
    """`results` has the points by patch name, in the patchset's order.

    Their numbers are upper limits at the level `cl` if `limits` is true, and else CLs at
    `test_poi`. `resumed` counts the points that an interrupted run had finished.
    """

    results: dict[str, GridPoint]
    labels: tuple[str, ...]
    limits: bool = False
    test_poi: float = 1.0
    cl: float = 0.95
    test_stat: str = "qtilde"
    toys: int | None = None
    resumed: int = field(default=0, repr=False, compare=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """The points that have no result, or one that cannot be trusted, each with the reason."""
        lost = [f"point {n}: {p.failure}" for n, p in self.results.items() if p.failure]
        return (*lost, *once_each({n: p.objections for n, p in self.results.items()}))

    @property
    def _keys(self) -> tuple[str, str]:
        return ("observed", "expected") if self.limits else ("CLs_obs", "CLs_exp")

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints. The numbers have the keys of `cls`, or those of `limit`."""
        renamed = dict(zip(("observed", "expected"), self._keys, strict=True))

        def rename(numbers: dict[str, Any]) -> dict[str, Any]:
            return {
                renamed.get(key, key): rename(value) if isinstance(value, dict) else value
                for key, value in numbers.items()
            }

        out = super().to_dict()
        out["results"] = {name: rename(point) for name, point in out["results"].items()}
        return out

    def _columns(self) -> list[str]:
        observed, expected = self._keys
        return ["name", *self.labels, observed, *(f"{expected}_{side}" for side in BAND_NAMES)]

    def _rows(self) -> list[list[Cell]]:
        return [[n, *p.values, p.observed, *p.expected] for n, p in self.results.items()]

    def csv_rows(self) -> list[list[Cell]]:
        """Return a header and one row for each point."""
        pairs = zip(self._rows(), self.results.values(), strict=True)
        header: list[Cell] = [*self._columns(), "failure", "method"]
        return [header, *([*row, point.failure, point.method] for row, point in pairs)]

    def tables(self) -> list[Table]:
        """List the points."""
        title = f"CLs at a POI of {self.test_poi:g}"
        if self.limits:
            title = f"Upper limits at {100 * self.cl:.4g}%"
        notes = [f"{name}: {note}" for name, point in self.results.items() for note in point.notes]
        if self.resumed:
            notes.append(f"{self.resumed} of these points come from an interrupted run.")
        methods = [p.method and describe_method(p.method, p.toys) for p in self.results.values()]
        rows = [[*row, method] for row, method in zip(self._rows(), methods, strict=True)]
        return [Table(f"{title} ({self.test_stat})", [*self._columns(), "method"], rows, notes)]
