"""The jobs that users wait for, beside release 0.1.0, whose `src` folder RELEASE_SRC names."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
import pyhf
from helpers.many_nuisances import many_nuisances
from measure import CORPUS, MISSING, SHARED, clock, example, installed, one_lepton, table

import bernhf

_TOYS = 500
#: How many values of the POI a limit with its band tests, if each has toys of its own.
_VALUES = 12

_TIMED = """
import json, sys, time, bernhf
w, found = bernhf.load(sys.argv[1]), []
for seed in range({runs}):
    start = time.perf_counter()
    numbers = {call}
    found.append([time.perf_counter() - start, *numbers])
print(json.dumps(found))
"""


def _both(workspace, call, runs):
    """Return (runs, 1 + numbers) for this source and for the release: seconds, then a call's."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        bernhf.save(workspace, path := Path(folder, "w.json"))
        for source in (Path(bernhf.__file__).parents[1], os.environ["RELEASE_SRC"]):
            words = [sys.executable, "-c", _TIMED.format(call=call, runs=runs), path]
            env = {**os.environ, "PYTHONPATH": str(source)}
            done = subprocess.run(words, env=env, capture_output=True, text=True, check=True)
            found.append(np.array(json.loads(done.stdout)))
    return found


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


def _toy_limit(name, workspace, runs):
    call = f"[(r := bernhf.limit(w, toys={_TOYS}, seed=seed)).observed, r.expected[2]]"
    ours, theirs = _both(workspace, call, runs)
    seconds = [own[:, 0].mean() for own in (ours, theirs)]
    limits = [
        f"{own[:, k].mean():.3f}" + (f" ± {own[:, k].std(ddof=1):.3f}" if runs > 1 else "")
        for k in (1, 2)
        for own in (ours, theirs)
    ]
    jax = _jax_seconds(workspace, ours[0, 1]) if installed("jax") else MISSING
    ratio = jax if jax is MISSING else jax / seconds[0]
    return [name, *seconds, seconds[1] / seconds[0], jax, ratio, *limits]


def _toy_limits():
    folder = CORPUS / "atlas-sbottom"
    patch = folder / "patch.sbottom_1300_205_60.json.gz"
    yield _toy_limit("sbottom", bernhf.load(folder / "BkgOnly.json.gz", [patch]), runs=8)
    yield _toy_limit("1Lbb", one_lepton(77), runs=1)


def _others():
    def row(name, ours, theirs):
        return [name, ours, theirs, theirs / ours]

    def seconds(workspace, call, runs=1):
        return [own[:, 0].min() for own in _both(workspace, f"[{call}] * 0", runs)]

    wide = bernhf.load(SHARED / "faults/scale/nuisances_500.json.gz"), many_nuisances(1000)
    for count, workspace in zip((500, 1000), wide, strict=True):
        yield row(f"`ranking`, {count:,} nuisances", *seconds(workspace, "bernhf.ranking(w)"))
    workspace = bernhf.load(example("peak_search"))
    review = seconds(workspace, "bernhf.review(w)", 4)
    yield row("`review` of peak_search", *review)
    report = seconds(workspace, "bernhf.report(w).html", 4)
    yield row("its `report`, less the review", *np.subtract(report, review))


def waiting():
    if "RELEASE_SRC" not in os.environ:
        raise SystemExit("set RELEASE_SRC to the src folder of release 0.1.0")
    columns = ["workspace", "seconds", "0.1.0", "ratio", "pyhf + JAX", "ratio"]
    columns += ["observed", "0.1.0", "median", "0.1.0"]
    table(f"A limit with its band from {_TOYS} toys", columns, _toy_limits())
    table("Other long jobs", ["job", "seconds", "0.1.0", "ratio"], _others())
