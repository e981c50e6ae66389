"""The coverage of 68.3% intervals after order selection, and what each remedy costs in the error.

A group should cover 64% to 72% on average, and have z > 2 in at most twice the nominal 2.3%.
"""

import numpy as np
from helpers import default_path as built
from helpers import shared_wave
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


def _percent(*shares):
    return [f"{100 * share:.1f}" for share in shares]


def _compared(name, pairs):
    """Return the mean of some (without, with) outcomes, and the remedy's cost in the error."""
    without, remedied = np.mean(pairs, axis=0)
    cost = np.mean([after.error / before.error for before, after in pairs])
    shares = _percent(without[0], remedied[0], without[1], remedied[1])
    return [name, *shares, f"{cost:.2f}", sum(after[3] for _, after in pairs)]


def _group(name, cases, measure):
    pairs = []
    for seed, (label, case) in enumerate(cases.items()):
        pairs.append(measure(case, seed))
        yield _compared(f"{name}{label}", pairs[-1:])
    yield _compared(f"{name}mean", pairs)


def _columns(without, remedied):
    covers, excess = (f"{what}: {without}" for what in ("covers", "z > 2"))
    return ["case", covers, remedied, excess, remedied, "cost in error", "toys refused"]


def shared_distortion():
    waves = {f"{size:.0%} wave" if size else "no wave": size for size in (0, 0.01, 0.02)}
    rows = (
        row
        for count, toys in ((10, 2000), (30, 1000))
        for row in _group(
            f"{count} categories, ",
            waves,
            lambda size, seed, count=count, toys=toys: shared_wave.outcomes(
                count, size, toys, seed
            ),
        )
    )
    table("A distortion that categories share, in %", _columns("each alone", "together"), rows)


def default_path():
    def measure(case, seed):
        return [built.outcome(*case, 150, seed, **options) for options in ({"order": 2}, {})]

    events = dict(zip(built.TRUTHS, (12_000, 50_000, 100_000), strict=True))
    rows = _group("", {truth: (truth, count) for truth, count in events.items()}, measure)
    table("`build` and then a fit, in %", _columns("--order 2", "default"), rows)
