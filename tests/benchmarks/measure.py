"""Clocks, inputs and tables for the benchmarks."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import bernhf

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
CORPUS = SHARED / "corpus"
SBOTTOM = (
    CORPUS / "atlas-sbottom/BkgOnly.json.gz",
    CORPUS / "atlas-sbottom/patch.sbottom_1400_950_60.json.gz",
)
ONE_LEPTON = CORPUS / "atlas-1lbb/BkgOnly.json.gz", CORPUS / "atlas-1lbb/patchset.json.gz"
ALL_CORES = os.sched_getaffinity(0)
MISSING = "missing"


def example(name):
    return ROOT / "workspaces" / f"{name}.json"


def sbottom():
    return bernhf.load(SBOTTOM[0], [SBOTTOM[1]])


def one_lepton(point):
    patchset = bernhf.load_patchset(ONE_LEPTON[1])
    return patchset.apply(bernhf.load(ONE_LEPTON[0]), list(patchset)[point].name)


def installed(module):
    return find_spec(module) is not None


def clock(function, budget=1.0, warm=True):
    """Return the median seconds of repeated calls, and the answer. Calls stop at the budget."""
    if warm:
        function()
    times = []
    while not times or (sum(times) < budget and len(times) < 101):
        start = time.perf_counter()
        answer = function()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


def command(program, *arguments, budget=1.5, codes=(0,)):
    """Return a whole command's median seconds, its peak memory in MB, and what it printed."""
    words = [str(word) for word in (Path(sys.executable).with_name(program), *arguments)]

    def run():
        with tempfile.TemporaryFile("w+") as out, tempfile.NamedTemporaryFile("r") as peak:
            # A child of this process would inherit its peak memory, so a small one stands between.
            watch = [sys.executable, "-S", "-c", _WATCH, peak.name, *words]
            done = subprocess.run(watch, stdout=out, stderr=subprocess.PIPE, text=True, check=False)
            if done.returncode not in codes:
                raise RuntimeError(f"{' '.join(words)} failed: {done.stderr}")
            out.seek(0)
            seconds, memory = map(float, peak.read().split())
            return seconds, memory, out.read()

    runs = [run()]
    while sum(seconds for seconds, _, _ in runs) < budget:
        runs.append(run())
    return statistics.median(seconds for seconds, _, _ in runs), *runs[-1][1:]


_WATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss / 1024}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


def agree(what, ours, theirs, tolerance):
    """Stop the run if two answers differ: their times would mean nothing."""
    if not abs(ours - theirs) <= tolerance:
        raise SystemExit(f"{what}: our answer is {ours}, and the peer's is {theirs}")


def shown(value):
    if isinstance(value, str | int):
        return str(value)
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(title, columns, rows):
    """Print a Markdown table, row by row as they come."""
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
    kept = []
    for row in rows:
        print(f"| {' | '.join(map(shown, row))} |", flush=True)
        kept.append(row)
    return kept


def versus(ours, *theirs):
    """Return the cells of one comparison: our milliseconds, each peer's, and the least ratio."""
    known = [seconds for seconds in theirs if not isinstance(seconds, str)]
    cells = [seconds if isinstance(seconds, str) else 1e3 * seconds for seconds in theirs]
    return [1e3 * ours, *cells, min(known) / ours if known else "-"]
