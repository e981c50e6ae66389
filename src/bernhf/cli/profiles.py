"""The verbs `scan`, `interval` and `contour`."""

from typing import Annotated, Any

from typer import Argument, Option

import bernhf
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.infer.options import ONE_SIGMA
from bernhf.results import Result
from bernhf.spec import Workspace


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
    points: Annotated[int, Option(metavar="N", help="The number of points.")] = 41,
    **shared: Any,
) -> Result:
    """Scan the profile likelihood of one parameter."""
    return bernhf.scan(workspace, parameter, bounds=bounds, points=points, **shared)


@analysis(workers=True, plot=False)
def interval(
    workspace: Workspace,
    parameter: options.Parameters = None,
    cl: options.OneSigma = ONE_SIGMA,
    toys: options.Toys = None,
    envelope: Annotated[
        bool, Option("--envelope", help="Put the choice of order inside the interval.")
    ] = False,
    **shared: Any,
) -> Result:
    """Find asymmetric intervals from the profile likelihood; by default, the POI's."""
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
    points: Annotated[int, Option(metavar="N", help="The number of points per contour.")] = 48,
    **shared: Any,
) -> Result:
    """Find contours of the profile likelihood of two parameters."""
    levels = {"cl": cl} if cl else {}
    return bernhf.contour(workspace, first, second, joint=joint, points=points, **levels, **shared)
