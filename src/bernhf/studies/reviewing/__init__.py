"""The studies that a statistics review asks for.

Each takes a `Subject` and its own section of the plan. It replaces the section's open choices by
what it used, so that afterwards the plan is complete.
"""

from bernhf.studies.full_review import review
from bernhf.studies.reviewing.single import absorption, bias, coverage, envelope, spurious

__all__ = ["absorption", "bias", "coverage", "envelope", "review", "spurious"]
