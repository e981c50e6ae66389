"""The verb `envelope`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bernhf
from bernhf import defaults
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.cli.review_options import alternatives, ladder, models
from bernhf.results import Result
from bernhf.spec import Workspace, save

Penalty = Annotated[float, Option(help="What each parameter adds to -2 ln L; 2 is AIC.")]
NoFamilies = Annotated[
    bool, Option("--no-families", help="Leave the function families out of the envelope.")
]


@analysis(models, alternatives, ladder, workers=True)
def envelope(
    workspace: Workspace,
    penalty: Penalty = 1,
    no_families: NoFamilies = False,
    cl: options.OneSigma = defaults.INTERVAL_CL,
    limit_cl: options.LimitLevel = defaults.LIMIT_CL,
    points: Annotated[
        int, Option(metavar="N", help="The number of points on the curve.")
    ] = defaults.ENVELOPE_POINTS,
    toys: options.Toys = None,
    save_workspace: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the candidates as a model that every verb profiles."),
    ] = None,
    **shared: Any,
) -> Result:
    """Profile the POI over orders, function families and alternative shapes."""
    shared.update(cl=cl, limit_cl=limit_cl, toys=toys, families=not no_families)
    result = bernhf.envelope(workspace, penalty=penalty, points=points, **shared)
    if save_workspace is not None:
        save(result.workspace, save_workspace)
    return result
