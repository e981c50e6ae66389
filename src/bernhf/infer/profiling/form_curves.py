"""The profile of a model with alternative forms, and those of the combinations that make it up."""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.errors import ResultError
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.local_fitter import Batch
from bernhf.infer.profiling.rays import linear_response
from bernhf.model.forms import Forms


class Combination(NamedTuple):
    """Some `forms`, with their penalised `minimum`, the `value` there, and their `curve`."""

    forms: Forms
    value: float
    minimum: float
    curve: Floats


class FormCurves(NamedTuple):
    """The `envelope` at some values, the name of the `winners` there, and some `combinations`.

    Those are all forms if there is one choice, and otherwise those that are lowest somewhere.
    Deviances count from the penalty of the fitter's own forms.
    """

    envelope: Floats
    winners: list[str | None]
    combinations: list[Combination]


def _scan(fitter: Fitter, index: int, values: Floats) -> tuple[Batch, Floats, Ints]:
    """Return the fits at some values, as a batch that starts there, their deviance and forms."""
    best = fitter.valid_best_fit()
    ((follow, _),) = linear_response(fitter, [[index]])
    held = np.tile(fitter.fixed, (len(values), 1))
    held[:, index] = True
    start = best.values + (values - best.values[index])[:, None] * follow
    start[:, index] = values
    fits, indices = fitter.search_forms(Batch(start, held, None), warm=True)
    # A fit that failed, or that ended below the free one, is for `profile` to deal with.
    wrong = np.isfinite(fits.deviance) & (~fits.converged | (fits.deviance < best.deviance - 1e-5))
    if wrong.any():
        fits.update(wrong, fitter.profile({index: values[wrong]}, fits.values[wrong]))
    return (
        Batch(np.where(fits.converged[:, None], fits.values, start), held, None),
        fits.deviance,
        indices,
    )


def form_curves(fitter: Fitter, index: int, values: Floats) -> FormCurves:
    """Profile one parameter at some values, with the fitter of the best forms."""
    forms, name = fitter.model.forms, fitter.model.parameters.names[index]
    batch, envelope, indices = _scan(fitter, index, values)
    names = fitter.form_names(indices)
    winners = [name if np.isfinite(x) else None for name, x in zip(names, envelope, strict=True)]
    if len(forms.free) > 1 and not forms.outer:
        rows = [list(forms.indices.values()), *indices[np.isfinite(envelope)].tolist()]
        listed = [forms.in_row(row) for row in dict.fromkeys(map(tuple, rows))]
        search, chosen = fitter.form_search(), [one.indices for one in listed]
        curves = search.curves(batch, chosen).T
        start = np.tile(fitter.best.values, (len(listed), 1))
        free = Batch(start, np.tile(fitter.fixed, (len(listed), 1)), None)
        fits = search.fit(free, search.candidates_of(chosen))
        combinations = [
            Combination(
                one,
                float(value),
                float(minimum),
                np.where(names == one.name, envelope, np.maximum(curve, envelope)),
            )
            for one, value, minimum, curve in zip(
                listed, fits.points[:, index], fits.deviance, curves, strict=True
            )
        ]
    elif forms.free:
        choice = (forms.outer or forms.free)[0]
        combinations = [
            combination
            for k in forms.choices[choice].forms
            for combination in _of_one_form(fitter, {choice: k}, name, values)
        ]
    else:
        combinations = [
            Combination(forms, float(fitter.best.values[index]), fitter.best.deviance, envelope)
        ]
    return FormCurves(envelope, winners, combinations)


def _of_one_form(
    fitter: Fitter, form: dict[str, int], name: str, values: Floats
) -> list[Combination]:
    """Return the curve of one form of a choice, or those of the combinations within it."""
    other = fitter.with_forms(form, held=True).at_best_forms()
    shift = other.model.forms.penalty - fitter.model.forms.penalty
    index, best = other.model.parameters.index(name), other.best
    alone = Combination(
        other.model.forms, float(best.values[index]), best.deviance, values + np.inf
    )
    try:
        combinations = form_curves(other, index, values).combinations
    except ResultError:  # a form that is far above the envelope need not have a minimum
        combinations = [alone]
    return [
        one._replace(minimum=one.minimum + shift, curve=one.curve + shift) for one in combinations
    ]
