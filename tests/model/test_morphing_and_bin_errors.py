"""Format 3's interpolations and bin errors, against their formulae and finite differences."""

import numpy as np
import pytest
from helpers.counting import modifier, one_channel, sample
from helpers.derivatives import assert_derivatives_match_differences
from helpers.morphed_models import SYSTEMATICS, morphed_workspace, written_out_twice_nll

import bernhf


def random_values(model, seed):
    rng, parameters = np.random.default_rng(seed), model.parameters
    spread = [1.0 if n in SYSTEMATICS or n[:3] in ("all", "one") else 0.1 for n in parameters.names]
    return parameters.start + rng.uniform(-1.4, 1.4, len(parameters)) * spread


@pytest.mark.parametrize("seed", range(20))
def test_the_likelihood_is_the_one_written_out(seed):
    workspace = morphed_workspace(seed)
    model = bernhf.Model(workspace)
    x = random_values(model, seed)
    values = dict(zip(model.parameters.names, x, strict=True))
    assert model.twice_nll(x) == pytest.approx(written_out_twice_nll(workspace, values), rel=1e-12)
    assert model.workspace["bernhf"] == 3
    assert bernhf.validate(workspace).parameters == len(x)


@pytest.mark.parametrize("seed", range(12))
def test_derivatives_are_exact(seed):
    model = bernhf.Model(morphed_workspace(seed, polynomials=seed % 2))
    assert_derivatives_match_differences(model, random_values(model, seed))


def test_derivatives_are_exact_in_many_categories():
    model = bernhf.Model(morphed_workspace(0, channels=45))
    assert model.likelihood.cells.columns.grouped
    assert_derivatives_match_differences(model, random_values(model, 0))


def test_a_batch_equals_its_members():
    model = bernhf.Model(morphed_workspace(3))
    points = np.array([random_values(model, seed) for seed in range(3)])
    one_by_one = [model.gradient(x) for x in points]
    np.testing.assert_allclose(model.gradients(points, model.data), one_by_one, atol=1e-11)


def test_a_symmetric_logarithmic_normsys_is_a_power():
    kappa = modifier("t", "normsys", {"lo": 1 / 2, "hi": 2, "interpolation": "logarithmic"})
    model = bernhf.Model(one_channel([sample("b", [10], kappa)], [10]))
    for t in (-3, -0.7, -0.2, 0.4, 0.9, 2):
        assert model.expected({"t": t})[0] == pytest.approx(10 * 2.0**t, rel=1e-14)


def test_one_shift_has_the_closed_form_of_barlow_and_beeston():
    errors, yields, seen = np.array([3.0, 4.0]), np.array([30.0, 50.0]), 100
    samples = [
        sample(f"s{i}", [yields[i]], modifier("mc", "binshift", [errors[i]])) for i in (0, 1)
    ]
    sigma, total = 5, yields.sum()
    pull = np.roots([1, sigma + total / sigma, total - seen]).max()
    assert bernhf.fit(one_channel(samples, [seen])).values["mc[0]"] == pytest.approx(pull, abs=1e-6)


def test_one_crowded_bin_does_not_widen_the_block_of_every_other():
    bins, first = 60, np.arange(60) == 0
    samples = [
        sample(
            f"s{i}",
            np.full(bins, 5.0),
            modifier("k") if i else modifier("mu"),
            modifier("all", "binshift", 0.5 * ~first),
            modifier(f"count{i}", "bincount", 4.0 * first),
        )
        for i in range(6)
    ]
    samples[0]["data"] = np.linspace(1, 9, bins)
    model = bernhf.Model(one_channel(samples, np.full(bins, 33)))
    assert model.likelihood.cells.per_bin.blocks[:2] == (11, 6)
    assert_derivatives_match_differences(model, model.parameters.start + 0.1)
    result = bernhf.fit(model)
    assert model.gradient(dict(result.values))[1:] == pytest.approx(0, abs=1e-5)


SHIFT = modifier("mc", "binshift", [1, 0])


@pytest.mark.parametrize(
    ("one", "words"),
    [
        (
            sample("b", [5, 5], SHIFT, modifier("n", "bincount", [3, 3])),
            "bin 0: has a binshift and",
        ),
        (sample("b", [5, 5], SHIFT, modifier("n", "shapefactor")), "has a binshift and another"),
        (sample("b", [5, 5], modifier("mc", "binshift", [1])), "has 1 value"),
        (sample("b", [5, 5], modifier("mc", "bincount", [1, -1])), "must be at least 0"),
        (sample("b", [5, -5]) | {"morphing": {"normalized": True}}, "total is not above 0"),
        (sample("b", [5, 5]) | {"morphing": {"floor": 1}, "clip": True}, "both set the least"),
    ],
)
def test_what_has_no_meaning_is_refused(one, words):
    with pytest.raises(bernhf.InputError, match=words):
        bernhf.Workspace(one_channel([one], [5, 5]))
