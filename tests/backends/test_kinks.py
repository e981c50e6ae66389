"""Minima on kinks, against SciPy on a smooth problem that has a variable for each kink."""

import numpy as np
import pytest
from helpers.matrices import to_dense
from scipy.optimize import minimize
from scipy.special import xlogy

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.linalg.quadratic_program import lowest_mixture

MU = {"name": "mu", "type": "normfactor", "data": None}


class ClippedTemplates:
    """A background, a signal, and a sparse sample that is clipped at 0 under linear shifts."""

    def __init__(self, seed, bins, systematics, background=30.0):
        rng = np.random.default_rng(seed)
        self.background, self.signal = np.full(bins, background), rng.uniform(0, 2, bins)
        self.nominal = rng.exponential(0.3, bins) * (rng.random(bins) < 0.6)
        self.shifts = rng.normal(0, 2, (systematics, bins)) * (
            rng.random((systematics, bins)) < 0.4
        )
        # Fewer events than expected press the clipped sample down onto its kinks.
        self.toys = rng.poisson(0.8 * self.background, (8, bins)).astype(float)

    def workspace(self, **mu):
        modifiers = [
            {
                "name": f"a{k}",
                "type": "histosys",
                "data": {
                    "hi_data": (self.nominal + shift).tolist(),
                    "lo_data": (self.nominal - shift).tolist(),
                },
            }
            for k, shift in enumerate(self.shifts)
        ]
        samples = [
            {"name": "b", "data": self.background.tolist(), "modifiers": []},
            {"name": "s", "data": self.signal.tolist(), "modifiers": [MU]},
            {"name": "c", "data": self.nominal.tolist(), "clip": True, "modifiers": modifiers},
        ]
        config = {"poi": "mu", "parameters": [{"name": "mu", **mu}]}
        return {
            "version": "1.0.0",
            "bernhf": 2,
            "channels": [{"name": "c", "samples": samples}],
            "observations": [{"name": "c", "data": self.toys[0].tolist()}],
            "measurements": [{"name": "m", "config": config}],
        }

    def lowest_nearby(self, counts, values, lower):
        """Descend from a point. A bin that wants more events, or has no yield, keeps its side."""
        size = len(values)
        raw = self.nominal + values[1:] @ self.shifts
        convex = counts + 1e-3 < self.background + values[0] * self.signal + raw.clip(0)

        def parts(z):
            smooth = self.nominal + z[1:size] @ self.shifts
            clipped = np.where(convex, z[size:], smooth * (raw > 0))
            return smooth, self.background + z[0] * self.signal + clipped

        def deviance(z):
            rates = parts(z)[1].clip(1e-12)
            return (
                2 * (rates - counts + xlogy(counts, counts / rates)).sum() + z[1:size] @ z[1:size]
            )

        def room(z):
            smooth, rates = parts(z)
            sides = np.where(convex, z[size:] - smooth, smooth * np.where(raw > 0, 1, -1))
            return np.concatenate([sides, z[size:], rates, [z[0] - lower]])

        start, constraint = np.append(values, raw.clip(0)), {"type": "ineq", "fun": room}
        options = {"ftol": 1e-12, "maxiter": 200}
        return minimize(
            deviance, start, method="SLSQP", constraints=constraint, options=options
        ).fun


@pytest.mark.parametrize(
    ("bins", "systematics", "background", "lower"),
    [(10, 2, 30, -50), (12, 4, 30, -50), (30, 12, 30, 0), (12, 4, 0.8, -50)],
)
def test_many_kinks_at_once_agree_with_scipy(bins, systematics, background, lower):
    case = ClippedTemplates(bins, bins, systematics, background)
    fitter = make_fitter(case.workspace(bounds=[[lower, 50]]), Settings())
    toys = fitter.data._replace(counts=case.toys, aux=np.zeros((8, systematics)))
    minima = fitter.solve(toys=toys, retry=False)
    assert minima.converged.all()
    raw = case.nominal + minima.values[:, 1:] @ case.shifts
    assert ((np.abs(raw) < 1e-4) & case.shifts.any(axis=0)).any()
    for counts, values, deviance in zip(case.toys, minima.values, minima.deviance, strict=True):
        assert deviance == pytest.approx(case.lowest_nearby(counts, values, lower), abs=1e-5)


def test_toys_of_a_clipped_sample_are_valid_fits(shared):
    study = bernhf.toys(bernhf.load(shared / "faults/open/results/clip_toys.json"), 200, jobs=1)
    assert not study.failures


@pytest.mark.parametrize("seed", range(20))
def test_the_lowest_mixture_meets_the_conditions_of_a_minimum(seed):
    rng = np.random.default_rng(seed)
    vectors, costs = rng.normal(size=(9, rng.integers(1, 12))), rng.exponential(0.1, 9)
    weights = lowest_mixture(vectors @ vectors.T, costs, 6, np.arange(6) <= seed % 6)
    slopes = vectors @ vectors.T @ weights + costs
    slopes[:6] -= slopes[:6].min()
    assert weights.min() >= 0
    assert weights[:6].sum() == pytest.approx(1)
    assert slopes.min() > -1e-9
    assert weights * slopes == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("categories", [1, 30])
def test_an_arrow_times_vectors_is_the_dense_product(categories):
    def channel(k):
        modifiers = [
            {"name": f"p{k}", "type": "bernstein", "data": {"order": 4}},
            {"name": f"mc{k}", "type": "staterror", "data": [1.0] * 12},
        ]
        samples = [
            {"name": "b", "data": list(range(20, 32)), "modifiers": modifiers},
            {"name": "s", "data": [0.0] * 6 + [3.0] * 6, "modifiers": [MU]},
        ]
        return {"name": f"c{k}", "samples": samples}

    source = {
        "version": "1.0.0",
        "channels": [channel(k) for k in range(categories)],
        "observations": [{"name": f"c{k}", "data": [25] * 12} for k in range(categories)],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    }
    fitter = make_fitter(source, Settings())
    matrix = fitter.backend.curvature(fitter.start[None], fitter.data, fitter.fixed).matrix
    vectors = np.random.default_rng(0).normal(size=(3, len(fitter.start)))
    assert fitter.model.likelihood.cells.columns.grouped == (categories > 1)
    assert matrix.times(vectors) == pytest.approx(vectors @ to_dense(matrix)[0])
