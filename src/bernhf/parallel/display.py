"""One progress bar for a whole job, however many steps are nested in it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from threading import Event, Thread
from time import monotonic
from typing import Any

_QUIET_SECONDS = 0.5  # a job shorter than this shows no bar
_FRAME_SECONDS = 0.1
_LONGEST_LABEL = 60
#: A log gets its first line after this long, and later ones ever more rarely.
_FIRST_LINE_SECONDS, _MOST_SECONDS_BETWEEN_LINES = 5.0, 60.0


@dataclass(eq=False)
class _Step:
    """Some work under way: `done` of `total`, if that is known."""

    label: str
    total: int | None
    done: int = 0

    def advance(self, count: int) -> None:
        self.done += count

    def __str__(self) -> str:
        # The label may hold a user's name, with control characters.
        label = repr(self.label[:_LONGEST_LABEL])[1:-1]
        return label if self.total is None else f"{label} {self.done}/{self.total}"


class Job(Thread):
    """The outermost piece of work. It shows its open `steps` until it is `finished`.

    It is a thread, so that one long fit does not silence it. What its steps share, such as the
    connection to a cluster, is in `shared`, and is closed with `closing` when the job ends.
    """

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.steps: list[_Step] = []
        self.shared: dict[Any, Any] = {}
        self.closing = ExitStack()
        self.finished, self._stream, self._begun = Event(), sys.stderr, monotonic()

    def say(self, text: str) -> None:
        """Write a line to standard error, with the time that the job has taken."""
        # On a terminal the bar stands in for standard error, and keeps itself below each line.
        stream = sys.stderr if self._stream.isatty() else self._stream
        print(f"[{monotonic() - self._begun:.0f} s] {text}", file=stream, flush=True)

    def _where(self) -> str:
        return " > ".join(map(str, list(self.steps)))

    def run(self) -> None:
        """Draw a bar on a terminal, and otherwise write an occasional line."""
        if self._stream.isatty():
            self._draw_bar()
            return
        pause = _FIRST_LINE_SECONDS
        while not self.finished.wait(pause):
            self.say(self._where())
            pause = min(2 * pause, _MOST_SECONDS_BETWEEN_LINES)

    def _draw_bar(self) -> None:
        """The bar counts the outermost step that has a total. The time is the whole job's."""
        if self.finished.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        time, where = (TextColumn(f"{{task.fields[{key}]}}", markup=False) for key in "tw")
        console = Console(file=self._stream)
        with Progress(
            BarColumn(20), time, where, console=console, transient=True, redirect_stdout=False
        ) as display:
            bar = display.add_task("", total=1, t="", w="")
            while not self.finished.wait(_FRAME_SECONDS):
                shares = (step.done / step.total for step in list(self.steps) if step.total)
                seconds = f"{monotonic() - self._begun:.0f} s"
                display.update(bar, completed=next(shares, 0), t=seconds, w=self._where())


_JOB: ContextVar[Job | None] = ContextVar("job", default=None)


def current_job() -> Job:
    """Return the job of the open `progress`."""
    job = _JOB.get()
    assert job is not None
    return job


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show that some work is under way, and yield a function that counts towards its `total`.

    Standard error gets a bar if it is a terminal, and otherwise an occasional line. Short work
    shows nothing. Steps may be nested, and share the bar of the outermost.
    """
    step = _Step(label, total)
    with ExitStack() as closing:
        if (job := _JOB.get()) is None:
            job = Job()
            closing.callback(_JOB.reset, _JOB.set(job))
            job.start()
            closing.enter_context(job.closing)
            closing.callback(job.join)
            closing.callback(job.finished.set)
        job.steps.append(step)
        closing.callback(job.steps.remove, step)
        yield step.advance


@contextmanager
def unseen() -> Iterator[None]:
    """Keep a worker silent: with no job of its own, it gets one that is never shown."""
    outer = _JOB.set(_JOB.get() or Job())
    try:
        yield
    finally:
        _JOB.reset(outer)
