"""The options that the review's verbs share, and how their words become entries of a plan."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NamedTuple

import numpy as np
from typer import Option

from bernhf import defaults
from bernhf.cli import options
from bernhf.cli.analysis import Verb
from bernhf.errors import InputError, Problem
from bernhf.results import Result

_ORDER = r"null|\d{1,9}(?:,\d{1,9})*"
_FORMS = "an order (3, null, 2,1 or 'a=2 b=1') or a patch file. May be repeated."


def _order(text: str) -> Any:
    return (
        None if text == "null" else [int(m) for m in text.split(",")] if "," in text else int(text)
    )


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


def _reviewed(text: str) -> Any:
    return _model(text).get("order", text)


def _signals(scan: str | None, patchset: str | None, ignore_digest: bool) -> Any:
    if patchset is not None:
        if scan is not None:
            raise InputError("give --scan or --patchset, not both")
        return {"patchset": patchset, "ignore_digest": ignore_digest}
    if scan in (None, "none"):
        return scan and "nominal"
    name, _, text = str(scan).partition("=")
    try:
        if ":" not in text:
            return {"parameter": name, "values": [float(word) for word in text.split(",")]}
        lo, hi, count = text.split(":")
        values = np.linspace(float(lo), float(hi), min(int(count), 1001))
    except ValueError:
        remedy = "Write it like mean=110:150:21 or mean=120,125."
        raise InputError(Problem("--scan", f"cannot read {scan!r}", remedy)) from None
    return {"parameter": name, "values": [float(f"{value:.12g}") for value in values]}


class Group(NamedTuple):
    """Options, each with its type and default, and how they are read into one keyword."""

    keyword: str
    read: Callable[..., Any]
    options: dict[str, tuple[Any, Any]]


def _repeated(metavar: str, text: str) -> tuple[Any, Any]:
    return Annotated[list[str] | None, Option(metavar=metavar, help=text)], None


def _single(metavar: str, text: str, default: str | None = None) -> tuple[Any, Any]:
    return Annotated[str | None, Option(metavar=metavar, help=text)], default


_Inject = Annotated[
    list[float] | None, Option(metavar="POI", help="A value to inject. May be repeated.")
]

MODELS = Group("models", _models, {"model": _repeated("ORDER|FILE", f"A model to fit: {_FORMS}")})
ALTERNATIVES = Group(
    "alternatives",
    _models,
    {"alternative": _repeated("ORDER|FILE", f"One more model in the envelope: {_FORMS}")},
)
TRUTHS = Group(
    "truths",
    _models,
    {
        "truth": _repeated("ORDER|FILE", f"One more truth: {_FORMS}"),
        "template": _repeated("FILE", "A patch, taken as a truth with no fit. May be repeated."),
    },
)
SIGNALS = Group(
    "signals",
    _signals,
    {
        "scan": _single("NAME=LO:HI:N", "Scan the signal's shape; also NAME=A,B,C, or none."),
        "patchset": _single("FILE", "The signal hypotheses."),
        "ignore_digest": (options.IgnoreDigest, False),
    },
)
REVIEWED = Group(
    "reviewed",
    _reviewed,
    {
        "reviewed": _single(
            "ORDER",
            "The model to judge: selected (with its margin), stated or an order. auto is stated "
            "in a workspace that a review saved, and otherwise selected.",
            "auto",
        )
    },
)
INJECTIONS = Group("injections", lambda values: values or None, {"inject": (_Inject, None)})
_DefaultTruths = Annotated[bool, Option(help="Use the truths that the data fix.")]
DEFAULT_TRUTHS = Group("default_truths", bool, {"default_truths": (_DefaultTruths, True)})
_EarlyStop = Annotated[bool, Option(help="End a cell's toys once its verdict is plain.")]
EARLY_STOP = Group("early_stop", bool, {"early_stop": (_EarlyStop, True)})

# Options of the selection that a plan may state too: None leaves them to it.
PlannedMaxOrder = Annotated[
    int | None, Option(metavar="N", show_default=str(defaults.MAX_ORDER), help="The highest order.")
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

_LADDER = {
    "modifier": (options.Modifiers, None),
    "max_order": (options.MaxOrder, defaults.MAX_ORDER),
    "margin": (options.Margin, defaults.MARGIN),
}


def study(*groups: Group, ladder: bool = True) -> Callable[[Verb], Verb]:
    """Give a verb some groups of options, and those of the selection, among its keywords."""
    added = {name: option for group in groups for name, option in group.options.items()}
    added |= _LADDER if ladder else {}

    def decorate(verb: Verb) -> Verb:
        @wraps(verb)
        def reading(workspace: Any, **given: Any) -> Result:
            for group in groups:
                given[group.keyword] = group.read(
                    *(given.pop(name, None) for name in group.options)
                )
            return verb(workspace, **given)

        first, *own, rest = inspect.signature(verb).parameters.values()
        shared = [
            first.replace(name=name, annotation=annotation, default=default)
            for name, (annotation, default) in added.items()
        ]
        required_first = sorted([*shared, *own], key=lambda one: one.default is not one.empty)
        reading.__signature__ = inspect.Signature([first, *required_first, rest])  # type: ignore[attr-defined]
        return reading

    return decorate
