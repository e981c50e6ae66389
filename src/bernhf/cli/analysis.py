"""What the verbs that fit a workspace have in common.

Such a verb is a function `(workspace, its own options..., **shared) -> Result`. The decorator gives
it the shared options, loads the workspace, and prints, saves and plots the result.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bernhf import defaults
from bernhf.cli import figures, options
from bernhf.cli.output import emit
from bernhf.errors import BernhfError, InputError, Problem
from bernhf.results import Result
from bernhf.spec import load

_FITTING = {
    "patches": (options.Patches, None),
    "measurement": (options.Measurement, None),
    "poi": (options.Poi, None),
    "fix": (options.Fix, None),
    "asimov": (options.Asimov, False),
    "asimov_poi": (options.AsimovPoi, None),
    "backend": (options.Backend, options.DEFAULT_BACKEND),
    "restarts": (options.Restarts, defaults.RESTARTS),
    "seed": (options.Seed, defaults.SEED),
}
_WORKERS = {"jobs": (options.Jobs, defaults.JOBS), "scheduler": (options.Scheduler, None)}
_PLOT = {"plot": (options.PlotFile, None), "label": (figures.Label, None)}
_OUTPUT = {"as_json": (options.AsJson, False), "output_file": (options.OutputFile, None)}

_PyhfValue = Annotated[
    bool, Option("--value", help="As in pyhf: print JSON with mle_parameters and twice_nll.")
]

Verb = Callable[..., Result]


def analysis(
    *, workers: bool = False, plot: bool = True, value: bool = False
) -> Callable[[Verb], Callable[..., None]]:
    """Make a command of a verb. `workers` adds `--jobs` and `--scheduler`, and `plot` `--plot`.

    `value` adds pyhf's `--value`.
    """
    shared = {**_FITTING, **(_WORKERS if workers else {}), **(_PLOT if plot else {}), **_OUTPUT}
    if value:
        shared["pyhf_value"] = (_PyhfValue, False)

    def decorate(verb: Verb) -> Callable[..., None]:
        @wraps(verb)
        def command(workspace: str, as_json: bool, output_file: Any, **given: Any) -> None:
            presentation = figures.take_presentation(given)
            if figure := given.pop("plot", None):
                from bernhf.plot import check_format, save
                from bernhf.plot.presentation import Presentation

                check_format(figure)
                Presentation(**presentation)  # this checks them
            elif presentation:
                option = f"--{next(iter(presentation)).replace('_', '-')}"
                raise InputError(Problem(option, "is for figures", "Add --plot FILE."))
            as_json |= given.pop("pyhf_value", False)
            keywords = options.passed_on(given, "patches")
            result = verb(load(workspace, given["patches"] or ()), **keywords)
            try:
                if figure:
                    save(result, figure, **presentation)
            except BernhfError:
                if not result.failures:  # otherwise those say why there is nothing to draw
                    raise
            finally:
                emit(result, as_json, output_file)

        first, *own, _ = inspect.signature(verb).parameters.values()
        kind = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(n, kind, default=d, annotation=a) for n, (a, d) in shared.items()
        ]
        if all(parameter.default is not parameter.empty for parameter in own):
            first = first.replace(default="-")  # as in pyhf, standard input needs no name
        parameters = [first.replace(annotation=options.WorkspaceFile), *own, *added]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def writes_its_own_file(command: Callable[..., None]) -> Callable[..., None]:
    """Hand `-o FILE` to the verb as `output`, since it keeps finished points beside that file."""

    @wraps(command)
    def wrapper(output_file: Path | None, **given: Any) -> None:
        if str(output_file) == "-":
            command(output_file=output_file, **given)
        else:
            command(output_file=None, output=output_file, **given)

    return wrapper
