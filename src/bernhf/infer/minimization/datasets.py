"""The dataset that a verb works on: the observed one, or Asimov data.

Asimov data are made at a fit to the observed data, or with `prefit` at the parameters' starts. With
masks, that fit holds whatever the sidebands cannot measure.
"""

from dataclasses import replace

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.minimization.settings import DATA_TOLERANCE
from bernhf.infer.options import Settings, Source
from bernhf.model import Model
from bernhf.model.blinding import hidden_parameters


def make_fitter(
    source: Source,
    settings: Settings,
    asimov_poi: float = 1.0,
    *,
    weighted_events: bool = False,
    tolerance: float = DATA_TOLERANCE,
) -> Fitter:
    """Return the fitter for a verb. `asimov_poi` is the verb's default.

    Only a verb that needs no more than a minimum and its covariance may allow `weighted_events`.
    """
    if not isinstance(source, Model):
        source = Model(settings.with_poi(source), settings.measurement)
    elif settings.measurement not in (None, source.measurement):
        source = Model(settings.with_poi(source.workspace), settings.measurement)
    elif settings.poi not in (None, source.stated_poi):
        workspace = source.workspace.with_poi(settings.poi, measurement=source.measurement)
        source = Model(workspace, source.measurement, masks=source.masks)
    source = source.with_forms(settings.fixed or {}, held=True)
    fitter = Fitter.of(source, source.dataset(settings.data), settings)
    if settings.asimov or not weighted_events:
        source.refuse_weighted_events(fitter.data)
    if not settings.asimov:
        return _at_best_forms(replace(fitter, tolerance=tolerance))
    if settings.asimov_poi is not None or source.poi is not None:
        value = asimov_poi if settings.asimov_poi is None else settings.asimov_poi
        if settings.asimov_poi is None and _places_a_peak(source, source.poi_index()):
            value = fitter.start[source.poi_index()]
        fitter = fitter.holding({source.poi_index(): value})
    if not settings.prefit:
        fitter = _at_best_forms(fitter)
    source = fitter.model
    whole = Fitter.of(source.unmasked, source.unmasked.data, settings)
    values = fitter.start if settings.prefit else blinded(fitter).valid_best_fit().values
    truth = whole.model.vector(dict(zip(source.parameters.names, values, strict=True)))
    data, start = whole.expected_data(truth), np.where(whole.fixed, whole.start, truth)
    return replace(whole, data=data, start=start, tolerance=tolerance).at_best_forms()


def _at_best_forms(fitter: Fitter) -> Fitter:
    """Return the fitter of the alternative forms that fit best, with whatever masks hide held."""
    if fitter.model.forms.free and blind_values(fitter):
        return fitter.with_forms(blinded(fitter).best_forms())
    return fitter.at_best_forms()


def _places_a_peak(model: Model, index: int) -> bool:
    """Say whether a parameter is a peak's mass or width, for which 0 and 1 mean nothing."""
    return not model.parameters.is_constrained[index] and any(
        index in formula.indices_of([formula.shape.location, *formula.shape.widths])
        for formula in model.formulas
    )


def blind_values(fitter: Fitter) -> dict[str, float]:
    """Return the free parameters that masks hide, each at its start, but a signal strength at 0."""
    model, values = fitter.model, {}
    for index in np.flatnonzero(hidden_parameters(model) & ~fitter.fixed):
        name = model.parameters.names[index]
        # A coupling that only changes yields, as in 1 + c + c**2, has no signal at 0 either.
        is_coupling = name == model.poi and model.parameters.kinds[index] == "factor"
        no_signal = index == model.signal.strength or is_coupling
        values[name] = 0.0 if no_signal else float(fitter.start[index])
    return values


def blinded(fitter: Fitter) -> Fitter:
    """Return a fitter that holds the hidden parameters at their `blind_values`."""
    values, index = blind_values(fitter), fitter.model.parameters.index
    return fitter.holding({index(name): values[name] for name in values}) if values else fitter


def describe_held(values: dict[str, float]) -> str:
    """Say in a sentence what a blinded fit holds."""
    held = ", ".join(f"{name} = {value:g}" for name, value in values.items())
    return f"A mask hides most of what some parameters act on, so the fit holds {held}."


def hidden_signal(fitter: Fitter) -> bool:
    """Say whether masks hide a POI that is free."""
    return fitter.model.poi in blind_values(fitter)


def require_unblinded(fitter: Fitter) -> None:
    """Refuse an observed limit, CLs, significance or interval while the signal is masked."""
    if hidden_signal(fitter):
        cause = "a mask hides most of the signal, so there is no observed result"
        remedy = "Use --asimov for the expected one, or remove the mask to unblind."
        raise InputError(Problem("", cause, remedy))
