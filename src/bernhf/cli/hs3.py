"""The verb `convert`."""

from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

import bernhf
from bernhf.cli import options
from bernhf.cli.output import tell, write_workspace
from bernhf.spec import load


def convert(
    file: Annotated[str, Argument(metavar="FILE", help="A workspace, or an HS3 file.")],
    to: Annotated[Literal["hs3", "bernhf"], Option(help="The format to write.")],
    output_file: options.OutputFile = None,
    measurement: Annotated[
        str | None, Option(metavar="NAME", help="The measurement, or HS3's analysis, to take.")
    ] = None,
    unclipped: Annotated[
        bool, Option("--unclipped", help="Let samples that ROOT clips at 0 go negative.")
    ] = False,
    patches: options.Patches = None,
) -> None:
    """Write a workspace as HS3, for ROOT and pyhs3, or read one from HS3."""
    if to == "hs3":
        if unclipped:
            raise BadParameter("--unclipped goes with --to bernhf.")
        hs3 = bernhf.to_hs3(load(file, patches or ()), measurement=measurement)
        write_workspace(hs3, output_file)
        notes = hs3["misc"]["bernhf"]["notes"]
    else:
        workspace = bernhf.from_hs3(file, measurement=measurement, unclipped=unclipped)
        write_workspace(workspace.patch(*patches) if patches else workspace, output_file)
        own = workspace.get("metadata", {}).get("hs3")
        notes = own.get("notes") if isinstance(own, dict) else None
    for note in notes if isinstance(notes, list) else ():
        tell(f"note: {note}")
