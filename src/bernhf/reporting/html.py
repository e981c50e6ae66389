"""A report as one HTML page: styles inline, figures embedded, no scripts."""

import base64
import gc
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from bernhf.infer.estimation.postfit_yields import YieldsResult
from bernhf.plot import render
from bernhf.plot.catalogue import recipes
from bernhf.plot.labels import using_labels
from bernhf.plot.presentation import Presentation
from bernhf.plot.style import styled
from bernhf.plot.text import with_mathematics
from bernhf.reporting.result import ReportSummary, Section
from bernhf.reporting.typography import number_parts, split_mathematics, with_symbols
from bernhf.results import Cell, Label, Rounded, Table, format_cell, printable
from bernhf.studies.order_selection import SelectionResult
from bernhf.studies.reviewing.verdicts import Verdict

_PAGE_INCHES = 11  # a figure this wide fills the page, so that all lettering is of one size
_LARGEST_SVG = 400_000  # bytes; a figure with more in it than that is lighter as pixels
_FORMULA_POINTS = 40  # large, so that rounding its size to whole points does not show


class _Picture(NamedTuple):
    """A figure as an image, whose text and ids cannot reach the page around it."""

    name: str
    address: str
    percent: int  # of the page's width


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(name: str, figure: Figure, asimov: bool) -> _Picture:
    for text in figure.findobj(Text) if asimov else ():
        text.set_text(re.sub(r"^(Observed\b|Data$)", "Asimov", text.get_text()))
    kind, content = "svg+xml", render(figure, "svg")
    if len(content) > _LARGEST_SVG:
        kind, content = "png", render(figure, "png")
    share = figure.get_figwidth() / _PAGE_INCHES
    return _Picture(
        name, _address(kind, content), 50 if share < 0.62 else min(round(100 * share), 100)
    )


@styled()
def _pictures(
    presentation: Presentation, seen: set[str], section: Section
) -> tuple[list[_Picture], list[str]]:
    """Return a section's figures that the page does not have yet, and why any are missing."""
    pictures: list[_Picture] = []
    troubles: list[str] = []
    with _noting(troubles, "The figures"):
        drawn_with_fit = isinstance(section.result, YieldsResult)
        drawn = {} if drawn_with_fit else recipes(section.result, presentation)
        if isinstance(section.result, SelectionResult):  # the fit's section draws the polynomials
            drawn = {k: draw for k, draw in drawn.items() if not k.startswith("Polynomial ")}
        if section.key.endswith("channels"):  # the section before it has the combined interval
            drawn = dict(islice(drawn.items(), 1))
        for name, draw in drawn.items():
            with _noting(troubles, f"The figure {name!r}"), _collecting_afterwards():
                if (picture := _picture(name, draw(), section.asimov)).address not in seen:
                    seen.add(picture.address)
                    pictures.append(picture)
    return pictures, troubles


@contextmanager
def _collecting_afterwards() -> Iterator[None]:
    """A figure is many short-lived objects, each of which would bring a full collection nearer."""
    with ExitStack() as afterwards:
        if gc.isenabled():
            gc.disable()
            afterwards.callback(gc.enable)
        yield


@contextmanager
def _noting(troubles: list[str], what: str) -> Iterator[None]:
    """The numbers are worth having without their figure."""
    try:
        yield
    except Exception as error:
        troubles.append(f"{what} could not be drawn: {error}")


@lru_cache(maxsize=1024)
@styled()
def _formula(source: str) -> Markup:
    """Return mathematics as an image that stands on the line, since the page has no scripts."""
    if (text := with_mathematics(source)) != source:
        return escape(source)
    font = FontProperties(size=_FORMULA_POINTS)
    width, height, depth, *_ = MathTextParser("path").parse(text, dpi=72, prop=font)
    if not (width and height):
        return Markup()
    figure = Figure(figsize=(width / 72, height / 72), facecolor="none")
    figure.text(0, depth / height, text, fontproperties=font)
    size = f"height: {height / _FORMULA_POINTS:.3f}em; "
    size += f"vertical-align: {-depth / _FORMULA_POINTS:.3f}em"
    address = _address("svg+xml", render(figure, "svg"))
    return Markup('<img src="{}" alt="{}" style="{}">').format(address, source, size)


def _label(label: Label) -> Markup:
    parts = split_mathematics(label)
    return Markup().join(_formula(f"${part}$") if i % 2 else part for i, part in enumerate(parts))


def _rounded(number: Rounded) -> Markup:
    """Stack two unequal errors."""
    text = str(escape(with_symbols(number))).replace("-", "\N{MINUS SIGN}")
    stacked = re.sub(
        r"(\+[\d.]+) (\N{MINUS SIGN}[\d.]+)", r'<span class="errors">\1<br>\2</span>', text
    )
    return Markup(re.sub(r"e\+?(\N{MINUS SIGN}?\d+)$", r"&times;10<sup>\1</sup>", stacked))


def _cell(cell: Cell) -> str:
    if isinstance(cell, Label | Rounded):
        return _label(cell) if isinstance(cell, Label) else _rounded(cell)
    if (parts := number_parts(cell)) is None:
        return "\N{EN DASH}" if format_cell(cell) == "-" else with_symbols(format_cell(cell))
    digits, power = (str(part).replace("-", "\N{MINUS SIGN}") for part in parts)
    return digits if parts[1] is None else Markup("{}&times;10<sup>{}</sup>").format(digits, power)


def _text_columns(table: Table) -> set[int]:
    return set(filter(table.is_text, range(len(table.columns))))


def _tall(table: Table) -> bool:
    """Say whether a table is a long list, which would keep the reader from the figures."""
    return len(table.rows) > 30 and len(table.columns) <= 4


def _narrow(table: Table) -> bool:
    """Say whether a long list can print in two columns."""
    return _tall(table) and all(len(format_cell(row[0])) <= 28 for row in table.rows)


def _shown(value: object) -> object:
    return printable(value) if type(value) is str else value


def render_page(
    title: str,
    summary: ReportSummary,
    sections: Mapping[str, Section],
    presentation: Presentation | None,
    labels: Mapping[str, str],
) -> str:
    """Return the page."""
    environment = Environment(
        loader=PackageLoader("bernhf.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=_cell, symbols=with_symbols)
    environment.tests.update(tall=_tall, narrow=_narrow)
    pictures = partial(_pictures, presentation or Presentation(), set())
    environment.globals.update(pictures=pictures, text_columns=_text_columns)
    page = environment.get_template("report.html")
    parts = {"summary": summary, "sections": sections, "labels": labels}
    with using_labels(labels):
        return page.render(title=title, verdicts=list(Verdict), **parts)
