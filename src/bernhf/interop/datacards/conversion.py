"""`from_datacard`: a card's channels, parameters and groups, put together as a workspace."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bernhf.compiler.naming import Namer
from bernhf.errors import suggest
from bernhf.files import FilePath, read_bytes, source_name
from bernhf.interop.datacards.card import Card, Column, interval, number, on_line, pattern
from bernhf.interop.datacards.channels import Channels
from bernhf.interop.datacards.morphing import Json, log_normal
from bernhf.interop.datacards.parameters import CardParameters
from bernhf.interop.datacards.parser import parse_card
from bernhf.interop.datacards.shapes import Shapes
from bernhf.keywords import public
from bernhf.spec import Workspace
from bernhf.spec.nominal import modifier_kinds, parameters_in
from bernhf.spec.problems import input_error, quote, within

_MOST_NOTES = 30


@public
def from_datacard(
    card: FilePath,
    *,
    mass: float | None = None,
    signal_map: str | Iterable[str] | None = None,
    keywords: Mapping[str, str] | None = None,
) -> Workspace:
    """Read a Combine datacard, with the ROOT files that it names, as a workspace.

    The workspace has Combine's likelihood, and each parameter keeps its name and its meaning. The
    POI is `r`. Files need the extra `root`, but not ROOT itself.

    Parameters
    ----------
    card
        The card's file. The paths in it start from its folder.
    mass
        The value of `$MASS` in `shapes` lines, and of the variable `MH`: Combine's `-m`.
    signal_map
        For several strengths, entries `REGEX:NAME` as in Combine's `multiSignalModel`. NAME then
        multiplies each process whose `CHANNEL/PROCESS` starts with a match, or whose name is one,
        and the last entry that applies counts. NAME may be `r_ggH[1,0,10]` to give its start and
        range, or `1` or `0`. The first name is the POI.
    keywords
        The values of any other `$WORD` in `shapes` lines.

    Returns
    -------
    Workspace
        `metadata["datacard"]["notes"]` says where the card may not mean what its author meant.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.from_datacard("workspaces/counting_card.txt")
    >>> bernhf.Model(workspace).poi
    'r'
    """
    if mass is not None and not (isinstance(mass, int | float) and math.isfinite(mass)):
        raise input_error(f"the mass {quote(mass)} is not a finite number")
    maps = [signal_map] if isinstance(signal_map, str) else list(signal_map or ())
    text = read_bytes(card).decode("utf-8-sig", errors="replace")
    with within(source_name(card)), ExitStack() as closing, np.errstate(all="ignore"):
        parsed = parse_card(text)
        shapes = Shapes(parsed, Path(card).parent, mass, keywords or {}, closing)
        document = _document(parsed, shapes, mass, maps)
        notes = list(dict.fromkeys([*parsed.notes, *shapes.notes()]))
        if len(notes) > _MOST_NOTES:
            notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES:,} more notes."]
        about = {"file": Path(card).name, "mass": mass, "notes": notes}
        return Workspace({**document, "metadata": {"datacard": about}})


def _document(card: Card, shapes: Shapes, mass: float | None, maps: list[str]) -> Json:
    factors, strengths = _mapped(card, maps) if maps else _one_strength(card)
    parameters = CardParameters(card, shapes, strengths, mass)
    new_name = Namer([*strengths, *parameters.constrained, *card.declarations])
    reader = Channels(card, shapes, parameters, factors, lambda wish: new_name(wish, object()))
    channels, observations = map(list, zip(*map(reader.channel, card.channels), strict=True))
    in_expressions = _names_in_expressions(channels, parameters)
    _keep_idle_nuisances(card, channels, parameters, in_expressions)
    kinds = modifier_kinds(channels)
    settings = list(parameters.settings(kinds, in_expressions))
    indices = shapes.workspaces.indices if shapes.has_workspaces else set()
    _hold_undeclared_indices(card, settings, indices)
    config: Json = {"poi": next(iter(strengths), ""), "parameters": settings}
    present = {*kinds, *in_expressions, *indices}
    if groups := dict(_groups(card, present, reader.bin_errors)):
        config["groups"] = groups
    document = {
        "version": "1.0.0",
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "datacard", "config": config}],
    }
    return shapes.workspaces.finish(document) if shapes.has_workspaces else document


def _one_strength(card: Card) -> tuple[dict[Column, str], dict[str, Json]]:
    """Return what multiplies each column, and the setting of each strength."""
    if not card.signals:
        card.notes.append("No process has a number of 0 or less, so there is no signal.")
    factors = {column: "r" if column[1] in card.signals else "1" for column in card.rates}
    return factors, {"r": {"inits": [1]}}


def _mapped(card: Card, maps: list[str]) -> tuple[dict[Column, str], dict[str, Json]]:
    """Do as `_one_strength` does, for several strengths."""
    factors: dict[Column, str] = {}
    strengths: dict[str, Json] = {}
    for entry in maps:
        with within(f"signal map {quote(entry)}"):
            patterns, _, target = str(entry).removeprefix("map=").rpartition(":")
            parts = re.fullmatch(r"([^\s\[\]=;()]+)(?:\[([^,]+)(?:,(.+))?\])?", target)
            if not (patterns and parts):
                raise input_error("it is not REGEX:NAME", "Write, say, '.*/ggH:r_ggH'.")
            name, start, ends = parts.groups()
            if name not in ("0", "1") and (start or name not in strengths):
                strengths[name] = _strength(start, ends)
            compiled = [pattern(text) for text in re.split(r",(?![^{]*\})", patterns)]
            chosen = [
                column
                for column in card.rates
                if any(p.match("/".join(column)) or p.fullmatch(column[1]) for p in compiled)
            ]
            if not chosen:
                names = ("/".join(column) for column in card.rates if column[1] in card.signals)
                raise input_error("it matches no CHANNEL/PROCESS", suggest(patterns[:200], names))
            factors |= dict.fromkeys(chosen, name)
    if left := sorted({p for c, p in card.rates if p in card.signals and (c, p) not in factors}):
        card.notes.append(f"No strength is mapped to {', '.join(left[:8])}, which keeps its rate.")
    used = set(factors.values())
    strengths = {name: setting for name, setting in strengths.items() if name in used}
    return {column: factors.get(column, "1") for column in card.rates}, strengths


def _strength(start: str | None, ends: str | None) -> Json:
    """Read what RooFit's factory takes: [value], [lo,hi] or [start,lo,hi]."""
    if start is None or ends is None:
        return {"inits": [1]} if start is None else {"inits": [number(start)], "fixed": True}
    lo, hi = interval(f"[{ends}]" if "," in ends else f"[{start},{ends}]")
    return {"inits": [number(start) if "," in ends else (lo + hi) / 2], "bounds": [[lo, hi]]}


