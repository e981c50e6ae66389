"""The results of the review's studies. Models, truths and signals appear in them by name."""

from bernhf.studies.outcomes.covering import CoverageCell, CoverageResult
from bernhf.studies.outcomes.criteria import Criterion, ReviewResult
from bernhf.studies.outcomes.envelopes import EnvelopeModel, EnvelopeResult
from bernhf.studies.outcomes.fakes import SpuriousCurve, SpuriousModel, SpuriousResult
from bernhf.studies.outcomes.pulls import BiasCell, BiasResult, Linearity
from bernhf.studies.outcomes.sensitivity import AbsorptionResult, AbsorptionRow
from bernhf.studies.verdicts import FAIL, NOT_TESTED, PASS, UNDECIDED

__all__ = [
    "FAIL",
    "NOT_TESTED",
    "PASS",
    "UNDECIDED",
    "AbsorptionResult",
    "AbsorptionRow",
    "BiasCell",
    "BiasResult",
    "CoverageCell",
    "CoverageResult",
    "Criterion",
    "EnvelopeModel",
    "EnvelopeResult",
    "Linearity",
    "ReviewResult",
    "SpuriousCurve",
    "SpuriousModel",
    "SpuriousResult",
]
