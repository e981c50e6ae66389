"""What becomes of a source's errors. A table labels them, and seldom says how they are correlated.

A statistical error is independent from bin to bin. Any other needs the user's word.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.building.histogram import Histogram, Origins
from bernhf.errors import InputError, suggest
from bernhf.spec.problems import input_error, quote

Rules = Mapping[str, str]  # labels, each with its treatment

OTHERS = "*"  # the label that stands for all that are neither named nor statistical
SQUARED = "contents_squared"  # a Sumw2 that most likely means nothing, and is ignored by default
INDEPENDENT, CORRELATED, IGNORE = "independent", "correlated", "ignore"
_STATISTICAL = {"stat", "stats", "statistic", "statistics", "statistical", "mcstat", "staterr"}
_COMBINED = {"sys", "syst", "systs", "systematic", "systematics", "tot", "total", "non", "and"}
_PRINTED = 0.05  # an error that is printed with two digits may be off by this share


def canonical(label: str) -> str:
    """Spell a label as HEPData's ROOT files do, so that every format gives the same names."""
    return re.sub(r"[\s/]", "_", label.strip())


def is_statistical(label: str) -> bool:
    """Say whether a label is like `stat` or `sys,MC stat`, and not like `stat+syst`."""
    if re.search(r"[+\u2295&]|oplus", label):
        return False
    words = re.findall(r"[a-z]+", label.casefold())
    if len(words) > 2 and re.match(r"syst?[,:]", label, re.I):
        words = words[1:]  # HEPData's prefix for a source of uncertainty in the prediction
    return bool(_STATISTICAL.intersection(words)) and not _COMBINED.intersection(words)


def parse_rules(given: Any) -> Rules:
    """Read one treatment for all errors, or labels with a treatment each."""
    rules = given if isinstance(given, Mapping) else {OTHERS: given}
    for word in rules.values():
        if not re.fullmatch(rf"{INDEPENDENT}|{IGNORE}|{CORRELATED}(:.+)?", str(word)):
            remedy = f"Write {INDEPENDENT}, {CORRELATED}, {CORRELATED}:PARAMETER or {IGNORE}."
            raise input_error(f"{quote(word)} is not a way to treat an error", remedy)
    return {canonical(str(label)).casefold(): word for label, word in rules.items()}


def check_labels(rules: Rules, origins: Origins) -> None:
    """Refuse a rule for an error that the source does not have."""
    labels = [label for label, _ in origins]
    for label in sorted(rules.keys() - {OTHERS, *map(str.casefold, labels)}):
        raise input_error(f"there is no error {quote(label)}", suggest(label, labels), "errors")


def for_sample(histogram: Histogram, rules: Rules, used: Bools, sample: str) -> Histogram:
    """Add independent errors to the variances, and keep correlated ones by their parameters.

    Only an error in the `used` bins needs a rule.
    """
    variances, origins = histogram.variances, list(histogram.origins)
    correlated: dict[str, Floats] = {}
    undecided = []
    for label, shifts in histogram.errors.items():
        default = INDEPENDENT if is_statistical(label) else rules.get(OTHERS)
        treatment = rules.get(label.casefold(), default or (IGNORE if label == SQUARED else None))
        if treatment is None:
            if shifts[:, used].any():
                undecided.append(label)
            continue
        word, _, name = treatment.partition(":")
        origins.append((label, word))
        if word == INDEPENDENT:
            variances = variances + _size(shifts) ** 2
        elif word == CORRELATED:
            name = name or re.sub(r"\W+", "_", label).strip("_") or "error"
            correlated[name] = correlated.get(name, 0) + shifts
    if undecided:
        raise _undecided(undecided, sample)
    return replace(histogram, variances=variances, errors=correlated, origins=tuple(origins))


def _size(shifts: Floats) -> Floats:
    """Return half the span of both shifts and 0: the mean size, if they have opposite signs."""
    return (np.maximum(shifts.max(axis=0), 0) - np.minimum(shifts.min(axis=0), 0)) / 2


def _undecided(labels: list[str], sample: str) -> InputError:
    shown = ", ".join(map(quote, labels[:8])) + (", ..." if len(labels) > 8 else "")
    ways = f"{INDEPENDENT} from bin to bin, {CORRELATED}, or {IGNORE}"
    if sample == "data":
        ways = f"{INDEPENDENT} if they come from weights, or {IGNORE}"
    return input_error(
        f"the source does not say how its errors {shown} are correlated",
        f"Say {ways}: for all with --errors {sample}=HOW, or for one with "
        f"--errors '{sample}:{labels[0]}=HOW'. In a recipe: {{source: ..., errors: HOW}}.",
    )


def for_data(histogram: Histogram, rules: Rules, used: Bools, was_density: bool) -> Histogram:
    """Give data the variances of their weights. Error bars of plain counts give the counts."""
    counts = np.abs(histogram.values)
    drawn = [
        label
        for label, shifts in histogram.errors.items()
        if _are_poisson(_size(shifts)[used], counts[used], was_density)
    ]
    if rules.get(OTHERS) == IGNORE:
        rules = dict.fromkeys(map(str.casefold, histogram.errors), IGNORE) | dict(rules)
        dropped = tuple((label, IGNORE) for label, _ in histogram.origins)
        histogram = replace(histogram, variances=np.zeros_like(counts), origins=dropped)
    rules = dict(rules) | dict.fromkeys(map(str.casefold, drawn[:1]), IGNORE)
    histogram = for_sample(histogram, rules, used, "data")
    if histogram.errors:
        remedy = f"Give that uncertainty to the samples, and say {IGNORE} here."
        raise input_error("data cannot have a correlated error", remedy)
    variances = histogram.variances
    if not variances[used].any() or _are_poisson(
        np.sqrt(variances[used]), counts[used], was_density
    ):
        # Blinded bins alone may hold weights, as those of an injected signal.
        weighted = ~used & (not was_density) & (variances > 0) & (counts != np.rint(counts))
        variances = np.where(weighted, variances, counts)
    elif drawn:
        variances = variances + counts
    return replace(histogram, variances=variances)


def _are_poisson(errors: Floats, counts: Floats, was_density: bool) -> bool:
    """Say whether errors are sqrt(N), or the Poisson intervals that are drawn on data."""
    errors, counts = errors[counts > 0], counts[counts > 0]
    if not was_density and not np.allclose(counts, np.rint(counts), rtol=1e-6, atol=0):
        return bool(np.allclose(errors**2, counts, rtol=2e-3, atol=0))
    is_rounded = np.array_equal(2 * errors, np.rint(2 * errors))

    def agree(usual: Floats) -> bool:
        return bool(np.all(np.abs(errors - usual) <= np.maximum(_PRINTED * usual, is_rounded / 2)))

    if agree(np.sqrt(counts)):
        return True
    from scipy.special import gammaincinv, ndtr

    upper, lower = gammaincinv(counts + 1, ndtr(1)), gammaincinv(counts, ndtr(-1))
    return agree((upper - lower) / 2) or agree(upper - counts)
