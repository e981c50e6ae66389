"""How often the default review passes right models, and fails wrong ones."""

from collections import Counter

from helpers.review_battery import RIGHT_MODELS, TRIALS
from measure import table

_DATASETS = 10


def _row(name, draw):
    row = [name]
    for trial in TRIALS.values():
        verdicts = Counter(str(trial(draw(seed))) for seed in range(_DATASETS))
        row.append(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return row


def review():
    rows = (_row(name, draw) for name, draw in RIGHT_MODELS.items())
    table(f"Verdicts on {_DATASETS} datasets of each model", ["model", *TRIALS], rows)
