"""A whole search, beside the same fits in NextStat."""

import json
import tempfile
from pathlib import Path

import numpy as np
import peers
from measure import MISSING, agree, clock, command, example, installed, table

import bernhf

_MASSES, _TOYS = 100, 10_000
_SCAN = f"mean=105:155:{_MASSES}"


def _nextstat_seconds(workspace, found):
    """Time toy fits at five of the masses. Its limits, and its fits with no signal, are free."""
    import nextstat

    each = []
    for point in found.points[10::20]:
        move = {"op": "replace", "path": "/channels/0/samples/1/shape/mean", "value": point.value}
        at_mass = workspace.patch([move])
        bounds = [[-10, 10]] * (1 + found.orders["shape"])
        model = peers.nextstat_model(peers.stock(at_mass.with_parameter("shape", bounds=bounds)))
        names, null = model.parameter_names(), bernhf.fit(at_mass, fixed={"mu": 0}).values
        fitted = nextstat.fit(model).parameters[names.index("mu")]
        agree("search", point.fitted, max(fitted, 0), 0.02)
        truth = [null[name] for name in names]
        seconds, _ = clock(lambda m=model, t=truth: nextstat.fit_toys(m, t, n_toys=300, seed=1))
        each.append(seconds / 300)
    return np.mean(each) * _MASSES * _TOYS


def _rows():
    stated = bernhf.load(example("peak_search"))
    for order in (2, 5):
        workspace = stated.with_order("shape", order)
        seconds, found = clock(lambda w=workspace: bernhf.search(w, _SCAN, toys=_TOYS), 5)
        with tempfile.TemporaryDirectory() as folder:
            bernhf.save(workspace, path := Path(folder, "w.json"))
            words = "search", path, "--scan", _SCAN, "--toys", _TOYS, "--json"
            whole, memory, text = command("bernhf", *words, budget=0)
        agree("search", json.loads(text)["global"]["p0"], found.global_.p0, 1e-12)
        theirs = _nextstat_seconds(workspace, found) if installed("nextstat") else MISSING
        ratio = theirs if isinstance(theirs, str) else theirs / seconds
        yield [order, seconds, whole, memory, theirs, ratio]


def search():
    columns = ["order", "seconds", "as a command", "MB", "NextStat, seconds", "ratio"]
    table(
        f"{_MASSES} masses with limits, and a global p-value from {_TOYS:,} toys", columns, _rows()
    )
