"""Validation of a workspace."""

from typing import Any

from bernhf.spec.frozen import freeze
from bernhf.spec.places import refuse
from bernhf.spec.schema import conforms, schema_faults


def validated(mapping: Any) -> Any:
    """Return a workspace's JSON frozen, or raise an InputError with every problem."""
    document, faults = freeze(mapping)
    if not conforms(document, "workspace"):
        faults += schema_faults(document, "workspace")
    refuse(fault.within(document) for fault in faults)
    return document
