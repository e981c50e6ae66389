"""The result of the bias study."""

from dataclasses import dataclass
from itertools import groupby

from bernhf.infer.toy_engine import too_many_failed
from bernhf.results import Cell, Result, Table
from bernhf.studies.verdicts import FAIL, GRAVITY, NOT_TESTED, PASS, rounded


@dataclass(frozen=True)
class BiasCell:
    """One model fitted to toys of one truth, with the POI at `injected`.

    A pull is (fit - injected)/error. The statistics leave out the `failed` toys, and are None if
    fewer than two remain. The verdict is "not tested" if the model contains the truth.
    """

    signal: str
    truth: str
    injected: float
    model: str
    mean_pull: float | None
    mean_pull_error: float | None
    median_pull: float | None
    pull_width: float | None
    mean_fit: float | None
    mean_fit_error: float | None
    failed: int
    verdict: str


@dataclass(frozen=True)
class Linearity:
    """The weighted straight line: mean fitted POI = offset + slope * injected."""

    signal: str
    truth: str
    model: str
    slope: float
    slope_error: float
    offset: float
    offset_error: float


@dataclass(frozen=True, repr=False)
class BiasResult(Result):
    """`cells` runs over signals, truths, injections and models, the last fastest.

    Each has `toys` toys, which the models share. `verdict` is that of the `reviewed` model.
    """

    poi: str
    reviewed: str
    verdict: str
    max_pull: float
    toys: int
    seed: int
    toy_fits: int
    signals: list[str]
    truths: list[str]
    models: list[str]
    cells: list[BiasCell]
    linearity: list[Linearity]
    notes: list[str]

    def worst(self, model: str | None = None) -> BiasCell:
        """Return the cell that decides on a model, by default the reviewed one."""
        own = (cell for cell in self.cells if cell.model == (model or self.reviewed))
        return max(own, key=lambda cell: (GRAVITY.index(cell.verdict), abs(cell.mean_pull or 0)))

    @property
    def summary(self) -> str:
        """The reviewed model's outcome in a sentence."""
        cell = self.worst()
        if cell.verdict == NOT_TESTED:
            return f"{cell.model} contains every truth"
        if cell.mean_pull is None:
            return f"{cell.model} could not be fitted"
        return (
            f"{cell.model} has a mean pull of {cell.mean_pull:.3f} +- {cell.mean_pull_error:.3f} "
            f"({cell.signal}, truth {cell.truth}, {self.poi} = {cell.injected:g})"
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """The reviewed model is biased, or over 1% of its toys failed in some cell."""
        lost = max(cell.failed for cell in self.cells if cell.model == self.reviewed)
        faults = [*[self.summary] * (self.verdict == FAIL), *too_many_failed(lost, self.toys)]
        return tuple(f"bias: {fault}" for fault in faults)

    def _matrix(self) -> Table:
        rows: list[list[Cell]] = [
            [*place, *map(_pull, cells)]
            for place, cells in groupby(self.cells, lambda c: (c.signal, c.truth, c.injected))
        ]
        heads = [name + " (reviewed)" * (name == self.reviewed) for name in self.models]
        title = f"Mean pull of {self.poi} in {self.toys} toys per cell (seed {self.seed})"
        rule = f"An unmarked cell passes: its mean pull is clearly within {self.max_pull:g} of 0."
        verdict = f"Verdict: {self.verdict}. {self.summary}."
        columns = ["signal", "truth", "injected", *heads]
        return Table(title, columns, rows, [rule, verdict, *self.notes])

    def tables(self) -> list[Table]:
        """Describe the matrix of pulls, and the reviewed model's linearity."""
        rows: list[list[Cell]] = []
        for line in (line for line in self.linearity if line.model == self.reviewed):
            slope = round(line.slope, 4), rounded(line.slope_error, 2)
            offset = rounded(line.offset), rounded(line.offset_error, 2)
            rows.append([line.signal, line.truth, *slope, *offset])
        title = f"Fitted against injected {self.poi}, for {self.reviewed}"
        lines = Table(title, ["signal", "truth", "slope", "+-", "offset", "+-"], rows)
        return [self._matrix(), *[lines] * bool(rows)]


def _pull(cell: BiasCell) -> str:
    text = "-" if cell.mean_pull is None else f"{cell.mean_pull:+.3f} +- {cell.mean_pull_error:.3f}"
    marks = [cell.verdict] * (cell.verdict != PASS) + [f"{cell.failed} failed"] * bool(cell.failed)
    return f"{text} {', '.join(marks)}".rstrip()
