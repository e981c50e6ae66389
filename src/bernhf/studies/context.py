"""What is under review: a workspace, its data, and a fitter for each variant and signal."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.datasets import hidden_signal, make_fitter
from bernhf.infer.fitter import Fitter
from bernhf.infer.identifiability import Flatness, flatness, generic_point
from bernhf.infer.mle import unmeasurable
from bernhf.infer.options import Options, Source
from bernhf.model import Data, Model
from bernhf.studies.model_variants import (
    Variant,
    distinct,
    ladder,
    raised,
    read_variant,
    stated_orders,
)
from bernhf.studies.order_selection import SelectionResult, select_order
from bernhf.studies.order_selection.nested_models import Family
from bernhf.studies.plan import Plan
from bernhf.studies.signal_hypotheses import (
    OWN,
    Signal,
    Signals,
    default_signals,
    read_signals,
)


class Inapplicable(InputError):
    """The workspace does not allow a study. A review says so, and goes on without it."""


def translated(data: Data, source: Model, target: Model) -> Data:
    """Return one model's datasets for another that has the same bins.

    Auxiliary data go by name. Those that only the target has keep their stated values.
    """
    have, want = (
        [one.parameters.names[i] for i in one.parameters.constrained] for one in (source, target)
    )
    if source.layout.n_rows != target.layout.n_rows:
        raise InputError("a patch changes the number of bins, so the models cannot be compared")
    if have == want:
        return data
    place, aux = {name: k for k, name in enumerate(have)}, target.data.aux.repeat(data.size, 0)
    shared = [k for k, name in enumerate(want) if name in place]
    aux[:, shared] = data.aux[:, [place[want[k]] for k in shared]]
    return data._replace(aux=aux)


def scales_signal(fitter: Fitter) -> bool:
    """Say whether the POI is a normfactor."""
    model = fitter.model
    return model.poi is not None and model.parameters.kinds[model.poi_index()] == "normfactor"


class Subject:
    """Each fitter is made once. With `unbounded`, a POI that scales a signal has no bounds."""

    def __init__(
        self,
        source: Source,
        plan: Plan,
        options: Options,
        *,
        asimov_poi: float = 1,
        unbounded: bool = True,
    ) -> None:
        self.plan, self._source, self._unbounded = plan, source, unbounded
        self._options: Options = {**options, "seed": options.get("seed", plan["seed"])}
        self.base = make_fitter(source, self._options, asimov_poi)
        plan["seed"] = int(self.base.settings.seed)
        self.workspace, self.hidden = self.base.model.workspace, hidden_signal(self.base)
        chosen = plan["selection"]["modifier"] or ()
        chosen = [chosen] if isinstance(chosen, str) else chosen
        wanted = chosen or self.workspace.polynomials
        self.names = Family(self.base, chosen).names if wanted else ()
        self.stated = Variant.at(stated_orders(self.workspace, self.names))
        self._roots: dict[Any, Fitter] = {}
        self._families: dict[Any, Family] = {}
        self._flat: dict[Fitter, Flatness] = {}

    @cached_property
    def selection(self) -> SelectionResult | None:
        """The choice of order on the data, if there is one to make."""
        if not self.names:
            return None
        return select_order(self._source, **self.plan["selection"], **self._options)

    @cached_property
    def reviewed(self) -> Variant:
        """The model that verdicts are about: by default the selected one with its margin."""
        if (wanted := self.plan["reviewed"]) not in ("selected", "stated"):
            return read_variant({"order": wanted}, self.workspace, self.names)
        if wanted == "stated" or self.selection is None:
            return self.stated
        if self.selection.selected is None:
            raise ResultError(f"{self.selection.failures[0]}. Or name the model with --reviewed")
        return Variant.at(self.selection.used or self.selection.selected)

    def _root(self, variant: Variant, signal: Signal, generated: bool) -> Fitter:
        if (key := (repr(list(variant.patch)), signal, generated)) not in self._roots:
            base, workspace = self.base, signal.edit(variant.patched(self.workspace))
            blind = base.model.unmasked is not base.model
            model = base.model.unmasked if generated else base.model
            if variant.patch or signal is not OWN:
                model = Model(workspace, model.measurement, masks=model.masks)
            data = model.data if generated and blind else translated(base.data, base.model, model)
            held = {**(base.settings.fixed or {}), **{n: v[0] for n, v in signal.held.items()}}
            held = {name: value for name, value in held.items() if _has(model, name)}
            root = Fitter.of(model, data, replace(base.settings, fixed=held))
            if self._unbounded and scales_signal(root):
                root = root.bounded(model.poi_index(), -np.inf, np.inf)
            if generated and (shape := root.signal_shape()):
                names = model.parameters.names
                root = root.holding({i: self.shape.get(names[i], root.start[i]) for i in shape})
            self._roots[key] = root
        return self._roots[key]

    @cached_property
    def shape(self) -> dict[str, float]:
        """Where generated data hold the signal's free shape: at its fit, unless that is hidden."""
        if not self.base.signal_shape():
            return {}
        fitter = self.fitter(self.reviewed)
        values = fitter.start if self.hidden else fitter.trusted().values
        return {fitter.model.parameters.names[i]: float(values[i]) for i in fitter.signal_shape()}

    def family(self, variant: Variant, signal: Signal = OWN, generated: bool = False) -> Family:
        """Return the family of which a variant is a member."""
        root = self._root(variant, signal, generated)
        if (key := (root, *variant.orders)) not in self._families:
            most = self.plan["selection"]["max_order"]
            self._families[key] = Family(root, list(variant.orders), most)
        return self._families[key]

    def fitter(self, variant: Variant, signal: Signal = OWN, generated: bool = False) -> Fitter:
        """Return the fitter for the observed data, or for `generated` data in every bin."""
        if not variant.orders:
            return self._root(variant, signal, generated)
        return self.family(variant, signal, generated).fitter(variant.key)

    def flat(self, fitter: Fitter) -> Flatness:
        """Return a fitter's flat directions and rank."""
        if fitter not in self._flat:
            self._flat[fitter] = flatness(fitter, generic_point(fitter, fitter.start))
        return self._flat[fitter]

    def n_par(self, fitter: Fitter) -> int:
        """Count the independent unconstrained parameters, less a POI that scales a signal."""
        free = scales_signal(fitter) and not fitter.fixed[fitter.model.poi_index()]
        return self.flat(fitter).rank - free

    def require_poi(self, signal: Signal = OWN, scaling: bool = True) -> str:
        """Return the name of the POI, which must be free, and by default must scale a signal."""
        fitter = self._root(self.stated, signal, False)
        try:
            name = fitter.model.parameters.names[fitter.free_index()]
        except InputError as error:
            raise Inapplicable(*error.problems) from None
        if scaling and not scales_signal(fitter):
            raise Inapplicable(Problem(f"the POI {name!r}", "is not the normfactor of a signal"))
        return name

    def measurable(
        self, models: Iterable[Variant], signal: Signal
    ) -> tuple[list[Variant], list[str]]:
        """Drop the models in which the POI lies on a flat direction, and return notes on them."""
        kept, notes = [], []
        for model in models:
            fitter = self.fitter(model, signal, True)
            if not self.flat(fitter).touches(poi := fitter.free_index()):
                kept.append(model)
            elif model == self.reviewed:
                raise ResultError(
                    f"at {model.name}, {unmeasurable(fitter, self.flat(fitter), poi)}"
                )
            else:
                notes.append(f"Left out {model.name}, in which the POI cannot be measured.")
        return kept, notes

    def _listed(self, entries: Iterable[Mapping[str, Any]] | None) -> list[Variant]:
        return [read_variant(entry, self.workspace, self.names) for entry in entries or ()]

    def _higher(self) -> list[Variant]:
        family = self.family(self.reviewed)
        first = raised(family, self.reviewed.key)
        return [Variant.at(family.orders(key)) for key in (first, raised(family, first))]

    def truths(self, section: Plan) -> list[Variant]:
        """Return a study's truths."""
        if not (section["truths"] or self.names):
            cause = "there is no polynomial to raise, so there are no default truths"
            raise Inapplicable(Problem("", cause, "Give truths as patches."))
        return _recorded(section, "truths", self._listed(section["truths"]) or self._higher())

    def models(self, section: Plan, near: bool, below: int | None = None) -> list[Variant]:
        """Return a study's models, with the reviewed one. `near` ends the default two above it."""
        found = self._listed(section["models"])
        if not found and self.names:
            top = self._higher()[-1].key if near else None
            found = ladder(self.family(self.reviewed), self.reviewed.key, top, below)
        return _recorded(section, "models", [self.reviewed] * (self.reviewed not in found) + found)

    def candidates(self) -> list[Variant]:
        """Return the envelope's models. Only a search in several directions needs a selection."""
        section = self.plan["envelope"]
        if not (found := self._listed(section["models"])):
            found = [self.stated]
            if self.names:
                straight = len(self.family(self.stated).directions) == 1
                centre = self.stated if straight else self.reviewed
                found = ladder(self.family(centre), centre.key, None, None)
        own = _recorded(section, "models", found)
        return distinct([*own, *self._listed(section["alternatives"])])

    def signals(self, section: Plan, most: int) -> Signals:
        """Return a study's signal hypotheses. A default scan has at most `most`."""
        section["signals"] = section["signals"] or default_signals(self.base, most)
        found = read_signals(section["signals"], self.base.model)
        stock = self.base.settings.backend == "pyhf"  # it has no shape parameters to batch over
        return replace(found, batched=found.each) if stock else found

    def notes(self) -> list[str]:
        """Say how the studies on generated data depart from the workspace."""
        notes = []
        if self.reviewed != self.stated:
            notes.append(f"The workspace states {self.stated.name}, not {self.reviewed.name}.")
        if self.hidden:
            notes.append("A mask hides most of the signal: truths are fitted with the POI at 0.")
        if self.shape:
            held = ", ".join(f"{name} = {value:.5g}" for name, value in self.shape.items())
            notes.append(f"Unless scanned, the signal's shape is held at {held}.")
        return notes


def _has(model: Model, name: str) -> bool:
    return name in model.parameters.positions or name in model.parameters.sets


def _recorded(section: Plan, key: str, variants: list[Variant]) -> list[Variant]:
    variants = distinct(variants)
    section[key] = [variant.to_json() for variant in variants]
    return variants
