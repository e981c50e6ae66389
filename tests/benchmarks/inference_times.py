"""Tests, limits, ranking and grids, beside the peers that do the same job."""

import gzip
import json
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import peers
import pyhf
from measure import (
    CORPUS,
    MISSING,
    ONE_LEPTON,
    SBOTTOM,
    agree,
    clock,
    command,
    example,
    installed,
    one_lepton,
    sbottom,
    table,
    versus,
)
from scipy.optimize import toms748

import bernhf


def _nextstat(job, spec):
    if not installed("nextstat"):
        return MISSING, None
    import nextstat

    model = peers.nextstat_model(spec)
    return clock(lambda: job(nextstat, model), warm=False)


def on_jax(job, spec, optimizer="scipy"):
    if not installed("jax"):
        return MISSING, None
    with peers.pyhf_jax(spec, optimizer) as (model, data):
        with suppress(pyhf.exceptions.FailedMinimization):
            pyhf.infer.hypotest(1.0, data, model)  # compiles both kinds of fit
        try:
            return clock(lambda: job(model, data), warm=False)
        except pyhf.exceptions.FailedMinimization:
            return "failed", None


def compare(name, workspace, ours, on_nextstat, with_jax, tolerance):
    model, spec = bernhf.Model(workspace), peers.stock(workspace)
    seconds, answer = clock(lambda: ours(model))
    found = [_nextstat(on_nextstat, spec), on_jax(with_jax, spec)]
    for _, theirs in found:
        if theirs is not None:
            agree(name, answer, float(theirs), tolerance)
    return [name, *versus(seconds, *(time for time, _ in found))]


def _cls(name, workspace):
    return compare(
        f"cls, {name}",
        workspace,
        lambda model: bernhf.cls(model, toys=0).CLs_obs,
        lambda nextstat, model: nextstat.hypotest(1.0, model),
        lambda model, data: pyhf.infer.hypotest(1.0, data, model),
        2e-3,
    )


def _pyhf_limit(model, data):
    """pyhf's own root finder fails on JAX, so this does what it would, sharing tests likewise."""

    @cache
    def curves(poi):
        observed, band = pyhf.infer.hypotest(poi, data, model, return_expected_set=True)
        return [float(value) for value in (observed, *band)]

    observed, *_ = (
        toms748(lambda poi, k=k: curves(float(poi))[k] - 0.05, 0.1, 5, rtol=1e-4) for k in range(6)
    )
    return observed


def _limit(name, workspace):
    return compare(
        f"limit with its band, {name}",
        workspace,
        lambda model: bernhf.limit(model, toys=0).observed,
        lambda nextstat, model: nextstat.upper_limit(model, method="root")[0],
        _pyhf_limit,
        5e-3,
    )


def _ranking(name, workspace, with_cabinetry):
    model, spec = bernhf.Model(workspace), peers.stock(workspace)
    seconds, result = clock(lambda: bernhf.ranking(model), warm=False)
    top = max(
        (one for one in result.impacts if one.pull is not None and "[" not in one.name),
        key=lambda one: abs(one.prefit_up),
    )
    theirs, entries = _nextstat(lambda nextstat, own: nextstat.ranking(own), spec)
    if entries:  # it shifts from the constraint's centre, not from the fit, so impacts differ
        entry = next(entry for entry in entries if entry["name"] == top.name)
        agree(f"pull, {name}", top.pull, entry["pull"], 0.01)
        agree(f"constraint, {name}", top.constraint, entry["constraint"], 0.01)
    other = "not run"
    if with_cabinetry and not installed("cabinetry"):
        other = MISSING
    elif with_cabinetry:
        import cabinetry

        other, found = on_jax(cabinetry.fit.ranking, spec, "minuit")
        if found:
            agree(
                f"ranking, {name}",
                top.postfit_up,
                found.postfit_up[found.labels.index(top.name)],
                0.1 * abs(top.postfit_up),
            )
    return [f"ranking, {name}", *versus(seconds, theirs, other)]


def _in_process():
    yield _cls("sbottom", sbottom())
    yield _cls("1Lbb", one_lepton(30))
    yield _limit("sbottom", sbottom())
    yield _ranking(
        "multi_channel",
        bernhf.load(example("multi_channel")).with_order("shape", None),
        with_cabinetry=True,
    )
    yield _ranking("4top", bernhf.load(CORPUS / "atlas-4top.json.gz"), with_cabinetry=False)


def _optimizer():
    workspace = pyhf.Workspace(one_lepton(30).to_dict(), validate=False)
    found = []
    for optimizer in (bernhf.Optimizer(), "scipy"):
        pyhf.set_backend("numpy", optimizer)
        model = workspace.model(validate=False)
        found.append(
            clock(
                lambda m=model: float(pyhf.infer.hypotest(1.0, workspace.data(m), m)), 0, warm=False
            )
        )
    agree("hypotest", found[0][1], found[1][1], 2e-3)
    return [
        "pyhf's `hypotest` on 1Lbb, first call",
        "with its default optimizer",
        *versus(found[0][0], found[1][0]),
    ]


def _grid():
    seconds, memory, text = command("bernhf", "grid", *ONE_LEPTON, "--toys", 0, "--json", budget=0)
    results, times = json.loads(text)["results"], []
    for point in (5, 60, 110):
        time, answer = _nextstat(
            lambda nextstat, model: nextstat.hypotest(1.0, model), peers.stock(one_lepton(point))
        )
        times.append(time)
        if answer is not None:
            agree("grid", list(results.values())[point]["CLs_obs"], answer, 2e-3)
    peer = MISSING if MISSING in times else float(np.mean(times))
    return [
        f"`grid` on 1Lbb, per point ({memory:.0f} MB)",
        "NextStat's `hypotest`",
        *versus(seconds / len(results), peer),
    ]


def _commands():
    ours, _, _ = command("bernhf", "select-order", example("note_example"))
    yield [
        "`select-order` on note_example",
        '`python -c "import pyhf"`',
        *versus(ours, command("python", "-c", "import pyhf")[0]),
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, path.stem) for path in SBOTTOM]
        for file, path in zip(files, SBOTTOM, strict=True):
            file.write_bytes(gzip.decompress(path.read_bytes()))
        runs = [
            command(tool, "cls", files[0], "-p", files[1], *more)
            for tool, more in (("bernhf", ["--toys", "0", "--json"]), ("pyhf", []))
        ]
    agree("cls", *(json.loads(text)["CLs_obs"] for _, _, text in runs), 1e-4)
    yield ["`cls` on sbottom", "`pyhf cls`", *versus(runs[0][0], runs[1][0])]
    yield _grid()
    yield _optimizer()


def inference():
    table(
        "Inference, in process (ms)",
        ["job", "bernhf", "NextStat", "pyhf + JAX (cabinetry for ranking)", "ratio"],
        _in_process(),
    )
    table(
        "Whole commands and pyhf scripts (ms)",
        ["job", "peer", "bernhf", "peer", "ratio"],
        _commands(),
    )
