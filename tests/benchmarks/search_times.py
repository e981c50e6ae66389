"""A whole search beside the same fits in NextStat, and mass scans beside Combine."""

import json
import os
import re
import tempfile
from pathlib import Path

import numpy as np
import peers
from helpers.combine_runs import has_combine, run_combine
from measure import MISSING, agree, clock, command, example, installed, table
from toy_limit_times import peak_and_card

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


_SCANNED_MASSES = np.linspace(121, 129, 9).tolist()
_SCANNED_MODELS = {
    "1 category of 320 bins": (1, 10_000, 320),
    "4 categories of 80 bins": (4, 10_000, 80),
    "12 categories of 320 bins": (12, 10_000, 320),
}


def _combine_at(point, folder):
    """Return the seconds of Combine's limits and z at one mass, once they agree with ours."""
    common = ["card.root", "-m", point["value"], "--cminDefaultMinimizerStrategy", 0]
    seconds, printed = clock(
        lambda: "".join(
            run_combine("combine", "-M", method, *common, cwd=folder)
            for method in ("AsymptoticLimits", "Significance")
        ),
        0,
        warm=False,
    )
    limit = float(re.search(r"Observed Limit: r < (\S+)", printed)[1])
    z = float(re.search(r"Significance: (\S+)", printed)[1])
    agree(f"the limit at {point['value']}", point["observed"], limit, 0.03 * limit)
    agree(f"z at {point['value']}", point["z"], z, 0.05 + 0.02 * z)
    return seconds


def _scan_row(name, folder):
    bernhf.save(peak_and_card(folder, *_SCANNED_MODELS[name]), folder / "w.json")
    words = "search", folder / "w.json", "--scan", f"MH={','.join(map(str, _SCANNED_MASSES))}"
    formulae, _, printed = command("bernhf", *words, "--toys", 0, "--json", codes=(0, 1))
    with_toys, _, _ = command("bernhf", *words, "--toys", 2000, budget=0, codes=(0, 1))
    if not has_combine():
        return [name, formulae, with_toys, MISSING, "-"]
    run_combine("text2workspace.py", "card.txt", "-m", 125, cwd=folder)
    theirs = sum(_combine_at(point, folder) for point in json.loads(printed)["points"])
    return [name, formulae, with_toys, theirs, theirs / formulae]


def scans():
    """Combine runs once for each mass and method, and gives no global p-value. ROWS picks rows."""

    def rows():
        for name in (name for name in _SCANNED_MODELS if os.environ.get("ROWS", "") in name):
            with tempfile.TemporaryDirectory() as folder:
                yield _scan_row(name, Path(folder))

    columns = ["model", "bernhf", "with 2,000 global toys", "Combine", "ratio"]
    table(f"Limits and z at {len(_SCANNED_MASSES)} masses, as commands (seconds)", columns, rows())
