"""The verbs that check, list, compare and edit workspaces."""

import warnings
from enum import StrEnum
from typing import Annotated, Any

import typer
from typer import Argument, BadParameter, Option

import bernhf
from bernhf.cli.options import AsJson, Measurement, OutputFile, Patches, WorkspaceFile
from bernhf.cli.output import emit, tell, write_workspace
from bernhf.errors import InputError, Problem
from bernhf.results import to_jsonable
from bernhf.spec import load

Names = list[str] | None
Pairs = list[tuple[str, str]] | None


class Join(StrEnum):
    """pyhf's joins."""

    none = "none"
    outer = "outer"
    left = "left outer"
    right = "right outer"


def _names(*flags: str, what: str) -> Any:
    return Option(*flags, metavar="NAME", help=f"{what}. May be repeated.")


def _pairs(*flags: str, what: str) -> Any:
    return Option(*flags, metavar="OLD NEW", help=f"Rename a {what}. May be repeated.")


def _renames(pairs: Pairs) -> dict[str, str]:
    names: dict[str, str] = {}
    for old, new in pairs or ():
        if names.setdefault(old, new) != new:
            cause = f"is renamed both to {names[old]!r} and to {new!r}"
            raise InputError(Problem(repr(old), cause, "Keep one."))
    return names


def patch(
    workspace: WorkspaceFile,
    files: Annotated[
        Names, Argument(metavar="[PATCH]...", help="JSON Patches, applied in turn.")
    ] = None,
    patches: Patches = None,
    output_file: OutputFile = None,
) -> None:
    """Apply JSON Patches (RFC 6902) to a workspace."""
    if not (patches or files):
        raise BadParameter("give at least one patch.")
    write_workspace(load(workspace, [*(patches or ()), *(files or ())]), output_file)


def prune(
    workspace: WorkspaceFile = "-",
    channel: Annotated[Names, _names("-c", "--channel", what="Remove a channel")] = None,
    sample: Annotated[Names, _names("-s", "--sample", what="Remove a sample")] = None,
    modifier: Annotated[Names, _names("-m", "--modifier", what="Remove a modifier")] = None,
    modifier_type: Annotated[
        Names, _names("-t", "--modifier-type", what="Remove a type of modifier")
    ] = None,
    measurement: Annotated[Names, _names("--measurement", what="Remove a measurement")] = None,
    background_only: Annotated[
        bool, Option("--background-only", help="Let the POI go; the measurement still names it.")
    ] = False,
    other_forms: Annotated[
        bool, Option("--other-forms", help="Keep only the stored forms of an envelope.")
    ] = False,
    patches: Patches = None,
    output_file: OutputFile = None,
) -> None:
    """Remove channels, samples, modifiers or measurements."""
    pruned = load(workspace, patches or ()).prune(
        modifier,
        modifier_type,
        sample,
        channel,
        measurement,
        background_only=background_only,
        other_forms=other_forms,
    )
    write_workspace(pruned, output_file)


def rename(
    workspace: WorkspaceFile = "-",
    channel: Annotated[Pairs, _pairs("-c", "--channel", what="channel")] = None,
    sample: Annotated[Pairs, _pairs("-s", "--sample", what="sample")] = None,
    modifier: Annotated[
        Pairs, _pairs("-m", "--modifier", what="modifier or shape parameter")
    ] = None,
    measurement: Annotated[Pairs, _pairs("--measurement", what="measurement")] = None,
    correlate: Annotated[
        bool, Option("--correlate", help="Let two parameters get one name, and so become one.")
    ] = False,
    patches: Patches = None,
    output_file: OutputFile = None,
) -> None:
    """Rename channels, samples, parameters or measurements."""
    names = map(_renames, (modifier, sample, channel, measurement))
    renamed = load(workspace, patches or ()).rename(*names, correlate=correlate)
    write_workspace(renamed, output_file)


