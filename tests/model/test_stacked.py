"""Stacked formulas: against finite differences, SciPy's integrals, and the list of cells."""

import cProfile
import pstats

import numpy as np
import pytest
from helpers.derivatives import assert_derivatives_match_differences
from helpers.expression_models import EDGES, modifier, sample, workspace
from helpers.matrices import to_dense
from helpers.stacked_models import near_start, random_model
from scipy import integrate, stats

import bernhf
from bernhf.model import Model, column_groups
from bernhf.model.binned.separable import SeparableCells
from bernhf.model.densities import densities
from bernhf.model.sample_yields import yields_without


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=["one group", "a group for each channel"])
def grouping(request, monkeypatch):
    if request.param != "one group":
        for cost in ("_SMALL_PRODUCTS", "_SMALL_FACTORS", "_INDEXING"):
            monkeypatch.setattr(column_groups, cost, 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [{}, {"unbinned": (0, 2)}, {"centres": True}], ids=str)
def test_derivatives(seed, kind, grouping):
    model = Model(random_model(seed + 10 * len(str(kind)), **kind))
    assert_derivatives_match_differences(model, near_start(model, seed), step=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_tables_and_cells_agree(seed, grouping):
    model = Model(random_model(seed))
    likelihood, x = model.likelihood, near_start(model, seed, size=3)
    assert isinstance(likelihood.binned, SeparableCells)
    weight, residual = np.random.default_rng(seed).normal(size=(2, 3, likelihood.n_bins))
    results = []
    for form in (likelihood.binned, likelihood.cells):
        state = form.at(x)
        slopes = form.first_derivatives(state)
        hessian, jacobian = form.hessian(state, slopes, weight, residual)
        gradient, change = form.gradient(state, slopes, residual), form.change(slopes, jacobian, x)
        results.append([state.rates, gradient, to_dense(hessian), change])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11 * np.abs(theirs).max())


@pytest.mark.parametrize("unbinned", [(), (0, 1)])
@pytest.mark.parametrize(
    "names", [["MH"], ["MH", "scale"], ["MH", "scale", "res0", "res1", "res2"]]
)
def test_holding_parameters_changes_no_other_derivative(unbinned, names):
    model = Model(random_model(5, unbinned))
    x, held = near_start(model, 0, size=2), np.isin(model.parameters.names, names)
    results = []
    for likelihood in (model.likelihood, model.likelihood.specialised(x, np.tile(held, (2, 1)))):
        observed = likelihood.observe(model.data)
        point = likelihood.at(x, observed)
        slopes, ratio = likelihood.first_derivatives(point), observed.counts / point.rates
        hessian = to_dense(likelihood.hessian(point, slopes, observed, ratio)[0])
        gradient = likelihood.gradient(point, slopes, observed, ratio)
        results.append([point.value, gradient[:, ~held], hessian[:, ~held][:, :, ~held]])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_positivity_points_that_move_with_a_peak_have_exact_derivatives(seed):
    model = Model(random_model(seed, unbinned=(0, 1, 2)))
    x = near_start(model, seed, size=1)
    likelihood = model.variant(lowest=-np.ones(x.shape))[0]
    observed, terms = likelihood.observe(model.data), likelihood.terms
    residual = np.random.default_rng(seed).normal(size=(1, terms.n_rows))
    state, moves = terms.at(x, observed.events), 1e-6 * np.eye(x.shape[1])
    positions = [term.positivity_positions(x)[None] for term in likelihood.unbinned]
    curves = [
        t.density.values(x, at).sum(axis=1)
        for t, at in zip(likelihood.unbinned, positions, strict=True)
    ]
    np.testing.assert_allclose(state.rates, np.hstack(curves), rtol=1e-10)
    up, down = (terms.at(x + sign * moves, observed.events) for sign in (1, -1))
    gradient = terms.gradient(state, residual, with_terms=False)[0]
    np.testing.assert_allclose(
        gradient, (up.rates - down.rates) @ residual[0] / 2e-6, rtol=1e-5, atol=1e-5
    )
    slopes = [terms.gradient(side, residual, with_terms=True) for side in (up, down)]
    hessian = terms.hessian(state, 0 * residual, residual, None)[0, 0]
    scale = np.sqrt(np.outer(*[np.abs(hessian).max(axis=0)] * 2))
    np.testing.assert_allclose(hessian / scale, (slopes[0] - slopes[1]) / 2e-6 / scale, atol=2e-3)


