"""`select-order` on 12 categories, and `review` of the manual's measurement, in CPU seconds.

If RELEASE_SRC names the `src` folder of another release, that runs too, for many minutes. Both get
the same workspaces, and the selected orders are compared first. ROWS=review runs that row alone.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import MISSING, ROOT, SHARED, table

import bernhf

_OURS = Path(bernhf.__file__).parents[1]


def _run(source, *words):
    """Return the CPU seconds of a command of some source, and what it printed."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "bernhf", *map(str, words)]
    environment = {**os.environ, "PYTHONPATH": str(source)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode > 1:
        raise RuntimeError(f"{' '.join(command)} failed: {done.stderr}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stdout


def _row(name, release, verb, path):
    def run(source):
        seconds, printed = _run(source, verb, path, "--json")
        result = json.loads(printed)
        return seconds, result.get("selection", result)["selected"], result.get("verdict", "-")

    seconds, selected, verdict = run(_OURS)
    if not release:
        return [name, seconds, verdict, MISSING, MISSING, MISSING]
    before, their_orders, their_verdict = run(release)
    if any(selected[polynomial] < order for polynomial, order in their_orders.items()):
        raise SystemExit(f"{name}: we select {selected}, below the release's {their_orders}")
    return [name, seconds, verdict, before, their_verdict, before / seconds]


def _rows(folder):
    release, wanted = os.environ.get("RELEASE_SRC"), os.environ.get("ROWS", "")
    builder, blinded, final = release or _OURS, folder / "blinded.json", folder / "final.json"
    _run(builder, "build", "--recipe", ROOT / "workspaces/diphoton/recipe.yaml", "-o", blinded)
    _run(builder, "select-order", blinded, "--save-workspace", blinded)
    _run(builder, "unblind", blinded, "-o", final)
    twelve = SHARED / "faults/open/slow/diphoton_12_built.json.gz"
    jobs = {
        "`select-order`, 12 categories": ("select-order", twelve),
        "`review`, blinded": ("review", blinded),
        "`review`, unblinded": ("review", final),
    }
    return (_row(name, release, *job) for name, job in jobs.items() if wanted in name)


def reviewing():
    columns = ["command", "CPU seconds", "verdict", "the other release", "verdict", "ratio"]
    with tempfile.TemporaryDirectory() as folder:
        table("Selecting and reviewing", columns, _rows(Path(folder)))
