"""The options that say how figures look, and the tables that some of them name."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bernhf.spec.problems import input_error, within

Label = Annotated[
    str | None,
    Option(
        "--label",
        metavar="TEXT",
        help="A label for every figure, like 'CMS, Preliminary, 138 fb-1, 13 TeV'.",
    ),
]
Scale = Annotated[
    str | None,
    Option(
        "--scale",
        metavar="NUMBER|FILE",
        help="For a search's figure, what a POI of 1 is in your units. A table gives it by mass.",
    ),
]
Theory = Annotated[
    str | None,
    Option("--theory", metavar="NUMBER|FILE", help="A prediction in those units, likewise."),
]
LimitLabel = Annotated[
    str | None,
    Option("--limit-label", metavar="TEXT", help="What the limit is on, with its unit."),
]


def _option(name: str, metavar: str | None, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel="Figures", show_default=False)


Rebin = Annotated[
    int | None, _option("--rebin", "N", "Merge N bins for display; by default over 100 bins are.")
]
EventBins = Annotated[int | None, _option("--event-bins", "N", "Show events in N bins.")]
LowerPanel = Annotated[
    str | None, _option("--lower-panel", "KIND", "Under a spectrum: ratio, pull or difference.")
]
Log = Annotated[
    bool | None,
    _option("--log/--linear", None, "The vertical scale; by default it suits the data."),
]
Reference = Annotated[
    list[str] | None,
    _option(
        "--reference", "LABEL=X,Y", "Mark a prediction, as in SM=1 or SM=1,1. May be repeated."
    ),
]
FigureTitle = Annotated[
    str | None, _option("--figure", "WORDS", "Draw only the figures with these words in the title.")
]

_ONE_OF_SEVERAL = {"figure": (FigureTitle, None)}
_SPECTRA = _ONE_OF_SEVERAL | {
    "rebin": (Rebin, None),
    "event_bins": (EventBins, None),
    "lower_panel": (LowerPanel, None),
    "log": (Log, None),
}
#: The options of each verb's own figures, with their types and defaults, by its function's name.
FIGURE_OPTIONS: dict[str, dict[str, Any]] = {
    "fit": _SPECTRA,
    "yields": _SPECTRA,
    "interval": _ONE_OF_SEVERAL | {"reference": (Reference, None)},
    "contour": {"reference": (Reference, None)},
    "search": _ONE_OF_SEVERAL | {"log": (Log, None)},
    **dict.fromkeys(["select_order", "ranking", "toys", "bias", "review", "grid"], _ONE_OF_SEVERAL),
}


def _curve(given: str) -> float | dict[float, float]:
    """Return a number, or the values by mass in FILE or FILE:COLUMN."""
    from bernhf.building.readers.columns import is_known
    from bernhf.building.readers.delimited import read_table
    from bernhf.building.readers.locations import locate, pick

    with suppress(ValueError):
        return float(given)
    with within(given):
        location = locate(given, Path())
        table = read_table(location.text(), None, is_known)
        if location.name and len(table.numeric) > 1:
            column = pick(location.name, table.labels, "column")
        elif len(table.numeric) == 2:
            column = table.numeric[1]
        else:
            remedy = "Give masses and then values, or name the values' column as FILE:COLUMN."
            raise input_error(f"has {len(table.numeric)} columns of numbers", remedy)
        first_other = next(i for i in table.numeric if i != column)
        masses, values = (table.numbers(i)[1].tolist() for i in (first_other, column))
        if len(set(masses)) < len(masses):
            raise input_error("has a mass twice", "Keep one row for each.")
    return dict(zip(masses, values, strict=True))


def _references(words: list[str]) -> dict[str, list[float]]:
    points = {}
    for word in words:
        label, _, coordinates = word.rpartition("=")
        try:
            points[label or "Reference"] = [float(x) for x in coordinates.split(",")]
        except ValueError:
            raise input_error("is no point", "Write it like SM=1 or SM=1,1.", repr(word)) from None
    return points


def take_presentation(arguments: dict[str, Any]) -> dict[str, Any]:
    """Remove these options from a command's arguments. Return those given, as keywords."""
    readers: dict[str, Any] = {"scale": _curve, "theory": _curve, "reference": _references}
    keys = {"label": None, "limit_label": None} | readers | _SPECTRA
    taken = {key: arguments.pop(key, None) for key in keys}
    return {
        key: readers[key](value) if key in readers else value
        for key, value in taken.items()
        if value is not None and value != []
    }
