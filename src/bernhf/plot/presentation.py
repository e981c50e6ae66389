"""The choices that a paper makes about a result's figures: its label, its units, its binning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.plot import experiment
from bernhf.plot.display import BIN_COUNT
from bernhf.plot.panels import check_lower_panel
from bernhf.plot.resonance_search import Curve, curve_table

#: A value or a point to mark, such as a prediction; or labels, each with one.
Reference = float | Sequence[float] | Mapping[str, float | Sequence[float]]


def reference_points(reference: Reference | None) -> dict[str, list[float]]:
    """Return the coordinates of each reference, by its label."""
    if reference is None:
        return {}
    labelled = reference if isinstance(reference, Mapping) else {"Reference": reference}
    try:
        points = {str(k): np.array(at, dtype=float, ndmin=1) for k, at in labelled.items()}
    except (TypeError, ValueError):
        points = {}
    if not points or any(
        p.shape not in ((1,), (2,)) or not np.isfinite(p).all() for p in points.values()
    ):
        raise InputError(Problem("reference", "needs one finite number, or two for a contour"))
    return {label: point.tolist() for label, point in points.items()}


@dataclass(frozen=True)
class Presentation:
    """The keywords that `figures`, `save` and `report` share. Making one checks them."""

    label: str | None = None
    scale: Curve = 1.0
    theory: Curve | None = None
    limit_label: str | None = None
    rebin: int | None = None
    event_bins: int | None = None
    lower_panel: str | None = None
    log: bool | None = None
    reference: Reference | None = None
    figure: str | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick these keywords out of the arguments of a function."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def __post_init__(self) -> None:
        if self.label is not None:
            experiment.read_label(self.label)
        curve_table("scale", self.scale)
        if self.theory is not None:
            curve_table("theory", self.theory)
        for name in ("rebin", "event_bins"):
            if (count := getattr(self, name)) is not None:
                BIN_COUNT(name, count)
        check_lower_panel(self.lower_panel)
        reference_points(self.reference)
