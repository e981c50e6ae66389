"""The four verdicts, and how several become one."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from scipy.special import ndtr, ndtri

from bernhf.infer.toy_mc.tail import too_many_failed


class Verdict(StrEnum):
    """What a check concludes. The members stand in order of severity."""

    NOT_TESTED = "not tested"
    PASS = "pass"
    UNDECIDED = "undecided"
    FAIL = "fail"


SEVERITY = {verdict: rank for rank, verdict in enumerate(Verdict)}


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict on a whole, which is "not tested" only if no part was."""
    return max(verdicts, key=SEVERITY.__getitem__, default=Verdict.NOT_TESTED)


def toy_study_failures(
    study: str, verdict: Verdict, summary: str, cells: Iterable[Any]
) -> tuple[str, ...]:
    """Return a failing verdict's summary, and the cell that has lost too many of its toys."""
    lost = max(cells, key=lambda cell: cell.failed / cell.toys)
    faults = [summary] if verdict == Verdict.FAIL else []
    return tuple(f"{study}: {f}" for f in (*faults, *too_many_failed(lost.failed, lost.toys)))


def errors_to_fail(standard_errors: float, cells: int) -> float:
    """Return the standard errors that one of many cells reaches as rarely as one does its own.

    One cell can fail a study, so a failure must allow for their number. A pass takes them all.
    """
    return float(-ndtri(ndtr(-standard_errors) / cells))


def rounded(value: float | None, digits: int = 3) -> float | None:
    """Keep a few significant digits, for a table."""
    return None if value is None else float(f"{value:.{digits}g}")
