"""How often the default review passes right models, and fails wrong ones."""

from collections import Counter

from helpers.review_battery import RIGHT_MODELS, TRIALS
from helpers.review_models import put
from measure import CORPUS, table

import bernhf

_DATASETS = 10


def _row(name, draw):
    row = [name]
    for trial in TRIALS.values():
        verdicts = Counter(str(trial(draw(seed))) for seed in range(_DATASETS))
        row.append(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return row


def _dijet():
    """Return the CMS dijet spectrum, with a signal whose width is 5% of its mass."""
    signal = "gaussian:mean=3000,sigma=150,yield=1000"
    built = bernhf.build(CORPUS.parent / "spectra" / "cms-dijet.csv", signal=signal)
    index = [sample["name"] for sample in built["channels"][0]["samples"]].index("signal")
    shape = {"type": "gaussian", "mean": "M", "sigma": {"expr": "0.05 * M"}}
    return built.patch(
        put(f"/channels/0/samples/{index}/shape", shape),
        put("/measurements/0/config/parameters/-", {"name": "M", "inits": [3000], "fixed": True}),
    )


def remedy():
    first = bernhf.review(_dijet())
    row = [first.reviewed, first.verdict, str(first.remedy), bernhf.review(first.workspace).verdict]
    table("The CMS dijet spectrum", ["reviewed", "verdict", "remedy", "its verdict"], [row])


def review():
    rows = (_row(name, draw) for name, draw in RIGHT_MODELS.items())
    table(f"Verdicts on {_DATASETS} datasets of each model", ["model", *TRIALS], rows)
