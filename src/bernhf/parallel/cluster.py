"""Tasks on a Dask cluster whose workers come and go, as those of a batch queue do.

The scheduler holds the tasks until there is a worker, gives them to any that join, and runs those
of a lost worker again. This side keeps it supplied, says when it is waiting, and turns whatever
goes wrong into one message.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from queue import Empty, SimpleQueue
from time import monotonic
from types import ModuleType
from typing import Any, Protocol
from uuid import uuid4

from bernhf import __version__
from bernhf.errors import InputError, Problem, ResultError, import_extra
from bernhf.parallel.display import current_job, progress

#: How long a scheduler may take to accept a connection, and later to answer a question.
_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 120
#: A result that takes longer to arrive may have been lost with its worker, so the workers are
#: counted before it is asked for again.
_FETCH_SECONDS = 15
#: The workers are counted this often.
_POLL_SECONDS = 1.0
#: The key in Dask's configuration for how long a cluster may have no worker, and its default. A
#: batch queue can take hours, but a job that will never get one should not wait for ever.
_PATIENCE = "bernhf.worker-timeout", "6h"
#: So many tasks are with the scheduler, and more for each thread. An adaptive cluster grows with
#: the tasks that it can see.
_TASKS_AHEAD, _TASKS_PER_THREAD = 256, 4


class Client(Protocol):
    """A `distributed.Client`, which brings its own security and its own cluster."""

    def submit(self, *arguments: Any, **keywords: Any) -> Any:
        """Hand a task to the scheduler."""


#: A Dask scheduler: its address, or a client that is connected to it.
Scheduler = str | Client


def check_scheduler(scheduler: object) -> None:
    """Refuse what is neither an address nor a client that can be waited for."""
    if scheduler is None or isinstance(scheduler, str):
        return
    distributed = sys.modules.get("distributed")  # whoever has a client has imported it
    if not (distributed and isinstance(scheduler, distributed.Client)) or scheduler.asynchronous:
        remedy = "Give an address, or a distributed.Client that is not asynchronous."
        raise InputError(Problem("scheduler", f"is a {type(scheduler).__name__}", remedy))


def on_cluster(function: bytes, tasks: Iterator[bytes], scheduler: Scheduler) -> Iterator[Any]:
    """Yield the outcomes of packed tasks as they finish. A job connects once for all its runs."""
    distributed = import_extra("distributed", "dask")
    with progress("on the cluster"):
        job = current_job()
        if scheduler not in job.shared:
            job.shared[scheduler] = job.closing.enter_context(_connected(distributed, scheduler))
        cluster: _Cluster = job.shared[scheduler]
        with cluster.one_message():
            yield from cluster.run(function, tasks)


@contextmanager
def _connected(distributed: ModuleType, scheduler: Any) -> Iterator["_Cluster"]:
    """Connect to an address, or borrow a client. Dask's own log would repeat our messages."""
    if not isinstance(scheduler, str):
        if scheduler.status != "running":
            raise InputError(Problem("scheduler", f"the client is {scheduler.status}"))
        yield _Cluster(distributed, scheduler, scheduler.scheduler.address)
        return
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL):
        try:
            client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            cause, remedy = f"cannot be reached ({error})", "Check the address."
            raise InputError(Problem(f"scheduler {scheduler}", cause, remedy)) from error
        with client:
            yield _Cluster(distributed, client, scheduler)


def _portable_functions() -> tuple[Callable[[], str | None], Callable[[str, bytes, bytes], Any]]:
    """Return one function that gives a machine's version of bernhf, and one that runs a task.

    Being nested, they travel as their code. So a worker with no bernhf can still say so, where a
    reference to one of our modules would fail before it ran, and leave the task waiting.
    """

    def installed_version() -> str | None:
        try:
            import bernhf
        except ImportError:
            return None
        return getattr(bernhf, "__version__", None)

    def bernhf_task(wanted: str, function: bytes, task: bytes) -> tuple[str | None, str, Any]:
        from distributed import get_worker

        version, address = installed_version(), get_worker().address
        if version != wanted:
            return version, address, None
        from bernhf.parallel.tasks import run_packed

        return version, address, run_packed(function, task)

    return installed_version, bernhf_task