def combine(
    left: Annotated[str, Argument(help="A workspace.")],
    right: Annotated[str, Argument(help="Another.")],
    join: Annotated[
        Join, Option("-j", "--join", help="What to do with a name that both have.")
    ] = Join.none,
    merge_channels: Annotated[
        bool, Option(help="Pool the samples of channels that have one name.")
    ] = False,
    output_file: OutputFile = None,
) -> None:
    """Join two workspaces. Parameters of one name become one parameter."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        joined = bernhf.combine(load(left), load(right), join.value, merge_channels)
    for warning in caught:
        tell(f"warning: {warning.message}")
    write_workspace(joined, output_file)


def add_polynomial(
    workspace: WorkspaceFile,
    sample: Annotated[list[str], _names("-s", "--sample", what="A sample to multiply")],
    name: Annotated[str, Option(help="The name of the polynomial.")] = "shape",
    order: Annotated[str, Option(metavar="M[,N]", help="Its order, one for each axis.")] = "0",
    channel: Annotated[Names, _names("-c", "--channel", what="Only in this channel")] = None,
    domain: Annotated[
        list[tuple[float, float]] | None,
        Option(metavar="LO HI", help="Its domain, once for each axis; by default the axis range."),
    ] = None,
    normalized: Annotated[
        bool, Option("--normalized", help="Change the shape alone, and not the yield.")
    ] = False,
    patches: Patches = None,
    output_file: OutputFile = None,
) -> None:
    """Multiply samples by a Bernstein polynomial."""
    try:
        orders = None if order == "null" else [int(word) for word in order.strip("[]").split(",")]
    except ValueError:
        raise BadParameter("write --order like 2, or 2,1 for two axes, or null.") from None
    edited = load(workspace, patches or ()).add_polynomial(
        name, sample, orders, channel or None, domain=domain or None, normalized=normalized
    )
    write_workspace(edited, output_file)


def unblind(
    workspace: WorkspaceFile,
    channel: Annotated[Names, _names("-c", "--channel", what="Only this channel")] = None,
    patches: Patches = None,
    output_file: OutputFile = None,
) -> None:
    """Lift the masks that blind a workspace. Kinematic masks stay."""
    blinded = load(workspace, patches or ())
    unblinded = blinded.unblind(channel)
    write_workspace(unblinded, output_file)
    if unblinded == blinded:
        tell("note: nothing was blinded.")


def diff(
    old: Annotated[str, Argument(help="A workspace.")],
    new: Annotated[str, Argument(help="What it is to become.")],
    output_file: OutputFile = None,
) -> None:
    """Write the JSON Patch that turns one workspace into another."""
    write_workspace(bernhf.diff(load(old), load(new)), output_file)


def digest(
    workspace: WorkspaceFile = "-",
    algorithm: Annotated[
        Names, _names("-a", "--algorithm", what="A hash in place of sha256")
    ] = None,
    as_json: Annotated[
        bool, Option("--json/--plaintext", "-j/-p", help="Print a JSON object, or lines.")
    ] = False,
) -> None:
    """Print a workspace's digest, as pyhf computes it."""
    loaded = load(workspace)
    digests = {name: bernhf.digest(loaded, name) for name in algorithm or ["sha256"]}
    if as_json:
        write_workspace(digests)
    else:
        typer.echo("\n".join(f"{name}:{text}" for name, text in digests.items()))


def validate(
    workspace: WorkspaceFile,
    patches: Patches = None,
    as_json: AsJson = False,
) -> None:
    """Check a workspace, and report every problem at once."""
    try:
        result = bernhf.validate(load(workspace, patches or ()))
    except InputError as error:
        if as_json:
            write_workspace({"valid": False, "problems": to_jsonable(error.problems)})
        raise
    emit(result, as_json)


def inspect(
    workspace: WorkspaceFile = "-",
    patches: Patches = None,
    measurement: Measurement = None,
    as_json: AsJson = False,
    output_file: OutputFile = None,
) -> None:
    """List a workspace's channels, samples, parameters and measurements."""
    result = bernhf.inspect(load(workspace, patches or ()), measurement=measurement)
    emit(result, as_json, output_file)
