"""The verbs `envelope`, `spurious`, `bias`, `coverage`, `absorption` and `review`."""

import re
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Context, Option

import bernhf
from bernhf.cli import options
from bernhf.cli.analysis import analysis
from bernhf.cli.output import tell
from bernhf.errors import InputError, Problem
from bernhf.results import Result
from bernhf.spec import Workspace, save

_ORDER = r"null|\d{1,9}(?:,\d{1,9})*"
_FORMS = "an order (3, null, 2,1 or 'a=2 b=1') or a patch file. May be repeated."


Models = Annotated[
    list[str] | None, Option("--model", metavar="MODEL", help=f"A model to fit: {_FORMS}")
]
Truths = Annotated[list[str] | None, Option("--truth", metavar="MODEL", help=f"A truth: {_FORMS}")]
Templates = Annotated[
    list[str] | None,
    Option("--template", metavar="FILE", help="A patch, taken as a truth with no fit."),
]
Alternatives = Annotated[
    list[str] | None,
    Option("--alternative", metavar="MODEL", help=f"One more model in the envelope: {_FORMS}"),
]
Injections = Annotated[
    list[float] | None,
    Option("--inject", metavar="POI", help="A value to inject. May be repeated."),
]
Reviewed = Annotated[
    str, Option(metavar="ORDER", help="The model to judge: selected, stated, or an order.")
]
Scan = Annotated[
    str | None,
    Option(metavar="NAME=LO:HI:N", help="Scan the signal's shape; also NAME=A,B,C, or none."),
]
PatchSetFile = Annotated[str | None, Option(metavar="FILE", help="The signal hypotheses.")]
IgnoreDigest = Annotated[
    bool, Option("--ignore-digest", help="Use a patchset that was made for another workspace.")
]
Penalty = Annotated[float, Option(help="What each parameter adds to -2 ln L; 2 is AIC.")]
CellToys = Annotated[int, Option("--toys", metavar="N", help="The number of toys per cell.")]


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


@analysis()
def envelope(
    workspace: Workspace,
    model: Models = None,
    alternative: Alternatives = None,
    penalty: Penalty = 1,
    cl: options.OneSigma = options.ONE_SIGMA,
    limit_cl: Annotated[float, Option(help="The confidence level of the limit.")] = 0.95,
    points: Annotated[int, Option(metavar="N", help="The number of points on the curve.")] = 61,
    modifier: options.Modifiers = None,
    max_order: options.MaxOrder = 6,
    **shared: Any,
) -> Result:
    """Profile the POI over orders and alternative shapes."""
    shared.update(modifier=modifier, max_order=max_order, points=points, limit_cl=limit_cl)
    models = {"models": _models(model), "alternatives": _models(alternative)}
    return bernhf.envelope(workspace, **models, penalty=penalty, cl=cl, **shared)


@analysis(workers=True)
def spurious(
    workspace: Workspace,
    reviewed: Reviewed = "selected",
    model: Models = None,
    truth: Truths = None,
    template: Templates = None,
    scan: Scan = None,
    patchset: PatchSetFile = None,
    ignore_digest: IgnoreDigest = False,
    max_to_error: Annotated[float, Option(help="The largest |S|/error that passes.")] = 0.2,
    max_to_expected: Annotated[float, Option(help="The largest |S|/expected that passes.")] = 0.1,
    expected: Annotated[float, Option(help="The POI of the expected signal.")] = 1,
    modifier: options.Modifiers = None,
    max_order: options.MaxOrder = 6,
    save_workspace: Annotated[
        Path | None, Option(metavar="FILE", help="Write a passing model with its spurious signal.")
    ] = None,
    **shared: Any,
) -> Result:
    """Measure the signal that each order fits in background-only templates."""
    shared.update(modifier=modifier, max_order=max_order, reviewed=_reviewed(reviewed))
    shared.update(max_to_error=max_to_error, max_to_expected=max_to_expected, expected=expected)
    shared.update(models=_models(model), truths=_models(truth, template))
    result = bernhf.spurious(workspace, signals=_signals(scan, patchset, ignore_digest), **shared)
    if save_workspace is not None and (result.adopted or not result.failures):
        save(result.workspace, save_workspace)
        size = result.model(result.adopted).size
        tell(f"Wrote {result.adopted}, with a spurious signal of {size:.3g}.")
    elif save_workspace is not None:
        tell("No model passes, so no workspace was written.")
    return result


