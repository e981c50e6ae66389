"""Whole analyses at a usual size and at ten times it, as functions and as commands."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from helpers.categories import categories as falling_categories
from helpers.counting import modifier, one_channel, polynomial, sample
from measure import clock, command, example, table
from toy_times import peak_events

import bernhf

_SEED = 2027
#: With a plan, every size gets the full toys. This one lets all pass, so none looks for a remedy.
_PLAN = {
    "spurious": {"max_to_error": 5},
    "bias": {"max_pull": 5},
    "coverage": {"max_shortfall": 0.3},
}


def _saved(workspace, folder):
    bernhf.save(workspace, path := Path(folder, "w.json"))
    return path


def _with_peaks(count):
    """Return categories whose signal is a formula, so that its mass can be scanned."""
    workspace = falling_categories(count, seed=_SEED).to_dict()
    for channel in workspace["channels"]:
        signal = channel["samples"][1]
        del signal["data"]
        signal.update({"shape": {"type": "gaussian", "mean": 130, "sigma": 4}, "yield": 80})
    return bernhf.Workspace(workspace)


_BY_CATEGORY = {
    "fit": ([], lambda w: bernhf.fit(w).errors),
    "select-order": ([], bernhf.select_order),
    "search": (["--scan", "mean=110:170:13"], lambda w: bernhf.search(w, "mean=110:170:13")),
    "envelope": (["--toys", 0], lambda w: bernhf.envelope(w, toys=0)),
    "review": ([], lambda w: bernhf.review(w, _PLAN)),
}


def _category_rows():
    for verb, (_, call) in _BY_CATEGORY.items():
        calls = (partial(call, _with_peaks(count)) for count in (6, 60))
        few, many = (clock(own, 0.5, warm=verb == "fit")[0] for own in calls)
        yield [f"`{verb}`", few, many, many / few]


def categories():
    table("Categories of 40 bins (seconds)", ["verb", "6", "60", "ratio"], _category_rows())


def _memory_rows():
    with tempfile.TemporaryDirectory() as folder:
        path = _saved(_with_peaks(200), folder)
        for verb, (words, _) in _BY_CATEGORY.items():
            seconds, memory, _ = command("bernhf", verb, path, *words, budget=0, codes=(0, 1))
            yield [f"`{verb}`", seconds, memory]


def memory():
    table("200 categories, as commands", ["verb", "seconds", "MB"], _memory_rows())


def _spectrum(scale, events=3e4, free_mass=False, weighted=False):
    """Return 50 bins times `scale` of a falling spectrum, under a polynomial and with a peak."""
    rng, edges = np.random.default_rng(_SEED), np.linspace(100, 160, 50 * scale + 1)
    falling = np.exp(-edges[1:] / 25)
    falling *= events / falling.sum()
    shape = {"type": "gaussian", "mean": "mass" if free_mass else 128, "sigma": 2}
    signal = {"name": "s", "shape": shape, "yield": events**0.5, "modifiers": [modifier("mu")]}
    counts = rng.poisson(falling * np.linspace(0.9, 1.1, len(falling)))
    workspace = one_channel([sample("b", falling, polynomial(2)), signal], counts.tolist(), "mu")
    workspace["channels"][0]["axes"] = [{"name": "m", "edges": edges}]
    if free_mass:
        setting = {"name": "mass", "inits": [128], "bounds": [[105, 155]]}
        workspace["measurements"][0]["config"]["parameters"].append(setting)
    if weighted:
        workspace["observations"][0]["variances"] = counts * rng.uniform(1, 1.4, len(counts))
    return bernhf.Workspace(workspace)


def _events(scale):
    return peak_events(1000 * scale).with_parameter("sigma", fixed=True)


_SCAN, _EVENT_SCAN = "mean=105:155:50", "mean=2.7:3.3:13"
#: For each job: its workspace at a scale, its command, and the same as a function.
_JOBS = {
    "`select-order`, with the margin": (_spectrum, ["select-order"], bernhf.select_order),
    "`limit` of 15 events": (partial(_spectrum, events=15), ["limit"], bernhf.limit),
    "`interval` of 15 events": (partial(_spectrum, events=15), ["interval"], bernhf.interval),
    "`fit`, free mass": (partial(_spectrum, free_mass=True), ["fit"], bernhf.fit),
    "`significance`, free mass": (
        partial(_spectrum, free_mass=True),
        ["significance"],
        bernhf.significance,
    ),
    "`limit`, free mass": (partial(_spectrum, free_mass=True), ["limit"], bernhf.limit),
    "`fit`, weighted": (partial(_spectrum, weighted=True), ["fit"], bernhf.fit),
    "`envelope`": (_spectrum, ["envelope"], bernhf.envelope),
    "`review`": (_spectrum, ["review"], bernhf.review),
    "`search`": (_spectrum, ["search", "--scan", _SCAN], lambda w: bernhf.search(w, _SCAN)),
    "`search`, events": (
        _events,
        ["search", "--scan", _EVENT_SCAN],
        lambda w: bernhf.search(w, _EVENT_SCAN),
    ),
    "`convert --to hs3`": (
        partial(_spectrum, free_mass=True),
        ["convert", "--to", "hs3"],
        bernhf.to_hs3,
    ),
}


def _job_rows():
    for name, (make, (verb, *words), call) in _JOBS.items():
        cells = []
        for workspace in map(make, (1, 10)):
            with tempfile.TemporaryDirectory() as folder:
                path = _saved(workspace, folder)
                whole = command("bernhf", verb, path, *words, budget=0, codes=(0, 1))[0]
            cells += [clock(partial(call, workspace), 0.2, warm=whole < 1)[0], whole]
        yield [name, *cells, cells[2] / cells[0]]
    recipe = example("diphoton/recipe").with_suffix(".yaml")
    whole = command("bernhf", "build", "--recipe", recipe, budget=0)[0]
    yield ["`build` of diphoton", clock(lambda: bernhf.build(recipe=recipe), 0)[0], whole, *"---"]


def growth():
    columns = ["job", "function", "command", "at 10x: function", "at 10x: command", "ratio"]
    table("50 bins or 1,000 events, and ten times that (seconds)", columns, _job_rows())
