"""The verb `convert`."""

import os
import re
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

import bernhf
from bernhf.cli import options
from bernhf.cli.output import tell, write_workspace
from bernhf.files import read_bytes
from bernhf.spec import load


def _is_datacard(file: str) -> bool:
    """A datacard has a `rate` line, which JSON cannot have. A pipe can be read only once."""
    if file.endswith((".json", ".json.gz")) or not os.path.isfile(file):
        return file.endswith(".txt")
    content = read_bytes(file)
    return bool(re.search(rb"[\r\n][ \t]*rate\s", content)) or b"{" not in content


def _keywords(entries: list[str]) -> dict[str, str]:
    if odd := [entry for entry in entries if "=" not in entry]:
        raise BadParameter(f"--keyword takes WORD=VALUE, not {odd[0]!r}.")
    return dict(entry.split("=", 1) for entry in entries)


def _tell_notes(about: Any) -> None:
    notes = about.get("notes") if isinstance(about, dict) else None
    for note in notes if isinstance(notes, list) else ():
        tell(f"note: {note}")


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
    mass: Annotated[
        float | None, Option("--mass", "-m", metavar="M", help="A datacard's $MASS and MH.")
    ] = None,
    signal_map: Annotated[
        list[str] | None,
        Option(
            metavar="REGEX:NAME",
            help="Multiply a datacard's processes that match CHANNEL/PROCESS by the strength NAME, "
            "in place of r. Repeat it for each strength; the first is the POI.",
        ),
    ] = None,
    keyword: Annotated[
        list[str] | None,
        Option(metavar="WORD=VALUE", help="The value of $WORD in a datacard's shapes lines."),
    ] = None,
    patches: options.Patches = None,
) -> None:
    """Read a Combine datacard or an HS3 file as a workspace, or write a workspace as HS3."""
    for_a_card = bool(mass is not None or signal_map or keyword)
    is_card = _is_datacard(file) or (for_a_card and not os.path.isfile(file))
    if for_a_card and not is_card:
        raise BadParameter("--mass, --signal-map and --keyword go with a datacard.")
    if unclipped and (is_card or to == "hs3"):
        raise BadParameter("--unclipped goes with an HS3 file and --to bernhf.")
    if is_card:
        words = _keywords(keyword or [])
        workspace = bernhf.from_datacard(file, mass=mass, signal_map=signal_map, keywords=words)
        workspace.measurement(measurement)
        _tell_notes(workspace["metadata"]["datacard"])
    elif to == "bernhf":
        workspace = bernhf.from_hs3(file, measurement=measurement, unclipped=unclipped)
        _tell_notes(workspace.get("metadata", {}).get("hs3"))
    else:
        workspace, patches = load(file, patches or ()), None
    workspace = workspace.patch(*patches) if patches else workspace
    if to == "hs3":
        hs3 = bernhf.to_hs3(workspace, measurement=measurement)
        write_workspace(hs3, output_file)
        _tell_notes(hs3["misc"]["bernhf"])
    else:
        write_workspace(workspace, output_file)
