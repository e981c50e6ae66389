"""Figures as bytes and as files. The same result gives the same bytes."""

import io
import re
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from bernhf.errors import InputError, Problem, ResultError
from bernhf.files import FilePath, write_atomic
from bernhf.keywords import public
from bernhf.plot.canvas import laid_out
from bernhf.plot.catalogue import recipes
from bernhf.plot.presentation import Presentation, Reference
from bernhf.plot.resonance_search import Curve
from bernhf.plot.style import styled
from bernhf.results import Result

# Each format, and what to leave out of its metadata so that it does not hold the time.
_UNDATED: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "png": {},
    "svg": {"Date": None},
}
_EACH = "{}"


@public
def check_format(path: FilePath) -> str:
    """Check, before any work, that a figure can be written to a file.

    Parameters
    ----------
    path
        A name that ends in .pdf, .png or .svg, in a folder that exists.

    Returns
    -------
    str
        "pdf", "png" or "svg".

    Examples
    --------
    >>> bernhf.plot.check_format("fit.PDF")
    'pdf'
    """
    target = Path(path)
    if (kind := target.suffix.lower()[1:]) not in _UNDATED:
        raise InputError(Problem(str(path), "is no plot file", "End it in .pdf, .png or .svg."))
    if not target.parent.is_dir():
        raise InputError(Problem(str(path), "cannot be written: its folder does not exist"))
    return kind


@public
@styled()
def render(figure: Figure, format: str) -> bytes:
    """Return a figure as the content of a file.

    Parameters
    ----------
    figure
        The figure.
    format
        "pdf", "png" or "svg".

    Returns
    -------
    bytes
        The same bytes for the same figure: they hold no date.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.plot.render(bernhf.plot.scan(bernhf.scan(w)), "pdf")[:4]
    b'%PDF'
    """
    if format not in _UNDATED:
        raise InputError(Problem("format", f"is {format!r}", "Give 'pdf', 'png' or 'svg'."))
    content = io.BytesIO()
    with laid_out(figure):
        figure.savefig(content, format=format, metadata=_UNDATED[format])
    return content.getvalue()


@styled()
def _pages(figures: Iterable[Figure]) -> bytes:
    from matplotlib.backends.backend_pdf import PdfPages

    content = io.BytesIO()
    with PdfPages(content, metadata=_UNDATED["pdf"]) as pages:
        for figure in figures:
            with laid_out(figure):
                pages.savefig(figure)
    return content.getvalue()


def _file_names(pattern: str, titles: Iterable[str]) -> list[str]:
    """Number the figures, as titles that differ may give the same words."""
    words = ("-".join(re.findall("[a-z0-9]+", title.lower()))[:60] for title in titles)
    return [pattern.replace(_EACH, f"{i:02}-{title}") for i, title in enumerate(words, 1)]


@public
def figures(
    result: Result,
    *,
    label: str | None = None,
    scale: Curve = 1.0,
    theory: Curve | None = None,
    limit_label: str | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
    lower_panel: str | None = None,
    log: bool | None = None,
    reference: Reference | None = None,
    figure: str | None = None,
) -> dict[str, Figure]:
    """Draw every figure of a result.

    Parameters
    ----------
    result
        Any result.
    label
        An experiment's label for every figure, such as "CMS, Preliminary, 138 fb-1, 13 TeV".
    scale, theory, limit_label
        For a search, as in `mass_limits`.
    rebin, event_bins, lower_panel, log
        For a fit or its yields, as in `spectrum`.
    reference
        For intervals and contours, a value or a point to mark, or {label: point}.
    figure
        Draw only the figures that have these words in their title, such as "weighted sum".

    Returns
    -------
    dict
        The figures by title, the main one first. There may be none.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> list(bernhf.plot.figures(bernhf.scan(w)))
    ['Profile likelihood']
    """
    makers = recipes(result, Presentation.of(locals()))
    return {title: make() for title, make in makers.items()}


@public
def save(
    result: Result,
    path: FilePath,
    *,
    label: str | None = None,
    scale: Curve = 1.0,
    theory: Curve | None = None,
    limit_label: str | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
    lower_panel: str | None = None,
    log: bool | None = None,
    reference: Reference | None = None,
    figure: str | None = None,
) -> None:
    """Write a result's main figure. A PDF has the others on further pages.

    Parameters
    ----------
    result
        Any result that has figures.
    path
        A .pdf, .png or .svg file. With `{}` in its name, each figure gets a file, with its
        number and title there.
    label
        An experiment's label for every figure, such as "CMS, Preliminary, 138 fb-1, 13 TeV".
    scale, theory, limit_label
        For a search, as in `mass_limits`.
    rebin, event_bins, lower_panel, log
        For a fit or its yields, as in `spectrum`.
    reference
        For intervals and contours, a value or a point to mark, or {label: point}.
    figure
        Draw only the figures that have these words in their title, such as "weighted sum".

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.plot.save(bernhf.scan(w), "scan.svg")
    """
    kind, target = check_format(path), Path(path)
    makers = recipes(result, Presentation.of(locals()))
    if not makers:
        raise ResultError(f"{path} was not written: this result has nothing to draw")
    if _EACH in target.name:
        for name, make in zip(_file_names(target.name, makers), makers.values(), strict=True):
            write_atomic(target.with_name(name), render(make(), kind))
    elif kind == "pdf":
        write_atomic(path, _pages(make() for make in makers.values()))
    else:
        write_atomic(path, render(next(iter(makers.values()))(), kind))
