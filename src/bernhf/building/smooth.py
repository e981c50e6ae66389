"""The continuum: a formula shape, chosen by AIC and frozen at its best fit.

A free shape parameter under a polynomial would break Wilks' theorem, so the workspace holds the
fitted values as constants. Each channel chooses its shape alone; then all are fitted together.
The signal floats in these fits, unless masks hide most of it, when it is left out.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bernhf.building.channels import CONTINUUM, Draft, document
from bernhf.building.faults import fault, gather, quote
from bernhf.building.formulas import parse_formula
from bernhf.building.samples import Json, modifier
from bernhf.building.starts import Spectrum
from bernhf.errors import ResultError
from bernhf.infer import FitResult, fit
from bernhf.model import Model
from bernhf.shapes import SHAPES
from bernhf.spec import Workspace

# Beyond these a Crystal Ball's tails no longer change, and its fit would have no minimum.
_BOUNDS = dict.fromkeys(["alpha_lo", "alpha_hi"], (0.05, 6.0))
_BOUNDS |= dict.fromkeys(["n_lo", "n_hi"], (0.1, 100.0))


@dataclass(frozen=True)
class Continuum:
    """A channel's shape: its constants, and the values of its free parameters and its yield."""

    draft: Draft
    kind: str
    held: dict[str, float]
    free: dict[str, float]
    total: float

    def name(self, key: str) -> str:
        return f"{CONTINUUM}_{self.draft.name}_{key}"

    def as_draft(self, floating: bool) -> Draft:
        """Return the channel with the continuum as its first sample."""
        values = self.held | ({key: self.name(key) for key in self.free} if floating else self.free)
        shape = {"type": self.kind} | {key: values[key] for key in SHAPES[self.kind].keys}
        modifiers = [modifier(self.name("norm"), "normfactor")] if floating else []
        sample = {"name": CONTINUUM, "shape": shape, "yield": self.total, "modifiers": modifiers}
        return replace(self.draft, backgrounds=[sample, *self.draft.backgrounds])

    def settings(self) -> list[Json]:
        """Return the measurement's entries for the free parameters."""
        return [
            {"name": self.name(key), "inits": [value]}
            | ({"bounds": [list(_BOUNDS[key])]} if key in _BOUNDS else {})
            for key, value in self.free.items()
        ]

    def at(self, values: Any) -> "Continuum":
        """Move to the values of a fit."""
        free = {key: float(values[self.name(key)]) for key in self.free}
        return replace(self, free=free, total=self.total * float(values[self.name("norm")]))


def freeze_shapes(drafts: list[Draft], parameters: list[Json]) -> tuple[list[Draft], Json]:
    """Give each channel that wants one its continuum. Also return the shapes that each tried."""
    wanting = [draft for draft in drafts if draft.shape is not None]
    choices = gather(
        (
            f"channel {quote(d.name)}, shape" if len(drafts) > 1 else "shape",
            partial(_choose, d, parameters),
        )
        for d in wanting
    )
    chosen = [best for best, _ in choices]
    if chosen and len(drafts) > 1:
        result = _fit(chosen, [draft for draft in drafts if draft.shape is None], parameters)
        if result is None:
            raise ResultError("the channels' shapes do not converge together. Name simpler ones.")
        chosen = [continuum.at(result.values) for continuum in chosen]
    frozen = {continuum.draft.name: continuum.as_draft(floating=False) for continuum in chosen}
    tried = {best.draft.name: rows for best, rows in choices}
    return [frozen.get(draft.name, draft) for draft in drafts], tried


def _choose(draft: Draft, parameters: list[Json]) -> tuple[Continuum, list[Json]]:
    starts = _starts(draft, parameters)
    results = [_fit([start], [], parameters) for start in starts]
    scores = [
        np.inf if result is None else result.twice_nll + 2 * len(start.free)
        for start, result in zip(starts, results, strict=True)
    ]
    best = int(np.argmin(scores))
    if (winner := results[best]) is None:
        kinds = ", ".join(start.kind for start in starts)
        remedy = "Name another shape, hold some of its parameters, or narrow the range."
        raise ResultError(f"channel {quote(draft.name)}: no fit converged ({kinds}). {remedy}")
    rows = [
        {"type": start.kind, "n_par": len(start.free) + 1}
        | {"delta_aic": float(score - scores[best]) if score < np.inf else None}
        for start, score in zip(starts, scores, strict=True)
    ]
    return starts[best].at(winner.values), rows


def _starts(draft: Draft, parameters: list[Json]) -> list[Continuum]:
    """Start each candidate from the unmasked counts, less the other backgrounds."""
    seen, edges = ~draft.observed.mask, draft.observed.axes[0].edges
    counts = draft.observed.counts.values[seen]
    if not counts.any():
        raise fault("there are no events to fit a shape to", "Check the range and the mask.")
    flat = Continuum(draft, "uniform", {}, {}, 1.0).as_draft(floating=False)
    others = draft.nominal(draft.backgrounds, _inits(flat, parameters))[seen]
    spectrum = Spectrum(edges, seen, np.maximum(counts - others, counts / 10))
    automatic = isinstance(draft.shape, str) and draft.shape.lower() == "auto"
    starts = []
    for formula in spectrum.candidates(bool(draft.signals)) if automatic else [draft.shape]:
        held = parse_formula(formula, {})
        kind = held.pop("type")
        held = spectrum.constants(kind) | held
        _check_constants(draft, kind, held)
        free = spectrum.start(kind, held)
        if len(free) < len(counts):
            starts.append(Continuum(draft, kind, held, free, spectrum.total(kind, held | free)))
    if not starts:
        raise fault(f"{len(counts)} bins are too few to fit this shape", "Name a simpler one.")
    return starts


def _check_constants(draft: Draft, kind: str, held: dict[str, Any]) -> None:
    """Let the workspace's own checks judge the constants against the axis."""
    for key, value in held.items():
        if isinstance(value, str):
            raise fault(f"{key} is {quote(value)}", "Give a number to hold it, or leave it out.")
    free = {key: 1.0 for key in SHAPES[kind].keys if key not in held}
    alone = replace(draft, backgrounds=[], signals=[])
    Workspace(document([Continuum(alone, kind, held, free, 1.0).as_draft(floating=False)], []))


def _inits(draft: Draft, parameters: list[Json]) -> dict[str, float]:
    """Validate a channel, and return the first start of each parameter that has one."""
    settings = Workspace(document([draft], parameters)).measurement()["config"]["parameters"]
    return {entry["name"]: entry["inits"][0] for entry in settings if entry.get("inits")}


def _fit(
    continua: list[Continuum], others: list[Draft], parameters: list[Json]
) -> FitResult | None:
    """Return a valid fit of some channels, or None."""
    drafts = [continuum.as_draft(floating=True) for continuum in continua] + others
    parameters = parameters + [entry for continuum in continua for entry in continuum.settings()]
    if _signal_is_hidden(drafts, parameters):
        drafts = [replace(draft, signals=[]) for draft in drafts]
    try:
        result = fit(Model(Workspace(document(drafts, parameters))))
    except ResultError:
        return None
    return result if result.valid else None


def _signal_is_hidden(drafts: list[Draft], parameters: list[Json]) -> bool:
    if not any(draft.observed.mask.any() for draft in drafts):
        return False
    yields = [d.nominal(d.signals, _inits(d, parameters)) for d in drafts]
    hidden = sum(y[d.observed.mask.ravel()].sum() for d, y in zip(drafts, yields, strict=True))
    return bool(2 * hidden > sum(y.sum() for y in yields))
