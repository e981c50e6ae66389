"""The result of the coverage study."""

from dataclasses import dataclass

from bernhf.infer.toy_engine import too_many_failed
from bernhf.results import Cell, Result, Table
from bernhf.studies.verdicts import FAIL, GRAVITY, NOT_TESTED, rounded


@dataclass(frozen=True)
class CoverageCell:
    """How often one method's interval holds the injected POI, among the toys that gave one.

    `method` is "selected" (the order chosen anew in each toy), "fixed" or "envelope". `chosen`
    counts the toys by the model that was used. `unselected` toys wanted more than the maximum
    order, and `failed` ones lacked a fit.
    """

    truth: str
    injected: float
    method: str
    coverage: float | None
    error: float | None
    chosen: dict[str, int]
    unselected: int
    failed: int
    verdict: str


@dataclass(frozen=True, repr=False)
class CoverageResult(Result):
    """`cells` runs over truths, injections and methods, which share each cell's `toys` toys.

    `verdict` is that of one `method`. The "fixed" method always fits the `reviewed` model.
    """

    poi: str
    reviewed: str
    method: str
    verdict: str
    cl: float
    toys: int
    seed: int
    toy_fits: int
    cells: list[CoverageCell]
    notes: list[str]

    def worst(self, method: str | None = None) -> CoverageCell:
        """Return the cell that decides on a method, by default the judged one."""
        own = (cell for cell in self.cells if cell.method == (method or self.method))
        return max(own, key=lambda cell: (GRAVITY.index(cell.verdict), -(cell.coverage or 0)))

    @property
    def summary(self) -> str:
        """The judged method's outcome in a sentence."""
        cell = self.worst()
        if cell.verdict == NOT_TESTED:
            return f"{self.reviewed} contains every truth"
        if cell.coverage is None:
            return f"no toy gave an interval with the {cell.method} model"
        return (
            f"intervals of the {cell.method} model cover {cell.coverage:.3f} +- {cell.error:.3f} "
            f"for a nominal {self.cl:.3f} (truth {cell.truth}, {self.poi} = {cell.injected:g})"
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """The judged method under-covers, or over 1% of its toys failed in some cell."""
        lost = max(cell.failed for cell in self.cells if cell.method == self.method)
        faults = [*[self.summary] * (self.verdict == FAIL), *too_many_failed(lost, self.toys)]
        return tuple(f"coverage: {fault}" for fault in faults)

    def tables(self) -> list[Table]:
        """Describe each method's coverage."""
        rows: list[list[Cell]] = []
        for c in self.cells:
            usual = max(c.chosen, key=c.chosen.__getitem__, default=None)
            share = None if usual is None else f"{usual} ({c.chosen[usual] / self.toys:.0%})"
            numbers = rounded(c.coverage), rounded(c.error, 2), share, c.unselected, c.failed
            rows.append([c.truth, c.injected, c.method, *numbers, c.verdict])
        columns = ["truth", "injected", "method", "coverage", "+-", "usual model", "no order"]
        title = (
            f"Coverage of {100 * self.cl:.4g}% intervals for {self.poi}, "
            f"in {self.toys} toys per cell (seed {self.seed})"
        )
        notes = [f"Verdict: {self.verdict}. {self.summary}.", *self.notes]
        return [Table(title, [*columns, "failed", "verdict"], rows, notes)]
