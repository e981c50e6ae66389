"""What a paper adds to a result's figures: the experiment's label, and the units of a search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.figure import Figure

from bernhf.plot import experiment
from bernhf.plot.catalogue import LIMITS, Recipes, recipes
from bernhf.plot.resonance_search import Curve, curve_table, mass_limits
from bernhf.results import Result
from bernhf.studies.sweeps.resonance_search import SearchResult


@dataclass(frozen=True)
class Presentation:
    """The keywords that `figures`, `save` and `report` share. Making one checks them."""

    label: str | None = None
    scale: Curve = 1.0
    theory: Curve | None = None
    limit_label: str | None = None

    def __post_init__(self) -> None:
        if self.label is not None:
            experiment.read_label(self.label)
        curve_table("scale", self.scale)
        if self.theory is not None:
            curve_table("theory", self.theory)

    def recipes(self, result: Result) -> Recipes:
        """Return, by title, what draws each figure of a result in this way."""
        makers = recipes(result)
        if isinstance(result, SearchResult) and LIMITS in makers:
            makers[LIMITS] = partial(
                mass_limits,
                result,
                scale=self.scale,
                theory=self.theory,
                limit_label=self.limit_label,
            )
        return {title: partial(self._labelled, make) for title, make in makers.items()}

    def _labelled(self, make: Callable[[], Figure]) -> Figure:
        return make() if self.label is None else experiment.label(make(), self.label)
