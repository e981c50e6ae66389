"""What the verbs that fit a workspace have in common.

Such a verb is a function `(workspace, its own options..., **shared) -> Result`. The decorator gives
it the shared options, loads the workspace or the datacard, and prints, saves and plots the result.

Typer finds a command's options in its signature. So `analysis` has two halves: `command` does the
work, and `_declare` gives it the signature that Typer is to see.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import bernhf
from bernhf import defaults
from bernhf.cli import figures, options, source
from bernhf.cli.output import emit
from bernhf.errors import BernhfError, InputError, Problem
from bernhf.files import write_atomic
from bernhf.results import Result

# The options that verbs share, each with its type and its default.
_FITTING = {
    "patches": (options.Patches, None),
    "measurement": (options.Measurement, None),
    "poi": (options.Poi, None),
    "fix": (options.Fix, None),
    "asimov": (options.Asimov, False),
    "asimov_poi": (options.AsimovPoi, None),
    "prefit": (options.Prefit, False),
    "backend": (options.Backend, options.DEFAULT_BACKEND),
    "restarts": (options.Restarts, defaults.RESTARTS),
    "seed": (options.Seed, defaults.SEED),
}
_CARD = {
    "mass": (source.Mass, None),
    "signal_map": (source.SignalMap, None),
    "keyword": (source.Keyword, None),
}
_WORKERS = {"jobs": (options.Jobs, defaults.JOBS), "scheduler": (options.Scheduler, None)}
_PLOT = {"plot": (options.PlotFile, None), "label": (figures.Label, None)}
_OUTPUT = {
    "latex": (options.LatexFile, None),
    "as_json": (options.AsJson, False),
    "output_file": (options.OutputFile, None),
}

_PyhfValue = Annotated[
    bool, Option("--value", help="As in pyhf: print JSON with mle_parameters and twice_nll.")
]

Verb = Callable[..., Result]
#: A function whose parameters are options, and which returns them as keywords for a verb.
Group = Callable[..., dict[str, Any]]


def analysis(
    *groups: Group,
    workers: bool = False,
    plot: bool = True,
    value: bool = False,
    resumable: bool = False,
) -> Callable[[Verb], Callable[..., None]]:
    """Make a command of a verb, with the options of some `groups` before its own.

    `workers` adds `--jobs` and `--scheduler`, `plot` adds `--plot`, and `value` pyhf's `--value`.
    A `resumable` verb gets `-o FILE` as `output`, since it keeps finished points beside that file.
    """
    shared = {**_FITTING, **(_WORKERS if workers else {}), **(_PLOT if plot else {}), **_OUTPUT}
    shared |= _CARD
    if value:
        shared["pyhf_value"] = (_PyhfValue, False)

    def decorate(verb: Verb) -> Callable[..., None]:
        @wraps(verb)
        def command(workspace: str, as_json: bool, output_file: Path | None, **given: Any) -> None:
            figure, presentation = given.pop("plot", None), figures.take_presentation(given)
            _check_figure(figure, presentation)
            latex = given.pop("latex")
            as_json |= given.pop("pyhf_value", False)
            if resumable and str(output_file) != "-":
                given["output"], output_file = output_file, None
            keywords = options.passed_on(given, "patches", *_CARD)
            if not keywords["prefit"]:
                del keywords["prefit"]
            loaded = source.Source.of({"workspace": workspace, **given}).load()
            for group in groups:
                own = {name: keywords.pop(name, None) for name in signature(group).parameters}
                keywords |= group(**own)
            result = verb(loaded, **keywords)
            try:
                if latex:
                    write_atomic(latex, bernhf.to_latex(result).encode())
                if figure:
                    bernhf.plot.save(result, figure, **presentation)
            except BernhfError:
                if not result.failures:  # otherwise those say why there is nothing to draw
                    raise
            finally:
                emit(result, as_json, output_file)

        _declare(command, verb, groups, shared | figures.FIGURE_OPTIONS.get(verb.__name__, {}))
        return command

    return decorate


def _check_figure(figure: Path | None, presentation: dict[str, Any]) -> None:
    """Refuse before the work a figure that could not be drawn or written after it."""
    if figure:
        from bernhf.plot.presentation import Presentation

        bernhf.plot.check_format(figure)
        Presentation(**presentation)  # this checks them
    elif presentation:
        option = f"--{next(iter(presentation)).replace('_', '-')}"
        raise InputError(Problem(option, "is for figures", "Add --plot FILE."))


def _declare(
    command: Callable[..., None], verb: Verb, groups: Sequence[Group], shared: Mapping[str, Any]
) -> None:
    """List a command's parameters in the order of `--help`: workspace, groups, own, shared."""
    workspace, *own, _ = signature(verb).parameters.values()
    workspace = workspace.replace(annotation=options.WorkspaceOrCard)
    if all(parameter.default is not Parameter.empty for parameter in own):
        workspace = workspace.replace(default="-")  # as in pyhf, standard input needs no name
    grouped = [parameter for group in groups for parameter in signature(group).parameters.values()]
    # Keyword-only parameters may stand in any order, with or without defaults.
    listed = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in (workspace, *grouped, *own)]
    for name, (annotation, default) in shared.items():
        listed.append(
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    command.__signature__ = Signature(listed)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in listed}
