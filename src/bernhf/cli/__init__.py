"""The command line. A verb parses, calls one library function, and renders.

To add one, write its function with the types in `options`, and list it in `verbs`.
"""

import atexit
import gc
import os
import signal
import sys
from typing import NoReturn

from bernhf.cli.application import app

__all__ = ["app", "main"]


def _terminated(number: int, _frame: object) -> NoReturn:
    """End as an exception does, so that workers are stopped and finished points are kept."""
    print("error: terminated", file=sys.stderr)
    sys.exit(128 + number)


def main() -> None:
    """Run the command line.

    The matrices are small and `--jobs` spreads the work, so threads in BLAS only get in the way.
    This must be said before NumPy loads.
    """
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    signal.signal(signal.SIGTERM, _terminated)
    # Searches for garbage, among the imports and at the exit, are a sixth of a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    app(prog_name="bernhf")


# CPython keeps frames in chunks of 16 kB, and maps a new chunk for every call that crosses the end
# of one. A loop at that depth, as in SciPy's import, can cost a third of a short command. One large
# frame gets a chunk with room for all the calls that it makes.
main.__code__ = main.__code__.replace(co_stacksize=2**15)
