"""A cell's toys, drawn in rounds, so that most are spent where a verdict is still open."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from bernhf.infer.toy_mc.toy_engine import Work, run_toys
from bernhf.studies.reviewing.truth_models import InjectedTruth


def toy_rounds(
    injection: InjectedTruth, work: Work, first: int, most: int, stream: Sequence[int], label: str
) -> Iterator[dict[str, Any]]:
    """Yield what `work` has made of all toys so far: `first`, and then twice as many each time."""
    have, total = 0, min(first, most)
    drawn: dict[str, Any] = {}
    while have < most:
        own = [*stream, have] if have else stream
        new = run_toys(injection.generator, injection.point, total - have, work, own, label)
        drawn = {key: np.concatenate([drawn[key], new[key]]) for key in new} if have else new
        yield drawn
        have, total = total, min(2 * total, most)


def errors_to_fail(standard_errors: float, cells: int) -> float:
    """Return the standard errors that one of many cells reaches as rarely as one does its own.

    One cell can fail a study, so a failure must allow for their number. A pass takes them all.
    """
    return float(-ndtri(ndtr(-standard_errors) / cells))
