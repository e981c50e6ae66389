"""The verbs that choose the order, fit, and describe the fit."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import bernhf
from bernhf import defaults
from bernhf.cli import measurement_options as measuring
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.errors import InputError, Problem
from bernhf.results import Result
from bernhf.spec import Workspace, save


@analysis(workers=True, value=True)
def fit(
    workspace: Workspace,
    toys: options.Toys = None,
    full_covariance: Annotated[
        bool, Option("--full-covariance", help="Put per-bin parameters in the JSON's covariance.")
    ] = False,
    **shared: Any,
) -> Result:
    """Fit the data: values, errors, correlations and goodness of fit."""
    return bernhf.fit(workspace, toys=toys, full_covariance=full_covariance, **shared)


@analysis()
def yields(
    workspace: Workspace,
    window: measuring.Window = None,
    merge: measuring.Merge = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the totals as CSV.")] = None,
    **shared: Any,
) -> Result:
    """List each sample's yield by bin and by channel, before and after the fit, with errors."""
    ends = None if window is None else measuring.parse_window(window)
    result = bernhf.yields(workspace, window=ends, merge=measuring.parse_merges(merge), **shared)
    if csv is not None:
        result.to_csv(csv)
    return result


@analysis(plot=False)
def cramer_rao(workspace: Workspace, **shared: Any) -> Result:
    """Compare the observed errors with the Cramer-Rao bound."""
    return bernhf.cramer_rao(workspace, **shared)


@analysis()
def ranking(
    workspace: Workspace,
    group: options.Groups = None,
    refits: Annotated[
        int, Option(metavar="N", help="Refit the N largest impacts, and estimate the rest.")
    ] = defaults.REFITS,
    **shared: Any,
) -> Result:
    """Rank the nuisance parameters by their impact on the POI, and split its error by group."""
    return bernhf.ranking(workspace, groups=options.parse_groups(group), refits=refits, **shared)


@analysis(workers=True, resumable=True)
def toys(
    workspace: Workspace,
    toys: Annotated[int, Option(metavar="N", help="The number of toys.")] = defaults.STUDY_TOYS,
    truth: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Generate with a parameter at a value. May be repeated."),
    ] = None,
    parameter: options.Parameters = None,
    errors: Annotated[bool, Option(help="Also compute errors, pulls and coverage.")] = True,
    cl: options.OneSigma = defaults.INTERVAL_CL,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write every toy's values.")] = None,
    **shared: Any,
) -> Result:
    """Study the estimators in toys: bias, spread, pulls and coverage."""
    stated = options.parse_fixed(truth)
    result = bernhf.toys(
        workspace,
        toys,
        truth=stated,
        parameters=parameter,
        errors=errors,
        cl=cl,
        **shared,
    )
    if csv is not None:
        result.to_csv(csv)
    return result


@analysis()
def scan(
    workspace: Workspace,
    parameter: Annotated[
        str | None, Option(metavar="NAME", help="The parameter; by default the POI.")
    ] = None,
    bounds: Annotated[
        tuple[float, float] | None,
        Option("--range", metavar="LO HI", help="By default the three-sigma interval."),
    ] = None,
    points: Annotated[
        int, Option(metavar="N", help="The number of points.")
    ] = defaults.SCAN_POINTS,
    **shared: Any,
) -> Result:
    """Scan the profile likelihood of one parameter."""
    return bernhf.scan(workspace, parameter, bounds=bounds, points=points, **shared)


@analysis(workers=True)
def interval(
    workspace: Workspace,
    parameter: options.Parameters = None,
    cl: options.OneSigma = defaults.INTERVAL_CL,
    toys: options.Toys = None,
    envelope: options.Envelope = False,
    breakdown: Annotated[
        bool, Option("--breakdown", help="Split each error into statistical and systematic parts.")
    ] = False,
    group: options.Groups = None,
    derived: measuring.Derived = None,
    per_channel: Annotated[
        bool, Option("--per-channel", help="Also the POI with its own value in each channel.")
    ] = False,
    **shared: Any,
) -> Result:
    """Find asymmetric intervals from the profile likelihood; by default, the POI's."""
    asked = {"breakdown": breakdown, "groups": options.parse_groups(group)}
    asked |= {"derived": measuring.parse_derived(derived), "per_channel": per_channel}
    shared.update({keyword: value for keyword, value in asked.items() if value})
    return bernhf.interval(workspace, parameter, cl=cl, toys=toys, envelope=envelope, **shared)


@analysis()
def contour(
    workspace: Workspace,
    first: Annotated[str, Argument(help="The parameter on the horizontal axis.")],
    second: Annotated[str, Argument(help="The parameter on the vertical axis.")],
    cl: Annotated[
        list[float] | None, Option(help="A level; by default 0.6827 and 0.9545. May be repeated.")
    ] = None,
    joint: Annotated[
        bool, Option("--joint/--marginal", help="Cover both parameters at once, or each alone.")
    ] = True,
    points: Annotated[
        int, Option(metavar="N", help="The number of points per contour.")
    ] = defaults.CONTOUR_POINTS,
    **shared: Any,
) -> Result:
    """Find contours of the profile likelihood of two parameters."""
    if cl:
        shared["cl"] = cl
    return bernhf.contour(workspace, first, second, joint=joint, points=points, **shared)


@analysis(workers=True)
def select_order(
    workspace: Workspace,
    modifier: options.Modifiers = None,
    max_order: options.PlannedMaxOrder = None,
    p_cut: options.PCut = defaults.P_CUT,
    rule: options.Rule = defaults.RULE,
    margin: options.Margin = defaults.MARGIN,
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
