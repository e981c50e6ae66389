"""The jobs that users wait for, as whole commands.

If RELEASE_SRC names the `src` folder of another release, `slow` runs that too. It is stopped once
it has taken `_WORTH_WAITING` times as long as this source. ROWS is a pattern that picks rows.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peers
import pyhf
from measure import CORPUS, MISSING, ROOT, SHARED, clock, command, installed, one_lepton, table

import bernhf

_TOYS = 500
#: How many values of the POI a limit with its band tests, if each has toys of its own.
_VALUES = 12
_WORTH_WAITING = 20

_RECIPES = {"diphoton": "workspaces/diphoton/recipe.yaml", "dijet": "workspaces/dijet.yaml"}
_TWELVE = "{slow}/diphoton_12.json.gz"
_ENVELOPE = f"interval {_TWELVE} --envelope --toys 0"
_FEW_TOYS = "--toys 100 --point-toys 0"
_SLOW = {
    "`select-order`, 12 categories": "select-order {slow}/diphoton_12_built.json.gz",
    "`interval --envelope`, 12 categories": f"{_ENVELOPE} --fix MH=125.38",
    "the same for the mass": f"{_ENVELOPE} --parameter MH",
    "`ranking --poi MH`": f"ranking {_TWELVE} --poi MH --refits 10",
    "`contour` of two strengths": f"contour {_TWELVE} mu_ggH mu_VBF --points 12 --fix MH=125.38",
    "`review` of the diphoton measurement": "review {work}/diphoton.json",
    "the dijet `search --envelope`": "search {work}/dijet.json --scan M=2000:6500:46 --envelope",
    "`interval`, 13 events in 14 channels": "interval {slow}/small_channels.json --cl 0.9",
    "`search`, 40 expressions": "search {slow}/exprs40.json --scan MH=112:142:5 " + _FEW_TOYS,
    "`publish`, 4top with a polynomial": "publish {work}/4top.json -o {out}",
    "`verify` of that": "verify {out}",
}


def _jax_seconds(workspace, value):
    """Time pyhf's statistic on a sample of toys, and count all that a limit needs."""
    with peers.pyhf_jax(peers.stock(workspace)) as (model, data):
        config = model.config
        how = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
        truth = pyhf.infer.mle.fixed_poi_fit(0.0, data, model)
        toys, times = model.make_pdf(truth).sample((21,)), []
        for toy in toys:
            try:
                call = lambda t=toy: pyhf.infer.test_statistics.qmu_tilde(value, t, model, *how)  # noqa: E731
                times.append(clock(call, 0, warm=False)[0])
            except pyhf.exceptions.FailedMinimization:
                continue
    return np.mean(times[1:]) * 2 * _TOYS * _VALUES


def _toy_limit(name, workspace):
    seconds, limit = clock(lambda: bernhf.limit(workspace, toys=_TOYS), warm=False)
    jax = _jax_seconds(workspace, limit.observed) if installed("jax") else MISSING
    return [name, seconds, jax, jax if jax is MISSING else jax / seconds, limit.observed]


def waiting():
    folder = CORPUS / "atlas-sbottom"
    sbottom = bernhf.load(
        folder / "BkgOnly.json.gz", [folder / "patch.sbottom_1300_205_60.json.gz"]
    )
    rows = (_toy_limit(*pair) for pair in [("sbottom", sbottom), ("1Lbb", one_lepton(77))])
    columns = ["workspace", "seconds", "pyhf + JAX", "ratio", "observed limit"]
    table(f"A limit with its band from {_TOYS} toys", columns, rows)


def _seconds(source, words, most=None):
    """Return the seconds of a command of some source, or None if it was stopped at `most`."""
    start, env = time.perf_counter(), {**os.environ, "PYTHONPATH": str(source)}
    try:
        done = subprocess.run(
            [sys.executable, "-m", "bernhf", *words],
            env=env,
            capture_output=True,
            text=True,
            timeout=most,
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode > 1:
        raise RuntimeError(f"{' '.join(words)} failed: {done.stderr}")
    return time.perf_counter() - start


def _prepared(source, work):
    """Write the manual's two analyses as some source builds them, and 4top with a polynomial."""
    work.mkdir()
    for name, recipe in _RECIPES.items():
        path = work / f"{name}.json"
        _seconds(source, f"build --recipe {Path(source).parent / recipe} -o {path}".split())
        _seconds(source, f"select-order {path} --save-workspace {path}".split())
    four_top = bernhf.load(CORPUS / "atlas-4top.json.gz")
    sample = max(four_top["channels"][-1]["samples"], key=lambda sample: sum(sample["data"]))
    channel = four_top["channels"][-1]["name"]
    four_top = four_top.add_polynomial(
        "shape", sample["name"], order=1, normalized=True, channels=channel
    )
    bernhf.save(four_top, work / "4top.json")
    slow = SHARED / "faults/open/slow"
    return {"work": work, "out": work / "bundle", "slow": slow}


def _slow_rows(folder):
    ours, release = Path(bernhf.__file__).parents[1], os.environ.get("RELEASE_SRC")
    places = _prepared(ours, folder / "ours")
    theirs = release and _prepared(release, folder / "release")
    wanted = os.environ.get("ROWS", "")
    for job, line in _SLOW.items():
        if not re.search(wanted, job):
            continue
        seconds = _seconds(ours, line.format(**places).split())
        if not release or (line.startswith("verify") and not theirs["out"].exists()):
            yield [job, seconds, MISSING, MISSING]
        elif before := _seconds(release, line.format(**theirs).split(), _WORTH_WAITING * seconds):
            yield [job, seconds, before, before / seconds]
        else:
            yield [job, seconds, f"over {_WORTH_WAITING * seconds:.0f}", f"over {_WORTH_WAITING}"]


def slow():
    with tempfile.TemporaryDirectory() as folder:
        columns = ["command", "seconds", "the other release", "ratio"]
        table("Long commands", columns, _slow_rows(Path(folder)))


def examples():
    """Time each analysis verb, with its defaults, on each example workspace."""
    verbs = "fit yields scan interval ranking toys cls limit significance"
    verbs += " select-order envelope review"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        paths = sorted((ROOT / "workspaces").glob("*.json"))
        for name, recipe in _RECIPES.items():
            built = bernhf.build(recipe=ROOT / recipe)
            paths.append(Path(folder, f"{name}.json"))
            bernhf.save(bernhf.unblind(built) if name == "diphoton" else built, paths[-1])
        for path in paths:
            lines = [[verb] for verb in verbs.split()]
            lines += [
                ["report", "-o", Path(folder, "r.html")],
                ["publish", "-o", Path(folder, path.stem)],
            ]
            for verb, *options in lines:
                seconds = command("bernhf", verb, path, *options, budget=0, codes=(0, 1, 2))[0]
                rows.append([f"`{verb}`", path.stem, seconds])
    slowest = sorted(rows, key=lambda row: -row[2])[:10]
    table(f"The slowest of {len(rows)} default commands", ["verb", "example", "seconds"], slowest)
