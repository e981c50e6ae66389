"""The parts of a report: its sections, and the summary of their verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bernhf.results import Result, Table
from bernhf.studies.next_step import NextStep
from bernhf.studies.reviewing.verdicts import SEVERITY, Verdict


@dataclass(frozen=True)
class CheckVerdict:
    """One check, its verdict, and what it found in words."""

    check: str
    verdict: Verdict
    finding: str


@dataclass(frozen=True)
class Section:
    """One study. Without a `result`, it was `left_out` for a reason or ended in an `error`.

    `notes` come before the result. `asimov` says that it is from expected data. The page keeps
    the tables of a `folded` section closed. `verdict` is the review's, if it gave one.
    """

    key: str = field(repr=False)
    title: str
    result: Any = None
    notes: tuple[str, ...] = ()
    left_out: str = ""
    error: str = ""
    asimov: bool = False
    verdict: CheckVerdict | None = field(default=None, repr=False)
    folded: bool = field(default=False, repr=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """The error, or the result's failures."""
        if self.result is not None:
            return self.result.failures
        return (self.error,) if self.error else ()

    def tables(self, labels: Mapping[str, str] | None = None) -> list[Table]:
        """Return the result's tables, with some display labels unless it is there to list names."""
        tables = [] if self.result is None else self.result.tables()
        if labels and self.key not in ("model", "provenance"):
            tables = [table.labelled(labels) for table in tables]
        return self._headed(tables)

    def parts(self, labels: Mapping[str, str]) -> tuple[list[Table], list[Table]]:
        """Return the tables that a page shows, and those that it keeps closed."""
        tables = self.tables(labels)
        if self.folded or self.result is None:
            return [], tables
        for_papers = {table.title for table in self._headed(self.result.paper_tables())}
        shown = [table for table in tables if table.title in for_papers or not table.rows]
        return shown, [table for table in tables if table.title not in for_papers and table.rows]

    def _headed(self, tables: list[Table]) -> list[Table]:
        """Expected data are never headed "observed"."""
        if not self.asimov:
            return tables
        return [
            replace(
                table,
                title=f"{table.title}, on Asimov data",
                columns=["Asimov" if head == "observed" else head for head in table.columns],
            )
            for table in tables
        ]


@dataclass(frozen=True, repr=False)
class ReportSummary(Result):
    """The verdicts, the main results in a line each, and the studies that were left out."""

    notes: list[str]
    verdicts: list[CheckVerdict]
    headlines: dict[str, str]
    left_out: dict[str, str]
    next_step: NextStep | None = None

    @property
    def failures(self) -> tuple[str, ...]:
        """The checks that failed, and the studies that gave no result."""
        return tuple(f"{v.check}: {v.finding}" for v in self.verdicts if v.verdict == Verdict.FAIL)

    def tables(self) -> list[Table]:
        """Describe the summary for people."""
        words = {Verdict.FAIL: "failed", Verdict.PASS: "passed"}
        given = [one.verdict for one in self.verdicts]
        kinds = sorted(set(given), key=SEVERITY.__getitem__, reverse=True)
        counts = ", ".join(f"{given.count(kind)} {words.get(kind, kind)}" for kind in kinds)
        checks = [(one.check, one.verdict, one.finding) for one in self.verdicts]
        tables = [
            Table(f"Checks: {counts}", ["check", "verdict", "finding"], checks, self.notes),
            Table("Results", ["quantity", "result"], list(self.headlines.items())),
            Table("Left out", ["study", "reason"], list(self.left_out.items())),
        ]
        return [table for table in tables if table.rows]

    def closing(self) -> list[Table]:
        """Describe the next step."""
        return [self.next_step.table()] if self.next_step else []
