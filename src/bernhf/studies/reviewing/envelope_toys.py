"""The envelope as the bias and coverage studies fit it to the toys of a truth."""

from typing import Any, NamedTuple

import numpy as np

from bernhf import defaults
from bernhf.arrays import Floats
from bernhf.infer.envelopes.envelope_profile import NamedToyFitter
from bernhf.model import Data, Model
from bernhf.model.model import translated
from bernhf.studies.reviewing.context import StudyContext
from bernhf.studies.reviewing.truth_models import InjectedTruth
from bernhf.studies.signal_hypotheses import Signal

ENVELOPE = "envelope"


class EnvelopeToys(NamedTuple):
    """`fit` profiles toys of the `target` model at the `injected` POI; `source` generates them.

    `error` is half the envelope's interval on the truth's expected data.
    """

    source: Model
    target: Model
    fit: NamedToyFitter
    injected: float
    error: float

    @classmethod
    def of(
        cls, context: StudyContext, signal: Signal, injection: InjectedTruth, notes: list[str]
    ) -> "EnvelopeToys":
        """Prepare the plan's envelope, and add to `notes` the candidates that it leaves out."""
        envelope, own = context.envelope(signal, injection.seen_by)
        notes += [note for note in own if note.startswith("Left out")]
        error = envelope.interval(defaults.INTERVAL_CL).length / 2
        fit = envelope.named_toy_fitter([injection.injected])
        return cls(injection.generator.model, envelope.fitter.model, fit, injection.injected, error)

    @np.errstate(invalid="ignore")
    def signed_roots(self, toys: Data) -> tuple[Floats, Floats, Any]:
        """Return each toy's fitted POI, its signed root (NaN if a fit failed) and best model."""
        found, names = self.fit(translated(toys, self.source, self.target))
        size = np.sqrt((found.deviance[:, 0] - found.minimum).clip(0))
        roots = np.where(found.converged, np.sign(found.fitted - self.injected) * size, np.nan)
        return found.fitted, roots, names
