"""Moved up one level."""

from bernhf.studies.judged_model import to_judge

__all__ = ["to_judge"]
