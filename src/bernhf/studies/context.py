"""What the studies share: a workspace, its data, the plan, and a fitter for each model.

A study reads its section of `context.plan`, and asks the context for what that leaves open:
`truths`, `models` and `signals`. Nothing changes the plan. `resolved_plan` returns a new one that
states those choices.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.datasets import hidden_signal, make_fitter
from bernhf.infer.fitter import Fitter
from bernhf.infer.identifiability import Flatness, flatness, generic_point
from bernhf.infer.mle import unmeasurable
from bernhf.infer.options import Settings, Source
from bernhf.model import Model
from bernhf.model.model import translated
from bernhf.studies.model_variants import (
    Variant,
    distinct,
    ladder,
    raised,
    read_variant,
    stated_orders,
)
from bernhf.studies.order_selection import SelectionResult, select_order
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.plan import (
    AbsorptionPlan,
    BiasPlan,
    CoveragePlan,
    Entries,
    Plan,
    SignalsEntry,
    SpuriousPlan,
    read_plan,
)
from bernhf.studies.runner import Inapplicable
from bernhf.studies.signal_hypotheses import OWN, Signal, Signals, default_signals, read_signals


def scales_signal(fitter: Fitter) -> bool:
    """Say whether the POI is a normfactor."""
    model = fitter.model
    return model.poi is not None and model.parameters.kinds[model.poi_index()] == "normfactor"


class StudyContext:
    """A workspace under review. Each fitter is made once.

    With `unbounded`, a POI that scales a signal has no bounds. With `fall_back`, the stated model
    is judged if no order can be selected.
    """

    def __init__(
        self,
        source: Source,
        plan: Plan,
        settings: Settings,
        *,
        asimov_poi: float = 1,
        unbounded: bool = True,
        fall_back: bool = False,
    ) -> None:
        self._source, self._settings = source, settings
        self._unbounded, self._fall_back = unbounded, fall_back
        self.base = make_fitter(source, settings, asimov_poi)
        self.plan = replace(plan, seed=int(settings.seed))
        self.workspace, self.hidden = self.base.model.workspace, hidden_signal(self.base)
        chosen = plan.selection.modifier or ()
        chosen = [chosen] if isinstance(chosen, str) else chosen
        wanted = chosen or self.workspace.polynomials
        self.names = NestedModels(self.base, chosen).names if wanted else ()
        self.stated = Variant.at(stated_orders(self.workspace, self.names))
        self._roots: dict[Any, Fitter] = {}
        self._nested: dict[Any, NestedModels] = {}
        self._flat: dict[Fitter, Flatness] = {}

    @classmethod
    def for_study(cls, study: str, arguments: Mapping[str, Any]) -> "StudyContext":
        """Return the context of a single study, from the arguments of its public function."""
        keys = {
            "selection": ("modifier", "max_order", "p_cut", "rule", "margin"),
            "envelope": ("models", "alternatives", "penalty") if study == "coverage" else (),
            study: tuple(vars(getattr(Plan, study))),
        }
        plan = {name: {key: arguments[key] for key in keys[name]} for name in keys}
        plan |= {key: arguments[key] for key in ("reviewed", "standard_errors")}
        return cls(arguments["model"], read_plan(plan), Settings.of(arguments))

    @cached_property
    def selection(self) -> SelectionResult | None:
        """The choice of order on the data, if there is one to make."""
        if not self.names:
            return None
        keywords = vars(self.plan.selection) | self._settings.keywords()
        return select_order(self._source, **keywords)

    @cached_property
    def reviewed(self) -> Variant:
        """The model that verdicts are about: by default the selected one with its margin."""
        if (wanted := self.plan.reviewed) not in ("selected", "stated"):
            return read_variant({"order": wanted}, self.workspace, self.names)
        if wanted == "stated" or self.selection is None:
            return self.stated
        if self.selection.selected is None:
            if self._fall_back:
                return self.stated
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
        values = fitter.start if self.hidden else fitter.valid_best_fit().values
        return {fitter.model.parameters.names[i]: float(values[i]) for i in fitter.signal_shape()}

    def nested_models(
        self, variant: Variant, signal: Signal = OWN, generated: bool = False
    ) -> NestedModels:
        """Return the nested models of which a variant is one."""
        root = self._root(variant, signal, generated)
        if (key := (root, *variant.orders)) not in self._nested:
            most = self.plan.selection.max_order
            self._nested[key] = NestedModels(root, list(variant.orders), most)
        return self._nested[key]

    def fitter(self, variant: Variant, signal: Signal = OWN, generated: bool = False) -> Fitter:
        """Return the fitter for the observed data, or for `generated` data in every bin."""
        if not variant.orders:
            return self._root(variant, signal, generated)
        return self.nested_models(variant, signal, generated).fitter(variant.key)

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

    def _listed(self, entries: Entries) -> list[Variant]:
        return [read_variant(entry, self.workspace, self.names) for entry in entries or ()]

    def _higher(self) -> list[Variant]:
        nested = self.nested_models(self.reviewed)
        first = raised(nested, self.reviewed.key)
        return [Variant.at(nested.orders(key)) for key in (first, raised(nested, first))]

    def truths(self, section: SpuriousPlan | BiasPlan | CoveragePlan) -> list[Variant]:
        """Return a study's truths: by default, one and two orders above the reviewed model."""
        if not (section.truths or self.names):
            cause = "there is no polynomial to raise, so there are no default truths"
            raise Inapplicable(Problem("", cause, "Give truths as patches."))
        return distinct(self._listed(section.truths) or self._higher())

    def models(self, section: SpuriousPlan | BiasPlan | AbsorptionPlan) -> list[Variant]:
        """Return a study's models, with the reviewed one."""
        found = self._listed(section.models)
        if not found and self.names:
            top = None if isinstance(section, AbsorptionPlan) else self._higher()[-1].key
            below = 1 if isinstance(section, BiasPlan) else None
            found = ladder(self.nested_models(self.reviewed), self.reviewed.key, top, below)
        return distinct(found if self.reviewed in found else [self.reviewed, *found])

    def _envelope_models(self) -> list[Variant]:
        """Only a search in several directions needs a selection."""
        if self.plan.envelope.models or not self.names:
            return distinct(self._listed(self.plan.envelope.models) or [self.stated])
        straight = len(self.nested_models(self.stated).directions) == 1
        centre = self.stated if straight else self.reviewed
        return ladder(self.nested_models(centre), centre.key, None, None)

    def candidates(self) -> list[Variant]:
        """Return the envelope's models and alternatives."""
        return distinct([*self._envelope_models(), *self._listed(self.plan.envelope.alternatives)])

    def _signals_entry(self, section: SpuriousPlan | BiasPlan) -> SignalsEntry:
        return section.signals or default_signals(self.base, section.most_signals)

    def signals(self, section: SpuriousPlan | BiasPlan) -> Signals:
        """Return a study's signal hypotheses."""
        found = read_signals(self._signals_entry(section), self.base.model)
        return found if self.base.backend.varies_shapes else replace(found, batched=found.each)

    @property
    def coverage_method(self) -> str:
        """The method that the coverage study judges. Without a polynomial nothing is selected."""
        method = self.plan.coverage.method
        return "fixed" if method == "selected" and not self.names else method

    def resolved_plan(self, studies: Iterable[str]) -> Plan:
        """Return a plan that states what some studies choose, as far as the workspace allows."""
        plan = self.plan
        for study in studies:
            section, signal = getattr(self.plan, study), OWN
            with suppress(Inapplicable, ResultError):  # the study itself reports these
                if hasattr(section, "signals"):
                    plan = plan.with_section(study, signals=self._signals_entry(section))
                    signal = self.signals(section).each[0]
                self.require_poi(signal, scaling=study != "envelope")
                if hasattr(section, "truths"):
                    plan = plan.with_section(study, truths=_entries(self.truths(section)))
                if study in ("envelope", "coverage"):
                    plan = plan.with_section("envelope", models=_entries(self._envelope_models()))
                else:
                    plan = plan.with_section(study, models=_entries(self.models(section)))
                if study == "coverage":
                    plan = plan.with_section(study, method=self.coverage_method)
        return plan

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


def _entries(variants: Iterable[Variant]) -> Entries:
    return tuple(variant.to_json() for variant in variants)
