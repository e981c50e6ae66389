"""The dataset that a verb works on: the observed one, or Asimov data made from a fit to it."""

from dataclasses import replace

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.infer.fitter import Fitter
from bernhf.infer.options import Options, Settings, Source
from bernhf.model import Model
from bernhf.model.blinding import hides_signal


def make_fitter(source: Source, options: Options, asimov_poi: float = 1.0) -> Fitter:
    """Return the fitter for a verb. `asimov_poi` is the verb's default."""
    settings = Settings(**options)
    if not isinstance(source, Model):
        source = Model(source, settings.measurement)
    elif settings.measurement not in (None, source.measurement):
        source = Model(source.workspace, settings.measurement)
    fitter = Fitter.of(source, source.dataset(settings.data), settings)
    if not settings.asimov:
        return fitter
    if settings.asimov_poi is not None or source.poi is not None:
        value = asimov_poi if settings.asimov_poi is None else settings.asimov_poi
        fitter = fitter.holding({source.poi_index(): value})
    whole = Fitter.of(source.unmasked, source.unmasked.data, settings)
    truth = whole.model.vector(
        dict(zip(source.parameters.names, fitter.trusted().values, strict=True))
    )
    return replace(
        whole, data=whole.expected_data(truth), start=np.where(whole.fixed, whole.start, truth)
    )


def require_unblinded(fitter: Fitter) -> None:
    """Refuse an observed limit, CLs, significance or interval while the signal is masked."""
    if hides_signal(fitter.model):
        cause = "masks hide the signal, so there is no observed result"
        remedy = "Use --asimov for the expected one, or remove the masks to unblind."
        raise InputError(Problem("workspace", cause, remedy))
