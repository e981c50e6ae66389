"""The whole `envelope` command, beside Combine's scan, limit and significance of a RooMultiPdf.

COMBINE_PYTHON names Combine's Python. Combine has the options that CMS's diphoton analyses give it,
and orders 1 to 6. We also fit the two orders below those, and give the interval. Making the card
and `text2workspace.py` are not timed. ROWS picks the rows whose name contains it.
"""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
from helpers import diphoton
from helpers.combine_runs import has_combine, run_combine
from measure import MISSING, agree, clock, command, table

import bernhf

_POINTS = 21
#: With fewer events in a category, high orders reach the card's bounds on their coefficients.
_FEW_EVENTS = 10_000
_TARGET = [("12 categories of 320 bins", (12, 10_000, 320), {})]
_OTHERS = [
    ("1 category of 320 bins", (1, 10_000, 320), {}),
    ("4 of 80 bins, Gaussian", (4, 3000, 80), {"peak": "gaussian"}),
    ("8 of 160 bins, 300 events each", (8, 300, 160), {"order": 2}),
    ("24 of 160 bins", (24, 2000, 160), {"order": 3}),
]
_AS_CMS_RUNS_IT = [
    *("-m", 125, "--cminDefaultMinimizerStrategy", 0),
    *("--X-rtd", "MINIMIZER_freezeDisassociatedParams"),
    *("--X-rtd", "MINIMIZER_multiMin_hideConstants"),
    *("--X-rtd", "MINIMIZER_multiMin_maskConstraints"),
    *("--X-rtd", "MINIMIZER_multiMin_maskChannels=2"),
]


def _combine(folder, method, *options):
    """Return the seconds of one method, and its tree."""
    import uproot

    words = ["combine", "-M", method, "card.root", *_AS_CMS_RUNS_IT, *options]
    seconds, _ = clock(lambda: run_combine(*words, cwd=folder), 0, warm=False)
    with uproot.open(folder / f"higgsCombineTest.{method}.mH125.root") as file:
        return seconds, file["limit"].arrays(library="np")


def _combine_seconds(name, numbers, ours, folder):
    """Run Combine, and compare its answers with ours."""
    (folder / "numbers.json").write_text(json.dumps(numbers))
    run_combine("python", Path(__file__).with_name("envelope_card.py"), "numbers.json", cwd=folder)
    run_combine("text2workspace.py", "card.txt", "-m", 125, cwd=folder)
    span = f"r={ours['values'][0]},{ours['values'][-1]}"
    grid = "--algo", "grid", "--points", _POINTS, "--alignEdges", 1, "--setParameterRanges", span
    scanning, scan = _combine(folder, "MultiDimFit", *grid)
    limiting, limits = _combine(folder, "AsymptoticLimits")
    testing, significance = _combine(folder, "Significance")
    rises = 2 * (scan["deltaNLL"][1:] - scan["deltaNLL"].min())
    theirs = np.interp(ours["values"], scan["r"][1:], rises)
    # Combine's search among the indices can stop above the lowest combination, and never below.
    agree(f"{name}: the curve", np.median(np.abs(theirs - ours["delta"])), 0, 0.03)
    agree(
        f"{name}: the limit",
        ours["observed_limit"],
        limits["limit"][-1],
        0.02 * ours["observed_limit"],
    )
    agree(f"{name}: z", ours["z"], significance["limit"][0], 0.05)
    return scanning + limiting + testing, float(limits["limit"][-1])


def _at_bin_centres(workspace):
    """Return Combine's own likelihood, for the comparison. The timed one integrates over bins."""
    spec = workspace.to_dict()
    for sample in (sample for channel in spec["channels"] for sample in channel["samples"]):
        sample["in_bins"] = "centre"
    return spec


def _row(name, sizes, options):
    numbers = diphoton.numbers(*sizes, **options)
    if sizes[1] < _FEW_EVENTS:
        numbers["bounds"] = -10, 10
    workspace = bernhf.Workspace(diphoton.workspace(numbers)).with_parameter("MH", fixed=True)
    with tempfile.TemporaryDirectory() as folder:
        bernhf.save(workspace, path := Path(folder, "w.json"))
        how = "--no-families", "--toys", 0, "--points", _POINTS, "--json"
        seconds, _, printed = command("bernhf", "envelope", path, *how, budget=4)
        ours = json.loads(printed)
        if not has_combine():
            return [name, seconds, MISSING, "-", ours["observed_limit"], MISSING]
        ours = bernhf.envelope(
            _at_bin_centres(workspace), families=False, toys=0, points=_POINTS
        ).to_dict()
        theirs, limit = _combine_seconds(name, numbers, ours, Path(folder))
    return [name, seconds, theirs, theirs / seconds, ours["observed_limit"], limit]


def _table(title, cases):
    columns = ["model", "bernhf", "Combine", "ratio", "our limit", "Combine's"]
    table(title, columns, (_row(*case) for case in cases if os.environ.get("ROWS", "") in case[0]))


def envelope():
    _table("The envelope's curve, limit and significance (seconds)", _TARGET)


def other_envelopes():
    _table("The same at sizes that were not tuned on (seconds)", _OTHERS)
