"""The verbs `cls`, `limit` and `significance`."""

from typing import Annotated, Any

from typer import Option

import bernhf
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.results import Result
from bernhf.spec import Workspace


@analysis(workers=True, plot=False)
def cls(
    workspace: Workspace,
    test_poi: options.TestPoi = 1.0,
    test_stat: options.TestStat = "qtilde",
    toys: options.Toys = None,
    **shared: Any,
) -> Result:
    """Compute the observed and expected CLs at one value of the POI."""
    return bernhf.cls(workspace, test_poi, test_stat=test_stat, toys=toys, **shared)


@analysis(workers=True)
def limit(
    workspace: Workspace,
    cl: Annotated[float, Option(help="The confidence level.")] = 0.95,
    test_stat: options.TestStat = "qtilde",
    toys: options.Toys = None,
    envelope: Annotated[
        bool, Option("--envelope", help="Put the choice of order inside the limit.")
    ] = False,
    **shared: Any,
) -> Result:
    """Find the observed and expected CLs upper limits on the POI."""
    return bernhf.limit(
        workspace, cl=cl, test_stat=test_stat, toys=toys, envelope=envelope, **shared
    )


@analysis(workers=True, plot=False)
def significance(workspace: Workspace, toys: options.Toys = None, **shared: Any) -> Result:
    """Compute the significance of a positive POI."""
    return bernhf.significance(workspace, toys=toys, **shared)
