"""The `patchset` verbs, which have pyhf's names."""

from typing import Annotated

from typer import BadParameter, Option, Typer

from bernhf.cli.options import AsJson, IgnoreDigest, OutputFile, PatchSetFile, WorkspaceFile
from bernhf.cli.output import emit, write_workspace
from bernhf.cli.overwriting import keeps_its_inputs
from bernhf.spec import load
from bernhf.spec.patchset import UNPUBLISHED, Key, PatchSet, load_patchset

app = Typer(no_args_is_help=True, help="List, verify, apply and create pyhf patchsets.")

Name = Annotated[str | None, Option("--name", metavar="NAME", help="The patch, by its name.")]
Values = Annotated[
    str | None, Option("--values", metavar="X,Y", help="The patch, by its value for each label.")
]


def _value(word: str) -> float | str:
    for kind in (int, float):
        try:
            return kind(word)
        except ValueError:
            continue
    return word


def _values(text: str) -> list[float | str]:
    return [_value(word.strip()) for word in text.split(",")]


def _key(patchset: PatchSet, name: str | None, values: str | None) -> Key:
    if name is not None and values is None:
        return name
    if name is not None or values is None:
        raise BadParameter("choose the patch with one of --name and --values.")
    as_text = [word.strip() for word in values.split(",")]
    spelt_so = (point.name for point in patchset if list(map(str, point.values)) == as_text)
    return next(spelt_so, None) or _values(values)


def inspect(
    patchset: PatchSetFile = "-", as_json: AsJson = False, output_file: OutputFile = None
) -> None:
    """List the patches."""
    emit(load_patchset(patchset).summary(), as_json, output_file)


def verify(workspace: WorkspaceFile, patchset: PatchSetFile = "-", as_json: AsJson = False) -> None:
    """Check that a patchset was made for a background-only workspace."""
    background = load(workspace)
    emit(load_patchset(patchset).check(background), as_json)


def apply(
    workspace: WorkspaceFile,
    patchset: PatchSetFile = "-",
    name: Name = None,
    values: Values = None,
    ignore_digest: IgnoreDigest = False,
    output_file: OutputFile = None,
) -> None:
    """Apply one patch to the background-only workspace."""
    background, points = load(workspace), load_patchset(patchset)
    patched = points.apply(background, _key(points, name, values), ignore_digest=ignore_digest)
    write_workspace(patched, output_file)


def extract(
    patchset: PatchSetFile = "-",
    name: Name = None,
    values: Values = None,
    with_metadata: Annotated[
        bool,
        Option(
            "--with-metadata/--without-metadata", help="Add the patch's and the set's metadata."
        ),
    ] = False,
    output_file: OutputFile = None,
) -> None:
    """Write one patch as a JSON Patch."""
    points = load_patchset(patchset)
    point = points[_key(points, name, values)]
    described = {"metadata": {**point.metadata, **points.metadata}, "patch": point.operations}
    write_workspace(described if with_metadata else point.operations, output_file)


def create(
    workspace: WorkspaceFile,
    label: Annotated[
        list[str],
        Option(metavar="NAME", help="A quantity that tells points apart. May be repeated."),
    ],
    point: Annotated[
        list[tuple[str, str, str]],
        Option(
            metavar="NAME X,Y FILE",
            help="A name, its values, and a patch or a patched workspace. May be repeated.",
        ),
    ],
    description: Annotated[str, Option(help="What the signal model is.")] = "",
    hepdata: Annotated[str, Option(help="The publication's INSPIRE number.")] = UNPUBLISHED,
    output_file: OutputFile = None,
) -> None:
    """Make a patchset for a background-only workspace."""
    points = {name: (_values(values), file) for name, values, file in point}
    if len(points) < len(point):
        raise BadParameter("two points have one name.")
    made = PatchSet.create(load(workspace), points, label, description=description, hepdata=hepdata)
    made.save(output_file or "-")


for command in (inspect, verify, apply, extract, create):
    app.command()(keeps_its_inputs(command))
