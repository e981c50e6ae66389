"""Groups of options that the review's verbs share, for `analysis`.

Each public function is one group. Its parameters are the options, and it returns them as the
library's keywords, which are entries of a plan.
"""

import re
from typing import Annotated, Any

import numpy as np
from typer import Option

from bernhf import defaults
from bernhf.cli import options
from bernhf.errors import InputError, Problem

Keywords = dict[str, Any]

_ORDER = r"null|\d{1,9}(?:,\d{1,9})*"
_FORMS = "an order (3, null, 2,1 or 'a=2 b=1') or a patch file. May be repeated."


_Model = Annotated[list[str] | None, Option(metavar="ORDER|FILE", help=f"A model to fit: {_FORMS}")]
_Alternative = Annotated[
    list[str] | None,
    Option(metavar="ORDER|FILE", help=f"One more model in the envelope: {_FORMS}"),
]
_Truth = Annotated[list[str] | None, Option(metavar="ORDER|FILE", help=f"One more truth: {_FORMS}")]
_Template = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="A patch, taken as a truth with no fit. May be repeated."),
]
_DefaultTruths = Annotated[bool, Option(help="Use the truths that the data fix.")]
_Scan = Annotated[
    str | None,
    Option(metavar="NAME=LO:HI:N", help="Scan the signal's shape; also NAME=A,B,C, or none."),
]
_PatchSet = Annotated[str | None, Option(metavar="FILE", help="The signal hypotheses.")]
_Reviewed = Annotated[
    str,
    Option(
        metavar="ORDER",
        help="The model to judge: selected (with its margin), stated or an order. auto is stated "
        "in a workspace that a review saved, and otherwise selected.",
    ),
]
_Inject = Annotated[
    list[float] | None, Option(metavar="POI", help="A value to inject. May be repeated.")
]
_EarlyStop = Annotated[bool, Option(help="End a cell's toys once its verdict is plain.")]


def _order(text: str) -> int | list[int] | None:
    if text == "null":
        return None
    return [int(m) for m in text.split(",")] if "," in text else int(text)


def _model(text: str) -> dict[str, Any]:
    """Read an order, one order per polynomial, or else the name of a patch file."""
    if re.fullmatch(_ORDER, text):
        return {"order": _order(text)}
    pairs = [word.rpartition("=") for word in text.split()]
    if pairs and all(name and re.fullmatch(_ORDER, order) for name, _, order in pairs):
        return {"order": {name: _order(order) for name, _, order in pairs}}
    return {"patch": text}


def _models(words: list[str] | None, templates: list[str] | None = None) -> list[Any] | None:
    unfitted = ({"patch": file, "fitted": False} for file in templates or ())
    return [*map(_model, words or ()), *unfitted] or None


def _scan(scan: str) -> dict[str, Any]:
    name, _, text = scan.partition("=")
    try:
        if ":" not in text:
            return {"parameter": name, "values": [float(word) for word in text.split(",")]}
        lo, hi, count = text.split(":")
        values = np.linspace(float(lo), float(hi), min(int(count), 1001))
    except ValueError:
        remedy = "Write it like mean=110:150:21 or mean=120,125."
        raise InputError(Problem("--scan", f"cannot read {scan!r}", remedy)) from None
    return {"parameter": name, "values": [float(f"{value:.12g}") for value in values]}


def reviewed(reviewed: _Reviewed = "auto") -> Keywords:
    return {"reviewed": _model(reviewed).get("order", reviewed)}


def models(model: _Model = None) -> Keywords:
    return {"models": _models(model)}


def alternatives(alternative: _Alternative = None) -> Keywords:
    return {"alternatives": _models(alternative)}


def truths(
    truth: _Truth = None, template: _Template = None, default_truths: _DefaultTruths = True
) -> Keywords:
    return {"truths": _models(truth, template), "default_truths": default_truths}


def signals(
    scan: _Scan = None, patchset: _PatchSet = None, ignore_digest: options.IgnoreDigest = False
) -> Keywords:
    if patchset is not None:
        if scan is not None:
            raise InputError("give --scan or --patchset, not both")
        return {"signals": {"patchset": patchset, "ignore_digest": ignore_digest}}
    if scan is None:
        return {}
    return {"signals": "nominal" if scan == "none" else _scan(scan)}


def injections(inject: _Inject = None) -> Keywords:
    return {"injections": inject or None}


def early_stop(early_stop: _EarlyStop = True) -> Keywords:
    return {"early_stop": early_stop}


def ladder(
    modifier: options.Modifiers = None,
    max_order: options.PlannedMaxOrder = None,
    margin: options.Margin = defaults.MARGIN,
) -> Keywords:
    return {"modifier": modifier, "max_order": max_order, "margin": margin}
