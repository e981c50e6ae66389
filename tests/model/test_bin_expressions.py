"""Samples whose bins are expressions, their definitions, and tables that refuse to go further."""

import numpy as np
import pytest
from helpers.derivatives import assert_derivatives_match_differences
from helpers.expression_models import factor, modifier, sample, workspace
from helpers.stacked_models import UNIT, near_start

import bernhf
from bernhf.errors import InputError
from bernhf.model import Model, named_parameters

PEAK = {"type": "gaussian", "mean": {"expr": "125 + shift"}, "sigma": 8}


def in_bins(texts):
    return modifier("bins", "factor", {"bins": [{"expr": text} for text in texts]})


def pass_and_fail(bins, extras=False):
    """The fail region has a free yield in each bin, and the pass region that times a line."""
    rng, edges = np.random.default_rng(bins), np.linspace(100, 160, bins + 1)
    fail = 400 * np.exp(-np.linspace(0, 2, bins))
    definitions = {f"fail{k}": {"expr": f"{fail[k]} * 1.1**free{k}"} for k in range(bins)}
    lines = (f"fail{k} * (a + b*{k / bins})" for k in range(bins))
    qcd = {"name": "qcd", "data": [1] * bins, "definitions": definitions}
    failing = [qcd | {"modifiers": [in_bins(definitions)]}]
    passing = [qcd | {"modifiers": [in_bins(lines)]}, sample(PEAK, 40, [modifier("mu")], "signal")]
    if extras:
        shifts = {"hi_data": np.linspace(1, 1.2, bins).tolist(), "lo_data": [0.95] * bins}
        passing[0]["modifiers"] += [
            modifier("tilt", "histosys", shifts),
            modifier("rate", "normsys", {"hi": 1.1, "lo": 0.8}),
            modifier("residual", "bernstein", {"order": 1, "normalized": True}),
            factor("1 + mu/9"),
        ]
        products = (f"1 + second{k}*free{k}*mu + second{k}**2" for k in range(bins))
        passing.append(sample(PEAK, 9, [in_bins(products)], "top"))
        passing[1]["modifiers"].append(modifier("mc", "shapesys", [0.1] * bins))
    settings = [
        {"name": "a", "inits": [0.1]},
        {"name": "b", "inits": [0]},
        {"name": "shift", **UNIT},
    ]
    settings += [{"name": f"free{k}", "inits": [0]} for k in range(bins)]
    settings += [{"name": f"second{k}", **UNIT} for k in range(bins * extras)]
    regions = {"fail": (failing, fail), "pass": (passing, 0.12 * fail + 40 / bins)}
    axes = [{"edges": edges.tolist()}]
    return {
        "version": "1.0.0",
        "channels": [{"name": n, "axes": axes, "samples": s} for n, (s, _) in regions.items()],
        "observations": [
            {"name": n, "data": rng.poisson(r).tolist()} for n, (_, r) in regions.items()
        ],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": settings}}],
    }


@pytest.mark.parametrize("local", [False, True])
def test_derivatives(local, monkeypatch):
    monkeypatch.setattr(named_parameters, "_WORTH_KEEPING_APART", 1 if local else 1000)
    model = Model(pass_and_fail(5, extras=True))
    assert len(model.parameters) - model.parameters.n_global == 5 + 10 * local
    assert_derivatives_match_differences(model, near_start(model, 0))


def test_many_free_bins_fit_as_a_shapefactor_does():
    spec, bins = pass_and_fail(400), 400
    ours = bernhf.fit(spec, toys=0)
    assert ours.model.parameters.n_global == 4
    shared = modifier("free", "shapefactor")
    fail, line = (400 * np.exp(-np.linspace(0, 2, bins))).tolist(), np.arange(bins) / bins
    by_line = in_bins(f"a + b*{u}" for u in line)
    for channel, modifiers in zip(spec["channels"], ([shared], [shared, by_line]), strict=True):
        channel["samples"][0] = {"name": "qcd", "data": fail, "modifiers": modifiers}
    del spec["measurements"][0]["config"]["parameters"][3:]
    theirs = bernhf.fit(spec, toys=0)
    assert ours.valid
    assert ours.twice_nll == pytest.approx(theirs.twice_nll, abs=1e-6)
    for name in ("mu", "a", "b"):
        assert ours.values[name] == pytest.approx(
            theirs.values[name], abs=1e-4 * theirs.errors[name]
        )
        assert ours.errors[name] == pytest.approx(theirs.errors[name], rel=1e-4)