@pytest.mark.parametrize("unbinned", [(), (0, 1, 2)])
def test_groups_of_columns_change_no_fit(unbinned, monkeypatch):
    spec = random_model(2, unbinned)
    for channel in spec["channels"]:
        channel.pop("extended", None)
        channel["samples"][0]["modifiers"] = [modifier(f"b_{channel['name']}")]
        del channel["samples"][1]["modifiers"][4:]
    held = {n: v for n, v in (("MH", 125), ("power", 3)) if n in Model(spec).parameters.names}
    plain = bernhf.fit(spec, fixed=held, toys=0)
    for cost in ("_SMALL_PRODUCTS", "_SMALL_FACTORS", "_INDEXING"):
        monkeypatch.setattr(column_groups, cost, 0)
    grouped = bernhf.fit(spec, fixed=held, toys=0)
    assert grouped.model.likelihood.cells.columns.grouped
    assert grouped.twice_nll == pytest.approx(plain.twice_nll, abs=1e-6)


def test_stacked_yields_of_some_samples_are_each_channels_own():
    model = Model(random_model(3, unbinned=(0, 1, 2)))
    x, signals = near_start(model, 0, size=2), model.signal.indices
    edges = {c.name: c.event_bins(9 + 5 * k) for k, c in enumerate(model.unbinned_channels)}
    wanted = []
    for term, ends in zip(model.likelihood.unbinned, edges.values(), strict=True):
        background = term.density.values(x, (ends[1:] + ends[:-1])[None] / 2)[:, 0]
        wanted.append(background * np.diff(ends) * term.channel.open_bins(ends))
    np.testing.assert_allclose(yields_without(model, x, signals, edges), np.hstack(wanted))


@pytest.mark.parametrize("unbinned", [False, True])
def test_an_axis_far_from_zero_loses_no_digits(unbinned):
    x = np.random.default_rng(0).integers(0, 60 * 64, 300) / 64
    deviances = []
    for origin in (0.0, 2.0**30):
        peak = sample({"type": "gaussian", "mean": "mean", "sigma": 2}, 50, name="peak")
        slope = sample(
            {"type": "exponential", "slope": "slope"},
            250,
            [modifier("p", "bernstein", {"order": 1})],
        )
        seen = origin + x if unbinned else np.histogram(x, EDGES - 100)[0]
        spec = workspace([peak, slope], seen, unbinned, poi="mean", mean=origin + 29, slope=-0.01)
        axis = (
            {"range": [origin, origin + 60]}
            if unbinned
            else {"edges": (origin + EDGES - 100).tolist()}
        )
        spec["channels"][0]["axes"] = [axis]
        deviances.append(Model(spec).twice_nll({"p[0]": 1.2}))
    assert deviances[1] == pytest.approx(deviances[0], abs=1e-6)


@pytest.mark.parametrize("text", ["exp(a*min(x, c) - 0.01*max(x - c, 0))", "where(x < c, -a*x, 1)"])
def test_a_free_kink_or_step_under_a_polynomial(text):
    polynomial = modifier("p", "bernstein", {"order": 2})
    events = np.random.default_rng(0).uniform(100, 160, 50)
    samples = [sample({"type": "formula", "expr": text}, 50, [polynomial])]
    model = Model(workspace(samples, events, True, poi="c", a=-0.1, c=121.3) | {"bernhf": 3})
    assert_derivatives_match_differences(model, model.vector({"p[0]": 2, "p[2]": 0.5}))


