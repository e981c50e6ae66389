"""The continuum: the simplest formula shape that is not clearly worse, frozen at its best fit.

A free shape parameter under a polynomial would break Wilks' theorem, so the workspace holds the
fitted values as constants, and a polynomial of the continuum's own gives the freedom back. Without
such a polynomial the shape stays free: a fit to these data must never count as known.

Each channel chooses its shape alone; then all are fitted together. Each signal floats in these
fits, unless masks hide most of it, when it is left out.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bernhf.building.channels import CONTINUUM, Draft, document, excess, starts_of
from bernhf.building.formulas import parse_formula
from bernhf.building.freedom import least_order
from bernhf.building.samples import Json, modifier
from bernhf.building.starts import FAR_END, Spectrum
from bernhf.errors import ResultError
from bernhf.infer import FitResult, fit
from bernhf.model import Model
from bernhf.shapes import SHAPES
from bernhf.spec import Workspace
from bernhf.spec.nominal import scale_functions
from bernhf.spec.problems import gather, input_error, quote

# Beyond these a Crystal Ball's tails no longer change, and its fit would have no minimum.
_BOUNDS = dict.fromkeys(["alpha_lo", "alpha_hi"], (0.05, 6.0))
_BOUNDS |= dict.fromkeys(["n_lo", "n_hi"], (0.1, 100.0))

# A dijet function's end point is sought by the share z of it that the axis reaches.
_REACH = (1 / FAR_END, 0.999)
_REACH_PRECISION = 0.005  # an order of the polynomial takes up far more than this leaves

#: A shape with more parameters must have an AIC that is lower by this much. Each parameter forces
#: an order on the polynomial, while what a simpler shape misses is left to the order's selection.
_CLEAR_GAIN = 4.0


@dataclass(frozen=True)
class Continuum:
    """A channel's shape: its constants, and the values of its free parameters and its yield.

    `profiled` says that `sqrt_s` is held where the data put it, and so is a fitted parameter too.
    """

    draft: Draft
    kind: str
    held: dict[str, float]
    free: dict[str, float]
    total: float
    profiled: bool = False

    @property
    def n_fitted(self) -> int:
        """The number of fitted parameters, besides the yield."""
        return len(self.free) + self.profiled

    def released(self) -> "Continuum":
        """Return the shape with every fitted parameter free."""
        if not self.profiled:
            return self
        held = dict(self.held)
        free = self.free | {"sqrt_s": held.pop("sqrt_s")}
        return replace(self, held=held, free=free, profiled=False)

    def name(self, key: str) -> str:
        return self.draft.continuum_parameter(key)

    def as_draft(self, floating: bool) -> Draft:
        """Return the channel with the continuum as its first sample."""
        values = self.held | ({key: self.name(key) for key in self.free} if floating else self.free)
        shape = {"type": self.kind} | {key: values[key] for key in SHAPES[self.kind].keys}
        modifiers = [modifier(self.name("norm"), "normfactor")] if floating else []
        sample = {"name": CONTINUUM, "shape": shape, "yield": self.total, "modifiers": modifiers}
        return replace(self.draft, backgrounds=[sample, *self.draft.backgrounds])

    def settings(self) -> list[Json]:
        """Return the measurement's entries for the free parameters."""
        end = float(self.draft.observed.axes[0].edges[-1])
        bounds = _BOUNDS | {"sqrt_s": (end / _REACH[1], end / _REACH[0])}
        return [
            {"name": self.name(key), "inits": [value]}
            | ({"bounds": [list(bounds[key])]} if key in bounds else {})
            for key, value in self.free.items()
        ]

    def at(self, values: Any) -> "Continuum":
        """Move to the values of a fit."""
        free = {key: float(values[self.name(key)]) for key in self.free}
        return replace(self, free=free, total=self.total * float(values[self.name("norm")]))


class Fitted(NamedTuple):
    """Channels with their continua, the settings of the shapes left free, and the shapes tried."""

    drafts: list[Draft]
    settings: list[Json]
    tried: dict[str, list[Json]]


class _Trial(NamedTuple):
    """A shape at its best fit. `twice_nll` is infinite if there is none."""

    continuum: Continuum
    twice_nll: float


