"""Weighted counts against their effective counts, and weighted events against the sandwich."""

import numpy as np
import pytest
from helpers.expression_models import EDGES, modifier, sample, workspace
from helpers.figures import bars, labelled

import bernhf

CENTRES = (EDGES[1:] + EDGES[:-1]) / 2
SLOPE = -0.03
EXPONENTIAL = {"type": "exponential", "slope": "slope"}
PEAK = {"type": "gaussian", "mean": 130, "sigma": 3}


def search(unit=1.0, unbinned=False, mean=130, **settings):
    """A peak of 100 events on 2000, times `unit`."""
    samples = [
        sample(EXPONENTIAL, 2000 * unit, [modifier("b")]),
        sample({**PEAK, "mean": mean}, 100 * unit, [modifier("mu")], "signal"),
    ]
    data = [] if unbinned else [0] * 30
    return bernhf.Workspace(workspace(samples, data, unbinned, slope=SLOPE, **settings))


def draw_events(rng, size=1.0):
    fall = np.expm1(SLOPE * 60)
    background = 100 + np.log1p(rng.random(rng.poisson(2000 * size)) * fall) / SLOPE
    return np.append(background, rng.normal(130, 3, rng.poisson(100 * size)))


def templates(weights, counts):
    """Every binned modifier, with yields and data of `weights` times the effective counts."""
    background, signal = 200 * np.exp(SLOPE * (CENTRES - 100)), 20 / np.cosh((CENTRES - 130) / 3)
    background, signal = background * weights, signal * weights
    tilt = 1 + (CENTRES - 130) / 300
    shift = {"hi_data": (signal * tilt).tolist(), "lo_data": (signal / tilt).tolist()}
    own = [
        modifier("poly", "bernstein", {"order": 1}),
        modifier("mc", "staterror", (0.03 * background).tolist()),
    ]
    theirs = [
        modifier("mu"),
        modifier("tilt", "histosys", shift),
        modifier("loose", "shapesys", (0.2 * signal).tolist()),
    ]
    samples = [
        {"name": "background", "data": background.tolist(), "modifiers": own},
        {"name": "signal", "data": signal.tolist(), "modifiers": theirs},
    ]
    plain = bernhf.Workspace(workspace(samples))
    return plain.with_observation("c", counts * weights, variances=counts * weights**2)


def numbers(content):
    if isinstance(content, dict):
        return [number for key in content for number in numbers(content[key])]
    if isinstance(content, list):
        return [number for item in content for number in numbers(item)]
    return [content] if isinstance(content, int | float) else []


COUNTS = np.histogram(draw_events(np.random.default_rng(1), 1.4), EDGES)[0].astype(float)
WEIGHTS = np.geomspace(40, 0.2, 30)
VERBS = {
    "fit": bernhf.fit,
    "asimov": lambda w: bernhf.fit(w, asimov=True),
    "interval": bernhf.interval,
    "limit": bernhf.limit,
    "significance": bernhf.significance,
    "select-order": lambda w: bernhf.select_order(w, max_order=2, toys=0),
    "toys": lambda w: bernhf.toys(w, 10, jobs=1, parameters=["mu"]),
}


@pytest.mark.parametrize("verb", VERBS)
def test_weighted_counts_give_the_results_of_their_effective_counts(verb):
    weighted, plain = templates(WEIGHTS, COUNTS), templates(np.ones(30), COUNTS)
    found, expected = (numbers(VERBS[verb](w).to_dict()) for w in (weighted, plain))
    assert found == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_free_peak_is_found_whatever_the_unit_of_the_weights():
    mass = {"inits": [110], "bounds": [[105, 155]]}
    plain = search(mean="mass", mass=mass).with_observation("c", COUNTS)
    light = search(1e-3, mean="mass", mass=mass)
    light = light.with_observation("c", COUNTS * 1e-3, variances=COUNTS * 1e-6)
    found, expected = (bernhf.significance(w, toys=0) for w in (light, plain))
    assert expected.z > 3
    assert found.z == pytest.approx(expected.z, rel=1e-5)


