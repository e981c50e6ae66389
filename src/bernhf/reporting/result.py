"""A report: its verdicts and its sections."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bernhf.files import FilePath, write_atomic
from bernhf.results import Result, Table, plain

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class Verdict:
    """One check. `verdict` is "pass", "fail", "undecided" or "not tested"."""

    check: str
    verdict: str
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
    verdict: Verdict | None = field(default=None, repr=False)
    folded: bool = field(default=False, repr=False)

    @property
    def failures(self) -> tuple[str, ...]:
        """The error, or the result's failures."""
        return (self.error,) * bool(self.error) if self.result is None else self.result.failures

    def tables(self) -> list[Table]:
        """Return the result's own tables. Expected data are never headed "observed"."""
        tables = [] if self.result is None else self.result.tables()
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
class Summary(Result):
    """The verdicts, the main results in a line each, and the studies that were left out."""

    notes: list[str]
    verdicts: list[Verdict]
    headlines: dict[str, str]
    left_out: dict[str, str]

    @property
    def failures(self) -> tuple[str, ...]:
        """The checks that failed, and the studies that gave no result."""
        return tuple(f"{v.check}: {v.finding}" for v in self.verdicts if v.verdict == "fail")

    def tables(self) -> list[Table]:
        """Describe the summary for people."""
        words = {"fail": "failed", "undecided": "undecided", "pass": "passed"}
        given = [one.verdict for one in self.verdicts]
        kinds = [kind for kind in (*words, "not tested") if kind in given]
        counts = ", ".join(f"{given.count(kind)} {words.get(kind, kind)}" for kind in kinds)
        checks = [(one.check, one.verdict, one.finding) for one in self.verdicts]
        tables = [
            Table(f"Checks: {counts}", ["check", "verdict", "finding"], checks, self.notes),
            Table("Results", ["quantity", "result"], list(self.headlines.items())),
            Table("Left out", ["study", "reason"], list(self.left_out.items())),
        ]
        return [table for table in tables if table.rows]


@dataclass(frozen=True, repr=False)
class Report(Result):
    """Terminals and notebooks show the `summary`. `html` is the page, and `tables()` all of it."""

    title: str
    summary: Summary
    sections: dict[str, Section]

    @property
    def failures(self) -> tuple[str, ...]:
        """Those of the summary."""
        return self.summary.failures

    def tables(self) -> list[Table]:
        """Return the summary, and then each section's notes and tables."""
        tables = self.summary.tables()
        for section in self.sections.values():
            tables += [Table(section.title, notes=section.notes)] * bool(section.notes)
            tables += section.tables()
        return tables

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: the summary, and each section with its whole result."""
        return {**super().to_dict(), "failures": plain(self.failures)}

    def show(self, console: "Console") -> None:
        """Print the summary to a terminal."""
        self.summary.show(console)

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()

    @cached_property
    def html(self) -> str:
        """The page."""
        from bernhf.reporting.html import render_page

        return render_page(self)

    def save(self, path: FilePath) -> None:
        """Write the page."""
        write_atomic(path, self.html.encode())
