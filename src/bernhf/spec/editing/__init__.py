"""Edits by name. Each returns a new, validated workspace that shares what it did not touch."""

from bernhf.spec.editing.measurements import MeasurementEdits
from bernhf.spec.editing.observations import ObservationEdits
from bernhf.spec.editing.orders import OrderEdits
from bernhf.spec.editing.spurious_signal import SpuriousSignalEdits
from bernhf.spec.editing.structure import StructureEdits

__all__ = ["Editing"]


class Editing(StructureEdits, OrderEdits, ObservationEdits, MeasurementEdits, SpuriousSignalEdits):
    """The methods of a workspace that make another."""
