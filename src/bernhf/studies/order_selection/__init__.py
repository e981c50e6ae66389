"""Choosing the order of the polynomials by likelihood-ratio tests."""

from bernhf.studies.order_selection.result import SelectionResult
from bernhf.studies.order_selection.select import select_order

__all__ = ["SelectionResult", "select_order"]
