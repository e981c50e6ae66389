"""Time and memory at a usual size and at ten times it."""

import json
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from helpers.counting import modifier, one_channel, polynomial, sample
from helpers.dstar_model import dstar_workspace
from measure import ONE_LEPTON, SHARED, clock, command, example, table
from toy_times import peak_events

import bernhf


def generated(channels, bins):
    """A polynomial, three systematics and a signal, with a staterror parameter in every bin."""
    rng, x = np.random.default_rng([channels, bins]), (np.arange(bins) + 0.5) / bins
    workspace = one_channel([], [], "mu") | {"channels": [], "observations": []}
    for k in range(channels):
        main, minor = rng.uniform(200, 400) * np.exp(-3 * x), rng.uniform(20, 60) * (1 + x)
        peak = 5 * np.exp(-0.5 * ((x - 0.5) / 0.05) ** 2)
        shift = {
            "hi_data": (minor * (1 + 0.1 * x)).tolist(),
            "lo_data": (minor * (1 - 0.1 * x)).tolist(),
        }
        rate, mc = {"hi": 1.1, "lo": 0.92}, modifier(f"mc{k}", "staterror", (0.03 * main).tolist())
        samples = [
            sample("main", main, polynomial(3), mc),
            sample(
                "minor",
                minor,
                modifier("tilt", "histosys", shift),
                modifier("rate", "normsys", rate),
            ),
            sample("signal", peak, modifier("mu"), modifier("efficiency", "normsys", rate)),
        ]
        workspace["channels"].append({"name": f"c{k}", "samples": samples})
        rates = main * (1.1 - 0.2 * x) * rng.normal(1, 0.03, bins) + minor + peak
        workspace["observations"].append({"name": f"c{k}", "data": rng.poisson(rates).tolist()})
    return bernhf.Workspace(workspace)


def _fit(workspace):
    def run():
        result = bernhf.fit(workspace)
        assert result.valid
        assert result.errors[result.model.poi] > 0

    return run


def _cost(function):
    seconds, _ = clock(function)
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return 1e3 * seconds, peak


def _row(name, small, large):
    (t1, m1), (t2, m2) = _cost(small), _cost(large)
    return [name, t1, t2, t2 / t1, m1, m2]


def _rows():
    yield _row(
        "R(D*) templates: 512 and 5,120 bins",
        *(_fit(dstar_workspace(SHARED, every)) for every in (10, 1)),
    )
    yield _row("5,000 and 50,000 bins", *(_fit(generated(1, bins)) for bins in (5000, 50_000)))
    yield _row("50 and 500 channels of 20 bins", *(_fit(generated(n, 20)) for n in (50, 500)))
    yield _row("100,000 and 1,000,000 events", *(_fit(peak_events(n)) for n in (10**5, 10**6)))
    note = bernhf.Model(bernhf.load(example("note_example")))
    yield _row(
        "20,000 and 200,000 toys", *(lambda n=n: bernhf.toys(note, n) for n in (20_000, 200_000))
    )
    background, patchset = bernhf.load(ONE_LEPTON[0]), bernhf.load_patchset(ONE_LEPTON[1])
    names = [patch.name for patch in patchset]
    yield _row(
        "12 and 120 patches of 1Lbb",
        *(
            lambda n=n: bernhf.grid(background, patchset, points=names[:n], toys=0)
            for n in (12, 120)
        ),
    )


def _whole(name, workspace):
    with tempfile.TemporaryDirectory() as folder:
        bernhf.save(workspace, path := Path(folder, "w.json"))
        seconds, memory, text = command("bernhf", "fit", path, "--json")
    assert json.loads(text)["valid"]
    return [name, seconds, memory]


def scale():
    columns = ["size", "ms", "ms at 10x", "ratio", "MB allocated", "MB at 10x"]
    table("Scaling: building the model, the fit and the POI's error", columns, _rows())
    wide = {
        "R(D*) templates, 5,120 bins": dstar_workspace(SHARED),
        "50,000 bins": generated(1, 50_000),
    }
    table(
        "The whole `fit` command on wide models",
        ["model", "seconds", "peak MB"],
        (_whole(*pair) for pair in wide.items()),
    )
