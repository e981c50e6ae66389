"""All that decides a bundle's numbers, apart from its workspace and patchset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.options import Count, checked
from bernhf.parallel import Workers
from bernhf.spec.size_limits import MAX_BINS
from bernhf.studies.order_selection.rules import Rule

#: The version of the record that `publish` writes.
FORMAT = 3
#: Fewer toys can choose an order, but not place a limit. The tests then choose their own number.
_FEWEST_TEST_TOYS = 1000


@dataclass(frozen=True)
class BundleSettings:
    """The `settings` of a record. A `plan` asks for a review, and a `scan` for a search.

    In `format` 1 there was no margin, and `toys` was for order selection alone.
    """

    measurement: str
    seed: int
    restarts: int
    rule: str
    p_cut: float
    max_order: int | None
    margin: int
    toys: int | None
    test_poi: float
    cl: float
    freeze_shapes: bool
    bin_events: int | None
    plan: Any
    scan: Mapping[str, Sequence[float]] | None = None
    search_patchset: bool = False
    hepdata: bool = False
    format: int = field(default=FORMAT, repr=False)

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "BundleSettings":
        """Return the settings that a record was made with."""
        return cls(**{"margin": 0, **record["settings"]}, format=record["format"])

    def __post_init__(self) -> None:
        """Refuse bad settings now, so that a later refusal can only be about the workspace."""
        for name, value in vars(self).items():
            checked(name, value)
        Rule(self.rule, self.p_cut)
        if self.bin_events is not None:
            Count(1, MAX_BINS)("bin_events", self.bin_events)
        if not 0 <= self.test_poi < np.inf:
            raise InputError(Problem("test_poi", f"is {self.test_poi}", "Give 0 or more."))

    @property
    def selection(self) -> dict[str, Any]:
        """The options of order selection."""
        return {key: getattr(self, key) for key in ("rule", "p_cut", "max_order", "margin", "toys")}

    @property
    def test_toys(self) -> int | None:
        """The `toys` of the goodness of fit, the interval and the hypothesis tests."""
        if self.format == 1:
            return 0
        return None if self.toys and self.toys < _FEWEST_TEST_TOYS else self.toys

    @property
    def review_plan(self) -> Any:
        """The plan to run. One of format 1 does not say that it had no margin or envelope toys."""
        if self.format > 1:
            return self.plan
        selection = {**self.plan.get("selection", {}), "margin": 0}
        envelope = {**self.plan.get("envelope", {}), "toys": 0, "families": False}
        return {**self.plan, "selection": selection, "envelope": envelope}

    def options(self, workers: Workers) -> dict[str, Any]:
        """Return the keywords of every inference."""
        own = {"measurement": self.measurement, "seed": self.seed, "restarts": self.restarts}
        return own | {"jobs": workers.jobs, "scheduler": workers.scheduler}