def test_unit_weights_change_no_digit():
    events = draw_events(np.random.default_rng(2))
    unbinned, binned = search(unbinned=True), search()
    pairs = [
        (unbinned, events, {"weights": np.ones(len(events))}),
        (binned, COUNTS, {"variances": COUNTS}),
    ]
    for model, values, ones in pairs:
        plain, weighted = (model.with_observation("c", values, **own) for own in ({}, ones))
        assert weighted["bernhf"] == 2
        for verb in (bernhf.fit, bernhf.limit):
            assert verb(weighted).to_dict() == verb(plain).to_dict()


def test_yields_and_plots_are_in_sums_of_weights():
    weighted = templates(WEIGHTS, COUNTS)
    found, plain = bernhf.yields(weighted), bernhf.yields(templates(np.ones(30), COUNTS))
    own, effective = found.channels["c"], plain.channels["c"]
    assert own.observed == pytest.approx(COUNTS * WEIGHTS)
    for key in ("values", "errors"):
        expected = WEIGHTS * getattr(effective.postfit.total, key)
        assert getattr(own.postfit.total, key) == pytest.approx(expected, rel=1e-4)
    drawn, unscaled = (bernhf.plot.spectrum(one).axes[0] for one in (found, plain))
    ends, garwood = (np.array(bars(labelled(ax, "Data"))) for ax in (drawn, unscaled))
    assert ends[1:] == pytest.approx(garwood[1:] * WEIGHTS)
    model = bernhf.Model(weighted)
    assert bernhf.fit(model, data=model.expected({"mu": 2})).values["mu"] == pytest.approx(2, 1e-4)


def test_empty_and_masked_bins_take_the_weight_of_their_neighbours():
    weights, counts = np.repeat([100.0, 2.0], 15), COUNTS.copy()
    counts[[0, 3, 4, 25, 29]] = 0
    mask = np.isin(np.arange(30), [7, 20])
    weighted, plain = (templates(w, counts).with_mask("c", mask) for w in (weights, np.ones(30)))
    observed = weighted["observations"][0]
    changed = weighted.with_observation(
        "c",
        np.where(mask, -3, observed["data"]),
        variances=np.where(mask, 9, observed["variances"]),
    )
    for asimov in (False, True):
        found, expected = (bernhf.fit(w, asimov=asimov, toys=0) for w in (weighted, plain))
        assert found.errors["mu"] == pytest.approx(expected.errors["mu"], rel=1e-5)
        assert bernhf.fit(changed, asimov=asimov, toys=0).to_dict() == found.to_dict()
    assert changed.blinded() == weighted.blinded()


def weighted_histogram(rng, size, efficiency):
    """Return sums of exponential weights, and of their squares, that undo an efficiency."""
    x = draw_events(rng, size)
    x = x[rng.random(len(x)) < efficiency(x)]
    weights = rng.exponential(size=len(x)) / efficiency(x)
    return [np.histogram(x, EDGES, weights=weights**k)[0] for k in (1, 2)]


SPECTRA = {
    "even": (1, np.ones_like),
    "sparse": (0.1, np.ones_like),
    "prescale": (3, lambda x: np.where(x < 126, 0.1, 1)),
    "trend": (5, lambda x: np.exp((x - 160) / 20)),
}


def binned_pulls(spectrum, count):
    """Return the pulls of the signal and of the background's yield, (toys, 2)."""
    (size, efficiency), rng, pulls = SPECTRA[spectrum], np.random.default_rng(9), []
    model = search(size)
    for _ in range(count):
        sums, squares = weighted_histogram(rng, size, efficiency)
        toy = model.with_observation("c", sums, variances=squares)
        fit = bernhf.fit(toy, toys=0)
        pulls.append([(fit.values[name] - 1) / fit.errors[name] for name in ("mu", "b")])
    return np.array(pulls)


@pytest.mark.parametrize("spectrum", ["even", "prescale", "trend"])
@pytest.mark.slow
def test_widely_spread_weights_in_bins_bias_no_yield(spectrum):
    pulls = binned_pulls(spectrum, count := 150)
    assert pulls.mean(axis=0) == pytest.approx(0, abs=3 / np.sqrt(count))
    assert pulls.std(axis=0) == pytest.approx(1, abs=3 / np.sqrt(2 * count))


