"""Until the bias and coverage studies have moved."""

from bernhf.studies.reviewing.discrete_profiling import ENVELOPE as ENVELOPE
from bernhf.studies.reviewing.discrete_profiling import EnvelopeToys as EnvelopeToys
