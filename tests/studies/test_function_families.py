"""The function families, against iminuit fits of their textbook forms."""

import numpy as np
import pytest
from helpers.categories import EDGES, PEAK, X, categories, falling
from helpers.review_models import put, spectrum
from iminuit import Minuit

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.studies.backgrounds.function_families import category_families, family_variants
from bernhf.studies.plan import SelectionPlan

CONTINUUM = "/channels/0/samples/0"
NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)
POINTS = X[:, None] + NODES


def families(workspace):
    """Return each family's workspace by name, and the notes."""
    fitter = make_fitter(workspace, Settings())
    found = category_families(fitter, list(workspace.polynomials), SelectionPlan())
    variants, notes = family_variants(found)
    return {one.name: one.patched(workspace) for one in variants}, notes


def with_counts(workspace, counts):
    return workspace.with_observation("cat0", np.asarray(counts).tolist())


def minuit_fit(counts, log_density, size):
    """Return the deviance and mu of a function that is integrated over each bin."""

    def deviance(p):
        shape = np.exp(log_density(POINTS, p[2:])) @ WEIGHTS
        rates = (p[1] * counts.sum() * shape / shape.sum() + p[0] * 80 * PEAK).clip(1e-9)
        return 2 * (rates - counts + counts * np.log(counts / rates)).sum()

    minuit = Minuit(deviance, [1, 1, *[0.1] * size])
    minuit.tol = 1e-4
    assert minuit.simplex().migrad().valid
    return minuit.fval, minuit.values[0]


def series(u, a):
    return sum(c * u ** (k + 1) for k, c in enumerate(a))


FORMS = {
    "exponential": lambda x, a: series(x / 140 - 1, a),
    "power law": lambda x, a: series(np.log(x / 140), a),
    "dijet": lambda x, a: a[0] * np.log(1 - x / 250) + series(np.log(x / 250), a[1:]),
}


def test_each_function_is_its_textbook_form_at_the_lowest_order_that_is_not_rejected():
    shape = {"type": "dijet", "sqrt_s": 250, "p1": 1, "p2": -3, "p3": 0}
    workspace = categories(1, events=400_000, systematic=False).to_dict()
    continuum = workspace["channels"][0]["samples"][0]
    del continuum["data"]
    continuum |= {"shape": shape, "yield": 400_000}
    counts = np.array(workspace["observations"][0]["data"])
    found, _ = families(bernhf.Workspace(workspace))
    assert [name.partition(",")[0] for name in found] == list(FORMS)
    for name, model in found.items():
        form, order = FORMS[name.partition(",")[0]], int(name[-1])
        fit, (deviance, mu) = bernhf.fit(model), minuit_fit(counts, form, order)
        assert fit.goodness_of_fit.deviance == pytest.approx(deviance, abs=2e-3)
        assert fit.values["mu"] == pytest.approx(mu, abs=0.02 * fit.errors["mu"])
        assert deviance - minuit_fit(counts, form, order + 1)[0] < 3.84
        if name.startswith("power law"):
            assert minuit_fit(counts, form, order - 1)[0] - deviance > 3.84


def test_each_category_selects_for_itself():
    workspace = categories(2, events=10**6, mu=0)
    for k in range(2):
        workspace = workspace.with_observation(f"cat{k}", falling(k, 10**6).tolist())
    fitter = make_fitter(workspace, Settings())
    names = [
        {family.selected.variant.name for family in one.families}
        for one in category_families(fitter, ["shape0", "shape1"], SelectionPlan())
    ]
    assert "template x exponential, order 1" in names[0] - names[1]
    assert "power law, order 1" in names[1] - names[0]
    found, _ = families(workspace)
    assert bernhf.fit(found["power law"]).goodness_of_fit.deviance < 10


def test_a_family_that_does_not_describe_the_data_is_left_out_with_a_note():
    counts = falling(0, 10**5) * (1 + 0.1 * (-1) ** np.arange(len(X)))
    found, notes = families(with_counts(categories(1), counts))
    assert not found
    assert len(notes) == 3
    assert all("does not describe the data" in note for note in notes)