def weights_in_use(sums, squares, mask=None):
    model = search().with_observation("c", sums, variances=squares)
    return bernhf.Model(model if mask is None else model.with_mask("c", mask)).layout.count_weights


def test_pooled_weights_keep_a_step_and_a_well_filled_bin():
    sums, squares = weighted_histogram(np.random.default_rng(10), *SPECTRA["prescale"])
    # Exponential weights have s = <w^2>/<w>, which is twice their mean.
    assert weights_in_use(sums, squares) == pytest.approx(np.where(CENTRES < 126, 20, 2), rel=0.2)
    sums[20], squares[20] = 1e4, 2.1e4
    assert weights_in_use(sums, squares)[20] == 2.1


def test_bins_that_mix_no_weights_keep_their_own():
    rng = np.random.default_rng(11)
    weights, counts = rng.uniform(1, 2, 30), 1 + rng.poisson(2, 30)
    assert weights_in_use(counts * weights, counts * weights**2) == pytest.approx(weights)


def test_no_masked_bin_enters_a_pool():
    sums, squares = weighted_histogram(np.random.default_rng(12), *SPECTRA["trend"])
    mask = np.isin(np.arange(30), [0, 13, 14, 15])
    changed = weights_in_use(np.where(mask, 1e6, sums), np.where(mask, 7, squares), mask)
    assert (changed == weights_in_use(sums, squares, mask)).all()


def test_stock_pyhf_holds_weighted_counts_exactly():
    weighted = templates(WEIGHTS, COUNTS).with_mask("c", (140, 146))
    compiled, ours = bernhf.compile_workspace(weighted), bernhf.Model(weighted)
    model, data = compiled.pyhf_model_and_data()
    values = ours.vector() + np.random.default_rng(3).uniform(0, 0.1, len(ours.parameters))
    point = np.array(model.config.suggested_init())
    for name, value in zip(ours.parameters.names, values, strict=True):
        own, index = compiled.names[name]
        point[model.config.par_slice(own).start + index] = value
    assert -2 * model.logpdf(point, data)[0] == pytest.approx(ours.twice_nll(values), rel=1e-10)


def log_density(point, x, extended):
    b, mu, slope = point
    background = slope * np.exp(slope * (x - 100)) / np.expm1(slope * 60)
    signal = np.exp(-((x - 130) ** 2) / 18) / np.sqrt(18 * np.pi)
    f = 2000 * b * background + 100 * mu * signal
    return np.log(f if extended else f / (2000 * b + 100 * mu))


@pytest.mark.parametrize("extended", [True, False])
def test_the_covariance_of_weighted_events_is_the_sandwich(extended):
    rng = np.random.default_rng(4)
    x = draw_events(rng)
    weights = rng.normal(1, 0.8, len(x))  # a tenth are negative
    model = search(unbinned=True, b={"inits": [1], "fixed": not extended})
    model = model.replace_channel({**model["channels"][0], "extended": extended})
    fit = bernhf.fit(model.with_observation("c", x, weights=weights))
    names = ["b", "mu", "slope"]
    best = np.array([fit.values[name] for name in names])
    steps = np.diag([1e-4, 1e-3, 1e-5])[0 if extended else 1 :]

    def slopes(function, point):
        return np.array(
            [(function(point + h) - function(point - h)) / (2 * h.sum()) for h in steps]
        )

    def nll(point):
        total = 2000 * point[0] + 100 * point[1]
        return extended * total - weights @ log_density(point, x, extended)

    inverse = np.linalg.inv(slopes(lambda point: slopes(nll, point), best))
    scores = slopes(lambda point: log_density(point, x, extended), best) * weights
    expected = inverse @ scores @ scores.T @ inverse
    index = [fit.names.index(name) for name in names[-len(steps) :]]
    assert fit.valid
    assert np.abs(inverse @ slopes(nll, best) / np.sqrt(expected.diagonal())).max() < 1e-3
    assert fit.covariance[np.ix_(index, index)] == pytest.approx(expected, rel=1e-3)
    column = fit.covariance_operator.column(index[0])[0, index]
    assert column == pytest.approx(expected[0], rel=1e-3)
    assert fit.goodness_of_fit is None