@analysis(workers=True)
def bias(
    workspace: Workspace,
    reviewed: Reviewed = "selected",
    model: Models = None,
    truth: Truths = None,
    template: Templates = None,
    scan: Scan = None,
    patchset: PatchSetFile = None,
    ignore_digest: IgnoreDigest = False,
    inject: Injections = None,
    toys: CellToys = 2500,
    max_pull: Annotated[float, Option(help="The largest mean pull that passes.")] = 0.14,
    modifier: options.Modifiers = None,
    max_order: options.MaxOrder = 6,
    **shared: Any,
) -> Result:
    """Fit each model to toys of each truth, and average the pulls of the POI."""
    shared.update(injections=inject or None, toys=toys, max_pull=max_pull)
    shared.update(models=_models(model), truths=_models(truth, template))
    shared.update(modifier=modifier, max_order=max_order, reviewed=_reviewed(reviewed))
    return bernhf.bias(workspace, signals=_signals(scan, patchset, ignore_digest), **shared)


@analysis(workers=True)
def coverage(
    workspace: Workspace,
    reviewed: Reviewed = "selected",
    truth: Truths = None,
    template: Templates = None,
    inject: Injections = None,
    toys: CellToys = 2500,
    cl: options.OneSigma = options.ONE_SIGMA,
    method: Annotated[str, Option(help="What to judge: selected, fixed or envelope.")] = "selected",
    alternative: Alternatives = None,
    penalty: Penalty = 1,
    rule: options.Rule = "guarded",
    p_cut: options.PCut = 0.1,
    modifier: options.Modifiers = None,
    max_order: options.MaxOrder = 6,
    **shared: Any,
) -> Result:
    """Measure the coverage with the order selected in each toy, held fixed, and profiled."""
    shared.update(rule=rule, p_cut=p_cut, modifier=modifier, max_order=max_order)
    shared.update(alternatives=_models(alternative), penalty=penalty, reviewed=_reviewed(reviewed))
    shared.update(truths=_models(truth, template), injections=inject or None)
    return bernhf.coverage(workspace, toys=toys, cl=cl, method=method, **shared)


@analysis(workers=True)
def absorption(
    workspace: Workspace,
    reviewed: Reviewed = "selected",
    model: Models = None,
    cl: Annotated[float, Option(help="The confidence level of the limits.")] = 0.95,
    modifier: options.Modifiers = None,
    max_order: options.MaxOrder = 6,
    **shared: Any,
) -> Result:
    """Show the expected error and limit at each order."""
    shared.update(modifier=modifier, max_order=max_order, reviewed=_reviewed(reviewed))
    return bernhf.absorption(workspace, models=_models(model), cl=cl, **shared)


@analysis(workers=True)
def review(
    workspace: Workspace,
    context: Context,
    plan: Annotated[Path | None, Option(metavar="FILE", help="The review plan.")] = None,
    toys: Annotated[
        int | None, Option(metavar="N", help="Toys per cell; by default the plan's, or 2500.")
    ] = None,
    save_plan: Annotated[
        Path | None, Option(metavar="FILE", help="Write the complete plan that was used.")
    ] = None,
    **shared: Any,
) -> Result:
    """Run every study, and give a verdict on each criterion."""
    if getattr(context.get_parameter_source("seed"), "name", "") == "DEFAULT":
        del shared["seed"]  # the plan's stands
    result = bernhf.review(workspace, plan, toys=toys, **shared)
    if save_plan is not None:
        save(result.plan, save_plan)
    return result
