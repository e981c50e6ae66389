"""Numbers that are finite, but too large or too small to compute with."""

from collections.abc import Iterator, Sequence

import numpy as np

from bernhf.errors import Problem
from bernhf.spec.locations import flagged
from bernhf.spec.size_limits import MAX_MAGNITUDE, MIN_SCALE

_REMEDY = "Check the number, or change its unit."


def too_large(values: Sequence[float], place: str, noun: str = "bin") -> Iterator[Problem]:
    """Report values beyond the limit. None is quoted, since a count may be masked."""
    if values and (max(values) > MAX_MAGNITUDE or min(values) < -MAX_MAGNITUDE):
        large = np.abs(np.array(values, dtype=float)) > MAX_MAGNITUDE
        where = f"{place}, {flagged(large, noun)}" if len(values) > 1 else place
        yield Problem(where, f"the magnitude is over the limit of {MAX_MAGNITUDE:g}", _REMEDY)


def too_small(values: Sequence[float], place: str) -> Iterator[Problem]:
    """Report a positive scale below the limit. Other checks report those that are not positive."""
    if 0 < (least := min(values)) < MIN_SCALE:
        yield Problem(place, f"{least:g} is under the limit of {MIN_SCALE:g}", _REMEDY)
