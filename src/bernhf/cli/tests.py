"""The verbs that test a signal: `cls`, `limit`, `significance`, `grid` and `search`."""

from typing import Annotated, Any

from typer import Option

import bernhf
from bernhf import defaults
from bernhf.cli import figures, options
from bernhf.cli.analysis import analysis
from bernhf.results import Result
from bernhf.spec import Workspace


@analysis(workers=True, plot=False)
def cls(
    workspace: Workspace,
    test_poi: options.TestPoi = 1.0,
    test_stat: options.TestStat = defaults.TEST_STAT,
    toys: options.Toys = None,
    envelope: options.Envelope = False,
    **shared: Any,
) -> Result:
    """Compute the observed and expected CLs at one value of the POI."""
    return bernhf.cls(
        workspace, test_poi, test_stat=test_stat, toys=toys, envelope=envelope, **shared
    )


@analysis(workers=True)
def limit(
    workspace: Workspace,
    cl: options.LimitLevel = defaults.LIMIT_CL,
    test_stat: options.TestStat = defaults.TEST_STAT,
    toys: options.Toys = None,
    envelope: options.Envelope = False,
    **shared: Any,
) -> Result:
    """Find the observed and expected CLs upper limits on the POI."""
    return bernhf.limit(
        workspace, cl=cl, test_stat=test_stat, toys=toys, envelope=envelope, **shared
    )


@analysis(workers=True, plot=False)
def significance(
    workspace: Workspace,
    toys: options.Toys = None,
    envelope: options.Envelope = False,
    **shared: Any,
) -> Result:
    """Compute the significance of a positive POI."""
    return bernhf.significance(workspace, toys=toys, envelope=envelope, **shared)


@analysis(workers=True, resumable=True)
def grid(
    workspace: Workspace,
    patchset: options.PatchSetFile,
    name: Annotated[
        list[str] | None,
        Option("--name", metavar="NAME", help="A point; by default all. May be repeated."),
    ] = None,
    limits: Annotated[bool, Option("--limits", help="Find upper limits in place of CLs.")] = False,
    test_poi: options.TestPoi = 1.0,
    cl: options.LimitLevel = defaults.LIMIT_CL,
    test_stat: options.TestStat = defaults.TEST_STAT,
    toys: options.Toys = None,
    envelope: options.Envelope = False,
    ignore_digest: options.IgnoreDigest = False,
    **shared: Any,
) -> Result:
    """Compute CLs, or limits, at every point of a patchset.

    `-o` takes a .json or .csv file. With it, the same command resumes an interrupted run.
    """
    shared.update(test_poi=test_poi, cl=cl, test_stat=test_stat, toys=toys, limits=limits)
    return bernhf.grid(
        workspace, patchset, points=name, envelope=envelope, ignore_digest=ignore_digest, **shared
    )


@analysis(workers=True, resumable=True)
def search(
    workspace: Workspace,
    scan: options.Scan = None,
    patchset: options.SearchPatchSet = None,
    cl: options.LimitLevel = defaults.LIMIT_CL,
    toys: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Toys for the global p-value. 0 draws none anywhere."),
    ] = None,
    point_toys: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Toys at each point; by default where formulae fail."),
    ] = None,
    margin: Annotated[
        int | None,
        Option(metavar="N", help="Select the orders first, and add N; by default the stated ones."),
    ] = None,
    envelope: options.Envelope = False,
    ignore_digest: options.IgnoreDigest = False,
    scale: figures.Scale = None,  # the decorator takes these three for --plot
    theory: figures.Theory = None,
    limit_label: figures.LimitLabel = None,
    **shared: Any,
) -> Result:
    """Scan a mass: limits and local p0 at each point, and the global significance.

    `-o` takes a .json or .csv file. With it, the same command resumes an interrupted run.
    """
    shared.update(cl=cl, toys=toys, point_toys=point_toys, margin=margin, envelope=envelope)
    return bernhf.search(workspace, scan, patchset=patchset, ignore_digest=ignore_digest, **shared)
