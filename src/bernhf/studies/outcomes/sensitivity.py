"""The result of the signal-absorption study."""

from dataclasses import dataclass

from bernhf.results import Cell, Result, Table
from bernhf.studies.verdicts import rounded


@dataclass(frozen=True)
class AbsorptionRow:
    """One model on its own background-only Asimov data. Values are None if it has no result.

    `expected_limit` runs from -2 to +2 sigma. A signal at the median limit raises -2 ln L, and
    `absorbed` is the share of that rise which refitting the other parameters takes away.
    """

    model: str
    n_par: int
    error: float | None
    absorbed: float | None
    expected_limit: list[float] | None


@dataclass(frozen=True, repr=False)
class AbsorptionResult(Result):
    """What each model costs in sensitivity to the POI. The limits are at level `cl`."""

    poi: str
    reviewed: str
    cl: float
    rows: list[AbsorptionRow]
    notes: list[str]

    def tables(self) -> list[Table]:
        """Describe each model's expected error and median limit."""
        own = next(row.error for row in self.rows if row.model == self.reviewed)
        rows: list[list[Cell]] = []
        for row in self.rows:
            ratio = row.error / own if row.error and own else None
            median = row.expected_limit[2] if row.expected_limit else None
            numbers = row.error, rounded(ratio), rounded(row.absorbed), median
            rows.append([row.model, row.n_par, *numbers, "reviewed" * (row.model == self.reviewed)])
        columns = ["model", "n_par", "error", "to reviewed", "absorbed"]
        limit = f"{100 * self.cl:.4g}% limit"
        title = f"Expected sensitivity to {self.poi}, from Asimov data with no signal"
        return [Table(title, [*columns, limit, ""], rows, self.notes)]