def _require_our_version(machine: str, version: str | None) -> None:
    if version != __version__:
        has = f"has bernhf {version}" if version else "has no bernhf"
        remedy = f"Install bernhf {__version__}, as here, on the scheduler and on every worker."
        raise InputError(Problem(machine, has, remedy))


class _Cluster:
    """A connection, and what is known of the workers behind it."""

    def __init__(self, distributed: ModuleType, client: Any, address: str) -> None:
        self._distributed, self._client, self._address = distributed, client, address
        self._threads, self._counted_at = 0, -_POLL_SECONDS
        self._empty_since: float | None = None
        self._said_waiting = False
        installed_version, self._task = _portable_functions()
        with self.one_message():
            version = client.run_on_scheduler(installed_version, callback_timeout=_ANSWER_SECONDS)
        _require_our_version(f"scheduler {address}", version)

    @contextmanager
    def one_message(self) -> Iterator[None]:
        """Turn what goes wrong with the cluster into one message."""
        try:
            yield
        except self._distributed.KilledWorker as error:
            raise ResultError(
                "a task killed each worker that ran it, perhaps for want of memory"
            ) from error
        except Exception as error:
            # What a client raises as it loses its scheduler depends on what it was doing.
            cut_off = isinstance(error, OSError | self._distributed.CancelledError)
            if not cut_off and self._client.status == "running":
                raise
            raise ResultError(
                f"the connection to scheduler {self._address} was lost. Restart it, and run again"
            ) from error

    def run(self, function: bytes, tasks: Iterator[bytes]) -> Iterator[Any]:
        """Yield the outcomes as they finish. Dropping the futures cancels whatever is left."""
        # Tasks with one name wait in the scheduler's queue, from which a new worker is served.
        name, numbered = f"bernhf-{uuid4().hex}", enumerate(tasks)
        finished: SimpleQueue[Any] = SimpleQueue()
        running: set[Any] = set()
        try:
            while True:
                room = _TASKS_AHEAD + _TASKS_PER_THREAD * self._threads - len(running)
                for k, task in islice(numbered, max(room, 0)):
                    future = self._client.submit(
                        self._task, __version__, function, task, key=(name, k)
                    )
                    running.add(future)
                    future.add_done_callback(finished.put)
                if not running:
                    return
                self._count_workers()
                try:
                    future = finished.get(timeout=_POLL_SECONDS)
                    version, worker, outcome = future.result(timeout=_FETCH_SECONDS)
                except Empty:
                    continue
                except TimeoutError:
                    future.add_done_callback(finished.put)
                    continue
                running.remove(future)
                future.release()
                _require_our_version(f"worker {worker}", version)
                yield outcome
        finally:
            for future in running:
                future.release()

    def _count_workers(self) -> None:
        """Note how many threads there are. With none, say that we are waiting, or give up."""
        if (now := monotonic()) < self._counted_at + _POLL_SECONDS:
            return
        if self._client.status != "running":
            raise ConnectionError
        threads = self._client.nthreads(callback_timeout=_ANSWER_SECONDS)
        self._threads, self._counted_at = sum(threads.values()), now
        if self._threads:
            if self._said_waiting:
                current_job().say("a worker has joined")
            self._empty_since, self._said_waiting = None, False
            return
        dask = import_extra("dask", "dask")
        patience = dask.config.get(*_PATIENCE)
        if self._empty_since is None:
            self._empty_since, self._said_waiting = now, True
            current_job().say(f"waiting for workers at {self._address}, for up to {patience}")
        elif now - self._empty_since > dask.utils.parse_timedelta(patience):
            raise ResultError(
                f"scheduler {self._address} has no workers, and none joined in {patience}. "
                "Start some, and run again"
            )
