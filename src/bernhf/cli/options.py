"""The arguments and options that verbs share. Their defaults are in `bernhf.defaults`."""

import math
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from bernhf import defaults
from bernhf.errors import InputError, Problem


class BackendName(StrEnum):
    """The minimisers. A member is also the string that the library takes."""

    newton = "newton"
    pyhf = "pyhf"


DEFAULT_BACKEND = BackendName(defaults.BACKEND)


def finite(value: float | None) -> float | None:
    """Refuse `nan` and `inf`: a callback for options that take a number."""
    if value is not None and not math.isfinite(value):
        raise BadParameter("give a finite number.")
    return value


WorkspaceFile = Annotated[
    str, Argument(metavar="WORKSPACE", help="A .json or .json.gz file, or - for standard input.")
]
WorkspaceOrCard = Annotated[
    str,
    Argument(
        metavar="WORKSPACE",
        help="A .json or .json.gz file, - for standard input, or a Combine datacard.",
    ),
]
Patches = Annotated[
    list[str] | None,
    Option("-p", "--patch", metavar="FILE", help="Apply a JSON Patch first. May be repeated."),
]
Measurement = Annotated[
    str | None,
    Option("--measurement", metavar="NAME", help="The measurement to use; by default the first."),
]
Poi = Annotated[
    str | None,
    Option("--poi", metavar="NAME", help="The parameter of interest; any other is profiled."),
]
OutputFile = Annotated[
    Path | None, Option("-o", "--output-file", metavar="FILE", help="Write the result to a file.")
]
AsJson = Annotated[bool, Option("--json", help="Print strict JSON in place of tables.")]
Fix = Annotated[
    list[str] | None,
    Option("--fix", metavar="NAME=VALUE", help="Hold a parameter at a value. May be repeated."),
]
Asimov = Annotated[
    bool, Option("--asimov", help="Use the expected data, in every bin, in place of the observed.")
]
AsimovPoi = Annotated[
    float | None,
    Option(
        "--asimov-poi",
        callback=finite,
        help="The POI of the Asimov data; by default 0 for cls and limit, otherwise 1.",
    ),
]
Prefit = Annotated[
    bool,
    Option("--prefit", help="Generate at the parameters' starts, with no look at the data."),
]
Backend = Annotated[BackendName, Option("--backend", help="The minimiser.")]
Envelope = Annotated[
    bool, Option("--envelope", help="Profile the choice of order and function family too.")
]
Toys = Annotated[
    int | None,
    Option(
        "--toys",
        metavar="N",
        min=0,
        help="This many toys, or 0 for none; by default as many as are needed.",
    ),
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="The random seed.")]
Jobs = Annotated[
    int, Option("-j", "--jobs", metavar="N", help="The number of processes; -1 for every core.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
]
PlotFile = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Draw the result: .pdf, .png or .svg.")
]
LatexFile = Annotated[
    Path | None, Option("--latex", metavar="FILE", help="Also write the tables as LaTeX.")
]
Groups = Annotated[
    list[str] | None,
    Option(
        "--group",
        metavar="LABEL=PATTERN",
        help="A group of parameters beside the workspace's, as in 'jets=JES*'. May be repeated.",
    ),
]