def _samples(channels: list[Json]) -> Iterator[tuple[Json, Json]]:
    return ((sample, channel) for channel in channels for sample in channel["samples"])


def _names_in_expressions(channels: list[Json], parameters: CardParameters) -> set[str]:
    """Return the parameters that expressions name, once the card's formulas stand in theirs."""
    names, replaced = set(), set(parameters.functions_in_workspaces())
    for sample, channel in _samples(channels):
        named = parameters_in(sample, channel)
        if formulas := replaced.intersection(named):
            definitions = parameters.definitions(sorted(formulas))
            sample["definitions"] = sample.get("definitions", {}) | definitions
            named = parameters_in(sample, channel)
        names.update(named)
    return names


def _keep_idle_nuisances(
    card: Card, channels: list[Json], parameters: CardParameters, in_expressions: set[str]
) -> None:
    """Keep the parameters that Combine has though they change no yield, as factors of 1."""
    used = {*modifier_kinds(channels), *in_expressions}
    samples = [sample for sample, _ in _samples(channels)]
    carrier = next((sample for sample in samples if "form" not in sample), samples[0])
    for name, nuisance in parameters.constrained.items():
        values = (value for column, value in nuisance.effects.items() if card.rates[column])
        is_kept = nuisance.kind == "param" or any(v != 1 or nuisance.kind != "lnN" for v in values)
        if is_kept and name not in used:
            carrier["modifiers"].append(log_normal(name, 1, 1))
            parameters.make_idle(name)


def _hold_undeclared_indices(card: Card, settings: list[Json], indices: set[str]) -> None:
    """Combine profiles the index of a RooMultiPdf only if a `discrete` line names it."""
    for name, line in card.discrete.items():
        if name not in indices:
            with on_line(line):
                cause = f"no RooMultiPdf of this card has the index {quote(name)}"
                raise input_error(cause, suggest(name, sorted(indices)))
    for setting in settings:
        if setting["name"] in indices and setting["name"] not in card.discrete:
            setting["fixed"] = True
            card.notes.append(f"No 'discrete' line names {quote(setting['name'])}, so it is held.")


def _groups(
    card: Card, present: set[str], bin_errors: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """Yield the groups, without the members that have no effect."""
    lines = {*(n.name for n in card.nuisances), *card.declarations, *card.flat, *card.discrete}
    for group, members in card.groups.items():
        members = [card.renamed.get(name, name) for name in dict.fromkeys(members)]
        if unknown := [name for name in members if name not in lines and name not in present]:
            cause = f"the group {quote(group)} has {quote(unknown[0])}, which no line declares"
            raise input_error(cause, suggest(unknown[0], sorted(lines)))
        if members := [name for name in dict.fromkeys(members) if name in present]:
            yield group, members
    if bin_errors and "autoMCStats" not in card.groups:
        yield "autoMCStats", bin_errors
