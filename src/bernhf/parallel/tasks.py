"""One task, as it runs in any process, and the form in which it travels to another."""

import pickle
import threading
import zlib
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from bernhf.parallel.display import unseen

_INSIDE: ContextVar[bool] = ContextVar("inside a task", default=False)
#: The function that each thread of a worker last unpacked. Threads do not share their models.
_LAST = threading.local()


def inside_a_task() -> bool:
    """Say whether this code is part of a task, which might as well be running elsewhere."""
    return _INSIDE.get()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def run_task(function: Callable[[Any], Any], numbered: tuple[int, Any]) -> tuple[int, Any]:
    """Return a task's number and outcome. One BLAS thread makes its rounding the same anywhere."""
    outer = _INSIDE.set(True)
    try:
        with unseen(), _thread_pools().limit(limits=1):
            return numbered[0], function(numbered[1])
    finally:
        _INSIDE.reset(outer)


def packed(thing: Any) -> bytes:
    """Return a function or a task as bytes, which can be passed on without bernhf."""
    from joblib import wrap_non_picklable_objects

    return zlib.compress(pickle.dumps(wrap_non_picklable_objects(thing, keep_wrapper=False)), 1)


def run_packed(function: bytes, numbered: bytes) -> tuple[int, Any]:
    """Run a task that has travelled. Its function, and so its models, are built once per run."""
    if getattr(_LAST, "packed", None) != function:
        _LAST.function, _LAST.packed = pickle.loads(zlib.decompress(function)), function
    return run_task(_LAST.function, pickle.loads(zlib.decompress(numbered)))
