"""The coverage of 68.3% intervals after `build` and `select_order`, with and without the margin."""

import numpy as np
from helpers.margin_battery import WIDTHS, Case, Coverage, cases, coverage
from measure import table

#: Fewer of the kinds whose toys cost most.
_CASES = {
    "template": 21,
    "spectrum alone": 9,
    "sparse tail": 6,
    "two axes": 6,
    "three categories": 3,
}
_TOYS = 100
#: A case that comes out below this is too near 63% to judge. It is measured again, with more and
#: fresh toys, and that measurement stands whichever way it falls.
_NEAR_THE_LINE, _MORE_TOYS = 0.655, 400


def _measured(case, seed):
    first = coverage(case, _TOYS, seed)
    return coverage(case, _MORE_TOYS, seed + 1000) if first.used < _NEAR_THE_LINE else first


def _summary(name, results):
    selected, used, error, cost, refused, failed = np.array(results).T
    return [
        name,
        len(results),
        f"{100 * selected.mean():.1f}, {100 * selected.min():.0f}",
        f"{100 * used.mean():.1f} +- {100 * np.linalg.norm(error) / len(error):.1f}",
        f"{100 * used.min():.0f}",
        int((used > 0.63).sum()),
        f"{100 * error.mean():.1f}",
        f"{np.median(cost):.2f}",
        int(refused.sum()),
        int(failed.sum()),
    ]


def margin():
    battery = [
        case for seed, (kind, n) in enumerate(_CASES.items()) for case in cases(kind, n, seed)
    ]
    rows = ([*case, *_measured(case, seed)] for seed, case in enumerate(battery))
    rows = table("Coverage, case by case", [*Case._fields, *Coverage._fields], rows)
    results = {case: row[len(case) :] for case, row in zip(battery, rows, strict=True)}
    groups = {kind: [c for c in battery if c.kind == kind] for kind in _CASES}
    groups |= {f"{w:.0%} wide": [c for c in battery if c.width == w] for w in WIDTHS}
    groups["all"] = battery
    columns = ["cases of", "number", "selected: mean, worst", "used: mean", "worst", "over 63%"]
    columns += ["toy error of a case", "cost in error", "toys refused", "failed"]
    summaries = (_summary(name, [results[c] for c in own]) for name, own in groups.items())
    table("Coverage of 68.3% intervals, in %", columns, summaries)
