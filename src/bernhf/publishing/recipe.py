"""All that decides a bundle's numbers, apart from its workspace and patchset."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.infer.options import MAX_TOYS, Options, Settings, check_count, check_fraction
from bernhf.jobs import Workers
from bernhf.spec.limits import MAX_BINS, MAX_ORDER
from bernhf.studies.selection.rules import Rule


@dataclass(frozen=True)
class Recipe:
    """The `settings` of a record. `toys` is for order selection, and a `plan` asks for a review."""

    measurement: str
    seed: int
    restarts: int
    rule: str
    p_cut: float
    max_order: int
    toys: int | None
    test_poi: float
    cl: float
    freeze_shapes: bool
    bin_events: int | None
    plan: Any

    def __post_init__(self) -> None:
        """Refuse bad settings now, so that a later refusal can only be about the workspace."""
        Settings(seed=self.seed, restarts=self.restarts)
        Rule(self.rule, self.p_cut)
        check_count("max_order", self.max_order, 0, MAX_ORDER - 1)
        check_count("toys", self.toys or 0, 0, MAX_TOYS)
        if self.bin_events is not None:
            check_count("bin_events", self.bin_events, 1, MAX_BINS)
        check_fraction("cl", self.cl)
        if not 0 <= self.test_poi < np.inf:
            raise InputError(Problem("test_poi", f"is {self.test_poi}", "Give 0 or more."))

    @property
    def selection(self) -> dict[str, Any]:
        """The options of order selection."""
        return {key: getattr(self, key) for key in ("rule", "p_cut", "max_order", "toys")}

    def options(self, workers: Workers) -> Options:
        """Return the options of every inference."""
        return Options(
            measurement=self.measurement,
            seed=self.seed,
            restarts=self.restarts,
            jobs=workers.jobs,
            scheduler=workers.scheduler,
        )
