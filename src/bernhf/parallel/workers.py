"""Where tasks run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from bernhf.errors import InputError, Problem, ResultError
from bernhf.parallel.cluster import Scheduler, check_scheduler, on_cluster
from bernhf.parallel.tasks import packed, run_packed, run_task

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

#: Each process takes 100 MB before it has a model, so a slip of the finger could stop a machine.
MAX_JOBS = 1024


@dataclass(frozen=True)
class Workers:
    """`jobs` processes (-1 for every core), or a Dask `scheduler`: its address, or a `Client`."""

    jobs: int = 1
    scheduler: Scheduler | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.jobs <= MAX_JOBS and self.jobs != -1:
            raise InputError(
                Problem("jobs", f"is {self.jobs}", f"Give 1 to {MAX_JOBS}, or -1 for all cores.")
            )
        check_scheduler(self.scheduler)

    @property
    def local(self) -> bool:
        """Whether everything runs in this process."""
        return self.jobs == 1 and self.scheduler is None

    def run(
        self, function: Callable[[Task], Outcome], tasks: Sequence[Task]
    ) -> Iterator[tuple[int, Outcome]]:
        """Yield (index of the task, its outcome) as tasks finish, in any order."""
        if not tasks or (self.scheduler is None and (self.jobs == 1 or len(tasks) == 1)):
            return map(partial(run_task, function), enumerate(tasks))
        travelling = map(packed, enumerate(tasks))
        if self.scheduler is not None:
            return on_cluster(packed(function), travelling, self.scheduler)
        return _in_processes(packed(function), travelling, self.jobs)


def _in_processes(function: bytes, tasks: Iterator[bytes], jobs: int) -> Iterator[Any]:
    from concurrent.futures.process import BrokenProcessPool

    from joblib import Parallel, delayed

    pool = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    try:
        yield from pool(delayed(run_packed)(function, task) for task in tasks)
    except BrokenProcessPool as error:
        raise ResultError(
            "a worker process was killed, perhaps for want of memory. Try fewer --jobs"
        ) from error
