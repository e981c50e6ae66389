"""The one toy engine: datasets drawn at a point, worked on in batches, anywhere.

Toys come in batches whose size depends on the model alone, and each batch has its own random
stream. So a seed gives the same toys however the batches are shared out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import betaincinv

from bernhf import defaults
from bernhf.arrays import Bools, Floats
from bernhf.errors import ResultError
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import TOY_LIMIT, check_count
from bernhf.model import Data
from bernhf.parallel import progress

#: Takes a batch of toys to named arrays that have one row per toy. It must be picklable.
Work = Callable[[Data], dict[str, Any]]

#: Statistics this close are equal, as they are for equal counts.
TIE = 1e-5


_FIRST_TOYS = 100
_MOST_TASKS = 256
_BATCHES_PER_TASK = 32


def run_toys(
    fitter: Fitter,
    truth: Floats,
    size: int,
    work: Work,
    stream: Sequence[int] = (),
    label: str = "toys",
) -> dict[str, Any]:
    """Draw toys from the fitter's model at `truth`, and return what `work` makes of them.

    Runs with the same seed and different `stream`s are independent.
    """
    check_count("toys", size, 1, TOY_LIMIT)
    step = _batch_size(fitter)
    batches = -(-size // step)
    per_task = max(-(-batches // _MOST_TASKS), min(_BATCHES_PER_TASK, batches // 8), 1)
    tasks = [range(k, min(k + per_task, batches)) for k in range(0, batches, per_task)]
    out: dict[str, Any] = {}
    task = partial(_run_batches, fitter, truth, work, tuple(stream), step, size)
    with progress(label, size) as advance:
        for index, arrays in fitter.settings.workers.run(task, tasks):
            first = tasks[index].start * step
            for name, array in arrays.items():
                if name not in out:
                    out[name] = np.empty((size, *array.shape[1:]), array.dtype)
                out[name][first : first + len(array)] = array
            advance(min(len(tasks[index]) * step, size - first))
    return out


def _batch_size(fitter: Fitter) -> int:
    """Return how many toys to draw at once. Categories that are fitted alone each want a batch."""
    model, events = fitter.model, sum(own.x.size for own in fitter.data.events)
    size = model.batch_size(fitter.data)
    if len(channels := model.layout.channels) > defaults.MOST_CATEGORIES_TOGETHER:
        categories = min(len(channels), len(model.workspace.polynomials))
        size *= categories if categories > defaults.MOST_CATEGORIES_TOGETHER else 1
    return max(1, min(size, 1000, 10**6 // max(events, 1)))


def _run_batches(
    fitter: Fitter,
    truth: Floats,
    work: Work,
    stream: tuple[int, ...],
    step: int,
    size: int,
    batches: range,
) -> dict[str, Any]:
    parts = []
    for k in batches:
        seed = np.random.SeedSequence(fitter.settings.seed, spawn_key=(*stream, k))
        toys = fitter.model.sample(
            truth, min(step, size - k * step), np.random.default_rng(seed), fitter.data
        )
        parts.append(work(toys))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class ToyP:
    """A p-value from toys: p = (1 + above)/(1 + n), of n toys whose fits all converged.

    `lower` and `upper` are its 68% binomial interval. It also covers both ways of counting the
    `failed` toys, which were tried again from other starts first.
    """

    p: float
    lower: float
    upper: float
    n: int
    above: int
    failed: int

    @classmethod
    def of(cls, statistics: Floats, converged: Bools, observed: float) -> "ToyP":
        """Count the toys whose statistic is at least the observed one."""
        n, above = int(converged.sum()), int((statistics[converged] >= observed - TIE).sum())
        failed = len(converged) - n
        return cls(
            (1 + above) / (1 + n), *binomial_interval(above, n, 0.6827, failed), n, above, failed
        )

    def clear_of(self, cut: float) -> bool:
        """Say whether the p-value is on one side of a cut, at 99% confidence."""
        lower, upper = binomial_interval(self.above, self.n, 0.99, self.failed)
        return not lower <= cut <= upper

    def __str__(self) -> str:
        failed = f", {self.failed} failed" if self.failed else ""
        return f"{self.p:.3g} [{self.lower:.2g}, {self.upper:.2g}] from {self.n} toys{failed}"


def binomial_interval(k: int, n: int, level: float, unknown: int = 0) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of k in n, with `unknown` more that may go either way."""
    tail, most, n = (1 - level) / 2, k + unknown, n + unknown
    lower = betaincinv(k, n - k + 1, tail) if k else 0
    return float(lower), float(betaincinv(most + 1, n - most, 1 - tail) if most < n else 1)


def too_many_failed(failed: int, total: int) -> tuple[str, ...]:
    """Return the failure of a run in which over 1% of the toys could not be fitted."""
    return (f"the fits of {failed} of {total} toys failed",) if failed > 0.01 * total else ()


class ToySample:
    """One statistic in a growing number of toys. `work` gives it as "statistic", NaN if failed."""

    def __init__(
        self, fitter: Fitter, truth: Floats, work: Work, stream: Sequence[int] = ()
    ) -> None:
        self._draw = partial(run_toys, fitter, truth, work=work)
        self._stream = stream
        self.statistics: Floats = np.empty(0)

    def p(self, observed: float, total: int) -> ToyP:
        """Return the p-value from at least `total` toys."""
        if (have := len(self.statistics)) < total:
            drawn = self._draw(total - have, stream=[have, *self._stream])
            self.statistics = np.append(self.statistics, drawn["statistic"])
        return ToyP.of(self.statistics, ~np.isnan(self.statistics), observed)

    def decisive_p(self, observed: float, cut: float, least: int | None, most: int) -> ToyP:
        """Double the toys until the p-value is clearly on one side of a cut, or there are `most`.

        However low `most` is, there are enough to give a p-value below the cut.
        """
        most = max(most, least or 0, min(int(1 / cut) + 1, defaults.MAX_TOYS))
        total = least or min(_FIRST_TOYS, most)
        while not (found := self.p(observed, total)).clear_of(cut) and total < most:
            total = min(2 * total, most)
        if not found.clear_of(cut) and (lost := too_many_failed(found.failed, total)):
            raise ResultError(*lost)
        return found
