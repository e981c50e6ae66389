"""The options of a measurement's intervals and yields, which `report` has too."""

from typing import Annotated

from typer import Option

from bernhf.cli.options import parse_assignments
from bernhf.errors import InputError, Problem

Derived = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=EXPRESSION",
        help="Also a function of parameters, as in 'ratio=n1/n2'. May be repeated.",
    ),
]
Window = Annotated[
    str | None, Option(metavar="LO:HI", help="Count only this part of the axis in the totals.")
]
Merge = Annotated[
    list[str] | None, Option(metavar="NAME=A,B", help="List some samples as one. May be repeated.")
]


def parse_derived(words: list[str] | None) -> dict[str, str]:
    """Return the expression of each derived quantity."""
    functions = parse_assignments(words, "ratio=n1/n2")
    if len(dict(functions)) < len(functions):
        raise InputError(Problem("--derived", "has one name twice", "Give each its own."))
    return dict(functions)


def parse_merges(words: list[str] | None) -> dict[str, list[str]]:
    """Return the samples that are listed under each name."""
    merged: dict[str, list[str]] = {}
    for name, samples in parse_assignments(words, "top=ttbar,single_top"):
        merged.setdefault(name, []).extend(sample.strip() for sample in samples.split(","))
    return merged


def parse_window(text: str) -> tuple[float, float]:
    try:
        lo, hi = map(float, text.split(":"))
    except ValueError:
        remedy = "Write it like 120:130."
        raise InputError(Problem("--window", f"cannot read {text!r}", remedy)) from None
    return lo, hi
