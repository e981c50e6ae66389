"""Walk a model's components, and translate each once."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import isfinite, isnan

from bernhf.errors import InputError, Problem
from bernhf.interop.roofit.components import OPEN_END, Axis, Component, Json, Variable
from bernhf.interop.roofit.densities import Density
from bernhf.interop.roofit.terms import Term, observable, parameter, term_of

#: Functions and pdfs may be nested this deep.
MAX_DEPTH = 60


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Give a place to the errors that have none."""
    try:
        yield
    except InputError as error:
        problems = (Problem(p.place or place, p.cause, p.remedy) for p in error.problems)
        raise InputError(*problems) from None


class Parameters:
    """The variables of a model that have been met, by our names.

    A constant one becomes a number, unless it is `named` elsewhere or is given one of `values`, at
    which it is then held. Of two variables with one name, the first counts, as in a RooWorkspace.
    """

    def __init__(
        self,
        values: Mapping[str, float] | None = None,
        named: Collection[str] = (),
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self._values, self._renamed = values or {}, renamed or {}
        self.named = {*named, *self._values}
        self.variables: dict[str, Variable] = {}
        #: Those of the variables with given values that the file leaves free.
        self.held: list[str] = []
        self._terms: dict[str, Term] = {}

    def __contains__(self, name: object) -> bool:
        return name in self.variables or name in self.named

    def term(self, component: Component, alias: str = "") -> Term:
        """Return the term of a `RooRealVar`. With an `alias`, it is a new parameter from now on."""
        known_as = self._renamed.get(component.name, component.name)
        if alias or known_as not in self._terms:
            name, variable = alias or known_as, component.variable()
            if name in self._values:
                self.held += [] if variable.constant else [name]
                variable = Variable(self._values[name], constant=True)
            if not isfinite(variable.value) or isnan(variable.lo) or isnan(variable.hi):
                component.refuse("its value or its range is not a number")
            if variable.constant and self.named.isdisjoint((name, component.name)):
                self._terms[known_as] = term_of(variable.value)
            else:
                self._terms[known_as] = parameter(name, variable.value)
                self.variables[name] = variable
        return self._terms[known_as]

    def settings(self) -> list[Json]:
        """Return each parameter's entry in a measurement."""
        entries = []
        for name, (start, lo, hi, constant) in self.variables.items():
            bounds = [max(min(lo, start), -OPEN_END), min(max(hi, start), OPEN_END)]
            entries.append({"name": name, "inits": [start], "bounds": [bounds], "fixed": constant})
        return entries


@dataclass(frozen=True)
class Classes:
    """How each class is translated."""

    functions: Mapping[str, Callable[["Scope"], Term]]
    pdfs: Mapping[str, Callable[["Scope"], Density]]


class Translator:
    """Translates for a channel whose data have the observables `axes`."""

    def __init__(self, classes: Classes, parameters: Parameters, axes: Sequence[Axis] = ()) -> None:
        self._classes, self.parameters = classes, parameters
        self.axes = {axis.name: axis for axis in axes}
        self.observables = {name: observable(name) for name in self.axes}
        #: Those of the data's observables that the model depends on.
        self.used_axes: set[str] = set()
        #: The number of events of each pdf that has been asked for its own.
        self.expected: dict[Hashable, Term | None] = {}
        self._terms: dict[Hashable, Term] = {}
        self._densities: dict[Hashable, Density] = {}
        self._depth = 0

    @contextmanager
    def inside(self, component: Component) -> Iterator["Scope"]:
        """Count a level of nesting, and give this place to errors that have none."""
        if self._depth >= MAX_DEPTH:
            component.refuse(f"depends on itself, or is nested over {MAX_DEPTH} deep")
        self._depth += 1
        try:
            with placed(component.place):
                yield Scope(self, component)
        finally:
            self._depth -= 1

    def term(self, component: Component) -> Term:
        """Return the term of a variable or a function."""
        if component.kind == "RooRealVar":
            if component.name not in self.axes:
                return self.parameters.term(component)
            self.used_axes.add(component.name)
            return self.observables[component.name]
        if component.identity not in self._terms:
            if component.is_pdf:
                component.refuse(
                    "is a pdf, and bernhf cannot hold it as the argument of a function"
                )
            if component.kind not in self._classes.functions:
                component.refuse(f"bernhf has no function of class {component.kind!r}")
            with self.inside(component) as scope:
                term = self._classes.functions[component.kind](scope)
            if term.operands and not term.label:
                term = replace(term, label=component.name)
            self._terms[component.identity] = term
        return self._terms[component.identity]

    def density(self, component: Component) -> Density:
        """Return what a pdf comes to."""
        if component.identity not in self._densities:
            family = component.kind.partition("<")[0]  # of a template, such as RooBernsteinFast<3>
            if family not in self._classes.pdfs:
                remedy = "The manual's page on RooFit lists those that it reads."
                component.refuse(f"bernhf has no pdf of class {component.kind!r}", remedy)
            with self.inside(component) as scope:
                self._densities[component.identity] = self._classes.pdfs[family](scope)
        return self._densities[component.identity]


@dataclass(frozen=True)
class Scope:
    """One component while it is translated. `scope[member]` is the term of an argument."""

    translator: Translator
    component: Component

    def __getitem__(self, member: str) -> Term:
        return self.translator.term(self.component.argument(member))

    def get(self, member: str, default: Term | float) -> Term:
        """Return the term of an argument that may be absent."""
        argument = self.component.optional(member)
        return term_of(default) if argument is None else self.translator.term(argument)

    def terms(self, member: str) -> list[Term]:
        """Return the terms of a list of arguments."""
        return list(map(self.translator.term, self.component.arguments(member)))

    def axis(self, x: Term) -> Axis:
        """Return the axis of an argument that must be an observable itself."""
        if x.operation != "axis":
            names = ", ".join(map(repr, self.translator.axes))
            self.component.refuse(f"its variable is not an observable of the data: {names}")
        return self.translator.axes[x.detail]
