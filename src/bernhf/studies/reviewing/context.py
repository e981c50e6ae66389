"""What the studies share: a workspace, its data, the plan, and a fitter for each model.

A study reads its section of `context.plan`, and asks the context for what that leaves open:
`truths`, `models` and `signals`. Nothing changes the plan. `resolved_plan` returns a new one that
states those choices.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.errors import InputError, Problem, ResultError
from bernhf.infer.curvature.identifiability import Flatness, flatness, generic_point
from bernhf.infer.estimation.mle import unmeasurable
from bernhf.infer.minimization.datasets import blinded, hidden_signal, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Settings, Source
from bernhf.spec import Workspace
from bernhf.spec.editing.spurious_signal import SPURIOUS_SIGNAL
from bernhf.studies.backgrounds.form_truths import form_truths
from bernhf.studies.backgrounds.function_families import (
    CategoryFamilies,
    category_families,
    family_variants,
)
from bernhf.studies.backgrounds.model_variants import (
    Variant,
    distinct,
    ladder,
    read_variant,
    stated_orders,
)
from bernhf.studies.budget import require_reviewable
from bernhf.studies.categories import peak_shapes, peak_strengths
from bernhf.studies.judged_model import marked, to_judge
from bernhf.studies.order_selection import SelectionResult, select_order
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import NestedModels, selectable
from bernhf.studies.plan import (
    NOMINAL,
    AbsorptionPlan,
    BiasPlan,
    CoveragePlan,
    Entries,
    Plan,
    SignalsEntry,
    SpuriousPlan,
    read_plan,
)
from bernhf.studies.related_fitter import related_fitter
from bernhf.studies.runner import Inapplicable
from bernhf.studies.signal_hypotheses import (
    STATED_SIGNAL,
    SignalHypotheses,
    SignalHypothesis,
    default_signals,
    read_signals,
)

STORED_ENVELOPE = "the stored envelope"


class StudyContext:
    """A workspace under review. Each fitter is made once.

    A POI that scales a signal has no bounds here. With `fall_back`, the stated model is
    judged if no order can be selected.
    """

    def __init__(
        self,
        source: Source,
        plan: Plan,
        settings: Settings,
        *,
        asimov_poi: float = 1,
        fall_back: bool = False,
    ) -> None:
        self._source, self._settings = source, settings
        self._fall_back = fall_back
        self.base = make_fitter(source, settings, asimov_poi)
        self.workspace, self.hidden = self.base.model.workspace, hidden_signal(self.base)
        self._asked = plan.reviewed
        reviewed = to_judge(plan.reviewed, self.workspace)
        self.plan = replace(plan, seed=int(settings.seed), reviewed=reviewed)
        chosen = plan.selection.modifier or ()
        chosen = [chosen] if isinstance(chosen, str) else chosen
        wanted = chosen or selectable(self.base.model)
        self.names = NestedModels(self.base, chosen).names if wanted else ()
        self.stated = Variant.at(stated_orders(self.workspace, self.names))
        #: Whether the workspace stores an envelope, which every fit of it then profiles.
        self.stores_envelope = bool(self.base.model.forms.free)
        if self.stores_envelope and not self.names:
            self.stated = Variant(STORED_ENVELOPE)
        self._edits: list[Any] = []
        self._roots: dict[Any, Fitter] = {}
        self._nested: dict[Any, NestedModels] = {}
        self._holding: dict[tuple[Fitter, SignalHypothesis], Fitter] = {}
        self._flat: dict[Fitter, Flatness] = {}
        #: Each truth's fit to the data, which `truth_models` makes once for all studies.
        self.truth_fits: dict[tuple[Fitter, bool], dict[str, float]] = {}

    @classmethod
    def for_study(cls, study: str, arguments: Mapping[str, Any]) -> "StudyContext":
        """Return the context of a single study, from the arguments of its public function."""
        keys = {
            "selection": ("modifier", "max_order", "p_cut", "rule", "margin"),
            "envelope": ("models", "alternatives", "families", "penalty")
            if study == "coverage"
            else (),
            study: tuple(vars(getattr(Plan, study))),
        }
        plan = {name: {key: arguments[key] for key in keys[name]} for name in keys}
        shared = ("reviewed", "standard_errors", "default_truths", "early_stop")
        plan |= {key: arguments[key] for key in shared if key in arguments}
        context = cls(arguments["model"], read_plan(plan), Settings.of(arguments))
        if study == "envelope" and arguments["max_order"] is None:
            # It selects nothing, so the stated orders say how high the data have needed to go.
            stated = (max(orders) for orders in context.stated.key if orders)
            highest = max(stated, default=0) - arguments["margin"]
            context.max_order = max(context.plan.selection.highest_order, highest)
        return context

    def with_plan(self, plan: Plan) -> "StudyContext":
        """Return a context that shares this one's selection and fitters."""
        other = copy(self)
        other.plan = plan
        return other

    def judging(self, model: Variant) -> "StudyContext":
        """Return a context that judges a named model against the same truths."""
        other = self.with_plan(replace(self.plan, reviewed=dict(model.orders)))
        other.reviewed = model
        return other

    def of_workspace(self, workspace: Workspace) -> "StudyContext":
        """Return the context in which this plan reviews a saved workspace."""
        plan = replace(self.plan, reviewed="auto")
        return StudyContext(workspace, plan, self._settings, fall_back=self._fall_back)

    def saved(self) -> Workspace:
        """Return the reviewed model's workspace, which names it as the one to judge."""
        if self.reviewed == self.stated:
            return marked(self.workspace)
        return marked(self.nested_models(self.reviewed).workspace(self.reviewed.key))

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
        if wanted == "stated":
            return self.stated
        if self.selection and self.selection.selected is None and not self._fall_back:
            raise ResultError(f"{self.selection.failures[0]}. Or name the model with --reviewed")
        return self.used

    @cached_property
    def used(self) -> Variant:
        """The selected model with its margin or, if none is selected, the stated one."""
        if self.selection is None or self.selection.selected is None:
            return self.stated
        return Variant.at(self.selection.used or self.selection.selected)

    @cached_property
    def blinded_models(self) -> NestedModels:
        """The reviewed model at every order, with whatever the masks hide held."""
        base = blinded(self._root(self.reviewed, STATED_SIGNAL, False))
        return NestedModels(base, list(self.reviewed.orders), self.max_order)

    @cached_property
    def max_order(self) -> int:
        """The highest order on the studies' ladders: the plan's, or what the selection reached."""
        if self.plan.selection.max_order is None and self.selection:
            return self.selection.max_order
        return self.plan.selection.highest_order

    @cached_property
    def margin_in_toys(self) -> Margin:
        """The nested models among which each toy selects, with their margin."""
        return Margin(self.nested_models(self.stated, generated=True), self.plan.selection.margin)

    def _root(self, variant: Variant, signal: SignalHypothesis, generated: bool) -> Fitter:
        """Return the fitter of a variant's edit and a signal's, at the workspace's own orders."""
        if variant.edit not in self._edits:
            self._edits.append(variant.edit)
        if (key := (self._edits.index(variant.edit), signal.edit, generated)) not in self._roots:
            workspace = variant.patched(self.workspace)
            workspace = workspace if signal.edit is STATED_SIGNAL.edit else signal.edit(workspace)
            root = related_fitter(self.base, workspace, renewed=None, unmasked=generated)
            model = root.model
            for index in peak_strengths(model) if generated else ():
                root = root.bounded(index, -np.inf, np.inf)
            if model.signal.proportional:
                root = root.bounded(model.poi_index(), -np.inf, np.inf)
            if generated:  # the studies compare a spurious-signal term with what they find
                names = (model.parameters.names[i] for i in peak_shapes(root))
                shape = {n: self.shape.get(n, root.start[model.parameters.index(n)]) for n in names}
                root = _holding(root, {SPURIOUS_SIGNAL: 0, **shape})
            self._roots[key] = root
        return self._roots[key]

    @cached_property
    def shape(self) -> dict[str, float]:
        """Where generated data hold the signals' free shapes: at their fit, unless it is hidden."""
        if not peak_shapes(self.base):
            return {}
        fitter = self.fitter(self.used)
        values = fitter.start if self.hidden else fitter.valid_best_fit().values
        return {fitter.model.parameters.names[i]: float(values[i]) for i in peak_shapes(fitter)}

    def nested_models(
        self, variant: Variant, signal: SignalHypothesis = STATED_SIGNAL, generated: bool = False
    ) -> NestedModels:
        """Return the nested models of which a variant is one. They hold no scanned parameter."""
        root = self._root(variant, signal, generated)
        if (key := (root, *variant.orders)) not in self._nested:
            self._nested[key] = NestedModels(root, list(variant.orders), self.max_order)
        return self._nested[key]

    def fitter(
        self, variant: Variant, signal: SignalHypothesis = STATED_SIGNAL, generated: bool = False
    ) -> Fitter:
        """Return the fitter for the observed data, or for `generated` data in every bin.

        Hypotheses that differ only in the values that they hold share one model.
        """
        if variant.orders:
            fitter = self.nested_models(variant, signal, generated).fitter(variant.key)
        else:
            fitter = self._root(variant, signal, generated)
        if signal.held and (fitter, signal) not in self._holding:
            held = {name: values[0] for name, values in signal.held.items()}
            self._holding[fitter, signal] = _holding(fitter, held)
        return self._holding.get((fitter, signal), fitter)

    def flat(self, fitter: Fitter) -> Flatness:
        """Return a fitter's flat directions and rank."""
        if fitter not in self._flat:
            self._flat[fitter] = flatness(fitter, generic_point(fitter, fitter.start))
        return self._flat[fitter]

    def n_par(self, fitter: Fitter) -> int:
        """Count the independent unconstrained parameters, less a POI that scales a signal."""
        free = fitter.model.signal.proportional and not fitter.fixed[fitter.model.poi_index()]
        return self.flat(fitter).rank - free

    def require_poi(self, signal: SignalHypothesis = STATED_SIGNAL, scaling: bool = True) -> str:
        """Return the name of the POI, which must be free, and by default must scale a signal."""
        require_reviewable(self.base.model)
        fitter = self._root(self.stated, signal, False)
        try:
            name = fitter.model.parameters.names[fitter.free_index()]
        except InputError as error:
            raise Inapplicable(*error.problems) from None
        if scaling and not fitter.model.signal.proportional:
            raise Inapplicable(
                Problem(f"the POI {name!r}", "is not a strength to which a signal is proportional")
            )
        return name

    def measurable(
        self, models: Iterable[Variant], signal: SignalHypothesis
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

    @cached_property
    def _polynomial_truths(self) -> list[Variant]:
        """The selected order and the next two. If the data want more, the maximum is the first."""
        if self.selection is None:
            return []
        nested = self.nested_models(self.stated)
        top = {"order": self.max_order}
        chosen = self.selection.selected or read_variant(top, self.workspace, self.names).orders
        keys = [Variant.at(chosen).key]
        for _ in range(2):
            higher = nested.raised(keys[-1])
            gains = nested.rank(higher) > nested.rank(keys[-1])
            keys.append(higher if gains else nested.raised(higher))
        return [Variant.at(nested.orders(key)) for key in keys]

    @cached_property
    def categories(self) -> list[CategoryFamilies]:
        """The families of functions in each category, fitted to the data."""
        if not self.names:
            return []
        fitter = _holding(self._root(self.stated, STATED_SIGNAL, False), {SPURIOUS_SIGNAL: 0})
        return category_families(
            fitter, self.names, replace(self.plan.selection, max_order=self.max_order)
        )

    @cached_property
    def _family_truths(self) -> tuple[list[Variant], list[str]]:
        """The families that describe the data, and notes on the others."""
        return family_variants(self.categories)

    @cached_property
    def _forms(self) -> list[Variant]:
        """The forms of a stored envelope that describe the data."""
        return form_truths(blinded(self.base)) if self.stores_envelope else []

    def truth_notes(self) -> list[str]:
        """Say which families are not among the truths."""
        return self._family_truths[1] if self.plan.default_truths else []

    def truths(self, section: SpuriousPlan | BiasPlan | CoveragePlan) -> list[Variant]:
        """Return the truths that the data fix, whichever model is judged, and then the plan's."""
        variants = self._listed(section.truths)
        if self.plan.default_truths:
            variants = [*self._polynomial_truths, *self._family_truths[0], *self._forms, *variants]
        if not variants:
            why = "there is no polynomial to raise" if self.plan.default_truths else "none is given"
            raise Inapplicable(Problem("", f"there are no truths: {why}", "Give some as patches."))
        return distinct(variants)

    def models(self, section: SpuriousPlan | BiasPlan | AbsorptionPlan) -> list[Variant]:
        """Return a study's models, with the reviewed one. Each costs the bias study its toys."""
        variants = self._listed(section.models)
        if not variants and self.names and not isinstance(section, BiasPlan):
            above = isinstance(section, AbsorptionPlan)
            variants = ladder(self.nested_models(self.reviewed), self.reviewed.key, above=above)
        return distinct(variants if self.reviewed in variants else [self.reviewed, *variants])

    def _signals_entry(self, section: SpuriousPlan | BiasPlan) -> SignalsEntry:
        """The bias study's default signals are some of the spurious-signal test's."""
        if section.signals:
            return section.signals
        scan = default_signals(self.base, SpuriousPlan.most_signals)
        if scan == NOMINAL or len(values := scan["values"]) <= section.most_signals:
            return scan
        nearest = np.abs(np.subtract(values, _stated_position(self.base))).argmin()
        places = np.linspace(0, len(values) - 1, section.most_signals).round().astype(int)
        places[np.abs(places - nearest).argmin()] = nearest
        return {**scan, "values": [values[k] for k in places]}

    def signals(self, section: SpuriousPlan | BiasPlan) -> SignalHypotheses:
        """Return a study's signal hypotheses."""
        signals = read_signals(self._signals_entry(section), self.base.model)
        for name, values in signals.batched[0].held.items():
            self.base.model.layout.refuse_beyond_tables(name, values)
        return (
            signals if self.base.backend.varies_shapes else replace(signals, batched=signals.each)
        )

    @property
    def coverage_method(self) -> str:
        """The method that the coverage study judges. A model that is named is not selected."""
        method = self.plan.coverage.method
        if method == "auto":
            method = "selected" if self.plan.reviewed == "selected" else "fixed"
        return "fixed" if method == "selected" and not self.names else method

    def resolved_plan(self, studies: Iterable[str]) -> Plan:
        """Return a plan that states what some studies choose, as far as the workspace allows.

        The truths and the envelope's candidates are not listed: they follow from the data again.
        """
        plan = replace(self.plan, reviewed=self._asked)
        for study in studies:
            section, signal = getattr(self.plan, study), STATED_SIGNAL
            with suppress(Inapplicable, ResultError):  # the study itself reports these
                if hasattr(section, "signals"):
                    plan = plan.with_section(study, signals=self._signals_entry(section))
                    signal = self.signals(section).each[0]
                self.require_poi(signal, scaling=study != "envelope")
                if study not in ("envelope", "coverage"):
                    plan = plan.with_section(study, models=_entries(self.models(section)))
        return plan

    def notes(self) -> list[str]:
        """Say how the studies on generated data depart from the workspace."""
        notes = []
        if self.reviewed != self.stated:
            notes.append(f"The workspace states {self.stated.name}, not {self.reviewed.name}.")
        if SPURIOUS_SIGNAL in self.base.model.parameters.positions:
            notes.append("The spurious-signal term is held at 0, and covers a bias of its size.")
        if self.hidden:
            notes.append("A mask hides most of the signal: truths are fitted with the POI at 0.")
        if self.shape:
            held = ", ".join(f"{name} = {value:.5g}" for name, value in self.shape.items())
            notes.append(f"Unless scanned, the signal's shape is held at {held}.")
        return notes


def _stated_position(fitter: Fitter) -> float:
    """Return where the workspace has its signal's peak."""
    model = fitter.model
    formula = model.signal.formulas[0]
    return formula.arguments_at(model.parameters.start)[str(formula.shape.location)]


def _holding(fitter: Fitter, values: Mapping[str, float]) -> Fitter:
    """Hold those of some parameters that a model has."""
    places = fitter.model.parameters.positions
    return fitter.holding({places[name]: values[name] for name in values if name in places})


def _entries(variants: Iterable[Variant]) -> Entries:
    return tuple(variant.to_json() for variant in variants)
