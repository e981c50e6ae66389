"""Running tasks here, on several cores, or on a Dask cluster, with a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from time import monotonic
from typing import Any, TypeVar

from bernhf.errors import InputError, Problem, ResultError, import_extra

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_QUIET_SECONDS = 0.5  # a run shorter than this shows no bar


@dataclass(frozen=True)
class Workers:
    """Where tasks run: in `jobs` processes (-1 for every core), or on a Dask `scheduler`."""

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs < 1 and self.jobs != -1:
            raise InputError(
                Problem("jobs", f"is {self.jobs}", "Give 1 or more, or -1 for all cores.")
            )

    @property
    def local(self) -> bool:
        """Whether everything runs in this process."""
        return self.jobs == 1 and self.scheduler is None

    def run(
        self, function: Callable[[Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Outcome]]:
        """Yield (index of the task, its outcome) as tasks finish, in any order.

        Every task runs with one BLAS thread, so that its rounding is the same everywhere.
        """
        call = partial(_call, function)
        if self.scheduler is not None:
            return _on_cluster(call, tasks, self.scheduler)
        if self.jobs == 1 or len(tasks) == 1:
            return map(call, enumerate(tasks))
        from joblib import Parallel, delayed

        pool = Parallel(self.jobs, return_as="generator_unordered", batch_size=1)
        return pool(delayed(call)(task) for task in enumerate(tasks))


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _call(function: Callable[[Task], Outcome], task: tuple[int, Task]) -> tuple[int, Outcome]:
    with _thread_pools().limit(limits=1):
        return task[0], function(task[1])


def _on_cluster(call: Callable[..., Any], tasks: Sequence[Any], address: str) -> Iterator[Any]:
    """Keep a few tasks per worker in flight. The scheduler runs those of a lost worker again."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = f"cannot be reached ({error})"
        raise InputError(Problem(f"scheduler {address}", cause, "Check the address.")) from error
    with client:
        waiting = (client.submit(call, task, pure=False) for task in enumerate(tasks))
        ahead = 4 * max(4, sum(client.nthreads().values()))
        running = distributed.as_completed(list(islice(waiting, ahead)), loop=client.loop)
        for future in running:
            try:
                yield future.result()
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise ResultError(f"the cluster could not finish a task: {error}") from error
            running.update(list(islice(waiting, 1)))


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on standard error, if that is a terminal."""
    started, done, bar = monotonic(), 0, None

    def advance(steps: int) -> None:
        nonlocal done, bar
        done += steps
        if bar is None and monotonic() - started > _QUIET_SECONDS and sys.stderr.isatty():
            bar = _bar(label, total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()


def _bar(label: str, total: int) -> Any:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(escape(label), total=total)
    bar.start()
    return bar
