"""Running tasks here, on several cores, or on a Dask cluster, and showing their progress."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from threading import Event, Thread
from time import monotonic
from types import ModuleType
from typing import Any, TypeVar

from bernhf.errors import InputError, Problem, ResultError, import_extra

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

#: Each process takes 100 MB before it has a model, so a slip of the finger could stop a machine.
MAX_JOBS = 1024

#: How long a scheduler, and then its first worker, is waited for.
_CLUSTER_SECONDS = 10

_QUIET_SECONDS = 0.5  # a run shorter than this shows no bar
_FRAME_SECONDS = 0.1
_LONGEST_LABEL = 60
#: A log gets its first line after this long, and later ones ever more rarely.
_FIRST_LINE_SECONDS, _MOST_SECONDS_BETWEEN_LINES = 5.0, 60.0


@dataclass(frozen=True)
class Workers:
    """Where tasks run: in `jobs` processes (-1 for every core), or on a Dask `scheduler`."""

    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.jobs <= MAX_JOBS and self.jobs != -1:
            raise InputError(
                Problem("jobs", f"is {self.jobs}", f"Give 1 to {MAX_JOBS}, or -1 for all cores.")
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
        if not tasks:
            return iter(())
        if self.scheduler is not None:
            return _on_cluster(call, tasks, self.scheduler)
        if self.jobs == 1 or len(tasks) == 1:
            return map(call, enumerate(tasks))
        return _in_processes(call, tasks, self.jobs)


def _in_processes(call: Callable[..., Any], tasks: Sequence[Any], jobs: int) -> Iterator[Any]:
    from concurrent.futures.process import BrokenProcessPool

    from joblib import Parallel, delayed

    pool = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    try:
        yield from pool(delayed(call)(task) for task in enumerate(tasks))
    except BrokenProcessPool as error:
        raise ResultError(
            "a worker process was killed, perhaps for want of memory. Try fewer --jobs"
        ) from error


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _call(function: Callable[[Task], Outcome], task: tuple[int, Task]) -> tuple[int, Outcome]:
    silent = _DISPLAY.set(_DISPLAY.get(_Display()))  # a worker gets one that is never started
    try:
        with _thread_pools().limit(limits=1):
            return task[0], function(task[1])
    finally:
        _DISPLAY.reset(silent)


def _on_cluster(call: Callable[..., Any], tasks: Sequence[Any], address: str) -> Iterator[Any]:
    """Keep a few tasks per worker in flight. The scheduler runs those of a lost worker again."""
    distributed = import_extra("distributed", "dask")
    with _connection(distributed, address) as client:
        waiting = (client.submit(call, task, pure=False) for task in enumerate(tasks))
        ahead = 4 * max(4, sum(client.nthreads().values()))
        running = distributed.as_completed(list(islice(waiting, ahead)), loop=client.loop)
        # An adaptive cluster starts workers only once it has tasks.
        try:
            client.wait_for_workers(1, timeout=_CLUSTER_SECONDS)
        except TimeoutError:
            raise ResultError(f"scheduler {address} has no workers. Start some first") from None
        for future in running:
            yield future.result()
            running.update(list(islice(waiting, 1)))


@contextmanager
def _connection(distributed: ModuleType, address: str) -> Iterator[Any]:
    """Yield a Dask client, and turn what goes wrong with the cluster into one message.

    Dask's own log would repeat that message, with tracebacks.
    """
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL):
        try:
            client = distributed.Client(address, timeout=_CLUSTER_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            cause = f"cannot be reached ({error})"
            problem = Problem(f"scheduler {address}", cause, "Check the address.")
            raise InputError(problem) from error
        with client:
            try:
                yield client
            except distributed.KilledWorker as error:
                raise ResultError(
                    "a task killed each worker that ran it, perhaps for want of memory"
                ) from error
            except Exception as error:
                # What a client raises as it loses its scheduler depends on what it was doing.
                cut_off = isinstance(error, OSError | distributed.CancelledError)
                if not cut_off and client.status == "running":
                    raise
                raise ResultError(
                    f"the connection to scheduler {address} was lost. Restart it, and run again"
                ) from error


@dataclass(eq=False)
class _Step:
    """Some work under way: `done` of `total`, if that is known."""

    label: str
    total: int | None
    done: int = 0

    def advance(self, count: int) -> None:
        self.done += count

    def __str__(self) -> str:
        label = repr(self.label[:_LONGEST_LABEL])[
            1:-1
        ]  # it may hold a user's name, with control characters
        return label if self.total is None else f"{label} {self.done}/{self.total}"


class _Display(Thread):
    """Shows the open `steps`, the outermost first, until it is `finished`.

    It is a thread, so that one long fit does not silence it.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.steps: list[_Step] = []
        self.finished, self._stream = Event(), sys.stderr

    def run(self) -> None:
        if self._stream.isatty():
            self._draw_bars()
        else:
            self._write_lines()

    def _write_lines(self) -> None:
        started, pause = monotonic(), _FIRST_LINE_SECONDS
        while not self.finished.wait(pause):
            where = " > ".join(map(str, self.steps))
            print(f"[{monotonic() - started:.0f} s] {where}", file=self._stream, flush=True)
            pause = min(2 * pause, _MOST_SECONDS_BETWEEN_LINES)

    def _draw_bars(self) -> None:
        if self.finished.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        console = Console(file=self._stream)
        shown: dict[_Step, Any] = {}
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
            while not self.finished.wait(_FRAME_SECONDS):
                steps = list(self.steps)
                for step in [step for step in shown if step not in steps]:
                    bars.remove_task(shown.pop(step))
                for step in steps:
                    if step not in shown:
                        shown[step] = bars.add_task("", total=step.total)
                    bars.update(shown[step], description=str(step), completed=step.done)


_DISPLAY: ContextVar[_Display] = ContextVar("display")


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show that some work is under way, and yield a function that counts towards its `total`.

    Standard error gets a bar if it is a terminal, and otherwise an occasional line. Short work
    shows nothing. Steps may be nested.
    """
    step = _Step(label, total)
    with ExitStack() as closing:
        if (display := _DISPLAY.get(None)) is None:
            display = _Display()
            closing.callback(_DISPLAY.reset, _DISPLAY.set(display))
            display.start()
            closing.callback(display.join)
            closing.callback(display.finished.set)
        display.steps.append(step)
        closing.callback(display.steps.remove, step)
        yield step.advance
