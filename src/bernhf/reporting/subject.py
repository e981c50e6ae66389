"""What a report's results are for, in two sentences: the background model, and the signal."""

from collections.abc import Iterable

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.minimization.fitter import Fitter
from bernhf.model import Model
from bernhf.model.layout import Sample
from bernhf.results import join_names
from bernhf.spec.editing.orders import order_as_json


def _few(phrases: Iterable[str]) -> str:
    """List the first three distinct phrases."""
    distinct = list(dict.fromkeys(phrases))
    more = f"; and {len(distinct) - 3} more" if len(distinct) > 3 else ""
    return "; ".join(distinct[:3]) + more


def _kind(sample: Sample) -> str:
    return sample.spec["shape"]["type"].replace("_", " ") if "shape" in sample.spec else "template"


def _background(model: Model) -> str:
    signal = model.signal.with_other_signals
    factors = [factor for factor in model.factors if factor.sample.index not in signal]
    continua = _few(
        f"{f.sample.name} ({_kind(f.sample)}) times "
        f"{'the exponential of ' if f.exponential else ''}a polynomial of order "
        f"{order_as_json(f.orders)}"
        for f in factors
    )
    known = signal | {factor.sample.index for factor in factors}
    rest = join_names(
        [*dict.fromkeys(s.name for s in model.layout.samples if s.index not in known)]
    )
    return f"Model: {'; with '.join(filter(None, [continua, rest])) or 'no background'}."


def _on_axis(sample: Sample, text: str) -> str:
    axis = sample.channel.spec["axes"][0]
    return f"{axis.get('name', 'x')} = {text} {axis.get('unit', '')}".rstrip()


def _place(fitter: Fitter, values: Floats, sample: Sample) -> str:
    """Say where a signal lies: at a formula's peak, or in a template's highest bin."""
    formula = next((f for f in fitter.model.formulas if f.sample is sample), None)
    if formula is not None and (key := formula.shape.location):
        moving = formula.indices_of([key])
        floats = not (fitter.fixed | fitter.model.parameters.is_constrained)[moving].all()
        where = _on_axis(sample, f"{formula.arguments_at(values)[key]:.5g}")
        return f" at {where}{', where the fit puts it' if floats else ''}"
    if len(sample.channel.spec.get("axes", ())) != 1 or len(sample.nominal) < 2:
        return ""
    (edges,) = sample.channel.edges
    top = int(np.argmax(sample.nominal / np.diff(edges)))
    return f" that peaks at {_on_axis(sample, f'{edges[top]:.5g} to {edges[top + 1]:.5g}')}"


def describe_subject(fitter: Fitter, values: Floats) -> list[str]:
    """Name the model and, if the POI scales one, the signal with its position at `values`."""
    model = fitter.model
    signals = _few(
        f"{sample.name}, a {_kind(sample)}{_place(fitter, values, sample)}"
        for sample in model.signal.samples
    )
    rest = sorted(model.signal.with_other_signals - model.signal.indices)
    others = join_names([*dict.fromkeys(model.layout.samples[index].name for index in rest)])
    return [
        _background(model),
        *([f"Signal: {signals}. {model.poi} scales it."] if signals else []),
        *([f"{'Other signals' if signals else 'Signals'}: {others}."] if others else []),
    ]
