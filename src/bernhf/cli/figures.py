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


def take_presentation(arguments: dict[str, Any]) -> dict[str, Any]:
    """Remove these options from a command's arguments. Return those given, as keywords."""
    taken = {key: arguments.pop(key, None) for key in ("label", "limit_label", "scale", "theory")}
    return {
        key: _curve(value) if key in ("scale", "theory") else value
        for key, value in taken.items()
        if value is not None
    }
