"""The verb `convert`."""

from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

import bernhf
from bernhf.cli import options, source
from bernhf.cli.output import write_workspace
from bernhf.cli.source import tell_notes


def convert(
    file: Annotated[
        str, Argument(metavar="FILE", help="A workspace, an HS3 file, or a Combine datacard.")
    ],
    to: Annotated[Literal["hs3", "bernhf"], Option(help="The format to write.")],
    output_file: options.OutputFile = None,
    measurement: Annotated[
        str | None, Option(metavar="NAME", help="The measurement, or HS3's analysis, to take.")
    ] = None,
    unclipped: Annotated[
        bool, Option("--unclipped", help="Let samples that ROOT clips at 0 go negative.")
    ] = False,
    mass: source.Mass = None,
    signal_map: source.SignalMap = None,
    keyword: source.Keyword = None,
    patches: options.Patches = None,
) -> None:
    """Read a Combine datacard or an HS3 file as a workspace, or write a workspace as HS3."""
    given = source.Source(file, patches, mass, signal_map, keyword)
    if not given.is_datacard() and to == "bernhf":
        workspace = bernhf.from_hs3(file, measurement=measurement, unclipped=unclipped)
        tell_notes(workspace.get("metadata", {}).get("hs3"))
        workspace = workspace.patch(*patches) if patches else workspace
    elif unclipped:
        raise BadParameter("--unclipped goes with an HS3 file and --to bernhf.")
    else:
        workspace = given.load()
        workspace.measurement(measurement)
    if to == "hs3":
        hs3 = bernhf.to_hs3(workspace, measurement=measurement)
        write_workspace(hs3, output_file)
        tell_notes(hs3["misc"]["bernhf"])
    else:
        write_workspace(workspace, output_file)
