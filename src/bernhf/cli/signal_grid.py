"""The verb `grid`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bernhf
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.cli.patchsets import IgnoreDigest, PatchSetFile
from bernhf.results import Result
from bernhf.spec import Workspace

Level = Annotated[float, Option("--cl", help="The confidence level of the limits.")]  # 0.95


def _writes_its_own_file(command: Callable[..., None]) -> Callable[..., None]:
    """Hand `-o FILE` to the verb as `output`, since it keeps finished points beside that file."""

    @wraps(command)
    def wrapper(output_file: Path | None, **given: Any) -> None:
        if str(output_file) == "-":
            command(output_file=output_file, **given)
        else:
            command(output_file=None, output=output_file, **given)

    return wrapper


@_writes_its_own_file
@analysis(workers=True)
def grid(
    workspace: Workspace,
    patchset: PatchSetFile,
    name: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="A point; by default all. May be repeated."),
    ] = None,
    limits: Annotated[bool, Option("--limits", help="Find upper limits in place of CLs.")] = False,
    test_poi: options.TestPoi = 1.0,
    cl: Level = 0.95,
    test_stat: options.TestStat = "qtilde",
    toys: options.Toys = None,
    ignore_digest: IgnoreDigest = False,
    **shared: Any,
) -> Result:
    """Compute CLs, or limits, at every point of a patchset.

    `-o` takes a .json or .csv file. With it, the same command resumes an interrupted run.
    """
    test = {"test_poi": test_poi, "cl": cl, "test_stat": test_stat, "toys": toys}
    chosen = {"points": name or None, "limits": limits, "ignore_digest": ignore_digest}
    return bernhf.grid(workspace, patchset, **chosen, **test, **shared)
