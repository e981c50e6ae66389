"""The verbs that fit, and describe the fit."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bernhf
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.errors import InputError, Problem
from bernhf.infer.options import ONE_SIGMA
from bernhf.results import Result
from bernhf.spec import Workspace


@analysis(workers=True)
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
def yields(workspace: Workspace, **shared: Any) -> Result:
    """List the yields per sample and bin, before and after the fit, with their errors."""
    return bernhf.yields(workspace, **shared)


@analysis(plot=False)
def cramer_rao(workspace: Workspace, **shared: Any) -> Result:
    """Compare the observed errors with the Cramer-Rao bound."""
    return bernhf.cramer_rao(workspace, **shared)


@analysis()
def ranking(
    workspace: Workspace,
    group: Annotated[
        list[str] | None,
        Option(
            metavar="LABEL=PATTERN", help="Group modifiers, as in 'jets=JES*'. May be repeated."
        ),
    ] = None,
    refits: Annotated[
        int, Option(metavar="N", help="Refit the N largest impacts, and estimate the rest.")
    ] = 1000,
    **shared: Any,
) -> Result:
    """Rank the nuisance parameters by their impact on the POI, and split its error by group."""
    groups: dict[str, list[str]] = {}
    for word in group or ():
        label, _, pattern = word.partition("=")
        if not label or not pattern:
            raise InputError(Problem(repr(word), "is not a group", "Write it like 'jets=JES*'."))
        groups.setdefault(label, []).append(pattern)
    return bernhf.ranking(workspace, groups=groups, refits=refits, **shared)


@analysis(workers=True)
def toys(
    workspace: Workspace,
    toys: options.Toys = 1000,
    truth: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Generate with a parameter at a value. May be repeated."),
    ] = None,
    prefit: Annotated[
        bool, Option("--prefit", help="Generate at the start values, not at the fit to the data.")
    ] = False,
    parameter: options.Parameters = None,
    errors: Annotated[bool, Option(help="Also compute errors, pulls and coverage.")] = True,
    cl: options.OneSigma = ONE_SIGMA,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write every toy's values.")] = None,
    **shared: Any,
) -> Result:
    """Study the estimators in toys: bias, spread, pulls and coverage."""
    stated = options.parse_fixed(truth)
    result = bernhf.toys(
        workspace,
        toys,
        truth=stated,
        prefit=prefit,
        parameters=parameter,
        errors=errors,
        cl=cl,
        **shared,
    )
    if csv is not None:
        result.to_csv(csv)
    return result