def fit_shapes(drafts: list[Draft], parameters: list[Json], frozen: Collection[str]) -> Fitted:
    """Give each channel that wants one its continuum, and freeze it in the channels named."""
    wanting = [draft for draft in drafts if draft.shape is not None]
    choices = gather(
        (
            f"channel {quote(d.name)}, shape" if len(drafts) > 1 else "shape",
            partial(_choose, d, parameters, d.name in frozen),
        )
        for d in wanting
    )
    chosen = [best for best, _ in choices]
    if chosen and len(drafts) > 1:
        result = _fit(chosen, [draft for draft in drafts if draft.shape is None], parameters)
        if result is None:
            raise ResultError("the channels' shapes do not converge together. Name simpler ones.")
        chosen = [continuum.at(result.values) for continuum in chosen]
    done, settings = {}, []
    for continuum in chosen:
        if (name := continuum.draft.name) in frozen:
            done[name] = replace(
                continuum.as_draft(floating=False), min_order=_min_order(continuum, parameters)
            )
        else:
            done[name] = continuum.as_draft(floating=True)
            settings += continuum.settings()
    tried = {best.draft.name: rows for best, rows in choices}
    return Fitted([done.get(draft.name, draft) for draft in drafts], settings, tried)


def _min_order(continuum: Continuum, parameters: list[Json]) -> int:
    draft, inits = continuum.draft, starts_of(continuum.draft, parameters)
    return least_order(
        continuum.kind,
        continuum.held | continuum.free,
        list(continuum.released().free),
        edges=draft.observed.axes[0].edges,
        coordinate=draft.coordinate(),
        others=draft.nominal(draft.backgrounds, inits),
        total=continuum.total,
        signals=[draft.nominal([signal], inits) for signal in draft.signals],
    )


def _choose(draft: Draft, parameters: list[Json], frozen: bool) -> tuple[Continuum, list[Json]]:
    spectrum = _spectrum(draft, parameters)
    starts = _starts(draft, spectrum, frozen)
    trials = [
        _profile(start, spectrum, parameters) if start.profiled else _try(start, parameters)
        for start in starts
    ]
    if not frozen:  # the fit must then work with sqrt_s free as well
        trials = [
            _try(trial.continuum.released(), parameters) if trial.continuum.profiled else trial
            for trial in trials
        ]
    scores = [trial.twice_nll + 2 * trial.continuum.n_fitted for trial in trials]
    if (lowest := min(scores)) == np.inf:
        kinds = ", ".join(dict.fromkeys(start.kind for start in starts))
        remedy = "Name another shape, hold some of its parameters, or narrow the range."
        raise ResultError(f"channel {quote(draft.name)}: no fit converged ({kinds}). {remedy}")
    close = [i for i, score in enumerate(scores) if score <= lowest + _CLEAR_GAIN]
    best = min(close, key=lambda i: (starts[i].n_fitted, scores[i]))
    rows = [
        {
            "type": start.kind,
            "n_par": start.n_fitted + 1,
            "held": start.released().held,
            "delta_aic": float(score - lowest) if score < np.inf else None,
        }
        for start, score in zip(starts, scores, strict=True)
    ]
    return trials[best].continuum, rows


def _try(start: Continuum, parameters: list[Json]) -> _Trial:
    result = _fit([start], [], parameters)
    return _Trial(start.at(result.values), result.twice_nll) if result else _Trial(start, np.inf)


def _profile(start: Continuum, spectrum: Spectrum, parameters: list[Json]) -> _Trial:
    """Fit a dijet function's end point too, by a search in which each step fits the rest.

    Left free, it lies along a curved valley that may run to infinity.
    """
    from scipy.optimize import minimize_scalar

    trials = []

    def twice_nll(reach: float) -> float:
        held = start.held | {"sqrt_s": float(spectrum.edges[-1] / reach)}
        trials.append(_try(_started(start.draft, spectrum, start.kind, held), parameters))
        return trials[-1].twice_nll

    with np.errstate(invalid="ignore"):  # a failed fit is infinite
        minimize_scalar(twice_nll, bounds=_REACH, options={"xatol": _REACH_PRECISION})
    best = min(trials, key=lambda trial: trial.twice_nll)
    return _Trial(replace(best.continuum, profiled=True), best.twice_nll)


