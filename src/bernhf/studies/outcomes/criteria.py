"""The result of a whole review."""

from dataclasses import dataclass
from typing import Any

from bernhf.results import Cell, Result, Table
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.outcomes.covering import CoverageResult
from bernhf.studies.outcomes.envelopes import EnvelopeResult
from bernhf.studies.outcomes.fakes import SpuriousResult
from bernhf.studies.outcomes.pulls import BiasResult
from bernhf.studies.outcomes.sensitivity import AbsorptionResult
from bernhf.studies.verdicts import NOT_TESTED, rounded


@dataclass(frozen=True)
class Criterion:
    """One question of the review, with the verdict "pass", "fail", "undecided" or "not tested".

    `value` is the number that decided, `error` its toy error, and `detail` says it in words.
    """

    name: str
    verdict: str
    detail: str
    value: float | None = None
    error: float | None = None
    threshold: float | None = None


@dataclass(frozen=True, repr=False)
class ReviewResult(Result):
    """The `criteria` for the `reviewed` model, the gravest `verdict`, and the studies behind them.

    A study that is None has its reason in `left_out`. `plan` is complete and names no file, so
    `review(workspace, result.plan)` repeats the review. `toy_fits` counts the fits to toys.
    """

    verdict: str
    reviewed: str
    criteria: list[Criterion]
    left_out: dict[str, str]
    notes: list[str]
    reasons: tuple[str, ...]
    toy_fits: int
    plan: dict[str, Any]
    selection: SelectionResult | None
    envelope: EnvelopeResult | None
    spurious: SpuriousResult | None
    bias: BiasResult | None
    coverage: CoverageResult | None
    absorption: AbsorptionResult | None

    @property
    def failures(self) -> tuple[str, ...]:
        """The criteria that failed, and the studies that had no trustworthy result."""
        return self.reasons

    @property
    def studies(self) -> dict[str, Result]:
        """The studies that ran, by name."""
        names = ("selection", "envelope", "spurious", "bias", "coverage", "absorption")
        return {name: study for name in names if (study := getattr(self, name)) is not None}

    def verdicts(self) -> Table:
        """Describe the criteria, and what was left out."""
        rows: list[list[Cell]] = [
            [c.name, c.verdict, rounded(c.value), rounded(c.error, 2), c.threshold, c.detail]
            for c in self.criteria
        ]
        notes = [f"Left out {name}: {why}" for name, why in self.left_out.items()]
        notes += [*self.notes, f"{self.toy_fits} toy fits, seed {self.plan['seed']}."]
        columns = ["criterion", "verdict", "value", "+-", "threshold", ""]
        tested = sum(criterion.verdict != NOT_TESTED for criterion in self.criteria)
        title = (
            f"Review of {self.reviewed}: {self.verdict} ({tested} of {len(rows)} criteria tested)"
        )
        return Table(title, columns, rows, notes)

    def tables(self) -> list[Table]:
        """Describe each study, and last the verdicts."""
        return [*(t for study in self.studies.values() for t in study.tables()), self.verdicts()]
