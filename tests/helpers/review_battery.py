"""Datasets drawn from right models, and the wrong uses of them that a review must catch."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np

import bernhf
from helpers.review_models import put

EXAMPLES = Path(__file__).parents[2] / "workspaces"
PEAK = {"type": "gaussian", "mean": 140, "sigma": 2.5}


@cache
def _script(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def peak_search(seed):
    return bernhf.Workspace(_script("generate")["peak_search"](seed))


def tutorial(seed):
    script = _script("generate_spectrum")
    counts = np.random.default_rng(seed).poisson(script["expected_counts"]())
    return bernhf.build(
        (counts, script["EDGES"]), signal="gaussian:mean=140,sigma=2.5,yield=250", order=2
    )


def _categories(seed, totals, betas, signal, slope):
    made, edges = _script("generate"), np.arange(100, 182, 2)
    rng, channels, observations = np.random.default_rng(seed), [], []
    for k, (total, beta) in enumerate(zip(totals, betas, strict=True)):
        template = total * made["exponential"](edges, slope)
        shape = made["modifier"](f"shape{k}", "bernstein", {"order": len(beta) - 1})
        samples = (
            made["sample"]("continuum", template, shape),
            made["formula"]("signal", PEAK, signal, made["modifier"]("mu", "normfactor")),
        )
        channels.append(made["channel"](f"c{k}", [{"name": "m", "edges": edges}], *samples))
        observations.append(made["counts"](f"c{k}", template * made["curve"](beta, edges), rng))
    return bernhf.Workspace(made["workspace"]("", {}, channels, observations, poi="mu"))


def sparse(seed):
    """150 events in 40 bins, down to half an event in the last."""
    return _categories(seed, [150], [[1.1, 0.9]], 8, -0.04)


def two_categories(seed):
    return _categories(seed, [30_000, 5000], [[1.3, 0.7, 1.1], [1.2, 0.8]], 80, -0.025)


RIGHT_MODELS = {one.__name__: one for one in (peak_search, tutorial, sparse, two_categories)}


def faking_truth(workspace, errors=0.5):
    """Return a template: the used model's background, and a peak of some of its errors on mu."""
    used = bernhf.select_order(workspace, toys=0).workspace
    fit, patch = bernhf.fit(used, toys=0), []
    yields = fit.model.expected({**fit.values, "mu": errors * fit.errors["mu"]})
    parts = np.split(yields, len(workspace["channels"]))
    for c, (channel, part) in enumerate(zip(workspace["channels"], parts, strict=True)):
        (s,) = (s for s, one in enumerate(channel["samples"]) if one["name"] != "signal")
        old = channel["samples"][s]
        new = {"name": old["name"], "data": part.tolist(), "modifiers": old["modifiers"]}
        patch += [{**put(f"/channels/{c}/samples/{s}", new)[0], "op": "replace"}]
    return {"name": "bump", "patch": patch, "fitted": False}


def default_review(workspace):
    return bernhf.review(workspace).verdict


def too_low(workspace):
    """Judge a flat polynomial, on a template that is tilted by a factor of 3 across the axis."""
    tilted = workspace.to_dict()
    for channel in tilted["channels"]:
        for sample in (one for one in channel["samples"] if one["name"] != "signal"):
            flat = {"name": f"flat_{channel['name']}", "type": "bernstein", "data": {"order": 0}}
            nominal = bernhf.Model(workspace).expected({"mu": 0})[
                : len(channel["axes"][0]["edges"]) - 1
            ]
            ramp = np.linspace(0.5, 1.5, len(nominal))
            name = sample["name"]
            sample.clear()
            sample.update(name=name, data=(nominal * ramp).tolist(), modifiers=[flat])
    tilted["measurements"][0]["config"]["parameters"] = []
    return _first_verdict(tilted, reviewed="stated")


def faked(workspace):
    return _first_verdict(workspace, truths=[faking_truth(workspace)])


def _first_verdict(workspace, **plan):
    """A failure of any study fails the review, so later ones, and the remedy, need not run."""
    first = bernhf.spurious(workspace, **plan).verdict
    return first if first == "fail" else bernhf.bias(workspace, **plan).verdict


TRIALS = {"right": default_review, "order too low": too_low, "truth fakes 0.5 errors": faked}