def _spectrum(draft: Draft, parameters: list[Json]) -> Spectrum:
    """Return what the starts come from: the unmasked counts, less the other backgrounds."""
    seen = ~draft.observed.mask
    if not draft.observed.counts.values[seen].any():
        raise input_error("there are no events to fit a shape to", "Check the range and the mask.")
    return Spectrum(draft.observed.axes[0].edges, seen, excess(draft, parameters)[seen])


def _started(draft: Draft, spectrum: Spectrum, kind: str, held: dict[str, float]) -> Continuum:
    free = spectrum.start(kind, held)
    return Continuum(draft, kind, held, free, spectrum.total(kind, held | free))


def _starts(draft: Draft, spectrum: Spectrum, frozen: bool) -> list[Continuum]:
    bins = len(spectrum.counts)
    automatic = isinstance(draft.shape, str) and draft.shape.lower() == "auto"
    starts = []
    formulas = spectrum.candidates(bool(draft.signals), frozen) if automatic else [draft.shape]
    for formula in formulas:
        held = parse_formula(formula, {})
        kind = held.pop("type")
        profiled = False
        if kind == "dijet" and "sqrt_s" not in held:
            # If p1 is 0 and p2 is free to follow, sqrt_s is a mere unit and changes nothing.
            profiled = held.get("p1") != 0 or ("p2" in held and held.get("p3") != 0)
            held["sqrt_s"] = 2 * float(spectrum.edges[-1])
        _check_constants(draft, kind, held)
        start = replace(_started(draft, spectrum, kind, held), profiled=profiled)
        if start.n_fitted < bins:
            starts.append(start)
    if not starts:
        raise input_error(f"{bins} bins are too few to fit this shape", "Name a simpler one.")
    return starts


def _check_constants(draft: Draft, kind: str, held: dict[str, Any]) -> None:
    """Let the workspace's own checks judge the constants against the axis."""
    for key, value in held.items():
        if isinstance(value, str):
            raise input_error(
                f"{key} is {quote(value)}", "Give a number to hold it, or leave it out."
            )
    free = {key: 1.0 for key in SHAPES[kind].keys if key not in held}
    alone = replace(draft, backgrounds=[], signals=[])
    Workspace(document([Continuum(alone, kind, held, free, 1.0).as_draft(floating=False)], []))


def _fit(
    continua: list[Continuum], others: list[Draft], parameters: list[Json]
) -> FitResult | None:
    """Return a valid fit of some channels, or None."""
    drafts = [continuum.as_draft(floating=True) for continuum in continua] + others
    parameters = parameters + [entry for continuum in continua for entry in continuum.settings()]
    hidden = _hidden_signals(drafts, parameters)
    drafts = [replace(d, signals=[s for s in d.signals if s["name"] not in hidden]) for d in drafts]
    try:
        result = fit(Model(Workspace(document(drafts, parameters, _lone_strength(drafts)))))
    except ResultError:
        return None
    return result if result.valid else None


def _lone_strength(drafts: list[Draft]) -> str:
    """Return the strength that the continuum must leave measurable, if one alone sets the yields.

    One channel need not tell several signals apart, nor a total from an efficiency or a ratio.
    """
    signals = [signal for draft in drafts for signal in draft.signals]
    factors = {m["name"] for s in signals for m in s["modifiers"] if m["type"] == "normfactor"}
    return factors.pop() if len(factors) == 1 and not any(map(scale_functions, signals)) else ""


def _hidden_signals(drafts: list[Draft], parameters: list[Json]) -> set[str]:
    """Return the signals that lie mostly in blinded bins."""
    if not any((d.observed.mask & ~d.observed.outside).any() for d in drafts):
        return set()
    seen_less_hidden: dict[str, float] = defaultdict(float)
    for draft in drafts:
        starts, kept = starts_of(draft, parameters), ~draft.observed.outside.ravel()
        signs = np.where(draft.observed.mask.ravel(), -1, 1) * kept
        for signal in draft.signals:
            seen_less_hidden[signal["name"]] += draft.nominal([signal], starts) @ signs
    return {name for name, balance in seen_less_hidden.items() if balance < 0}
