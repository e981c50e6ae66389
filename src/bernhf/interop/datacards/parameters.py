"""A card's parameters: the factors that they put on a process, and their settings.

Combine's default ranges (±4 or ±7 sigma, and 0 to 20 for r) are no part of the model, and are left
out. A range that the card states is kept.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from bernhf.errors import suggest
from bernhf.interop.datacards.card import (
    Card,
    Declaration,
    Effect,
    Nuisance,
    interval,
    number,
    on_line,
    whole_number,
)
from bernhf.interop.datacards.morphing import Json, log_normal
from bernhf.interop.datacards.shapes import Shapes
from bernhf.shapes.expression import RESERVED
from bernhf.shapes.quantities import Quantity, closed, is_derived, names_in, value_of
from bernhf.spec.problems import input_error, quote

#: Stands for the end of a range that has none.
NO_BOUND = 1e30
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
#: A `param` with no range may go at least this many sigmas, whatever its workspace says.
_PARAM_REACH = 4
#: The formulas behind one `rateParam`, each of which every sample that uses it repeats.
_MOST_FORMULAS = 2000


def _normfactor(name: str) -> Json:
    return {"name": name, "type": "normfactor", "data": None}


def _is_unit_gaussian(kind: str) -> bool:
    return kind in ("lnN", "trG") or (kind.startswith("shape") and kind != "shapeU")


def _param_setting(words: list[str]) -> Json:
    """Read MEAN SIGMA [lo,hi], where SIGMA may be -below/+above."""
    mean, (below, slash, above) = number(words[0]), words[1].partition("/")
    if slash and (below[:1], above[:1]) != ("-", "+"):
        raise input_error(f"{quote(words[1])} is not a two-sided error", "Write -BELOW/+ABOVE.")
    setting: Json = {"inits": [mean], "auxdata": [mean], "sigmas": [number(above or below)]}
    if slash:
        setting["sigmas_below"] = [-number(below)]
    if min(setting["sigmas"] + setting.get("sigmas_below", [])) <= 0:
        raise input_error(f"the error {quote(words[1])} is not above 0")
    if len(words) == 3 or (words[2:3] and words[2].startswith("[")):
        lo, hi = interval("".join(words[2:]))
        setting |= {"inits": [min(max(mean, lo), hi)], "bounds": [[lo, hi]]}
    return setting


def _nuisance_setting(nuisance: Nuisance) -> Json:
    """Return the whole setting that one line asks for."""
    kind, words, values = nuisance.kind, nuisance.arguments, nuisance.effects.values()
    if kind == "param":
        return _param_setting(words)
    if kind == "gmN":
        if (count := whole_number(words[0])) < 0:
            raise input_error(f"the count {count} is negative")
        return {"inits": [count + 1], "constraint": "poisson", "auxdata": [count], "factors": [1]}
    if kind == "gmM":  # a gamma density in x is a Poisson term for a count of k - 1
        if len(widths := set(values)) > 1 or not 1e-7 < (width := max(map(_one, widths))) <= 1:
            raise input_error("a gmM needs one uncertainty for all its columns, at most 1")
        events, theta = float(f"{width**-2:g}") - 1, float(f"{width**2:g}")
        return {"inits": [1], "constraint": "poisson", "auxdata": [events], "factors": [1 / theta]}
    if not _is_unit_gaussian(kind):
        lo, hi = interval(f"[{','.join(words)}]") if kind == "unif" else (-1, 1)
        return {"inits": [(lo + hi) / 2], "bounds": [[lo, hi]], "constraint": "none"}
    setting: Json = {"inits": [0], "auxdata": [0], "sigmas": [1]}
    if kind == "trG":  # no factor 1 + slope x may turn negative
        ends = [-1 / _one(slope) for slope in values]
        lo, hi = (
            max([-NO_BOUND, *(e for e in ends if e < 0)]),
            min([NO_BOUND, *(e for e in ends if e > 0)]),
        )
        setting["bounds"] = [[lo, hi]]
    return setting


def _one(value: Effect) -> float:
    if isinstance(value, tuple):
        raise input_error("an effect has two sides, and only lnN and lnU can")
    return value


class CardParameters:
    """Hands out the modifiers of processes, and then the settings of all that they use.

    `strengths` has the settings of the signal strengths. `systematics` are the parameters of
    normsys and histosys modifiers, which can be factors only by way of an expression.
    """

    def __init__(
        self, card: Card, shapes: Shapes, strengths: Mapping[str, Json], mass: float | None
    ) -> None:
        self._card, self._shapes = card, shapes
        self._stated: dict[str, Json] = {name: dict(s) for name, s in strengths.items()}
        if mass is not None:
            self._stated["MH"] = {"inits": [mass], "fixed": True}
        self._predefined = set(self._stated)
        self._constraints: dict[str, Nuisance] = {}
        for nuisance in card.nuisances:
            if nuisance.effects or nuisance.kind == "param":
                with on_line(nuisance.line):
                    self._constrain(nuisance)
        self._declared = {
            card.renamed.get(name, name): declaration
            for name, declaration in card.declarations.items()
        }
        for name, declaration in self._declared.items():
            self._declare(name, declaration)
        linear = ("gmN", "gmM", "param", "trG", "unif")
        self._systematics = {n.name for n in card.nuisances if n.kind not in linear}
        self._functions: dict[str, tuple[Quantity, Json]] = {}
        self._symbols: dict[str, str] = {}

    @property
    def constrained(self) -> Mapping[str, Nuisance]:
        """The line that constrains each parameter."""
        return self._constraints

    def _constrain(self, nuisance: Nuisance) -> None:
        """The first line of a name gives its constraint, and the last its start."""
        name, setting = nuisance.name, _nuisance_setting(nuisance)
        first = self._constraints.setdefault(name, nuisance)
        known = self._stated.setdefault(name, {})
        if first is nuisance:
            known |= setting | ({"fixed": False} if known.get("fixed") else {})
        elif "sigmas" in known and "sigmas" in setting:
            known |= {key: setting[key] for key in ("inits", "bounds") if key in setting}
        elif setting != {key: known.get(key) for key in setting}:
            cause = f"{quote(name)} is a {first.kind} on line {first.line}, with another constraint"
            raise input_error(cause, "Give each its own name.")

    def _declare(self, name: str, declaration: Declaration) -> None:
        if declaration.start is None or name in self._predefined:
            return
        setting = self._stated.setdefault(name, {"inits": [declaration.start]})
        lo, hi = declaration.bounds or (-NO_BOUND, NO_BOUND)
        if "constraint" not in setting and lo <= setting["inits"][0] <= hi:
            setting.setdefault("bounds", [[lo, hi]])
        if name not in self._constraints:
            setting["fixed"] = declaration.constant

    def _is_function(self, name: str) -> bool:
        """Say whether a name is a formula, or comes from a file, and is nothing else already."""
        has_no_value = name in self._declared and self._declared[name].start is None
        return has_no_value and name not in self._stated

    def _symbol(self, name: str, definitions: Json) -> str:
        """Return what an expression calls a name, which may have any characters."""
        if _IDENTIFIER.fullmatch(name) and name not in RESERVED:
            return name
        if name not in self._symbols:
            self._symbols[name] = f"_{len(self._symbols)}_{re.sub('[^A-Za-z0-9]', '_', name)}"
        if not self._is_function(name):
            definitions[self._symbols[name]] = name
        return self._symbols[name]

    def _arguments(self, name: str) -> list[str]:
        return [self._card.renamed.get(one, one) for one in self._declared[name].arguments]

    def _function(self, name: str) -> tuple[Quantity, Json]:
        """Return one function, and the definitions that it needs besides the card's other ones."""
        if name in self._functions:
            return self._functions[name]
        declaration = self._declared[name]
        definitions: Json = {}
        with on_line(declaration.line):
            if declaration.source:
                path, stored = self._shapes.path(declaration.source[0]), declaration.source[1]
                made = self._shapes.workspaces.quantity(path, f"{stored}:{declaration.name}")
            else:
                from bernhf.interop.roofit import formula

                for argument in self._arguments(name):
                    if argument not in self._stated and argument not in self._declared:
                        cause = (
                            f"{quote(name)} has the argument {quote(argument)}, and no line does"
                        )
                        raise input_error(
                            cause, suggest(argument, [*self._stated, *self._declared])
                        )
                symbols = [self._symbol(one, definitions) for one in self._arguments(name)]
                made = {"expr": formula(declaration.formula or "", symbols)}, definitions
        return self._functions.setdefault(name, made)

    def definitions(self, names: Iterable[str]) -> Json:
        """Return the definitions of those names that are functions, and of all that they need."""
        graph: dict[str, list[str]] = {}
        waiting = [name for name in names if self._is_function(name)]
        while waiting and len(graph) <= _MOST_FORMULAS:
            if (name := waiting.pop()) not in graph:
                graph[name] = [one for one in self._arguments(name) if self._is_function(one)]
                waiting += graph[name]
        if waiting:
            raise input_error(f"a rateParam needs over {_MOST_FORMULAS:,} formulas")
        try:
            ordered = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            with on_line(self._declared[(name := error.args[1][0])].line):
                raise input_error(f"the formula of {quote(name)} depends on itself") from None
        definitions: Json = {}
        for name in ordered:
            quantity, needed = self._function(name)
            definitions |= needed
            if quantity != (symbol := self._symbol(name, definitions)):
                definitions[symbol] = quantity
        return definitions

    def scale(self, sample: Json, name: str) -> None:
        """Multiply a sample by a parameter, or by a function that the card declares."""
        name = self._card.renamed.get(name, name)
        taken = {modifier["name"] for modifier in sample["modifiers"]}
        is_plain = not self._is_function(name) or self._function(name)[0] == name
        if is_plain and name not in self._systematics and name not in taken:
            sample["modifiers"].append(_normfactor(name))
            return
        definitions = self.definitions([name])
        symbol = self._symbol(name, definitions)
        data = definitions.pop(symbol) if is_derived(definitions.get(symbol)) else {"expr": symbol}
        self._add_factor(sample, name, data, definitions)

    def _add_factor(self, sample: Json, name: str, data: Json, definitions: Json) -> None:
        taken = {m["name"] for m in sample["modifiers"] if m["type"] == "factor"}
        while name in taken:
            name += "_again"
        sample["modifiers"].append({"name": name, "type": "factor", "data": data})
        if definitions:
            sample["definitions"] = sample.get("definitions", {}) | definitions

    def apply(self, sample: Json, nuisance: Nuisance, value: Effect) -> None:
        """Put an uncertainty of the rate on a sample."""
        if nuisance.kind in ("gmN", "gmM"):
            self.scale(sample, nuisance.name)
        elif nuisance.kind in ("trG", "unif"):
            definitions: Json = {}
            data = {"expr": f"1 + {_one(value):f} * {self._symbol(nuisance.name, definitions)}"}
            self._add_factor(sample, nuisance.name, data, definitions)
        elif value != 1:
            lo, hi = value if isinstance(value, tuple) else (1 / value, value)
            sample["modifiers"].append(log_normal(nuisance.name, lo, hi))

    def make_idle(self, name: str) -> None:
        """Hold a parameter that changes no yield, unless a Gaussian constraint settles it.

        In a card with no shapes, RooFit leaves such a constraint out of the likelihood.
        """
        if not self._card.shapes or "constraint" in self._stated[name]:
            start = self._stated[name]["inits"]
            self._stated[name] = {"inits": start, "constraint": "none"}
            self._card.frozen.add(name)

    def _from_workspaces(self) -> dict[str, Json]:
        entries = self._shapes.workspaces.settings() if self._shapes.has_workspaces else []
        return {entry["name"]: entry for entry in entries}

    def factor_at_start(self, sample: Json) -> float:
        """Return the product of a template's factors, with every parameter at its start."""
        stored, product = self._from_workspaces(), 1.0

        def start(name: str) -> float:
            return (self._stated.get(name) or stored[name])["inits"][0]

        for modifier in sample["modifiers"]:
            name, kind, data = modifier["name"], modifier["type"], modifier["data"]
            if kind == "normfactor":
                product *= start(name)
            elif kind == "factor":
                function = closed(data, sample.get("definitions"))
                product *= float(
                    value_of(function, {n: start(n) for n in names_in(function)}).value
                )
            elif kind == "normsys" and (pull := start(name)):
                product *= math.exp(
                    min(abs(pull) * math.log(data["hi" if pull > 0 else "lo"]), 700)
                )
        return product

    def functions_in_workspaces(self) -> list[str]:
        """Return the variables of workspaces that a formula of the card replaces."""
        formulas = (name for name in self._from_workspaces() if self._is_function(name))
        return [name for name in formulas if self._declared[name].formula]

    def settings(self, kinds: Mapping[str, str], in_expressions: Collection[str]) -> Iterator[Json]:
        """Yield the settings of what is in use: modifiers by their `kinds`, and other names."""
        stored, replaced = self._from_workspaces(), self.functions_in_workspaces()
        for name in dict.fromkeys([*self._stated, *stored]):
            if name not in replaced and (name in kinds or name in in_expressions or name in stored):
                setting = self._setting(name, stored.get(name, {}), kinds.get(name))
                if setting:
                    yield {"name": name, **setting}

    def _setting(self, name: str, stored: Json, kind: str | None) -> Json:
        """The card overrules a workspace. What a modifier has by default is left out."""
        stated = self._stated.get(name, {})
        setting = {key: value for key, value in stored.items() if key != "name"} | stated
        if name in self._constraints:
            setting["fixed"] = False
            if "bounds" not in stated and "sigmas" in stated:
                setting |= self._room_for_gaussian(name, setting, kind)
        setting["fixed"] = setting.get("fixed") or name in self._card.frozen
        defaults: Json = {"fixed": False, "bounds": [[-NO_BOUND, NO_BOUND]]}
        if kind in ("normsys", "histosys"):
            defaults |= {"inits": [0], "auxdata": [0]}
            defaults |= {} if "sigmas_below" in setting else {"sigmas": [1]}
        elif kind == "normfactor":
            defaults = {"fixed": False, "inits": [1], "constraint": "none"}
        else:
            defaults["constraint"] = "none"
        return {key: value for key, value in setting.items() if value != defaults.get(key)}

    def _room_for_gaussian(self, name: str, setting: Json, kind: str | None) -> Json:
        """Return bounds for a parameter whose line states none."""
        if name in self._predefined and kind == "normfactor":
            return {}
        (mean,), (above,) = setting["auxdata"], setting["sigmas"]
        (below,) = setting.get("sigmas_below", [above])
        lo, hi = setting.get("bounds", [[-NO_BOUND, NO_BOUND]])[0]
        start = setting["inits"][0]
        lo, hi = (
            min(lo, start, mean - _PARAM_REACH * below),
            max(hi, start, mean + _PARAM_REACH * above),
        )
        return {"bounds": [[lo, hi]]}
