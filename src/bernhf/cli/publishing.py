"""The verbs `compile`, `publish` and `verify`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import bernhf
from bernhf.cli import options
from bernhf.cli.output import tell, write_workspace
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
    patches: options.Patches = None,
    measurement: options.Measurement = None,
) -> None:
    """Write a stock pyhf workspace that has the same likelihood."""
    if names is not None and names.resolve() == (output_file or Path("-")).resolve():
        raise BadParameter("the workspace and --names need a file each.")
    export = bernhf.compile(
        load(workspace, patches or ()),
        measurement=measurement,
        freeze_shapes=freeze_shapes,
        bin_events=bin_events,
    )
    if names is not None:
        save(export.name_map(), names)
    write_workspace(export.spec, output_file)
    for note in export.notes:
        tell(f"note: {note}")
