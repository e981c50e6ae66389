"""The studies that a statistics review asks for.

Each takes a `Subject` and its own section of the plan. It replaces the section's open choices by
what it used, so that afterwards the plan is complete.
"""

from bernhf.studies.reviewing.single import absorption, bias, coverage, envelope, spurious
from bernhf.studies.reviewing.whole import review

__all__ = ["absorption", "bias", "coverage", "envelope", "review", "spurious"]
