"""The command line. A verb parses, calls one library function, and renders.

To add one, write its function with the types in `options`, and list it in `verbs`.
"""

import os

from bernhf.cli.application import app

__all__ = ["app", "main"]


def main() -> None:
    """Run the command line.

    The matrices are small and `--jobs` spreads the work, so threads in BLAS only get in the way.
    This must be said before NumPy loads.
    """
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    app(prog_name="bernhf")
