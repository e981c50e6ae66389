"""The verb `select-order`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bernhf
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.errors import InputError, Problem
from bernhf.results import Result
from bernhf.spec import Workspace, save


@analysis(workers=True)
def select_order(
    workspace: Workspace,
    modifier: options.Modifiers = None,
    max_order: options.MaxOrder = 6,
    p_cut: options.PCut = 0.1,
    rule: options.Rule = "guarded",
    margin: options.Margin = 3,
    toys: Annotated[
        int | None,
        Option(metavar="N", help="Toys for every step, or 0 for none; by default, where needed."),
    ] = None,
    save_workspace: Annotated[
        Path | None, Option(metavar="FILE", help="Write the workspace at the order to use.")
    ] = None,
    **shared: Any,
) -> Result:
    """Choose the order of the polynomials by likelihood-ratio tests."""
    if str(save_workspace) == "-":
        raise InputError(
            Problem("--save-workspace", "needs a file: the table goes to standard output")
        )
    result = bernhf.select_order(
        workspace,
        modifier=modifier,
        max_order=max_order,
        p_cut=p_cut,
        rule=rule,
        margin=margin,
        toys=toys,
        **shared,
    )
    if save_workspace is not None and not result.failures:
        save(result.workspace, save_workspace)
    return result
