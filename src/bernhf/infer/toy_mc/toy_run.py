"""A run of toys: datasets drawn in batches, worked on anywhere, and doubled until they suffice.

The size of a batch depends on the model alone, and each batch has its own random stream. So a seed
gives the same toys however the batches are shared out, and whether or not the run was interrupted.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.toy_mc import settings
from bernhf.infer.toy_mc.checkpoint import kept_tasks
from bernhf.infer.toy_mc.tail import Tail, too_many_failed
from bernhf.model import Data, Model
from bernhf.model.data import stacked
from bernhf.model.model import translated
from bernhf.parallel import progress

#: Named arrays that have one row per toy.
Columns = dict[str, Any]
#: What is done to each batch of toys. It must be picklable.
Work = Callable[[Data], Columns]

#: Multiples of this number, modulo 1, fill the unit interval evenly however many are taken.
_GOLDEN_SECTION = (5**0.5 - 1) / 2


class ToySource(NamedTuple):
    """The parameters at which a share of the toys is drawn, by default in the fitter's model."""

    point: Floats
    share: float = 1.0
    model: Model | None = None


class ToyRun:
    """Toys of a fitter's model, and in `drawn` what `work` has made of them.

    `sources` is one point, or a mixture of several. Then `drawn["source"]` says where each toy is
    from. Runs with the same seed and different `stream`s are independent.

    For a `tail`, the work gives a "statistic", which is NaN where a fit failed. Toys that were not
    drawn under the tested hypothesis also need a "log_weight": ln of their likelihood under it,
    over their likelihood under the mixture.
    """

    def __init__(
        self,
        fitter: Fitter,
        sources: Floats | Sequence[ToySource],
        work: Work,
        *,
        stream: Sequence[int] = (),
        label: str = "toys",
    ) -> None:
        self.fitter, self.work, self._stream, self._label = fitter, work, tuple(stream), label
        self.sources = [ToySource(sources)] if isinstance(sources, np.ndarray) else list(sources)
        self._is_mixture = not isinstance(sources, np.ndarray)
        self.drawn: Columns = {}
        self.size = 0

    def grow(self, total: int) -> Columns:
        """Draw toys until there are at least `total`, and return `drawn`."""
        if total <= self.size:
            return self.drawn
        stream = (*self._stream, self.size) if self.size else self._stream
        step = batch_size(self.fitter)
        batches = _Batches(
            self.fitter, self.sources, self._is_mixture, self.work, stream, self.size, total, step
        )
        tasks = _shared_out(-(-(total - self.size) // step))
        identity = [source.point for source in self.sources], stream, total, step
        workers = self.fitter.settings.workers
        grown: Columns = {}
        with progress(self._label, total) as advance:
            advance(self.size)
            for index, columns in kept_tasks(workers, batches, tasks, identity):
                first = self.size + tasks[index].start * step
                for name, rows in columns.items():
                    if name not in grown:
                        grown[name] = np.empty((total, *rows.shape[1:]), rows.dtype)
                        grown[name][: self.size] = self.drawn.get(name, rows[:0])
                    grown[name][first : first + len(rows)] = rows
                advance(min(len(tasks[index]) * step, total - first))
        self.drawn, self.size = grown, total
        return grown

    def rounds(self, *, first: int, most: int) -> Iterator[Columns]:
        """Yield `drawn` with `first` toys, and then with twice as many each time, up to `most`."""
        yield self.grow(min(first, most))
        while self.size < most:
            yield self.grow(min(2 * self.size, most))

    def grow_until(self, done: Callable[[], bool], *, first: int, most: int) -> None:
        """Go through the `rounds` until the toys are enough."""
        for _ in self.rounds(first=first, most=most):
            if done():
                return

    def tail(self, observed: float) -> Tail:
        """Return the chance of a statistic as high as the observed one, from the toys so far."""
        statistics = self.drawn["statistic"]
        if "log_weight" not in self.drawn:
            return Tail.counted(statistics, observed)
        fitted = max(int((~np.isnan(statistics)).sum()), 1)
        log_weights = self.drawn["log_weight"] - np.log(fitted)
        return Tail.weighted(statistics, observed, log_weights, self.drawn["source"])

    def decisive_tail(self, observed: float, cut: float, least: int | None, most: int) -> Tail:
        """Double the toys until the p-value is clearly on one side of a cut, or there are `most`.

        However low `most` is, there are enough to give a p-value below the cut.
        """
        most = max(most, least or 0, min(int(1 / cut) + 1, defaults.MAX_TOYS))
        first = least or settings.FIRST_DECISIVE_TOYS
        self.grow_until(lambda: self.tail(observed).clear_of(cut), first=first, most=most)
        tail = self.tail(observed)
        if not tail.clear_of(cut):
            require_few_failed(tail.failed, self.size)
        return tail


def require_few_failed(failed: int, total: int) -> None:
    """Refuse to give a result from a run in which too many of the toys could not be fitted."""
    if failure := too_many_failed(failed, total):
        raise ResultError(*failure)


def batch_size(fitter: Fitter) -> int:
    """Return how many toys are drawn, and handed to the work, at once."""
    model, data = fitter.model, fitter.data
    numbers = data.counts.size + sum(events.x.size for events in data.events)
    numbers += len(model.parameters) + model.hessian_size
    wanted = min(settings.PIECES_PER_BATCH * model.batch_size(data), settings.MOST_TOYS_PER_BATCH)
    return max(min(wanted, settings.MOST_NUMBERS_PER_BATCH // numbers), 1)


def _shared_out(batches: int) -> list[range]:
    """Return the batches of each task."""
    per_task = min(settings.BATCHES_PER_TASK, batches // settings.FEWEST_TASKS)
    per_task = max(per_task, -(-batches // settings.MOST_TASKS))
    return [range(k, min(k + per_task, batches)) for k in range(0, batches, per_task)]


@dataclass(frozen=True)
class _Batches:
    """Draws, and works on, the toys from number `first` up to `total`, `step` in each batch."""

    fitter: Fitter
    sources: Sequence[ToySource]
    is_mixture: bool
    work: Work
    stream: tuple[int, ...]
    first: int
    total: int
    step: int

    def __call__(self, batches: range) -> Columns:
        parts = [self._batch(k) for k in batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _batch(self, k: int) -> Columns:
        seed = np.random.SeedSequence(self.fitter.settings.seed, spawn_key=(*self.stream, k))
        rng, first = np.random.default_rng(seed), self.first + k * self.step
        size = min(self.step, self.total - first)
        if not self.is_mixture:
            return self.work(self._sample(self.sources[0], size, rng))
        source = self._assigned(np.arange(first, first + size))
        used, sizes = np.unique(source, return_counts=True)
        parts = [self._sample(self.sources[i], n, rng) for i, n in zip(used, sizes, strict=True)]
        return {**self.work(stacked(parts)), "source": source}

    def _assigned(self, numbers: Ints) -> Ints:
        """Return the sources of some toys, sorted. A run of any length has the right shares."""
        edges = np.cumsum([source.share for source in self.sources])
        offset = np.random.default_rng(self.fitter.settings.seed).random()
        places = (offset + numbers * _GOLDEN_SECTION) % 1 * edges[-1]
        return np.sort(np.searchsorted(edges[:-1], places, side="right"))

    def _sample(self, source: ToySource, size: int, rng: np.random.Generator) -> Data:
        model = source.model or self.fitter.model
        toys = model.sample(source.point, int(size), rng, self.fitter.data)
        return translated(toys, model, self.fitter.model)
