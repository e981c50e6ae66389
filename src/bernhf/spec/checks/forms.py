"""Alternative forms: their samples must agree, and every combination must be a whole model."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations

from bernhf.errors import Problem
from bernhf.spec.checks.parameters import DeclaredParameters
from bernhf.spec.checks.partial_workspace import PartialWorkspace
from bernhf.spec.forms import (
    Choice,
    are_alternatives,
    choices_of,
    conditions,
    form_samples,
    is_chosen,
)
from bernhf.spec.geometry import Json
from bernhf.spec.locations import place_of, quoted
from bernhf.spec.nominal import parameters_in, stated_starts
from bernhf.spec.size_limits import MAX_MAGNITUDE

#: Every form is fitted, so a choice has no more than this.
MAX_FORMS = 200


def rivals_by_name(samples: list[Json]) -> list[Json]:
    """Leave out the samples that share their name only with their own alternatives."""
    by_name = defaultdict(list)
    for sample in samples:
        by_name[sample["name"]].append(sample)
    return [
        sample
        for same in by_name.values()
        if len(same) > MAX_FORMS or not all(are_alternatives(*p) for p in combinations(same, 2))
        for sample in same
    ]


def widest_combination(
    parts: PartialWorkspace, sets: dict[str, DeclaredParameters]
) -> tuple[PartialWorkspace, dict[str, DeclaredParameters]]:
    """Keep the form of each choice that has most parameters: no fit holds two at once."""
    if not (choices := choices_of(parts.document)):
        return parts, sets
    always: set[str] = set()
    in_form: dict[frozenset[tuple[str, int]], set[str]] = defaultdict(set)
    for channel in parts.channels:
        for sample, summary in channel.samples:
            names = in_form[frozenset(conditions(sample))] if "form" in sample else always
            names.update(name for name, _ in summary.uses)
            names.update(parameters_in(sample, channel.json) if summary.readable else ())
    widths: Counter[tuple[str, int]] = Counter()
    for needed, names in in_form.items():
        widths.update(dict.fromkeys(needed, sum(sets[n].size for n in names if n in sets)))
    indices = {
        name: max((widths[name, index], index) for index in choice.forms)[1]
        for name, choice in choices.items()
    }
    kept = always.union(*(n for needed, n in in_form.items() if needed <= indices.items()))
    channels = [
        replace(channel, samples=[pair for pair in channel.samples if is_chosen(pair[0], indices)])
        for channel in parts.channels
    ]
    return replace(parts, channels=channels), {n: sets[n] for n in sets if n in kept}


def form_problems(parts: PartialWorkspace, parameters: Collection[str]) -> Iterator[Problem]:
    """Check the forms of a workspace, given the names of its parameters."""
    if not (choices := choices_of(parts.document)):
        return
    yield from _disagreements(parts.document)
    for name, choice in choices.items():
        place = f"choice {quoted(name)}"
        if name in parameters:
            yield Problem(place, "has the name of a parameter", "Rename one of them.")
        if len(choice.forms) > MAX_FORMS:
            cause = f"has {len(choice.forms):,} forms, over the limit of {MAX_FORMS}"
            yield Problem(place, cause, "Leave out those that are far from the data.")
        if choice.within and choices[choice.within[0]].within:
            cause = f"is within {quoted(choice.within[0])}, which is within a choice itself"
            yield Problem(place, cause, "Nest choices one level deep.")
    if parts.whole:
        yield from _empty_channels(parts.document, choices)
        yield from _borrowed_modifiers(parts)
        for measurement in parts.document["measurements"]:
            yield from _setting_problems(measurement, choices)


def _disagreements(document: Json) -> Iterator[Problem]:
    stated: dict[tuple[object, ...], object] = {}
    for channel, sample in form_samples(document):
        form, place = sample["form"], place_of(channel=channel["name"], sample=sample["name"])
        if form.get("penalty", 0) > MAX_MAGNITUDE:
            yield Problem(f"{place}, form", f"the penalty is over {MAX_MAGNITUDE:g}")
        choice, index = conditions(sample)[0]
        facts = {
            (choice, index, "name"): form.get("name"),
            (choice, index, "penalty"): form.get("penalty", 0),
            (choice, "within"): form.get("within"),
        }
        for key, value in facts.items():
            if stated.setdefault(key, value) != value:
                cause = f"its {key[-1]!r} differs from that of another sample of {quoted(choice)}"
                remedy = "The samples of a form state it alike. Its penalty is counted once."
                yield Problem(f"{place}, form", cause, remedy)


def _empty_channels(document: Json, choices: dict[str, Choice]) -> Iterator[Problem]:
    for channel in document["channels"]:
        if any("form" not in sample for sample in channel["samples"]):
            continue
        filled = {conditions(sample)[0] for sample in channel["samples"]}
        for nested in (True, False):
            complete = [
                choice
                for choice in (choices[name] for name in {name for name, _ in filled})
                if bool(choice.within) == nested
                and all((choice.name, index) in filled for index in choice.forms)
            ]
            filled.update(choice.within for choice in complete if choice.within)
        if not complete:
            cause = "has no sample with some of the forms"
            remedy = "Give it a sample in every form, or one that is in no form."
            yield Problem(place_of(channel=channel["name"]), cause, remedy)


def _borrowed_modifiers(parts: PartialWorkspace) -> Iterator[Problem]:
    """An expression may name a modifier, but it has no start where that modifier is not chosen."""
    carriers, users = defaultdict(list), []
    for channel in parts.channels:
        for sample, summary in channel.samples:
            for name, kind in summary.uses:
                if kind != "factor":
                    carriers[name].append(set(conditions(sample)))
            if summary.readable:
                users += [(channel, sample, name) for name in parameters_in(sample, channel.json)]
    measurements = parts.document["measurements"]
    starts = [stated_starts(measurement["config"]["parameters"]) for measurement in measurements]
    for channel, sample, name in users:
        if name in carriers and not all(name in stated for stated in starts):
            chosen = set(conditions(sample))
            if not any(needed <= chosen for needed in carriers[name]):
                cause = f"names {quoted(name)}, which is a modifier only in some forms"
                yield Problem(channel.place(sample), cause, "Give it 'inits' in the measurement.")


def _setting_problems(measurement: Json, choices: dict[str, Choice]) -> Iterator[Problem]:
    if (poi := measurement["config"]["poi"]) in choices:
        place = place_of(measurement=measurement["name"])
        yield Problem(place, f"the POI {quoted(poi)} is a choice of form", "Name a parameter.")
    for setting in measurement["config"]["parameters"]:
        if choice := choices.get(setting["name"]):
            place = place_of(measurement=measurement["name"], parameter=choice.name)
            if others := sorted(setting.keys() - {"name", "inits", "fixed"}):
                cause = f"{others[0]!r} does not apply to a choice of form"
                yield Problem(place, cause, "Remove it: it takes 'inits' and 'fixed'.")
            if "inits" in setting and setting["inits"] not in ([index] for index in choice.forms):
                remedy = f"Give one of {', '.join(map(str, choice.forms))}."
                yield Problem(place, "'inits' is not the index of a form", remedy)
