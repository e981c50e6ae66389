"""Bins whose weights have both signs, or a heavy tail: bias, errors and every verb."""

import numpy as np
import pytest
from helpers.expression_models import EDGES, modifier, sample, workspace

import bernhf
from bernhf.spec.negative_weights import without_deficits
from bernhf.spec.observed import count_scale

SLOPE = -0.12


def search(total=1500, mean=130, **settings):
    samples = [
        sample({"type": "exponential", "slope": "slope"}, total, [modifier("b")]),
        sample({"type": "gaussian", "mean": mean, "sigma": 3}, 30, [modifier("mu")], "signal"),
    ]
    return bernhf.Workspace(workspace(samples, slope=SLOPE, **settings))


def subtracted(rng, model):
    """The model's events and 20 others in each bin, less half of a sideband twice as large."""
    on, off = rng.poisson(model.expected() + 20), rng.poisson(40, 30)
    return on - off / 2, on + off / 4


def signed(rng, model):
    """A fifth of the events have a negative weight, as in simulation at higher orders."""
    up, down = rng.poisson(0.8 * model.expected()), rng.poisson(0.2 * model.expected())
    return (up - down) / 0.6, (up + down) / 0.36


def observed(source, draw, rng):
    sums, squares = draw(rng, bernhf.Model(source))
    return source.with_observation("c", sums, variances=squares)


@pytest.mark.parametrize("draw", [subtracted, signed])
@pytest.mark.slow
def test_negative_sums_are_fitted_without_bias(draw):
    rng, source, pulls, count = np.random.default_rng(1), search(), [], 150
    truth = {"b": 1, "slope": SLOPE}
    for _ in range(count):
        fit = bernhf.fit(observed(source, draw, rng), fixed={"mu": 1}, toys=0)
        assert fit.valid
        pulls.append(
            [(fit.values[name] - value) / fit.errors[name] for name, value in truth.items()]
        )
    assert np.mean(pulls, axis=0) == pytest.approx(0, abs=3 / np.sqrt(count))
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=3 / np.sqrt(2 * count))


@pytest.fixture(scope="module")
def with_negative_sums():
    source = observed(search(), subtracted, np.random.default_rng(2))
    assert min(source["observations"][0]["data"]) < 0
    return source


def test_many_subtracted_events_give_the_weighted_least_squares():
    rng, source = np.random.default_rng(3), search()
    model = bernhf.Model(source)
    background, signal = (own.nominal for own in model.layout.samples)
    variances = np.full(30, 400.0)
    sums = rng.normal(background + 5 * signal, 20)
    fit = bernhf.fit(
        source.with_observation("c", sums, variances=variances), fixed={"slope": SLOPE}
    )
    design = np.column_stack([background, signal]) / 20
    best, errors = np.linalg.lstsq(design, sums / 20)[0], np.linalg.inv(design.T @ design)
    assert [fit.errors["b"], fit.errors["mu"]] == pytest.approx(errors.diagonal() ** 0.5, rel=0.05)
    assert fit.values["mu"] == pytest.approx(best[1], abs=0.05 * fit.errors["mu"])


def test_yields_are_the_sums_that_were_given(with_negative_sums):
    model = bernhf.Model(with_negative_sums)
    assert model.expected() == pytest.approx(bernhf.Model(search()).expected(), abs=1e-9)
    channel = bernhf.yields(with_negative_sums).channels["c"]
    assert channel.observed == pytest.approx(with_negative_sums["observations"][0]["data"])
    assert bernhf.fit(model, data=model.expected({"mu": 2})).values["mu"] == pytest.approx(2, 1e-4)


def test_toys_scatter_as_the_sums_do(with_negative_sums):
    model = bernhf.Model(with_negative_sums)
    toys = model.sums_of_weights(model.sample(None, 4000, np.random.default_rng(4)).counts)
    assert toys.mean(axis=0) == pytest.approx(model.expected(), abs=1.2)
    assert np.mean(toys.var(axis=0) / (model.expected() + 30)) == pytest.approx(1, abs=0.1)


