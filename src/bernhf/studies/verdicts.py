"""The four verdicts, and how several become one."""

from collections.abc import Iterable

PASS, FAIL, UNDECIDED, NOT_TESTED = "pass", "fail", "undecided", "not tested"
#: From the mildest to the gravest.
GRAVITY = (NOT_TESTED, PASS, UNDECIDED, FAIL)


def gravest(verdicts: Iterable[str]) -> str:
    """Return the verdict on a whole, which is "not tested" only if no part was."""
    return max(verdicts, key=GRAVITY.index, default=NOT_TESTED)


def rounded(value: float | None, digits: int = 3) -> float | None:
    """Keep a few significant digits, for a table."""
    return None if value is None else float(f"{value:.{digits}g}")
