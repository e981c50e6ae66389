"""Equal models give equal answers, however their workspaces are written."""

import numpy as np
import pytest
from helpers.seeds import seeds

import bernhf

EDGES = np.linspace(100, 160, 31)


def strength_as(style, name):
    """Return the modifiers and the yield of 120 events times a strength."""
    if style == "normfactor":
        return [{"name": name, "type": "normfactor", "data": None}], 120.0
    if style == "factor":
        return [{"name": f"{name}_factor", "type": "factor", "data": {"expr": name}}], 120.0
    if style == "two factors":
        halves = {"first": f"{name} / 4", "second": "2 * 2"}
        return [
            {"name": n, "type": "factor", "data": {"expr": e}} for n, e in halves.items()
        ], 120.0
    return [], {"expr": f"120 * {name}"}


def search_for_a_peak(seed, strength="normfactor", expressions=False, split=False):
    """A peak on a polynomial, whose sizes, data and freedom come from the seed alone."""
    rng = np.random.default_rng(seed)
    centres, mass = (EDGES[1:] + EDGES[:-1]) / 2, rng.uniform(120, 140)
    template = rng.uniform(300, 3000) * np.exp(-(centres - 100) / rng.uniform(30, 90))
    width, floats = rng.uniform(1.5, 2.5), bool(seed % 2)
    peak = np.exp(-0.5 * ((centres - mass) / width) ** 2)
    counts = rng.poisson(template * (1 + 0.001 * (centres - 130)) + 130 * peak / peak.sum())
    modifiers, size = strength_as(strength, "mu")
    modifiers.append({"name": "lumi_error", "type": "normsys", "data": {"hi": 1.08, "lo": 0.93}})
    shape = {"type": "gaussian", "mean": "mass", "sigma": width}
    if expressions:
        shape |= {"mean": {"expr": "1 * mass + 0"}, "sigma": {"expr": f"{2 * width!r} / 2"}}
    polynomial = {
        "name": "shape",
        "type": "bernstein",
        "data": {"order": 2, "domain": [[100, 160]]},
    }
    channels, observations = [], []
    # The cut lies so far from the peak that the upper part has none of the signal.
    for name, bins in (
        {"low": slice(0, 28), "high": slice(28, 30)}.items() if split else [("all", slice(0, 30))]
    ):
        samples = [
            {"name": "continuum", "data": template[bins].tolist(), "modifiers": [polynomial]}
        ]
        if bins.start == 0:
            samples.append(
                {"name": "signal", "shape": shape, "yield": size, "modifiers": modifiers}
            )
        axes = [{"name": "m", "edges": EDGES[bins.start : bins.stop + 1].tolist()}]
        channels.append({"name": name, "axes": axes, "samples": samples})
        observations.append({"name": name, "data": counts[bins].tolist()})
    settings = [
        {"name": "mu", "inits": [1], "bounds": [[-20, 20]]},
        {"name": "mass", "inits": [mass], "bounds": [[112, 142]], "fixed": not floats},
    ]
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": channels,
            "observations": observations,
            "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": settings}}],
        }
    )


def ends(interval):
    return [interval.value, interval.lower, interval.upper]


def searched(result):
    return [[point.z, point.observed] for point in result.points], result.to_dict()["global"]["z"]


def reviewed(workspace):
    plan = {
        "toys": 40,
        "reviewed": "stated",
        "signals": "nominal",
        "skip": ["envelope", "coverage"],
    }
    result = bernhf.review(workspace, plan, max_order=3, margin=0).to_dict()
    spurious = [model["size"] for model in result["spurious"]["models"]]
    return (
        spurious,
        [row["error"] for row in result["absorption"]["rows"]],
        len(result["bias"]["cells"]),
    )


