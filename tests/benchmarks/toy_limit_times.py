"""A limit from toys, beside Combine's HybridNew with as many toys at each value that it tests.

COMBINE_PYTHON names Combine's Python. Combine draws its toys at just the values that we tested,
which is the least grid that gives the observed limit and its band. It has the LHC's test statistic
and Minuit's quickest strategy. Making the card and reading limits off the grid are not timed. ROWS
picks the rows whose name contains it, and TOYS sets their number under each hypothesis.
"""

import json
import os
import re
import tempfile
from pathlib import Path

import numpy as np
from helpers import diphoton
from helpers.combine_runs import has_combine, run_combine
from measure import MISSING, agree, clock, command, table

import bernhf

_TOYS = int(os.environ.get("TOYS", "2000"))
_HYBRID = [
    *("-M", "HybridNew", "--LHCmode", "LHC-limits", "-m", 125, "--cminDefaultMinimizerStrategy", 0),
    *("-T", _TOYS, "--fullBToys", "--clsAcc", 0),
]


def _counting(folder, bins, systematics):
    """Write a card with a few events in each bin, and return it as our workspace."""
    rng = np.random.default_rng(bins)
    background, signal = 6 * 0.6 ** np.arange(bins), np.linspace(0.8, 1.2, bins)
    names = [f"c{k}" for k in range(bins)]
    rows = [
        ["imax *\njmax *\nkmax *\nbin", *names],
        ["observation", *background.round().astype(int)],
        ["bin", *np.repeat(names, 2)],
        ["process", *["s", "b"] * bins],
        ["process", *[0, 1] * bins],
        ["rate", *np.column_stack([signal, background]).ravel().round(4)],
    ]
    for k in range(systematics):
        rows.append([f"n{k} lnN", *(1 + rng.uniform(0.02, 0.15, 2 * bins)).round(3)])
    (folder / "card.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    return bernhf.from_datacard(folder / "card.txt")


def peak_and_card(folder, *sizes, **options):
    """Write the card of peaks on polynomials at a fixed mass, and return our workspace."""
    numbers = diphoton.numbers(*sizes, **options)
    if has_combine():
        (folder / "numbers.json").write_text(json.dumps({**numbers, "envelope": False}))
        script = Path(__file__).with_name("envelope_card.py")
        run_combine("python", script, "numbers.json", cwd=folder)
    return bernhf.Workspace(diphoton.workspace(numbers)).with_parameter("MH", fixed=True)


_MODELS = {
    "3 counts, 2 systematics": lambda folder: _counting(folder, 3, 2),
    "8 counts, 10 systematics": lambda folder: _counting(folder, 8, 10),
    "a peak on a cubic, 80 bins": lambda folder: peak_and_card(folder, 1, 1000, 80, order=3),
}


def _combine_at(name, ours, folder):
    """Return the seconds of Combine's CLs at one value, once it agrees with ours."""
    words = ["combine", "card.root", *_HYBRID, "--singlePoint", ours.test_poi]
    words += ["--rMax", 2 * ours.test_poi]
    seconds, printed = clock(lambda: run_combine(*words, cwd=folder), 0, warm=False)
    cls, error = map(float, re.search(r"CLs = (\S+) \+/- (\S+)", printed).groups())
    one_toy = 1 / (_TOYS * ours.CLb)  # with none in its tail, Combine quotes no error
    tolerance = 4 * np.linalg.norm([error, one_toy, ours.error])
    agree(f"{name}: CLs at {ours.test_poi:.3g}", ours.CLs_obs, cls, tolerance)
    return seconds


def _row(name, folder):
    workspace = _MODELS[name](folder)
    seconds, limit = clock(lambda: bernhf.limit(workspace, toys=_TOYS), 2)
    bernhf.save(workspace, folder / "w.json")
    whole, _, _ = command("bernhf", "limit", folder / "w.json", "--toys", _TOYS, budget=2)
    ours = [name, len(limit.tested), seconds, whole]
    if not has_combine():
        return [*ours, MISSING, "-", "-"]
    run_combine("text2workspace.py", "card.txt", "-m", 125, cwd=folder)
    theirs = sum(_combine_at(name, point, folder) for point in limit.tested)
    return [*ours, theirs, theirs / seconds, theirs / whole]


def hybrid():
    def rows():
        for name in (name for name in _MODELS if os.environ.get("ROWS", "") in name):
            with tempfile.TemporaryDirectory() as folder:
                yield _row(name, Path(folder))

    columns = [
        "model",
        "values tested",
        "bernhf",
        "as a command",
        "Combine",
        "ratio",
        "as a command",
    ]
    title = f"An upper limit from {_TOYS:,} toys under each hypothesis (seconds)"
    table(title, columns, rows())