def test_a_template_with_structure_is_kept():
    template = falling(0, 4000) * np.where(X > 150, 2, 1)
    workspace = categories(1).patch(put(f"{CONTINUUM}/data", template))
    found, _ = families(with_counts(workspace, template * np.exp((X - 140) / 40)))
    assert list(found) == ["template x exponential, order 1"]
    assert bernhf.fit(*found.values()).goodness_of_fit.deviance < 1e-6


def test_an_axis_that_starts_at_zero_has_no_logarithms():
    assert {name.partition(",")[0] for name in families(spectrum(seed=1))[0]} == {
        "template x exponential",
        "exponential",
    }


def test_two_axes_get_an_order_each():
    (name,), _ = families(bernhf.load("workspaces/transfer_factor.json"))
    assert name == "template x exponential, order [2, 1]"


def test_masked_counts_play_no_part():
    mask = (abs(X - 130) < 10).tolist()
    blind = categories(1).patch(put("/channels/0/mask", mask))
    other = with_counts(blind, np.where(mask, 10**5, blind["observations"][0]["data"]))
    first, second = families(blind)[0], families(other)[0]
    assert len(first) == 3
    for one, same in zip(first.values(), second.values(), strict=True):
        assert (one["channels"], one["measurements"]) == (same["channels"], same["measurements"])


def test_events_give_the_exponent_of_an_unbinned_fit():
    events = 100 * (1 - np.random.default_rng(0).random(500) * (1 - 1.8**-3)) ** (-1 / 3)
    document = categories(1, systematic=False).to_dict()
    shape = {"name": "shape 0", "type": "bernstein", "data": {"order": 2}}
    sample = {"name": "b", "shape": {"type": "uniform"}, "yield": 500, "modifiers": [shape]}
    document["channels"][0] |= {"axes": [{"range": EDGES[[0, -1]]}], "samples": [sample]}
    document["observations"] = [{"name": "cat0", "events": events}]
    found, _ = families(bernhf.Workspace(document))

    def twice_nll(k):
        return -2 * np.log(500 * k * events ** (k - 1) / (180**k - 100**k)).sum() + 2 * 500

    expected = Minuit(twice_nll, k=-2).migrad().fval
    flat = -2 * 500 * np.log(500 / 80) + 2 * 500
    uniform = bernhf.fit(bernhf.Workspace(document).with_order("shape 0", 0), toys=0).twice_nll
    gain = uniform - bernhf.fit(found["power law, order 1"], toys=0).twice_nll
    assert gain == pytest.approx(flat - expected, abs=1e-3)


def test_the_rule_selects_within_a_family():
    workspace = categories(1, events=400_000, systematic=False, seed=2)
    fitter = make_fitter(workspace, Settings())

    def orders(rule, p_cut=0.05):
        (one,) = category_families(fitter, ["shape0"], SelectionPlan(rule=rule, p_cut=p_cut))
        return [family.selected.rank for family in one.families]

    assert orders("bic", p_cut=0.999) == orders("bic")
    assert all(np.greater(orders("sequential", p_cut=0.999), orders("bic")))


def test_a_function_spans_the_channels_that_share_a_polynomial():
    whole = categories(1, systematic=False, seed=3).to_dict()
    whole["channels"][0]["samples"][0]["modifiers"][0]["data"]["domain"] = [100, 180]
    (channel,), (seen,) = whole["channels"], whole["observations"]
    halves = {"low": slice(0, 15), "high": slice(15, 40)}
    split = {
        **whole,
        "channels": [
            {
                "name": name,
                "axes": [{"name": "m", "edges": EDGES[bins.start : bins.stop + 1]}],
                "samples": [{**s, "data": s["data"][bins]} for s in channel["samples"]],
            }
            for name, bins in halves.items()
        ],
        "observations": [
            {"name": name, "data": seen["data"][bins]} for name, bins in halves.items()
        ],
    }
    one, two = (families(bernhf.Workspace(spec))[0] for spec in (whole, split))
    assert list(one) == list(two)
    assert len(one) == 3
    for first, second in zip(one.values(), two.values(), strict=True):
        assert bernhf.fit(first).twice_nll == pytest.approx(bernhf.fit(second).twice_nll, abs=1e-6)
