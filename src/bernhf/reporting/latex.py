"""Any result's tables as LaTeX, for pdfLaTeX, XeLaTeX and LuaLaTeX alike."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate

from bernhf.keywords import public
from bernhf.reporting.typography import number_parts, split_mathematics, with_symbols
from bernhf.results import Cell, Label, Result, Rounded, Table, format_cell, printable

_PACKAGES = ["[T1]{fontenc}", "{booktabs}", "{graphicx}"]
_SPECIAL = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]*"},  # or a preceding \\ would take them as its arguments
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "\n": " ",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{MINUS SIGN}": "$-$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{RIGHTWARDS ARROW}": r"$\to$",
    "\N{LESS-THAN OR EQUAL TO}": r"$\leq$",
    "\N{GREATER-THAN OR EQUAL TO}": r"$\geq$",
    "\N{SCRIPT SMALL L}": r"$\ell$",
    "\N{MICRO SIGN}": r"$\mu$",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SPECIAL |= {
    unicodedata.lookup(
        f"greek {'small' if name.islower() else 'capital'} letter {name.replace('mbd', 'md')}"
    ): f"$\\{name}$"
    for name in _GREEK.split()
}
#: The commands that a label's mathematics may have. With any other it is printed as text, so a
#: workspace cannot make LaTeX read a file or run a program.
_COMMANDS = (
    f"{_GREEK} varepsilon vartheta varphi varrho ell hbar partial nabla infty prime dagger ast "
    "star circ to rightarrow leftarrow leftrightarrow Rightarrow pm mp times cdot otimes oplus sum "
    "prod int le leq ge geq ne neq ll gg sim simeq approx equiv propto in perp parallel langle "
    "rangle vert mathrm mathit mathbf mathsf mathtt mathcal rm it bf text bar overline hat widehat "
    "tilde widetilde vec dot sqrt frac left right quad sin cos tan log ln exp min max"
)
_ROWS_PER_PAGE = 40
_FLOATS_AT_ONCE = 12  # LaTeX can hold only so many unplaced tables
_LONG_TEXT = 45


def _character(c: str) -> str:
    if c in _SPECIAL:
        return _SPECIAL[c]
    accented = c < "\u0180" and unicodedata.normalize("NFD", c)[0].isascii()
    return c if accented or "\xc0" <= c <= "\xff" else f"{{[}}U+{ord(c):04X}{{]}}"


def escape(text: str) -> str:
    """Return LaTeX that prints the text. A character that the fonts lack prints as [U+XXXX]."""
    parts = re.split(r"(?<=[-,'])(?=[-,'])", unicodedata.normalize("NFC", printable(text)))
    return "{}".join("".join(map(_character, part)) for part in parts)  # {} stops ligatures


def _prose(text: str) -> str:
    return escape(with_symbols(text))


def _mathematics(source: str) -> str:
    """Return some of a label as mathematics if it is plainly that, and otherwise as text."""
    depths = [0, *accumulate((c == "{") - (c == "}") for c in source)]
    is_plain = (
        re.fullmatch(r"(?:[\w +\-*/=<>()\[\]|.,:;!'{}]|\^(?!\^)|\\[A-Za-z,;! ])+", source, re.ASCII)
        and set(re.findall(r"\\([A-Za-z]+)", source)) <= set(_COMMANDS.split())
        and min(depths) == depths[-1] == 0
    )
    return "$" + source.replace(r"\text", r"\textrm") + "$" if is_plain else escape(f"${source}$")


def _rounded(number: Rounded) -> str:
    text = re.sub(r" (\+[\d.]+) (-[\d.]+)", r"\\,{}^{\1}_{\2}", number).replace("+-", r"\pm")
    text = re.sub(r" \((\w+)\)", r"\\,\\textrm{(\1)}", text)
    return "$" + re.sub(r"e([-+]?\d+)$", lambda m: rf" \times 10^{{{int(m[1])}}}", text) + "$"


def _cell(cell: Cell) -> str:
    if isinstance(cell, Label):
        pieces = enumerate(split_mathematics(cell))
        return "".join(_mathematics(text) if i % 2 else escape(text) for i, text in pieces)
    if isinstance(cell, Rounded):
        return _rounded(cell)
    if (parts := number_parts(cell)) is None:
        return "--" if format_cell(cell) == "-" else _prose(format_cell(cell))
    digits, power = parts
    return f"${digits}$" if power is None else f"${digits} \\times 10^{{{power}}}$"


def _alignment(table: Table, column: int) -> str:
    if not table.is_text(column):
        return "r"
    texts = [cell for row in table.rows if isinstance(cell := row[column], str)]
    breakable = all(len(word) < _LONG_TEXT for text in texts for word in text.split())
    if breakable and any(len(text) > _LONG_TEXT for text in texts):
        return r"p{0.45\linewidth}"
    return "l"


def _float(table: Table, rows: Sequence[Sequence[Cell]], title: str, notes: list[str]) -> str:
    columns = "".join(_alignment(table, i) for i in range(len(table.columns)))
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            rf"\caption{{{title}}}\smallskip",
            r"\centerline{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            " & ".join(
                _cell(head) if isinstance(head, Label) else _prose(head) for head in table.columns
            )
            + r" \\",
            r"\midrule",
            *(" & ".join(map(_cell, row)) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}}}",
            *(rf"\smallskip{{\footnotesize {note}\par}}" for note in notes),
            r"\end{table}",
        ]
    )


def _blocks(table: Table) -> Iterator[str]:
    """Yield a table one page at a time or, if it has no rows, as a paragraph."""
    title, notes = _prose(table.title), [_prose(note) for note in table.notes]
    if not table.rows:
        yield "\n".join([rf"\noindent\textbf{{{title}.}}", *notes])
    for first in range(0, len(table.rows), _ROWS_PER_PAGE):
        rows = table.rows[first : first + _ROWS_PER_PAGE]
        last = first + _ROWS_PER_PAGE >= len(table.rows)
        yield _float(table, rows, f"{title} (continued)" if first else title, notes if last else [])


@public
def to_latex(result: Result, *, document: bool = False) -> str:
    """Return a result's tables, and its failures, as LaTeX.

    Names that have a display label are shown by it. Of yields, only the totals are given.

    Parameters
    ----------
    result
        Any result.
    document
        Return a whole file. Otherwise load booktabs, graphicx and T1 font encoding yourself.

    Returns
    -------
    str
        The LaTeX source.

    Examples
    --------
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> "tabular" in bernhf.to_latex(bernhf.fit(workspace))
    True
    """
    blocks = [rf"\noindent\textbf{{Failed:}} {_prose(failure)}" for failure in result.failures]
    for i, block in enumerate(b for table in result.paper_tables() for b in _blocks(table)):
        if i > 0 and i % _FLOATS_AT_ONCE == 0:
            blocks.append(r"\clearpage")
        blocks.append(block)
    packages = [rf"\usepackage{package}" for package in _PACKAGES]
    if not document:
        return "\n\n".join([f"% Needs {' '.join(packages)}", *blocks]) + "\n"
    head = [r"\documentclass{article}", r"\usepackage[a4paper,margin=2cm]{geometry}", *packages]
    return "\n\n".join(["\n".join(head), r"\begin{document}", *blocks, "\\end{document}\n"])
