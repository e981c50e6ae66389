"""`nuisance edit`: lines that change the lines above them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bernhf.errors import suggest
from bernhf.interop.datacards.card import (
    Card,
    Column,
    Effect,
    Nuisance,
    column_place,
    effect,
    pattern,
)
from bernhf.spec.problems import input_error, quote

_LOG_NORMAL, _LINEAR = ("lnN", "lnU"), ("trG", "unif")
#: To an edit, a value of 1 is no effect either, whatever the kind of nuisance.
_NO_EFFECT = (0.0, 1.0)


@dataclass
class _Edit:
    """One edit. `options` are the words after those that it needs, and `work` counts its steps."""

    card: Card
    line: int
    options: list[str]
    work: int = 0

    def _columns(self, process: str, channel: str) -> list[Column]:
        processes = pattern(".*" if process == "*" else process)
        channels = pattern(".*" if channel == "*" else channel.replace("+", r"\+"))
        self.work += len(self.card.rates)
        return [
            (c, p) for c, p in self.card.rates if channels.fullmatch(c) and processes.fullmatch(p)
        ]

    def _nuisances(self, names: str) -> list[Nuisance]:
        compiled = pattern(names)
        self.work += len(self.card.nuisances)
        return [nuisance for nuisance in self.card.nuisances if compiled.fullmatch(nuisance.name)]

    def _cells(self, process: str, channel: str, names: str) -> Iterator[tuple[Nuisance, Column]]:
        """Yield each effect that an edit selects. Only in a named channel must there be any."""
        columns = self._columns(process, channel)
        nuisances = [nuisance for nuisance in self._nuisances(names) if nuisance.kind != "param"]
        self.work += len(columns) * len(nuisances)
        if not (columns and nuisances):
            self._found_nothing(is_error=channel != "*")
        return ((n, column) for n in nuisances for column in columns if column in n.effects)

    def _found_nothing(self, is_error: bool) -> None:
        if "ifexists" in self.options:
            return
        if is_error:
            raise input_error("this edit matches nothing", "Correct it, or add 'ifexists'.")
        self.card.notes.append(f"The edit on line {self.line} matches nothing.")

    def _named(self, name: str, kind: str) -> Nuisance:
        """Return the last nuisance of a name, or a new one."""
        self.work += len(self.card.nuisances)
        known = [nuisance for nuisance in self.card.nuisances if nuisance.name == name]
        if other := [nuisance.kind for nuisance in known if nuisance.kind != kind]:
            raise input_error(f"{quote(name)} is a {other[0]} already, and cannot be a {kind}")
        if not known:
            self.card.nuisances.append(Nuisance(self.line, name, kind))
        return known[-1] if known else self.card.nuisances[-1]

    def _put(self, nuisance: Nuisance, column: Column, value: Effect, options: list[str]) -> None:
        old = nuisance.effects.get(column, 0.0)
        if value in _NO_EFFECT:
            return
        if old not in _NO_EFFECT and "addq" in options:
            value = _in_quadrature(nuisance.kind, old, value)
        elif old not in _NO_EFFECT and "overwrite" not in options:
            cause = f"{quote(nuisance.name)} has an effect on {column_place(column)} already"
            raise input_error(cause, "Add the option 'addq' or 'overwrite'.")
        nuisance.effects[column] = value

    def add(self, process: str, channel: str, name: str, kind: str, word: str) -> None:
        if kind not in (*_LOG_NORMAL, "trG", "gmM") and not kind.startswith("shape"):
            raise input_error(f"an edit cannot add a {quote(kind)}", "Give it a line of its own.")
        nuisance, value = self._named(name, kind), effect(word)
        if not (columns := self._columns(process, channel)):
            self._found_nothing(is_error=False)
        if value == 1 and kind.startswith("shape"):
            self.card.notes.append(f"As in Combine, the value 1 on line {self.line} adds nothing.")
        for column in columns:
            self._put(nuisance, column, value, self.options)

    def drop(self, process: str, channel: str, names: str) -> None:
        for nuisance, column in self._cells(process, channel, names):
            del nuisance.effects[column]

    def merge(self, process: str, channel: str, name: str, others: str) -> None:
        for nuisance, column in self._cells(process, channel, others):
            self._put(self._named(name, nuisance.kind), column, nuisance.effects[column], ["addq"])
            del nuisance.effects[column]

    def split(self, process: str, channel: str, old: str, *new: str) -> None:
        for nuisance, column in self._cells(process, channel, old):
            if nuisance.effects[column] not in _NO_EFFECT:
                for name, word in zip(new[:2], new[2:], strict=True):
                    self._put(self._named(name, nuisance.kind), column, effect(word), ["overwrite"])
            del nuisance.effects[column]

    def flip(self, process: str, channel: str, names: str) -> None:
        if not {"p2n", "n2p"} & set(self.options):
            raise input_error("a flip needs the option 'p2n', 'n2p' or both")
        for nuisance, column in self._cells(process, channel, names):
            if nuisance.kind != "lnN":
                raise input_error(f"{quote(nuisance.name)} is a {nuisance.kind}, and not a lnN")
            value = nuisance.effects[column]
            rise = 1 / value[0] if isinstance(value, tuple) else value
            if rise != 1 and ("p2n" if rise > 1 else "n2p") in self.options:
                inverse = (1 / value[0], 1 / value[1]) if isinstance(value, tuple) else 1 / value
                nuisance.effects[column] = inverse

    def changepdf(self, names: str, kind: str) -> None:
        if not (nuisances := self._nuisances(names)):
            self._found_nothing(is_error=False)
        for nuisance in (nuisance for nuisance in nuisances if nuisance.kind != kind):
            self.work += len(nuisance.effects)
            old, is_rate = nuisance.kind, {nuisance.kind, kind} <= {*_LOG_NORMAL, *_LINEAR}
            if kind == "unif" or not (is_rate or (old.startswith("shape") and "shape" in kind)):
                raise input_error(f"{quote(nuisance.name)} cannot go from {old} to {quote(kind)}")
            if is_rate and (old in _LINEAR) != (kind in _LINEAR):
                nuisance.effects = dict(_converted(nuisance, to_linear=kind in _LINEAR))
            nuisance.kind = kind

    def freeze(self, names: str) -> None:
        card, compiled = self.card, pattern(names)
        free = [*card.flat, *card.declarations, *card.discrete]
        self.work += len(free)
        # As in Combine, a pattern that matches a free parameter freezes no constrained one.
        chosen = [name for name in free if compiled.fullmatch(name)]
        if not (chosen := chosen or [nuisance.name for nuisance in self._nuisances(names)]):
            self._found_nothing(is_error=True)
        card.frozen.update(chosen)

    def rename(self, *words: str) -> None:
        *where, old, new = words
        self.work += len(self.card.nuisances)
        if not (nuisances := [one for one in self.card.nuisances if one.name == old]):
            remedy = suggest(old[:200], dict.fromkeys(one.name for one in self.card.nuisances))
            raise input_error(f"there is no nuisance {quote(old)} to rename", remedy)
        for nuisance in nuisances:
            if nuisance.kind in ("trG", "gmN"):
                raise input_error(f"{quote(old)} is a {nuisance.kind}, which cannot be renamed")
            if where:
                self._move(nuisance, new, self._columns(*where))
                continue
            nuisance.name, self.work = new, self.work + len(nuisance.effects)
            self.card.stored_as |= {(new, column): old for column in nuisance.effects}
            if nuisance.kind == "param":
                self.card.renamed[old] = new

    def _move(self, nuisance: Nuisance, name: str, columns: list[Column]) -> None:
        if nuisance.kind == "param":
            return
        if not columns:
            self._found_nothing(is_error=True)
        alike = [n for n in self.card.nuisances if (n.name, n.kind) == (name, nuisance.kind)]
        if not (alike := [other for other in alike if other is not nuisance]):
            alike = [Nuisance(self.line, name, nuisance.kind, nuisance.arguments)]
            self.card.nuisances += alike
        for column in columns:
            if column in nuisance.effects:
                alike[-1].effects[column] = nuisance.effects.pop(column)
                self.card.stored_as[name, column] = nuisance.name
            elif alike[-1].effects.pop(column, None):
                self.card.notes.append(
                    f"As in Combine, line {self.line} takes {quote(name)} off "
                    f"{column_place(column)}, on which {quote(nuisance.name)} has no effect."
                )


def _converted(nuisance: Nuisance, to_linear: bool) -> Iterator[tuple[Column, float]]:
    for column, value in nuisance.effects.items():
        if isinstance(value, tuple) or abs(value) > 100 or (to_linear and value < 0):
            raise input_error(f"its effect on {column_place(column)} cannot be converted")
        if value not in _NO_EFFECT:
            yield column, math.log(value) if to_linear else math.exp(value)


def _in_quadrature(kind: str, one: Effect, other: Effect) -> Effect:
    if kind not in _LOG_NORMAL:
        raise input_error(f"effects of a {kind} cannot be added in quadrature")
    if not isinstance(one, tuple) and not isinstance(other, tuple):
        return _factors_in_quadrature(one, other)
    first, second = (v if isinstance(v, tuple) else (1 / v, v) for v in (one, other))
    return _factors_in_quadrature(first[0], second[0]), _factors_in_quadrature(first[1], second[1])


def _factors_in_quadrature(one: float, other: float) -> float:
    if min(one, other) <= 0 or math.log(one) * math.log(other) < 0:
        raise input_error(f"{one:g} and {other:g} go opposite ways, and cannot be added")
    size = math.exp(min(math.hypot(math.log(one), math.log(other)), 700))
    return size if one > 1 else 1 / size


#: Each command, and the words that it needs.
_COMMANDS: dict[str, tuple[Callable[..., None], str]] = {
    "add": (_Edit.add, "PROCESS CHANNEL NAME KIND VALUE"),
    "drop": (_Edit.drop, "PROCESS CHANNEL NAME"),
    "rename": (_Edit.rename, "PROCESS CHANNEL OLD NEW"),
    "changepdf": (_Edit.changepdf, "NAME KIND"),
    "merge": (_Edit.merge, "PROCESS CHANNEL NAME OTHER"),
    "split": (_Edit.split, "PROCESS CHANNEL OLD NEW1 NEW2 VALUE1 VALUE2"),
    "freeze": (_Edit.freeze, "NAME"),
    "flip": (_Edit.flip, "PROCESS CHANNEL NAME"),
}


def apply_edit(card: Card, line: int, words: list[str]) -> int:
    """Apply the words after `nuisance edit` to a card. Return roughly how many steps that took."""
    command, *words = words or [""]
    if command not in _COMMANDS:
        raise input_error(f"{quote(command)} is no edit", suggest(command, _COMMANDS))
    method, usage = _COMMANDS[command]
    needed = 2 if command == "rename" and len(words) == 2 else len(usage.split())
    if len(words) < needed:
        raise input_error("it is too short", f"Write: nuisance edit {command} {usage}.")
    edit = _Edit(card, line, options=words[needed:])
    method(edit, *words[:needed])
    return edit.work
