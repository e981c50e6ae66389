"""What can be settled only once a translated workspace is whole."""

from collections import Counter
from collections.abc import Collection, Iterator
from math import inf

from bernhf.compiler.naming import Namer
from bernhf.errors import InputError, Problem
from bernhf.interop.roofit.channels import Translation
from bernhf.interop.roofit.components import OPEN_END, Json
from bernhf.interop.roofit.densities import Polynomial
from bernhf.interop.roofit.terms import Term, parameter, term_of
from bernhf.interop.roofit.writing import Writer
from bernhf.spec.nominal import modifier_kinds, parameters_in, shape_parameters

#: A range counts as open on a side where it reaches this many times the constant coefficient.
_WIDE_RANGE = 5


def finish(translation: Translation, document: Json) -> Json:
    """Give forms their penalties, and turn Bernstein pdfs into `bernstein` where that is exact."""
    samples = [(channel, s) for channel in document["channels"] for s in channel["samples"]]
    kinds = modifier_kinds(document["channels"])
    for _, sample in samples:
        _share_modifiers(sample, kinds)
        if "form" in sample:
            sample["form"] = _form(translation, sample["form"]["choice"], sample["form"]["index"])
    if translation.polynomials:
        uses = Counter(name for channel, sample in samples for name in _parameters(sample, channel))
        modifiers = (modifier["name"] for _, sample in samples for modifier in sample["modifiers"])
        free_name = Namer([*uses, *modifiers])
        for channel, sample in samples:
            if pair := translation.polynomials.get((channel["name"], sample["name"])):
                place = f"Channel {channel['name']!r}, sample {sample['name']!r}"
                outcome = _Conversion(document, channel, sample, *pair, uses).made(free_name)
                translation.notes.append(f"{place}: {outcome}.")
    return document


def _share_modifiers(sample: Json, modifiers: Collection[str]) -> None:
    """A shape takes a parameter that is a modifier's too as an expression."""
    for key, name in shape_parameters(sample).items():
        if name in modifiers:
            writer = Writer({*modifiers, *sample.get("definitions", ())}, stem=key)
            sample["shape"] = sample["shape"] | {key: writer.derived(parameter(name, 0))}
            if writer.definitions:
                sample["definitions"] = sample.get("definitions", {}) | writer.definitions


def _form(translation: Translation, index: str, i: int) -> Json:
    """Each pdf that goes by an index adds its own correction, and our penalty counts once."""
    choices = translation.choices[index]
    if len({len(choice.parts) for choice in choices}) > 1:
        cause = "its RooMultiPdfs have different numbers of pdfs"
        raise InputError(Problem(f"index {index!r}", cause))
    penalty = sum(choice.parts[i].weight.value for choice in choices)
    return {"choice": index, "index": i, "name": choices[0].parts[i].name, "penalty": penalty}


def _parameters(sample: Json, channel: Json) -> set[str]:
    named = (m["name"] for m in sample["modifiers"] if m["type"] != "factor")
    return {*parameters_in(sample, channel), *named}


def _root_of(coefficient: Term) -> Term:
    """Return p for a coefficient p*p or p**2, which keeps it positive, and else the coefficient."""
    first, second = coefficient.operands if len(coefficient.operands) == 2 else (None, None)
    if first and second and coefficient.operation == "*" and first is second:
        return first
    if (
        first
        and second
        and coefficient.operation == "**"
        and second.is_number
        and second.value == 2
    ):
        return first
    return coefficient


