"""The verbs `spurious`, `bias`, `coverage`, `absorption` and `review`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import bernhf
from bernhf import defaults
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.cli.envelope import NoFamilies, Penalty
from bernhf.cli.output import tell
from bernhf.cli.review_options import (
    alternatives,
    early_stop,
    injections,
    ladder,
    models,
    reviewed,
    signals,
    truths,
)
from bernhf.cli.source import Source
from bernhf.results import Result
from bernhf.spec import Workspace, save

CellToys = Annotated[int, Option("--toys", metavar="N", help="The most toys per cell.")]


@analysis(reviewed, models, truths, signals, ladder, workers=True)
def spurious(
    workspace: Workspace,
    max_to_error: Annotated[float, Option(help="The largest |S|/error that passes.")] = 0.2,
    max_to_expected: Annotated[float, Option(help="The largest |S|/expected that passes.")] = 0.1,
    expected: Annotated[float, Option(help="The POI of the expected signal.")] = 1,
    save_workspace: Annotated[
        Path | None, Option(metavar="FILE", help="Write a passing model with its spurious signal.")
    ] = None,
    **shared: Any,
) -> Result:
    """Measure the signal that each order fits in background-only templates."""
    shared.update(max_to_error=max_to_error, max_to_expected=max_to_expected)
    result = bernhf.spurious(workspace, expected=expected, **shared)
    if save_workspace is not None and (result.adopted or not result.failures):
        save(result.workspace, save_workspace)
        size = result.model(result.adopted).size
        tell(f"Wrote {result.adopted}, with a spurious signal of {size:.3g}.")
    elif save_workspace is not None:
        tell("No model passes, so no workspace was written.")
    return result


@analysis(reviewed, models, truths, signals, injections, early_stop, ladder, workers=True)
def bias(
    workspace: Workspace,
    toys: CellToys = defaults.REVIEW_TOYS,
    max_pull: Annotated[float, Option(help="The largest bias that passes, in errors.")] = 0.14,
    envelope: Annotated[bool, Option("--envelope", help="Judge the envelope.")] = False,
    **shared: Any,
) -> Result:
    """Fit each model to toys of each truth, and measure the bias of the POI."""
    return bernhf.bias(workspace, toys=toys, max_pull=max_pull, envelope=envelope, **shared)


@analysis(reviewed, truths, injections, alternatives, early_stop, ladder, workers=True)
def coverage(
    workspace: Workspace,
    toys: CellToys = defaults.REVIEW_TOYS,
    cl: options.OneSigma = defaults.INTERVAL_CL,
    method: Annotated[str, Option(help="What to judge: selected, fixed or envelope.")] = "auto",
    penalty: Penalty = 1,
    no_families: NoFamilies = False,
    rule: options.Rule = defaults.RULE,
    p_cut: options.PCut = defaults.P_CUT,
    **shared: Any,
) -> Result:
    """Measure the coverage with the order selected in each toy, held fixed, and profiled."""
    shared.update(rule=rule, p_cut=p_cut, penalty=penalty, families=not no_families)
    return bernhf.coverage(workspace, toys=toys, cl=cl, method=method, **shared)


@analysis(reviewed, models, ladder, workers=True)
def absorption(
    workspace: Workspace, cl: options.LimitLevel = defaults.LIMIT_CL, **shared: Any
) -> Result:
    """Show the expected error and limit at each order."""
    return bernhf.absorption(workspace, cl=cl, **shared)


@analysis(reviewed, workers=True, resumable=True)
def review(
    workspace: Workspace,
    context: Context,
    plan: options.Plan = None,
    toys: Annotated[
        int | None,
        Option(
            metavar="N",
            help=f"The most toys per cell; by default the plan's, or {defaults.REVIEW_TOYS}.",
        ),
    ] = None,
    max_order: options.PlannedMaxOrder = None,
    p_cut: options.PlannedPCut = None,
    rule: options.PlannedRule = None,
    margin: options.PlannedMargin = None,
    save_workspace: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a model that passes: the reviewed one, or the remedy."),
    ] = None,
    save_plan: Annotated[
        Path | None, Option(metavar="FILE", help="Write the complete plan that was used.")
    ] = None,
    **shared: Any,
) -> Result:
    """Run every study, and give a verdict on each criterion."""
    if getattr(context.get_parameter_source("seed"), "name", "") == "DEFAULT":
        del shared["seed"]  # the plan's stands
    source = Source.of(context.params).words()
    shared.update(max_order=max_order, p_cut=p_cut, rule=rule, margin=margin)
    result = bernhf.review(workspace, plan, toys=toys, source=source, **shared)
    if save_plan is not None:
        save(result.plan, save_plan)
    if save_workspace is None:
        return result
    if result.passing is None:
        tell("No model passes, so no workspace was written.")
        return result
    save(result.workspace, save_workspace)
    result = result.saved_as(str(save_workspace))
    if shared.get("output") is not None:  # the next step has changed
        save(result.to_dict(), shared["output"])
    return result
