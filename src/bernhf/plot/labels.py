"""The display labels of the workspace whose result is being drawn."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

_LABELS: ContextVar[Mapping[str, str]] = ContextVar("labels", default=MappingProxyType({}))


def labels_of(result: Any) -> Mapping[str, str]:
    """Return the labels that a result has, or that the model of its fit has."""
    model = getattr(getattr(result, "fit", result), "model", None)
    return getattr(model, "workspace", {}).get("labels") or getattr(result, "display_labels", {})


@contextmanager
def using_labels(labels: Mapping[str, str]) -> Iterator[None]:
    """Add some labels to those in use."""
    outside = _LABELS.set({**_LABELS.get(), **labels})
    try:
        yield
    finally:
        _LABELS.reset(outside)


def label_for(name: str) -> str | None:
    """Return the label of a name, if it has one."""
    return _LABELS.get().get(name)