class _Conversion:
    """A free number of events times a normalised polynomial is a polynomial of free coefficients.

    So the profile likelihood is the same, if nothing else depends on the parameters that go.
    """

    def __init__(
        self,
        document: Json,
        channel: Json,
        sample: Json,
        polynomial: Polynomial,
        rest: Json,
        uses: Counter[str],
    ) -> None:
        self._configs = [measurement["config"] for measurement in document["measurements"]]
        self._sample, self._polynomial, self._uses = sample, polynomial, uses
        self._channel = channel
        self._bare = sample | {"shape": rest}
        self._coefficients = list(map(self._folded, polynomial.coefficients))
        self._constants = [c.value for c in self._coefficients if c.is_number]

    def _folded(self, coefficient: Term) -> Term:
        """Return a coefficient that every measurement holds at its start as a number."""
        root = _root_of(coefficient)
        is_local = root.operation == "parameter" and self._uses[root.detail] == 1
        settings = list(self._settings(root.detail)) if is_local else []
        is_held = settings and all(s.get("fixed") and s == settings[0] for s in settings)
        return term_of(coefficient.value) if is_held else coefficient

    def _settings(self, name: str) -> Iterator[Json]:
        return (s for config in self._configs for s in config["parameters"] if s["name"] == name)

    def _range(self, name: str) -> tuple[float, float]:
        return tuple(next(self._settings(name), {}).get("bounds", [(0, inf)])[0])

    def _is_free_and_local(self, name: str) -> bool:
        settings = list(self._settings(name))
        is_held = any(s.get("fixed") or "auxdata" in s or s != settings[0] for s in settings)
        groups = (group for config in self._configs for group in config.get("groups", {}).values())
        is_named = any(config["poi"] == name for config in self._configs) or any(
            name in g for g in groups
        )
        return self._uses[name] == 1 and not is_held and not is_named

    def _norm(self) -> Json | None:
        """Return the modifier that leaves the sample's number of events free, if there is one."""
        others = parameters_in(self._sample, self._channel)
        for modifier in self._sample["modifiers"]:
            name = modifier["name"]
            is_candidate = modifier["type"] == "normfactor" and name not in others
            if is_candidate and self._is_free_and_local(name) and self._is_wide(name):
                return modifier
        return None

    def _is_wide(self, name: str) -> bool:
        (lo, hi), start = self._range(name), self._start(name)
        return start > 0 and lo <= start / 2 and hi >= 1.5 * start

    def _start(self, name: str) -> float:
        return next(self._settings(name), {}).get("inits", [1.0])[0]

    def _floor(self, coefficient: Term) -> float | None:
        """Return our lower bound for a coefficient, or None if its range is not one of ours."""
        if coefficient.is_number:
            return 0.0
        root = _root_of(coefficient)
        if root.operation != "parameter" or not self._is_free_and_local(root.detail):
            return None
        lo, hi = self._range(root.detail)
        if root is not coefficient:
            lo, hi = 0 if lo <= 0 <= hi else min(lo * lo, hi * hi), max(lo * lo, hi * hi)
        # With no constant coefficient, scaling them all changes nothing, so any range is wide.
        reach = _WIDE_RANGE * sum(self._constants)
        if hi <= 0 or hi < reach or lo > 0 or -reach < lo < 0:
            return None
        return 0.0 if lo == 0 else -OPEN_END

    def made(self, free_name: Namer) -> str:
        """Convert the sample if that is exact, and say what was done or why not."""
        coefficients, kept = self._coefficients, "its Bernstein pdf stays a formula"
        floors = list(map(self._floor, coefficients))
        names = [_root_of(c).detail for c in coefficients if not c.is_number]
        mean = sum(c.value for c in coefficients) / len(coefficients)
        if (norm := self._norm()) is None:
            return f"{kept}, since its number of events is not a free parameter of its own"
        is_open = (
            None not in floors and len(self._constants) <= 1 and min(self._constants, default=1) > 0
        )
        if (
            not is_open
            or len(set(names)) < len(names)
            or set(names) & _parameters(self._bare, self._channel)
            or mean <= 0
        ):
            return (
                f"{kept}, since its coefficients are shared, constrained, held or narrowly bounded"
            )
        name, start = free_name(self._polynomial.name, id(self)), self._start(norm["name"])
        modifier = {"name": name, "type": "bernstein", "data": {"order": len(coefficients) - 1}}
        self._sample["shape"] = self._bare["shape"]
        self._sample["modifiers"] = [
            modifier if m is norm else m for m in self._sample["modifiers"]
        ]
        if isinstance(self._sample["yield"], float):
            self._sample["yield"], start = self._sample["yield"] * start, 1.0
        setting = {"name": name, "inits": [start * c.value / mean for c in coefficients]}
        if floors.count(0) > len(self._constants):
            setting["bounds"] = [[floor, OPEN_END] for floor in floors]
        gone = [norm["name"], *names]
        for config in self._configs:
            config["parameters"] = [
                *(s for s in config["parameters"] if s["name"] not in gone),
                setting,
            ]
        return f"the coefficients of the polynomial {name!r} take the place of {', '.join(gone)}"
