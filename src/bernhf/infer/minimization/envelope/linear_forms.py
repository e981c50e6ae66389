"""Candidates that are a template times a polynomial, or its exponential, as arrays.

The polynomial's orders on a fixed shape are such, and so are the function families in bins.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.minimization.envelope.categories import Category, Partition, possible_samples
from bernhf.infer.minimization.envelope.linear_fits import Candidates
from bernhf.model import Model
from bernhf.model.forms import Forms
from bernhf.model.layout import Sample
from bernhf.model.polynomials import Factor
from bernhf.model.positive_polynomials import constrained_bins
from bernhf.spec.forms import conditions, parameter_names
from bernhf.spec.geometry import Json
from bernhf.spec.nominal import at_centres

#: A combination of coefficients that changes the yields this much less than others is left out.
_NO_EFFECT = 1e-11


class _Form(NamedTuple):
    """One candidate in all bins of its category: a row of `Candidates`, and its starts."""

    arrays: Candidates
    exponential: bool
    start: Floats
    start_yields: Floats


class LinearForms(NamedTuple):
    """Every candidate, in arrays that are (categories, candidates, ...) and padded.

    `rows`, (categories, bins), has the model's row of each bin, and one past the last for a masked
    bin or for padding. `start_yields` are those with the coefficients at the workspace's starts.
    """

    arrays: Candidates
    exponential: Bools
    widths: Ints
    starts: Floats
    start_yields: Floats
    rows: Ints
    coefficients: set[str]


def _is_chosen_here(sample: Json, partition: Partition) -> bool:
    return any(name in partition.choices for name, _ in conditions(sample))


def _has_linear_samples(forms: Forms, partition: Partition) -> bool:
    """Say whether polynomials alone vary the forms, and nothing else has those polynomials."""
    if set(forms.free) != set(partition.choices) or any(c.within for c in forms.choices.values()):
        return False
    coefficients, others = set(), set()
    for category in partition.categories:
        for channel in category.channels:
            for sample in possible_samples(channel, forms, partition.settled):
                names = parameter_names(sample, channel)
                if at_centres(sample):  # its total is a term of the likelihood beside the bins
                    return False
                if not _is_chosen_here(sample, partition):
                    others |= names
                    continue
                polynomials = {m["name"] for m in sample["modifiers"] if m["type"] == "bernstein"}
                if names != polynomials or len(polynomials) != len(sample["modifiers"]):
                    return False
                coefficients |= names
    return coefficients.isdisjoint(others | partition.shared)


def _form(model: Model, samples: list[list[Sample]], sizes: list[int]) -> _Form | None:
    """Return a candidate, given its samples in each channel, or None if it is not linear."""
    parameters, ends = model.parameters, np.cumsum([0, *sizes])
    factors: list[list[Factor]] = [
        [factor for factor in model.factors if chosen and factor.sample is chosen[0]]
        for chosen in samples
    ]
    kinds = {factor.exponential for in_channel in factors for factor in in_channel}
    exponential = kinds == {True}
    most = max(map(len, factors))
    if max(map(len, samples)) > 1 or len(kinds) > 1 or (most > 1 and not exponential):
        return None
    spans = (range(len(parameters))[f.coefficients] for in_channel in factors for f in in_channel)
    members = np.array(sorted({i for span in spans for i in span}), dtype=np.intp)
    free = ~parameters.fixed[members]
    bounded = np.isfinite(parameters.lower) | np.isfinite(parameters.upper)
    if (bounded[members] & free).any() or parameters.is_constrained[members].any():
        return None
    template, offset, design = (
        np.zeros(ends[-1]),
        np.zeros(ends[-1]),
        np.zeros((len(members), ends[-1])),
    )
    positive = np.zeros(ends[-1], dtype=bool)
    for chosen, in_channel, first, last in zip(samples, factors, ends, ends[1:], strict=False):
        for sample in chosen:
            channel = sample.channel
            template[first + channel.kept] = model.layout.effective(
                sample.nominal[channel.kept], channel.rows
            )
        offset[first:last] = sum(f.offset for f in in_channel) if in_channel else not exponential
        for factor in in_channel:
            places = np.searchsorted(members, range(len(parameters))[factor.coefficients])
            design[places, first:last] += factor.at_bins()
            if not exponential:
                positive[first:last] = constrained_bins([factor])
    if template.min() < 0:
        return None
    start = parameters.start[members]
    s = offset + start @ design
    offset += start[~free] @ design[~free]
    yields = template * (np.exp(s) if exponential else s)
    design = _orthonormal(design[free], template)
    # The bins in which s has no effect, and no floor, take no part.
    used = (template > 0) | positive

    def nearest(target: Floats) -> Floats:
        return np.linalg.lstsq(design[:, used].T, target[used])[0].astype(float)

    level, neutral = nearest(np.ones(len(s))), nearest((not exponential) - offset)
    level *= np.allclose((level @ design)[used], 1, atol=1e-8)
    arrays = Candidates(template, offset * used, design * used, positive, level, neutral)
    return _Form(arrays, exponential, nearest(s - offset), yields)


def _orthonormal(design: Floats, template: Floats) -> Floats:
    """Return a basis of the same polynomials that is orthonormal under the template's weights."""
    if not (len(design) and template.any()):
        return design[:0]
    weights = np.sqrt(np.where(template > 0, np.maximum(template / template.sum(), 1e-10), 0))
    vectors, values, _ = np.linalg.svd(design * weights, full_matrices=False)
    kept = values > _NO_EFFECT * values[0]
    return (vectors[:, kept] / values[kept]).T @ design