def test_both_backends_give_one_limit(with_negative_sums):
    source = with_negative_sums.with_parameter("slope", fixed=True)
    ours, theirs = (bernhf.limit(source, backend=name, toys=0) for name in ("newton", "pyhf"))
    assert ours.observed == pytest.approx(theirs.observed, rel=1e-3)


def test_a_free_peak_is_found_among_negative_sums():
    mass = {"inits": [112], "bounds": [[105, 155]]}
    sums, squares = subtracted(np.random.default_rng(5), bernhf.Model(search(mean=145, mu=3)))
    source = search(mean="mass", mass=mass).with_observation("c", sums, variances=squares)
    assert bernhf.fit(source, toys=0).values["mass"] == pytest.approx(145, abs=2)


def test_no_masked_sum_changes_a_weight_or_a_pedestal(with_negative_sums):
    observation, mask = with_negative_sums["observations"][0], (EDGES[1:] > 126) & (EDGES[1:] < 135)
    changed = {key: np.where(mask, 77, observation[key]) for key in ("data", "variances")}
    channel = {"mask": mask.tolist()}
    np.testing.assert_array_equal(count_scale(channel, changed), count_scale(channel, observation))


@pytest.mark.parametrize("seed", range(30))
def test_any_sums_give_finite_counts_that_are_not_negative(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 40)
    bins = rng.integers(0, size, rng.integers(1, 200))
    weights = rng.normal(0.5, 1, len(bins)) * 10.0 ** rng.uniform(-6, 6)
    sums, squares = (np.bincount(bins, weights**k, size) for k in (1, 2))
    mask = rng.random(size) < 0.2
    if scale := count_scale({"mask": mask.tolist()}, {"data": sums, "variances": squares}):
        assert ((scale.weights > 0) & np.isfinite(scale.weights)).all()
        assert (scale.shifted(sums[~mask], np.flatnonzero(~mask)) >= 0).all()


def test_a_deficit_is_taken_from_the_nearest_events():
    assert without_deficits(np.array([5.0, 0, 2, -1, 0, 0, 7])).tolist() == [5, 0, 1, 0, 0, 0, 7]


def test_a_negative_total_is_refused():
    with pytest.raises(bernhf.InputError, match="the sum of all weights is negative"):
        search().with_observation("c", [-1.0] * 30, variances=[4.0] * 30)


@pytest.mark.parametrize(("events", "share", "weight"), [(3000, 0.02, 20), (600, 0.02, 20)])
def test_rare_heavy_weights_stay_in_one_pool(events, share, weight):
    rng, single = np.random.default_rng(6), []
    for _ in range(200):
        x = 100 + rng.exponential(30, rng.poisson(events))
        weights = np.where(rng.random(len(x)) < share, weight, 1.0)
        sums, squares = (np.histogram(x, EDGES, weights=weights**k)[0] for k in (1, 2))
        scale = count_scale({}, {"data": sums, "variances": squares})
        single.append(scale is None or np.ptp(scale.weights) < 1e-9)
    assert np.mean(single) > 0.95


def test_a_prescale_is_found_among_heavy_weights():
    rng = np.random.default_rng(7)
    x = rng.uniform(100, 160, 60_000)
    x = x[(x > 130) | (rng.random(len(x)) < 0.1)]
    weights = np.where(rng.random(len(x)) < 0.02, 20, 1.0) * np.where(x > 130, 1, 10)
    sums, squares = (np.histogram(x, EDGES, weights=weights**k)[0] for k in (1, 2))
    right = 8.98 / 1.38 * np.repeat([10, 1], 15)
    assert count_scale({}, {"data": sums, "variances": squares}).weights == pytest.approx(
        right, 0.2
    )


def test_the_stored_faults(shared):
    folder = shared / "faults/open/results"
    assert 3.0 <= bernhf.significance(bernhf.load(folder / "rare_heavy_weights.json")).z <= 3.2
    fit = bernhf.fit(bernhf.load(folder / "negative_bins.json"), toys=0)
    assert fit.errors["k"] == pytest.approx(0.040, abs=0.002)
    assert -1 < fit.values["k"] < -0.876  # drawn with -1, and each bin's own weight gives -0.876
