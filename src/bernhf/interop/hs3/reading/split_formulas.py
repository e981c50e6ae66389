"""The formulas that ROOT 6.40 cuts up as it writes a HistFactory model.

It cuts a sample's factor at each `*` outside brackets, whatever else the formula has, and drops
the brackets around each piece. The pieces become factors NAME_part0, NAME_part1, ..., but one that
is a variable becomes a `normfactor`. So `1+0.1*mu` is written as `1+0.1` times `mu`, and the pieces
`2` and `1+mu` may come from `2*(1+mu)` or from `2*1+mu`.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from bernhf.interop.hs3.reading.catalogue import Catalogue, names_in_formula
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.spec.locations import quoted

_PIECE = re.compile(r"(.+)_part(\d{1,6})", re.DOTALL)
_TOKEN = re.compile(r"[\d.]+[eE][-+]?\d+|\w+|\S")
_WEAKER_THAN_PRODUCT = frozenset("+-<>=?&|")


class Joined(NamedTuple):
    """A formula put together again: its `name`, its definition, and the names of its `pieces`."""

    name: str
    node: Node
    pieces: list[str]


def _is_loose(text: str) -> bool:
    """Say whether a formula has an operator outside brackets that binds less tightly than `*`."""
    depth, after_operand = 0, False
    for token in _TOKEN.findall(text):
        if not depth and after_operand and token in _WEAKER_THAN_PRODUCT:
            return True
        depth += (token == "(") - (token == ")")
        after_operand = token == ")" or token[0].isalnum() or token[0] in "._"
    return False


def joined_formulas(catalogue: Catalogue, modifiers: list[Node]) -> list[Joined]:
    """Return a sample's formulas whose pieces are not their factors. Refuse any in doubt."""
    pieces: dict[str, dict[int, Node]] = defaultdict(dict)
    names = [modifier.get("name", "").text() for modifier in modifiers]
    for name in names:
        if (match := _PIECE.fullmatch(name)) and "expression" in catalogue.functions.get(name, ()):
            pieces[match[1]][int(match[2])] = catalogue.functions[name]
    kinds = (modifier["type"].text() for modifier in modifiers)
    variables = [
        n for n, kind in zip(names, kinds, strict=True) if kind == "normfactor" and n != "Lumi"
    ]
    formulas = []
    for stem, nodes in pieces.items():
        texts = [nodes[i]["expression"].text() for i in sorted(nodes)]
        if not (loose := list(filter(_is_loose, texts))):
            continue
        # Nobody brackets a sum of plain numbers, so such a piece shows that there were none.
        is_whole = len(nodes) > 1 and max(nodes) == len(nodes) - 1 and not variables
        if not is_whole or any(map(names_in_formula, loose)):
            nodes[min(nodes)].refuse(
                f"ROOT has split the formula {quoted(stem)} at each '*', and {quoted(loose[0])} "
                "may not be one of its factors",
                "If it is, put it in brackets. If not, write the whole formula as one function.",
            )
        for node in nodes.values():
            node.accept("type")
        function = {"type": "generic_function", "expression": "*".join(texts)}
        place = f"function {quoted(stem)}"
        formulas.append(
            Joined(stem, Node(function, place), [n["name"].text() for n in nodes.values()])
        )
    return formulas
