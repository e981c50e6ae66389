"""What `build` returns: an ordinary workspace, which also shows what was chosen."""

from functools import cached_property
from typing import Any

from bernhf.building.summary import BuildSummary, summarize_build
from bernhf.spec import Workspace
from bernhf.spec.geometry import Json
from bernhf.studies.order_selection import SelectionResult


class BuiltWorkspace(Workspace):
    """A workspace that prints as its `summary`. An edited or pickled copy is a plain `Workspace`.

    `selection` is the result of `select_order`, or None if there was no order to select.
    """

    def __init__(self, mapping: Json, selection: SelectionResult | None = None) -> None:
        super().__init__(mapping)
        self.selection = selection

    @cached_property
    def summary(self) -> BuildSummary:
        """The channels, the shapes that were tried, and the orders that were chosen."""
        return summarize_build(self, self.selection)

    @property
    def failures(self) -> tuple[str, ...]:
        """Why the model is not fit for results, as when no order describes the data."""
        return self.selection.failures if self.selection else ()

    def _rebuilt(self, mapping: Json) -> Any:
        return Workspace(mapping)

    def patch(self, *patches: Any) -> Any:
        """Apply JSON Patches in turn, as `Workspace.patch` does."""
        return Workspace(self).patch(*patches)

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, (Workspace(self),)

    def __repr__(self) -> str:
        return repr(self.summary)

    def _repr_html_(self) -> str:
        return self.summary._repr_html_()