FEW = {"toys": 0, "max_order": 3, "margin": 1}
#: The numbers of each verb. Toys are left out: a split channel draws them in another order.
VERBS = {
    "fit": lambda w: [(fit := bernhf.fit(w, toys=0)).twice_nll, fit.values["mu"], fit.errors["mu"]],
    "goodness": lambda w: bernhf.fit(w, toys=0).goodness_of_fit.p_value,
    "yields": lambda w: sum(t.postfit.total.value for t in bernhf.yields(w).totals.values()),
    "interval": lambda w: ends(bernhf.interval(w, toys=0).parameters["mu"]),
    "breakdown": lambda w: (
        bernhf.interval(w, toys=0, breakdown=True).parameters["mu"].breakdown.syst.plus
    ),
    "scan": lambda w: bernhf.scan(w, values=[0.3, 2.5]).delta,
    "contour": lambda w: bernhf.contour(w, "mu", "shape[1]", cl=0.68, points=8).contours[0].points,
    "cramer-rao": lambda w: bernhf.cramer_rao(w).parameters["mu"].expected,
    "ranking": lambda w: [
        (r := bernhf.ranking(w)).statistical,
        r.systematic,
        r.impacts[0].postfit_up,
    ],
    "cls": lambda w: bernhf.cls(w, toys=0).CLs_obs,
    "limit": lambda w: [(limit := bernhf.limit(w, toys=0)).observed, *limit.expected],
    "significance": lambda w: bernhf.significance(w, toys=0).z,
    "expected": lambda w: bernhf.significance(w, toys=0, asimov=True, prefit=True).z,
    "search": lambda w: searched(bernhf.search(w, "mass=120:136:5", toys=0)),
    "select-order": lambda w: [
        rung["deviance"] for rung in bernhf.select_order(w, **FEW).to_dict()["ladder"]
    ],
    "envelope": lambda w: ends(bernhf.envelope(w, families=False, points=3, **FEW).interval),
    "review": reviewed,
    "signal": lambda w: len(bernhf.Model(w).signal.samples),
}
REWRITES = {
    "factor": {"strength": "factor"},
    "two factors, in two channels": {"strength": "two factors", "split": True},
    "yield, with expressions": {"strength": "yield", "expressions": True},
}


def flat(numbers):
    return (
        [x for part in numbers for x in flat(part)]
        if isinstance(numbers, list | tuple)
        else [numbers]
    )


@pytest.mark.parametrize("seed", seeds(4, quick=1))
@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_agrees(verb, seed):
    expected = flat(VERBS[verb](search_for_a_peak(seed)))
    for name, rewrite in REWRITES.items():
        numbers = flat(VERBS[verb](search_for_a_peak(seed, **rewrite)))
        assert numbers == pytest.approx(expected, rel=1e-4, abs=1e-5), name


@pytest.mark.parametrize("strength", ["factor", "yield"])
def test_toys_agree_when_the_bins_are_the_same(strength):
    plain, other = search_for_a_peak(1), search_for_a_peak(1, strength=strength, expressions=True)
    assert bernhf.significance(other, toys=300).p0 == pytest.approx(
        bernhf.significance(plain, toys=300).p0, rel=1e-3
    )


def test_a_coupling_that_enters_squared_has_the_global_significance_of_a_strength():
    plain = search_for_a_peak(1, strength="factor")
    path = "/channels/0/samples/1/modifiers/0/data/expr"
    squared = plain.patch([{"op": "replace", "path": path, "value": "mu**2"}])
    expected = bernhf.significance(plain, toys=0)
    assert expected.z < expected.local.z - 0.3
    assert bernhf.significance(squared, toys=0).z == pytest.approx(expected.z, abs=1e-3)


@pytest.mark.parametrize("verb", ["limit", "significance"])
def test_prefit_data_do_not_depend_on_the_observed(verb):
    first = search_for_a_peak(0)
    second = first.with_observation(
        "all", [2 * count for count in first["observations"][0]["data"]]
    )
    results = [
        getattr(bernhf, verb)(w, asimov=True, prefit=True, toys=0).to_dict()
        for w in (first, second)
    ]
    assert results[0] == results[1]


def test_a_second_peak_is_a_signal_as_a_formula_and_as_a_template():
    centres = (EDGES[1:] + EDGES[:-1]) / 2
    forms = [
        {"shape": {"type": "gaussian", "mean": 145, "sigma": 2}, "yield": 50},
        {"data": np.exp(-0.5 * ((centres - 145) / 2) ** 2).tolist()},
        {"data": np.exp(-centres / 10).tolist()},
    ]
    signals = []
    for form in forms:
        other = {"name": "other", **form, "modifiers": strength_as("normfactor", "mu_other")[0]}
        added = [{"op": "add", "path": "/channels/0/samples/-", "value": other}]
        signals.append(bernhf.Model(search_for_a_peak(0).patch(added)).signal.with_other_signals)
    assert signals == [{1, 2}, {1, 2}, {1}]