def _padded(items: list[list[np.ndarray]]) -> np.ndarray:
    """Stack arrays by category and candidate, with zeros after each."""
    flat = [array for arrays in items for array in arrays]
    shape = np.max([array.shape for array in flat], axis=0) if flat[0].ndim else ()
    out = np.zeros((len(items), max(map(len, items)), *shape), dtype=flat[0].dtype)
    for c, arrays in enumerate(items):
        for k, array in enumerate(arrays):
            out[c, k, ...][tuple(map(slice, array.shape))] = array
    return out


def _rows(model: Model, category: Category) -> Ints:
    names = {channel["name"] for channel in category.channels}
    parts = []
    for channel in (channel for channel in model.layout.channels if channel.name in names):
        parts.append(np.full(channel.size, model.layout.n_rows))
        parts[-1][channel.kept] = np.arange(channel.rows.start, channel.rows.stop)
    return np.concatenate(parts)


@np.errstate(all="ignore")
def linear_forms(model: Model, forms: Forms, partition: Partition) -> LinearForms | None:
    """Return the candidates of a binned model, if all are linear and no parameter is per-bin.

    They are read from one model for each place in the categories' lists.
    """
    if model.unbinned_channels or model.parameters.n_global < len(model.parameters):
        return None
    if not _has_linear_samples(forms, partition):
        return None
    categories, names = partition.categories, set[str]()
    candidates: list[list[_Form]] = [[] for _ in categories]
    for k in range(max(len(category.candidates) for category in categories)):
        reached = {c: one for c, one in enumerate(categories) if k < len(one.candidates)}
        layer = model.with_forms(
            {n: i for one in reached.values() for n, i in one.candidates[k].items()}
        )
        chosen: dict[str, list[Sample]] = {channel.name: [] for channel in layer.layout.channels}
        for sample in (s for s in layer.layout.samples if _is_chosen_here(s.spec, partition)):
            chosen[sample.channel.name].append(sample)
            names.update(modifier["name"] for modifier in sample.spec["modifiers"])
        sizes = {channel.name: channel.size for channel in layer.layout.channels}
        for c, category in reached.items():
            channels = [channel["name"] for channel in category.channels]
            form = _form(layer, [chosen[n] for n in channels], [sizes[n] for n in channels])
            if form is None:
                return None
            candidates[c].append(form)

    def stacked(pick: Callable[[_Form], Any]) -> Any:
        return _padded([[np.asarray(pick(form)) for form in listed] for listed in candidates])

    rows = [_rows(model, category) for category in categories]
    most = max(map(len, rows))
    return LinearForms(
        arrays=Candidates._make(
            stacked(attrgetter(f"arrays.{name}")) for name in Candidates._fields
        ),
        exponential=stacked(lambda form: form.exponential),
        widths=stacked(lambda form: len(form.start)),
        starts=stacked(lambda form: form.start),
        start_yields=stacked(lambda form: form.start_yields),
        rows=np.array(
            [np.pad(r, (0, most - len(r)), constant_values=model.layout.n_rows) for r in rows]
        ),
        coefficients=names,
    )
