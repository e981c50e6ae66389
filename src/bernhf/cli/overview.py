"""The verbs `validate` and `inspect`."""

from bernhf.cli import options
from bernhf.cli.output import emit, write_workspace
from bernhf.errors import InputError
from bernhf.results import plain
from bernhf.spec import inspection, load


def validate(
    workspace: options.WorkspaceFile,
    patches: options.Patches = None,
    as_json: options.AsJson = False,
) -> None:
    """Check a workspace, and report every problem at once."""
    try:
        result = inspection.validate(load(workspace, patches or ()))
    except InputError as error:
        if as_json:
            write_workspace({"valid": False, "problems": plain(error.problems)})
        raise
    emit(result, as_json)


def inspect(
    workspace: options.WorkspaceFile,
    patches: options.Patches = None,
    measurement: options.Measurement = None,
    as_json: options.AsJson = False,
    output_file: options.OutputFile = None,
) -> None:
    """List a workspace's channels, samples, parameters and measurements."""
    result = inspection.inspect(load(workspace, patches or ()), measurement=measurement)
    emit(result, as_json, output_file)