@pytest.mark.parametrize("unit", [1e-6, 1e-3, 1e3, 1e6])
def test_the_unit_of_event_weights_changes_no_result(unit):
    rng = np.random.default_rng(5)
    x = draw_events(rng)
    weights = rng.exponential(size=len(x))
    plain, scaled = (
        bernhf.fit(search(k, unbinned=True).with_observation("c", x, weights=k * weights))
        for k in (1, unit)
    )
    assert scaled.valid
    assert scaled.values["mu"] == pytest.approx(plain.values["mu"], abs=0.01 * plain.errors["mu"])
    assert dict(scaled.errors) == pytest.approx(dict(plain.errors), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("binned", [True, False])
def test_toys_with_weights_have_pulls_of_width_one(binned):
    """A constrained scale, and a control region with per-bin parameters, must not be rescaled."""
    rng, count, pulls = np.random.default_rng(6), 300, []
    control = {"name": "control", "data": [3000, 2000]}
    control["modifiers"] = [modifier("b"), modifier("mc", "staterror", [90, 80])]
    model = search(3, unbinned=True).add_channel({"name": "control", "samples": [control]}, [1, 1])
    for _ in range(count):
        x = draw_events(rng)
        toy = model.with_observation("c", x, weights=3 * rng.gamma(4, 1 / 4, len(x)))
        toy = toy.with_observation("control", rng.poisson(rng.normal([3000, 2000], [90, 80])))
        fit = bernhf.fit(toy.bin_events(20) if binned else toy)
        truth = {"mu": 1, "b": 1, "slope": SLOPE}
        pulls.append([(fit.values[k] - value) / fit.errors[k] for k, value in truth.items()])
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=3 / np.sqrt(2 * count))
    assert np.mean(pulls, axis=0) == pytest.approx(0, abs=3 / np.sqrt(count))


@pytest.mark.parametrize(
    "verb",
    [
        *(bernhf.limit, bernhf.cls, bernhf.significance, bernhf.interval, bernhf.scan),
        *(bernhf.select_order, bernhf.toys, bernhf.ranking, bernhf.cramer_rao, bernhf.to_minuit),
        *(bernhf.review, bernhf.envelope, bernhf.report),
        lambda w: bernhf.fit(w, asimov=True),
        lambda w: bernhf.fit(w, toys=10),
        lambda w: bernhf.Model(w).asimov(),
    ],
)
def test_what_cannot_be_right_for_weighted_events_is_refused(verb):
    model = search(unbinned=True).add_polynomial("poly", "background", 1, normalized=True)
    with pytest.raises(bernhf.InputError, match=r"channel 'c'.*weighted.*not chi-square"):
        verb(model.with_observation("c", [110, 120, 130], weights=[1, 2, 1]))


def test_bars_of_weights_that_cancel_are_the_root_of_the_summed_squares():
    rng = np.random.default_rng(7)
    x = draw_events(rng)
    weights = rng.normal(0.1, 1, len(x))
    found = bernhf.yields(search(0.1, unbinned=True).with_observation("c", x, weights=weights))
    own = found.channels["c"]
    sums, squares = (np.histogram(x, own.edges[0], weights=weights**k)[0] for k in (1, 2))
    assert own.observed == pytest.approx(sums)
    assert (negative := sums < 0).any()
    for draw in (bernhf.plot.spectrum, bernhf.plot.subtracted):
        *_, lower, upper = bars(labelled(draw(found, event_bins=len(sums)).axes[0], "Data"))
        assert (upper - lower)[negative] == pytest.approx(2 * np.sqrt(squares[negative]))


def test_weighted_events_compile_once_they_are_binned():
    rng = np.random.default_rng(8)
    x = draw_events(rng)
    weights = rng.uniform(0.5, 1.5, len(x))
    model = search(unbinned=True).with_observation("c", x, weights=weights)
    stock = bernhf.compile(model, freeze_shapes=True, bin_events=30).spec
    ours = bernhf.fit(model)
    assert bernhf.fit(stock).values["mu"] == pytest.approx(
        ours.values["mu"], abs=0.5 * ours.errors["mu"]
    )
