"""The verbs `compile`, `publish` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import bernhf
from bernhf import defaults
from bernhf.cli import options, source
from bernhf.cli.output import emit, tell, write_workspace
from bernhf.spec import load, save

FreezeShapes = Annotated[
    bool,
    Option("--freeze-shapes", help="For pyhf, hold shape parameters at their best fit."),
]
BinEvents = Annotated[
    int | None,
    Option("--bin-events", metavar="N", min=1, help="For pyhf, count events in N equal bins."),
]


def compile(
    workspace: options.WorkspaceFile,
    output_file: options.OutputFile = None,
    names: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write where pyhf has each of our parameters and bins."),
    ] = None,
    freeze_shapes: FreezeShapes = False,
    bin_events: BinEvents = None,
    tune: Annotated[
        bool, Option(help="Change starts, and a polynomial's basis, where pyhf's fits need that.")
    ] = True,
    patches: options.Patches = None,
    measurement: options.Measurement = None,
    poi: options.Poi = None,
) -> None:
    """Write a stock pyhf workspace that has the same likelihood."""
    if names is not None and names.resolve() == (output_file or Path("-")).resolve():
        raise BadParameter("the workspace and --names need a file each.")
    export = bernhf.compile(
        load(workspace, patches or ()),
        measurement=measurement,
        poi=poi,
        freeze_shapes=freeze_shapes,
        bin_events=bin_events,
        tune=tune,
    )
    if names is not None:
        save(export.name_map(), names)
    write_workspace(export.spec, output_file)
    for note in export.notes:
        tell(f"note: {note}")


def publish(
    workspace: options.WorkspaceOrCard,
    folder: Annotated[
        Path,
        Option("-o", "--output", "--output-file", metavar="FOLDER", help="A new or empty folder."),
    ],
    scan: options.Scan = None,
    patchset: Annotated[
        str | None, Option(metavar="FILE", help="Signal points to publish, with CLs for each.")
    ] = None,
    search_patchset: Annotated[
        bool, Option("--search-patchset", help="Record a search over those points too.")
    ] = False,
    ignore_digest: options.IgnoreDigest = False,
    rule: options.Rule = defaults.RULE,
    p_cut: options.PCut = defaults.P_CUT,
    max_order: options.PlannedMaxOrder = None,
    margin: options.Margin = defaults.MARGIN,
    toys: Annotated[
        int | None,
        Option(metavar="N", help="Toys for each test, or 0 for none. By default, where needed."),
    ] = None,
    test_poi: options.TestPoi = 1.0,
    cl: options.LimitLevel = defaults.LIMIT_CL,
    freeze_shapes: FreezeShapes = False,
    bin_events: BinEvents = None,
    review: Annotated[bool, Option("--review", help="Run and record the review.")] = False,
    plan: Annotated[
        str | None, Option(metavar="FILE", help="The review's plan. It implies --review.")
    ] = None,
    hepdata: Annotated[
        bool, Option("--hepdata", help="Add a HEPData submission, in the folder hepdata.")
    ] = False,
    patches: options.Patches = None,
    mass: source.Mass = None,
    signal_map: source.SignalMap = None,
    keyword: source.Keyword = None,
    measurement: options.Measurement = None,
    poi: options.Poi = None,
    restarts: options.Restarts = defaults.RESTARTS,
    seed: options.Seed = defaults.SEED,
    jobs: options.Jobs = defaults.JOBS,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a folder with the likelihood, its versions for pyhf and ROOT, and its results."""
    given = options.passed_on(locals(), *source.Source._fields, "as_json")
    model = source.Source.of(locals())
    emit(bernhf.publish(model.load(), **given), as_json)


def verify(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="What `publish` wrote.")],
    jobs: options.Jobs = defaults.JOBS,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    output_file: options.OutputFile = None,
) -> None:
    """Check a bundle's digests, replay its record, and check its likelihood against stock pyhf."""
    emit(bernhf.verify(folder, jobs=jobs, scheduler=scheduler), as_json, output_file)
