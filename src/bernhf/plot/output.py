"""Figures as bytes and as files. The same result gives the same bytes."""

import io
import re
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from bernhf.errors import InputError, Problem, ResultError
from bernhf.files import FilePath, write_atomic
from bernhf.plot.catalogue import recipes
from bernhf.plot.style import styled
from bernhf.results import Result

# Each format, and what to leave out of its metadata so that it does not hold the time.
_UNDATED: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "png": {},
    "svg": {"Date": None},
}
_EACH = "{}"


def check_format(path: FilePath) -> str:
    """Return the format that a file's name asks for: pdf, png or svg. Its folder must exist."""
    target = Path(path)
    if (kind := target.suffix.lower()[1:]) not in _UNDATED:
        raise InputError(Problem(str(path), "is no plot file", "End it in .pdf, .png or .svg."))
    if not target.parent.is_dir():
        raise InputError(Problem(str(path), "cannot be written: its folder does not exist"))
    return kind


@styled()
def render(figure: Figure, format: str) -> bytes:
    """Return a figure as the content of a "pdf", "png" or "svg" file."""
    if format not in _UNDATED:
        raise InputError(Problem("format", f"is {format!r}", "Give 'pdf', 'png' or 'svg'."))
    places = [(ax, ax.get_position(original=True), ax.get_in_layout()) for ax in figure.axes]
    content = io.BytesIO()
    figure.savefig(content, format=format, metadata=_UNDATED[format])
    for ax, place, in_layout in places:  # the layout starts from these, and would creep
        ax.set_position(place)
        ax.set_in_layout(in_layout)
    return content.getvalue()


@styled()
def _pages(figures: Iterable[Figure]) -> bytes:
    from matplotlib.backends.backend_pdf import PdfPages

    content = io.BytesIO()
    with PdfPages(content, metadata=_UNDATED["pdf"]) as pages:
        for figure in figures:
            pages.savefig(figure)
    return content.getvalue()


def _file_names(pattern: str, titles: Iterable[str]) -> list[str]:
    """Number the figures, as titles that differ may give the same words."""
    words = ("-".join(re.findall("[a-z0-9]+", title.lower()))[:60] for title in titles)
    return [pattern.replace(_EACH, f"{i:02}-{own}") for i, own in enumerate(words, 1)]


def save(result: Result, path: FilePath) -> None:
    """Write a result's main figure. A PDF has the others on further pages.

    With `{}` in the file's name, each figure gets a file, with its number and title there.
    """
    kind, target, makers = check_format(path), Path(path), recipes(result)
    if not makers:
        raise ResultError(f"{path} was not written: this result has nothing to draw")
    if _EACH in target.name:
        for name, make in zip(_file_names(target.name, makers), makers.values(), strict=True):
            write_atomic(target.with_name(name), render(make(), kind))
    elif kind == "pdf":
        write_atomic(path, _pages(make() for make in makers.values()))
    else:
        write_atomic(path, render(next(iter(makers.values()))(), kind))