def test_densities_of_templates_and_blinded_bins():
    template = {
        "name": "template",
        "data": list(range(30)),
        "modifiers": [modifier("mc", "shapesys", [0.1] * 30)],
    }
    falling = sample({"type": "exponential", "slope": -0.02}, 70, [modifier("mu")])
    spec = workspace([template, falling])
    spec["channels"][0]["mask"] = [k == 2 for k in range(30)]
    model = Model(spec)
    x = np.array([103.0, 105.0])
    curves = densities(model, model.vector({"mu": 2, "mc[1]": 3})[None], "c", x)[0]
    np.testing.assert_allclose(curves, [[1.5, 1], 140 * stats.truncexpon.pdf(x, 1.2, 100, 50)])


def test_constant_formulas_and_templates_share_a_stack():
    constant = [{"type": "uniform"}, {"type": "power_law", "exponent": -1}]
    samples = [sample(shape, 30, name=shape["type"]) for shape in constant]
    samples.append({"name": "template", "data": [1] * 30, "modifiers": []})
    samples.append(sample({"type": "gaussian", "mean": "mean", "sigma": 2}, 9, name="peak"))
    model = Model(workspace(samples, poi="mean", mean=125))
    wanted = (
        2 + 30 * np.diff(np.log(EDGES)) / np.log(1.6) + 9 * np.diff(stats.norm.cdf(EDGES, 125, 2))
    )
    np.testing.assert_allclose(model.likelihood.bin_rates(np.array([[125.0]]))[0], wanted)


def test_at_the_centres_of_bins_the_expected_total_is_still_the_integral():
    counts = np.random.default_rng(0).poisson(40, 30)
    peak = sample({"type": "gaussian", "mean": "mean", "sigma": 1.1}, 50, name="peak")
    polynomial = modifier("p", "bernstein", {"order": 1})
    background = sample({"type": "exponential", "slope": "slope"}, 1000, [polynomial])
    samples = [part | {"in_bins": "centre"} for part in (peak, background)]
    model = Model(workspace(samples, counts, poi="mean", mean=125, slope=-0.05) | {"bernhf": 3})

    def density(x):
        falling = stats.truncexpon.pdf(x, 60 * 0.08, 100, 1 / 0.08)
        return 50 * stats.norm.pdf(x, 131, 1.1) + 1000 * falling * (1.3 - 0.6 * (x - 100) / 60)

    values = {"mean": 131, "slope": -0.08, "p[0]": 1.3, "p[1]": 0.7}
    rates = density(EDGES[1:] - 1) * 2
    total = integrate.quad(density, 100, 160, points=[131], epsrel=1e-13)[0]
    wanted = -2 * stats.poisson.logpmf(counts, rates).sum() + 2 * (total - rates.sum())
    np.testing.assert_allclose(model.expected(values), rates, rtol=1e-12)
    assert model.twice_nll(values) == pytest.approx(wanted, abs=1e-8)
    x = np.array([99, 100, 130.2, 160])
    curve = densities(model, model.vector(values)[None], "c", x)[0].sum(axis=0)
    np.testing.assert_allclose(curve, density(x) * (x >= 100), rtol=1e-12)


@pytest.mark.parametrize("unbinned", [False, True])
def test_calls_do_not_grow_with_channels(unbinned):
    def calls(count):
        spec = random_model(1, unbinned=(0,) if unbinned else (), channels=1)
        spec["channels"] = [spec["channels"][0] | {"name": f"c{k}"} for k in range(count)]
        spec["observations"] = [spec["observations"][0] | {"name": f"c{k}"} for k in range(count)]
        model = Model(bernhf.Workspace(spec))
        likelihood, profile = model.likelihood, cProfile.Profile()
        observed = likelihood.observe(model.data)
        for seed in range(2):  # the first round makes the plans
            x = near_start(model, seed, size=1)
            profile.enable() if seed else None
            point = likelihood.at(x, observed)
            slopes, ratio = likelihood.first_derivatives(point), observed.counts / point.rates
            likelihood.hessian(point, slopes, observed, ratio)
        profile.disable()
        return pstats.Stats(profile).total_calls

    assert calls(24) <= calls(3) * 1.05
