"""Results to standard output or a file, and messages to standard error."""

import sys
from collections.abc import Callable
from typing import Any

import typer

from bernhf.errors import ResultError
from bernhf.files import FilePath
from bernhf.results import UNLIMITED_WIDTH, Result, printable, to_jsonable
from bernhf.spec import save


def tell(message: str) -> None:
    """Print a message to standard error."""
    typer.echo(printable(message), err=True)


def emit(result: Result, as_json: bool = False, output_file: FilePath | None = None) -> None:
    """Print a result as tables or as JSON, and write its JSON to `output_file` if one is given.

    If the result has failures, they go to standard error and the command ends with exit code 1.
    """
    to_stdout = as_json or str(output_file) == "-"
    try:
        if output_file is not None and str(output_file) != "-":
            save(to_jsonable(result.to_dict()), output_file)
    finally:  # a file that cannot be written must not lose the result of a long run
        if to_stdout:
            save(to_jsonable(result.to_dict()), "-")
        else:
            _show(result.show)
    for failure in result.failures:
        tell(f"failed: {failure}")
    for table in () if to_stdout else result.closing():
        typer.echo()
        _show(table.show)
    if result.failures:
        raise typer.Exit(ResultError.exit_code)


def _show(show: Callable[[Any], None]) -> None:
    """Print tables at their natural width, so that no number is cut or folded."""
    from rich.console import Console

    console = Console(width=UNLIMITED_WIDTH, highlight=False)
    with console.capture() as captured:
        show(console)
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    # A name that the terminal's encoding lacks must not cost the result of a long run.
    sys.stdout.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
    sys.stdout.flush()


def write_workspace(document: Any, output_file: FilePath | None = None) -> None:
    """Write a workspace, or other JSON, to a file; by default to standard output."""
    save(document, "-" if output_file is None else output_file)
