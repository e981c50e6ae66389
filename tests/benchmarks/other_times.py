"""The remaining verbs that a peer also has."""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import peers
import pyhf
from inference_times import compare, on_jax
from measure import CORPUS, agree, clock, command, table, versus

import bernhf

_FILE = CORPUS / "belle2-knunu.json.gz"
_POINTS = np.linspace(1, 9, 11).tolist()


def _pyhf_scan(model, data):
    best = pyhf.infer.mle.fit(data, model, return_fitted_val=True)[1]
    held = [
        pyhf.infer.mle.fixed_poi_fit(poi, data, model, return_fitted_val=True)[1] for poi in _POINTS
    ]
    return held[-1] - best


def _minos(model, data):
    _, result = pyhf.infer.mle.fit(data, model, return_result_obj=True)
    name = model.config.poi_name
    return result.minuit.values[name] + result.minuit.minos(name).merrors[name].upper


def _in_process():
    workspace = bernhf.load(_FILE)
    yield compare(
        "scan of 11 points",
        workspace,
        lambda model: bernhf.scan(model, values=_POINTS).delta[-1],
        lambda nextstat, model: nextstat.profile_scan(model, _POINTS)["points"][-1]["q_mu"],
        _pyhf_scan,
        0.02,
    )
    model, spec = bernhf.Model(workspace), peers.stock(workspace)
    jobs = {
        "significance": (
            lambda: bernhf.significance(model, toys=0).p0,
            lambda own, data: pyhf.infer.hypotest(0.0, data, own, test_stat="q0"),
            "scipy",
        ),
        "interval": (
            lambda: bernhf.interval(model, toys=0).parameters[model.poi].upper,
            _minos,
            "minuit",
        ),
    }
    for name, (ours, theirs, optimizer) in jobs.items():
        (seconds, answer), (other, check) = clock(ours), on_jax(theirs, spec, optimizer)
        if check is not None:
            agree(name, answer, float(check), 0.01 * answer)
        yield [name, *versus(seconds, "not run", other)]


def _commands():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "w.json")).write_bytes(gzip.decompress(_FILE.read_bytes()))
        channel = bernhf.load(path)["channels"][0]["name"]
        jobs = {
            "prune": [path, "-c", channel],
            "rename": [path, "-c", channel, "new"],
            "combine": [path, path, "--join", "outer"],
            "digest": [path, "--json"],
        }
        for verb, arguments in jobs.items():
            runs = [command(tool, verb, *arguments) for tool in ("bernhf", "pyhf")]
            ours, theirs = (json.loads(text) for _, _, text in runs)
            if ours.get("channels", ours) != theirs.get("channels", theirs):
                raise SystemExit(f"{verb}: our output differs from pyhf's")
            yield [f"`{verb}`", *versus(runs[0][0], runs[1][0])]


def others():
    table(
        "Other inferences, on belle2-knunu (ms)",
        ["job", "bernhf", "NextStat", "pyhf + JAX", "ratio"],
        _in_process(),
    )
    table("Other commands, on belle2-knunu (ms)", ["verb", "bernhf", "pyhf", "ratio"], _commands())
