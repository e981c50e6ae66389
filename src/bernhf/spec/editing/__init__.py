"""Edits by name. Each returns a new, validated workspace that shares what it did not touch."""

from bernhf.spec.editing.orders import OrderEdits

__all__ = ["Editing"]


class Editing(OrderEdits):
    """The methods of a workspace that make another."""