Parameters = Annotated[
    list[str] | None, Option("--parameter", metavar="NAME", help="A parameter. May be repeated.")
]
OneSigma = Annotated[float, Option("--cl", show_default="0.6827", help="The confidence level.")]
TestPoi = Annotated[float, Option("--test-poi", help="The value of the POI to test.")]
TestStat = Annotated[str, Option("--test-stat", metavar="qtilde|q", help="The test statistic.")]
Modifiers = Annotated[
    list[str] | None,
    Option("--modifier", metavar="NAME", help="A polynomial; by default all. May be repeated."),
]
MaxOrder = Annotated[int, Option("--max-order", metavar="N", help="The highest order.")]
Margin = Annotated[
    int, Option("--margin", metavar="N", help="Orders that results use above the selected one.")
]
PCut = Annotated[float, Option("--p-cut", help="A step is significant below this p-value.")]
Rule = Annotated[
    str, Option("--rule", metavar="RULE", help="guarded, sequential, f-test, aic or bic.")
]
Restarts = Annotated[
    int, Option("--restarts", metavar="N", min=0, help="Also fit from N seeded random starts.")
]
PatchSetFile = Annotated[
    str, Argument(metavar="PATCHSET", help="A .json or .json.gz file, or - for standard input.")
]
Scan = Annotated[
    str | None,
    Option("--scan", metavar="NAME=LO:HI:N", help="Search over a parameter, at N even steps."),
]
SearchPatchSet = Annotated[
    str | None, Option("--patchset", metavar="FILE", help="Search over the points of a patchset.")
]
IgnoreDigest = Annotated[
    bool, Option("--ignore-digest", help="Go on if the patchset was made for another workspace.")
]
LimitLevel = Annotated[float, Option(help="The confidence level of the limit.")]

Plan = Annotated[Path | None, Option(metavar="FILE", help="The review plan.")]
# Options of the selection that a plan may state too: None leaves them to it.
PlannedMaxOrder = Annotated[
    int | None,
    Option(
        metavar="N",
        help=f"The highest order; by default {defaults.MAX_ORDER}, or what the data need.",
    ),
]
PlannedPCut = Annotated[
    float | None,
    Option(show_default=str(defaults.P_CUT), help="A step is significant below this p-value."),
]
PlannedRule = Annotated[
    str | None,
    Option("--rule", metavar="RULE", show_default=defaults.RULE, help="As in select-order."),
]
PlannedMargin = Annotated[
    int | None, Option(metavar="N", show_default=str(defaults.MARGIN), help="As in select-order.")
]


def parse_fixed(settings: Iterable[str] | None) -> dict[str, float]:
    """Turn the `NAME=VALUE` words of `--fix` into a dict."""
    values: dict[str, float] = {}
    problems = []
    for setting in settings or ():
        name, _, text = (part.strip() for part in setting.rpartition("="))
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not name or not math.isfinite(value):
            cause = "is not a name, '=' and a finite number"
            problems.append(Problem(repr(setting), cause, "Write it like mu=1.5."))
        elif values.setdefault(name, value) != value:
            cause = f"{name!r} was already given the value {values[name]:g}"
            problems.append(Problem(repr(setting), cause, "Keep one."))
    if problems:
        raise InputError(*problems)
    return values


def parse_assignments(words: Iterable[str] | None, example: str) -> list[tuple[str, str]]:
    """Split each `NAME=TEXT` word of an option at its first equals sign."""
    pairs = [(word, *word.partition("=")[::2]) for word in words or ()]
    if bad := [word for word, name, text in pairs if not name.strip() or not text.strip()]:
        remedy = f"Write it like {example!r}."
        raise InputError(
            *(Problem(repr(word), "is not a name, '=' and more", remedy) for word in bad)
        )
    return [(name.strip(), text.strip()) for _, name, text in pairs]


def parse_groups(words: Iterable[str] | None) -> dict[str, list[str]]:
    """Turn the words of `--group` into the patterns of each label."""
    groups: dict[str, list[str]] = {}
    for label, pattern in parse_assignments(words, "jets=JES*"):
        groups.setdefault(label, []).append(pattern)
    return groups


def passed_on(arguments: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """Return a command's arguments as the library's keywords.

    Those that are the command's `own` stay behind. So do those that were not given, and take the
    library's default.
    """
    given = {k: value for k, value in arguments.items() if k not in own and value is not None}
    if "fix" in given:
        given["fixed"] = parse_fixed(given.pop("fix"))
    if "backend" in given:
        given["backend"] = str(given["backend"])
    return given