def test_a_parameter_of_masked_bins_alone_is_fixed():
    spec = pass_and_fail(6)
    for channel in spec["channels"]:
        channel["mask"] = [True] + [False] * 5
    fit = bernhf.fit(spec, toys=0)
    assert fit.valid
    assert fit.model.parameters.fixed[fit.model.parameters.index("free0")]


def test_definitions_in_x_are_part_of_a_formula():
    table = {"of": "m", "at": [100, 121, 160], "values": [3, 1, 2], "interpolation": "linear"}
    definitions = {"curve": table, "rate": {"expr": "slope / 100"}, "fall": {"expr": "exp(rate*x)"}}
    defined = sample({"type": "formula", "expr": "curve * fall"}, 100) | {
        "definitions": definitions
    }
    text = "where(x < 121, 3 - 2*(x - 100)/21, 1 + (x - 121)/39) * exp(slope*x/100)"
    written = sample({"type": "formula", "expr": text}, 100)
    models = [
        Model(workspace([s], poi="slope", slope=-2) | {"bernhf": 3}) for s in (defined, written)
    ]
    assert models[0].parameters.names == ("slope",)
    np.testing.assert_allclose(models[0].expected([-3]), models[1].expected([-3]), rtol=1e-12)
    renamed = Model(models[0].workspace.rename(modifiers={"slope": "k"}))
    np.testing.assert_allclose(renamed.expected({"k": -3}), models[1].expected([-3]), rtol=1e-12)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"definitions": {"p": {"expr": "q"}, "q": {"expr": "2*p"}}}, "depends on itself"),
        ({"definitions": {"p": {"expr": "1 +"}}}, "definition 'p'"),
        ({"definitions": {"p": {"expr": "x"}}, "modifiers": [factor("p")]}, "depend on the axis"),
        ({"modifiers": [in_bins(["a"] * 29)]}, "29 values"),
        ({"modifiers": [in_bins(["a"] * 29 + ["log(-a)"])]}, "bin 29: is nan"),
        ({"modifiers": [in_bins(["a"] * 29 + ["typo"])]}, "'typo' is no modifier"),
        (
            {"yield": {"of": "a", "at": [2, 3], "values": [1, 2], "beyond": "refuse"}},
            "covers 2 to 3",
        ),
    ],
)
def test_faults_are_named(extra, words):
    with pytest.raises(InputError, match=words):
        Model(workspace([sample({"type": "uniform"}, 30) | extra], poi="a", a=1) | {"bernhf": 3})


def test_a_table_that_refuses_bounds_its_parameter():
    table = {"of": "a", "at": [0, 2], "values": [10, 20], "beyond": "refuse"}
    model = Model(workspace([sample({"type": "uniform"}, table)], poi="a", a=1) | {"bernhf": 3})
    assert bernhf.fit(model, toys=0).values["a"] == 2
    with pytest.raises(InputError, match="only from 0 to 2"):
        bernhf.fit(model, fixed={"a": 2.5}, toys=0)


def test_two_slopes():
    counts = [
        1107,
        792,
        529,
        334,
        227,
        159,
        105,
        102,
        109,
        67,
        69,
        57,
        42,
        46,
        34,
        32,
        22,
        26,
        22,
        13,
    ]
    shape = {"type": "formula", "expr": "exp(a*min(m, kink) + b*max(m - kink, 0))"}
    spec = workspace(
        [sample(shape, 1, [modifier("n")])], counts, poi="n", a=-1, b=-0.5, n=3000, kink=3.3
    )
    spec["channels"][0]["axes"][0]["edges"], spec["bernhf"] = np.linspace(0, 10, 21).tolist(), 3
    held, free = bernhf.fit(spec, fixed={"kink": 3}, toys=0), bernhf.fit(spec, toys=0)
    assert [held.values[n] for n in "nab"] == pytest.approx(
        [3894, -0.7906, -0.3008], abs=1e-4, rel=1e-6
    )
    assert free.valid
    assert free.twice_nll < held.twice_nll
    assert_derivatives_match_differences(free.model, free.model.vector(free.values))
