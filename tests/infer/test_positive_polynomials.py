"""A polynomial is never negative: fits against SciPy with linear constraints."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from scipy.special import xlogy
from scipy.stats import binom, norm

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.model.domain import binding_polynomials

BINS = 24
EDGES = np.linspace(0, 1, BINS + 1)
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2
FALLING = 300 * np.exp(-7 * CENTRES)
PEAK = np.diff(norm.cdf(EDGES, 0.8, 0.1))
MU = {"name": "mu", "type": "normfactor", "data": None}


def basis(order, x=CENTRES):
    return binom.pmf(np.arange(order + 1), order, x[:, None])


def polynomial(name, order, **more):
    return {"name": name, "type": "bernstein", "data": {"order": order, **more}}


def workspace(channels, observations, *settings):
    config = {"poi": "mu", "parameters": list(settings)}
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": channels,
            "observations": observations,
            "measurements": [{"name": "m", "config": config}],
        }
    )


def tails(counts, order, *settings, modifiers=(), background=FALLING, channel=None, **more):
    """One category for each row of counts: a falling template under a polynomial, and a peak."""
    channels, observations = [], []
    for k, seen in enumerate(np.atleast_2d(counts)):
        factors = [polynomial(f"p{k}", order, **more), *modifiers]
        samples = [
            {"name": "b", "data": background.tolist(), "modifiers": factors},
            {"name": "s", "data": PEAK.tolist(), "modifiers": [MU]},
        ]
        axes = [{"name": "x", "edges": EDGES.tolist()}]
        channels.append({"name": f"c{k}", "axes": axes, "samples": samples, **(channel or {})})
        observations.append({"name": f"c{k}", "data": seen.tolist()})
    return workspace(channels, observations, *settings)


def sparse_counts(seed, size=None):
    shape = BINS if size is None else (size, BINS)
    return np.random.default_rng(seed).poisson(FALLING * (1 - CENTRES) ** 2, shape).astype(float)


def scipy_fit(counts, design, offset, start, rows):
    """Return the least deviance of offset + design @ x, with rows @ x >= 0."""
    root = np.linalg.qr(design / np.sqrt(counts + 1)[:, None], mode="r")
    whiten = np.linalg.inv(root)

    def deviance(z):
        rates = np.maximum(offset + design @ whiten @ z, 1e-12)
        value = 2 * (rates - counts + xlogy(counts, counts / rates)).sum()
        return value, 2 * (1 - counts / rates) @ design @ whiten

    every = np.vstack([rows, design]) @ whiten
    floors = -np.append(np.zeros(len(rows)), offset)
    sizes = np.linalg.norm(every, axis=1)
    constraint = LinearConstraint(every / sizes[:, None], floors / sizes)
    options = {"ftol": 1e-12, "maxiter": 1000}
    best = minimize(
        deviance, root @ start, jac=True, method="SLSQP", constraints=constraint, options=options
    )
    return best.fun, whiten @ best.x


def scipy_tail(counts, order, mu, rows=None, kept=slice(None)):
    rows = basis(order) if rows is None else rows
    design = (FALLING[:, None] * basis(order))[kept]
    return scipy_fit(counts[kept], design, mu * PEAK[kept], np.ones(order + 1), rows)[0]


def fitter_of(source, **settings):
    return make_fitter(source, Settings(**settings))


@pytest.mark.parametrize("order", [1, 3, 6, 9])
def test_toys_agree_with_scipy(order):
    toys = sparse_counts(order, 12)
    fitter = fitter_of(tails(toys[0], order))
    data = fitter.data._replace(counts=toys, aux=np.empty((len(toys), 0)))
    minima = fitter.solve(hold={fitter.model.poi_index(): 6.0}, toys=data, retry=False)
    assert minima.converged.all()
    assert fitter.model.positive_polynomials.binds(minima.values).mean() > 0.5
    assert minima.deviance == pytest.approx([scipy_tail(n, order, 6.0) for n in toys], abs=2e-5)


@pytest.mark.parametrize("backend", ["newton", "pyhf"])
@pytest.mark.parametrize("order", [2, 5])
def test_both_backends_agree_with_scipy(backend, order):
    counts = sparse_counts(3)
    fitter = fitter_of(tails(counts, order), backend=backend, fixed={"mu": 8})
    assert fitter.best.converged
    assert fitter.best.deviance == pytest.approx(scipy_tail(counts, order, 8), abs=1e-5)
    assert list(binding_polynomials(fitter.model, fitter.best.values)) == ["p0"]
    assert np.isfinite(fitter.model.twice_nll(fitter.best.values))


def test_many_categories_are_each_kept_positive():
    counts = sparse_counts(4, 40)
    fitter = fitter_of(tails(counts, 5), fixed={"mu": 5})
    assert fitter.model.likelihood.cells.columns.grouped
    assert fitter.best.converged
    assert fitter.best.deviance == pytest.approx(sum(scipy_tail(n, 5, 5) for n in counts), abs=1e-4)


def test_a_normalized_polynomial_and_a_flat_direction_reach_the_same_minimum():
    """A free normalisation times either kind of polynomial spans the same curves."""
    counts, norm_factor = sparse_counts(5), {**MU, "name": "n"}
    for normalized in (True, False):
        source = tails(counts, 4, modifiers=[norm_factor], normalized=normalized)
        best = fitter_of(source, fixed={"mu": 7}).best
        assert best.converged
        assert best.deviance == pytest.approx(scipy_tail(counts, 4, 7), abs=1e-5)


def test_a_blinded_bin_counts_and_an_unphysical_one_does_not():
    counts, hidden = np.round(FALLING * (0.75 - CENTRES).clip(0)), CENTRES > 0.7
    mask = {"mask": hidden.tolist()}
    blinded = fitter_of(tails(counts, 1, channel=mask), fixed={"mu": 0})
    assert blinded.best.deviance == pytest.approx(scipy_tail(counts, 1, 0, kept=~hidden), abs=1e-5)
    mask["kinematic_mask"] = mask["mask"]
    unphysical = fitter_of(tails(counts, 1, channel=mask), fixed={"mu": 0})
    free = scipy_tail(counts, 1, 0, rows=basis(1)[~hidden], kept=~hidden)
    assert unphysical.best.deviance == pytest.approx(free, abs=1e-5)
    assert free < blinded.best.deviance - 1


def test_twice_nll_is_infinite_only_where_a_sample_would_be_negative():
    model = bernhf.Model(tails(sparse_counts(0), 2))
    assert np.isfinite(model.twice_nll({"p0[0]": 1.5, "p0[1]": -0.5, "p0[2]": 1.5}))
    diving = {"p0[2]": -0.3, "mu": 50}
    assert (model.expected(diving) > 0).all()
    assert model.twice_nll(diving) == np.inf
    ending = bernhf.Model(tails(sparse_counts(0), 2, background=FALLING * (CENTRES < 0.7)))
    assert np.isfinite(ending.twice_nll(diving))


def test_fixed_coefficients_that_are_negative_give_no_fit():
    fixed = {"p0[0]": 1, "p0[1]": -0.2}
    fit = bernhf.fit(tails(sparse_counts(0), 1), fixed={**fixed, "mu": 50}, toys=0)
    assert not fit.converged
    assert "a polynomial is negative" in fit.failures[0]


def test_a_fit_that_stays_clear_of_zero_does_not_bind():
    counts = np.random.default_rng(0).poisson(100 * FALLING).astype(float)
    fitter = fitter_of(tails(counts, 3, background=100 * FALLING))
    assert not binding_polynomials(fitter.model, fitter.best.values)


def test_events_agree_with_scipy():
    events = np.random.default_rng(2).beta(1, 5, 200)
    samples = [
        {
            "name": "b",
            "shape": {"type": "uniform"},
            "yield": 200,
            "modifiers": [polynomial("p", 3)],
        },
        {
            "name": "s",
            "shape": {"type": "gaussian", "mean": 0.8, "sigma": 0.2},
            "yield": 1,
            "modifiers": [MU],
        },
    ]
    channel = {"name": "c", "axes": [{"name": "x", "range": [0, 1]}], "samples": samples}
    fitter = fitter_of(
        workspace([channel], [{"name": "c", "events": events.tolist()}]), fixed={"mu": 20}
    )
    peak = 20 * norm.pdf(events, 0.8, 0.2) / np.diff(norm.cdf([0, 1], 0.8, 0.2))

    def nll(beta):
        return 200 * beta.mean() - np.log((200 * basis(3, events) @ beta + peak).clip(1e-9)).sum()

    positive = LinearConstraint(basis(3, np.linspace(0, 1, 257)), 0)
    best = minimize(nll, np.ones(4), method="SLSQP", constraints=positive, options={"ftol": 1e-12})
    assert fitter.best.converged
    assert nll(fitter.best.values[1:]) == pytest.approx(best.fun, abs=1e-5)
    assert binding_polynomials(fitter.model, fitter.best.values)["p"][0].startswith("c ")


@pytest.mark.parametrize(("name", "mu"), [("empty_tail", 3.0), ("few_in_tail", 25.0)])
def test_the_dijet_tails_agree_with_scipy(shared, name, mu):
    fitter = fitter_of(bernhf.load(shared / f"faults/open/results/{name}.json"), fixed={"mu": mu})
    continuum, signal = (sample.nominal for sample in fitter.model.layout.samples)
    edges, order = fitter.model.layout.channels[0].edges[0], len(fitter.start) - 2
    rows = basis(order, ((edges[1:] + edges[:-1]) / 2 - edges[0]) / np.ptp(edges))
    design, counts = continuum[:, None] * rows, fitter.data.counts[0]
    lowest, _ = scipy_fit(counts, design, mu * signal, np.ones(order + 1), rows)
    assert fitter.best.deviance == pytest.approx(lowest, abs=1e-4)


def test_a_few_events_in_a_tail_are_not_fitted_as_many(shared):
    fit = bernhf.fit(bernhf.load(shared / "faults/open/results/few_in_tail.json"), toys=0)
    assert fit.values["mu"] == pytest.approx(5.2, abs=0.1)
    assert binding_polynomials(fit.model, fit.best.values) == {"shape": ["spectrum[41]"]}


@pytest.mark.parametrize("backend", ["newton", "pyhf"])
def test_the_curvature_can_hold_an_empty_control_region(backend):
    control = {**MU, "name": "B"}
    on = [
        {"name": "s", "data": [1.0], "modifiers": [MU]},
        {"name": "b", "data": [0.25], "modifiers": [control]},
    ]
    off = [{"name": "b", "data": [1.0], "modifiers": [control]}]
    source = workspace(
        [{"name": "on", "samples": on}, {"name": "off", "samples": off}],
        [{"name": "on", "data": [6]}, {"name": "off", "data": [0]}],
    )
    fitter = fitter_of(source, backend=backend)
    assert fitter.best.values == pytest.approx([6, 0], abs=1e-4)
    best = fitter.best.values[None]
    curvature = fitter.backend.curvature(best, fitter.data, fitter.fixed, hold_edges=True)
    assert np.linalg.inv(curvature.matrix.dense[0])[0, 0] == pytest.approx(6, rel=1e-3)
