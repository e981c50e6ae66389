"""Choosing the order of the polynomials by likelihood-ratio tests."""

from bernhf.studies.selection.ladder import select_order
from bernhf.studies.selection.outcome import SelectionResult

__all__ = ["SelectionResult", "select_order"]
