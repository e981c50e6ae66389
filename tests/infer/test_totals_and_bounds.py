"""Yield totals, errors on a bound, densities and the goodness of fit by channel."""

import csv
import json

import numpy as np
import pytest
from scipy.special import xlogy
from scipy.stats import kstest

import bernhf
from bernhf.results import with_errors


def sample(name, data, *modifiers):
    kinds = ({"name": name, "type": kind, "data": data} for name, kind, data in modifiers)
    return {"name": name, "data": data, "modifiers": list(kinds)}


def free(name):
    return name, "normfactor", None


def workspace(channels, observed, poi="mu"):
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
            "observations": [
                {"name": n, "data": k} for n, k in zip(channels, observed, strict=True)
            ],
            "measurements": [{"name": "m", "config": {"poi": poi, "parameters": []}}],
        }
    )


@pytest.fixture(scope="module")
def regions(examples):
    return bernhf.Model(bernhf.load(examples / "multi_channel.json"))


def propagated(model, fit, rows):
    """The error of a sum of bins, from the dense covariance and finite differences."""
    best = np.array(list(fit.values.values()))
    steps = 1e-6 * np.eye(len(best))
    gradient = [(model.expected(best + s) - model.expected(best - s))[rows].sum() for s in steps]
    gradient = np.array(gradient) / 2e-6
    return np.sqrt(gradient @ fit.covariance @ gradient)


def test_a_total_keeps_the_correlations(regions):
    result, fit = bernhf.yields(regions), bernhf.fit(regions)
    for channel in regions.layout.channels:
        total = result.totals[channel.name].postfit.total
        assert total.value == pytest.approx(regions.expected(fit.values)[channel.rows].sum())
        assert total.error == pytest.approx(propagated(regions, fit, channel.rows), rel=1e-5)


def test_independent_bins_add_in_quadrature_and_a_shared_error_linearly():
    modifiers = ("mc", "staterror", [3, 4, 12]), ("xs", "normsys", {"hi": 1.1, "lo": 1 / 1.1})
    samples = [sample("a", [30, 40, 120], *modifiers), sample("s", [1, 2, 1], free("mu"))]
    totals = bernhf.yields(workspace({"c": samples}, [[30, 45, 120]])).totals["c"]
    assert totals.prefit.samples["a"].error == pytest.approx(
        np.hypot(13, 190 * np.log(1.1)), rel=1e-5
    )


def test_a_free_total_has_the_error_of_its_count(examples):
    for name in ("peak_search", "unbinned_peak"):
        (totals,) = bernhf.yields(bernhf.load(examples / f"{name}.json")).totals.values()
        total = totals.postfit.total
        assert (total.value, total.error**2) == pytest.approx([totals.observed] * 2, rel=1e-4)


def test_a_window_takes_the_bins_whose_centres_it_holds(examples):
    model = bernhf.Model(bernhf.load(examples / "peak_search.json"))
    totals = bernhf.yields(model, window=(119.8, 130.2)).totals["spectrum"]
    (edges,) = model.layout.channels[0].edges
    rows = (edges[:-1] >= 120) & (edges[1:] <= 130)
    assert (totals.range, totals.observed) == ((120, 130), model.data.counts[0, rows].sum())
    assert totals.postfit.total.error == pytest.approx(
        propagated(model, bernhf.fit(model), rows), rel=1e-5
    )


def test_a_window_of_events_is_the_integral_of_the_density(examples):
    peak = bernhf.load(examples / "unbinned_peak.json")
    (channel,), events = peak["channels"], np.array(peak["observations"][0]["events"])
    lo, hi = np.quantile(events, [0.31, 0.77])
    totals, fit = bernhf.yields(peak, window=(lo, hi)).totals[channel["name"]], bernhf.fit(peak)
    assert totals.observed == ((events >= lo) & (events < hi)).sum()
    x = np.linspace(lo, hi, 4001)
    for name, total in totals.postfit.samples.items():
        assert np.trapezoid(fit.density(channel["name"], x, name), x) == pytest.approx(
            total.value, rel=1e-6
        )
    assert fit.density(channel["name"], lo) == pytest.approx(fit.density(channel["name"], x)[0])


def test_merged_samples_have_the_error_of_their_sum(regions):
    result = bernhf.yields(regions, merge={"everything": ["*"]})
    for totals in result.totals.values():
        assert list(totals.postfit.samples) == ["everything"]
        assert totals.postfit.samples["everything"] == totals.postfit.total


def test_the_table_reaches_the_terminal_latex_and_csv(cli, examples, tmp_path):
    labelled = {**bernhf.load(examples / "multi_channel.json"), "labels": {"top": r"$t\bar{t}$"}}
    bernhf.save(labelled, path := tmp_path / "ws.json")
    files = ["--latex", tmp_path / "t.tex", "--csv", tmp_path / "t.csv", "-o", tmp_path / "t.json"]
    printed = cli("yields", path, "--merge", "other=diboson, fakes", *files).stdout
    other = json.loads((tmp_path / "t.json").read_text())["totals"]["control"]["postfit"][
        "samples"
    ]["other"]
    assert with_errors(other["value"], other["error"]) in printed
    assert r"t\bar{t}" in (tmp_path / "t.tex").read_text()
    rows = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    (row,) = (row for row in rows if (row["stage"], row["sample"]) == ("postfit", "other"))
    assert [float(row["control"]), float(row["control error"])] == list(other.values())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--window 5", "cannot read"),
        ("--window 9:3", "rising"),
        ("--window 1e6:2e6", "no channel has"),
        ("--merge x=tpo", "Did you mean 'top'"),
        ("--merge x=top --merge y=top", "already part of"),
        ("--merge top=fakes", "another sample"),
    ],
)
def test_a_bad_window_or_merge_is_refused(cli, examples, options, cause):
    done = cli("yields", examples / "multi_channel.json", *options.split())
    assert (done.exit_code, cause in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.827, 0.119), "0.83 +- 0.12"),  # these two are the Review of Particle Physics' own
        ((0.827, 0.367), "0.8 +- 0.4"),
        ((0.827, 0.0962), "0.83 +- 0.10"),
        ((12345.6, 354.4), "12350 +- 350"),
        ((-0.004, 0.2), "0.00 +- 0.20"),
        ((1.234, (0.21, 0.43)), "1.2 +0.4 -0.2"),
        ((1.234, 0.5, 1e-6), "1.23 +- 0.50 +- 0.00"),
        ((2.5e-12, 3e-13), "(2.50 +- 0.30)e-12"),
        ((800.0, None), "800"),
    ],
)
def test_rounding_follows_the_particle_data_group(numbers, text):
    assert with_errors(*numbers) == text


@pytest.mark.parametrize("on", [6, 40])
def test_an_empty_control_region_leaves_the_error_of_the_count(on):
    signal = [sample("s", [1.0], free("mu")), sample("b", [0.25], free("B"))]
    fit = bernhf.fit(workspace({"on": signal, "off": [sample("b", [1.0], free("B"))]}, [[on], [0]]))
    assert (fit.values["mu"], fit.errors["mu"]) == pytest.approx((on, on**0.5), rel=1e-5)
    assert (fit.at_bound, fit.errors["B"]) == (["B"], None)


def test_a_signal_on_its_bound_moves_no_other_error():
    efficiency = ("efficiency", "normsys", {"hi": 1.3, "lo": 0.7})
    samples = [sample("s", [0, 5, 0], free("mu"), efficiency), sample("b", [4, 4, 4], free("b"))]
    deficit = workspace({"c": samples}, [[6, 1, 5]])
    fit, postfit = bernhf.fit(deficit), bernhf.yields(deficit).channels["c"].postfit
    assert (fit.at_bound, fit.errors["efficiency"]) == (["mu"], pytest.approx(1))
    assert fit.errors["b"] == pytest.approx(12**-0.5)
    assert postfit.total.errors == pytest.approx([12**0.5 / 3] * 3, rel=1e-5)
    assert np.sqrt(fit.covariance.diagonal()) == pytest.approx(list(fit.errors.values()))


def test_the_double_beta_decay_search_has_unit_errors_on_its_nuisances(shared):
    search = bernhf.load(shared / "faults/open/results/poi_at_bound.json")
    errors = bernhf.fit(search).errors
    assert [errors[name] for name in ("eff", "scale", "res")] == pytest.approx([1, 1, 1])
    total = bernhf.yields(search).channels["spectrum"].postfit.total
    assert max(filter(None, total.errors)) < 0.7


def test_each_channel_has_its_own_goodness_of_fit():
    rates = {
        "many": np.linspace(900, 300, 12),
        "few": np.full(30, 2.0),
        "short": np.array([500, 400, 300]),
    }
    shape = ("shape", "bernstein", {"order": 3})
    channels = {
        name: [sample("b", own.tolist(), shape if name == "many" else free("mu"))]
        for name, own in rates.items()
    }
    model, rng = (
        bernhf.Model(workspace(channels, [own.tolist() for own in rates.values()])),
        np.random.default_rng(0),
    )
    p_values = []
    for _ in range(200):
        counts = rng.poisson(np.concatenate(list(rates.values())))
        fit = bernhf.fit(model, data=counts, toys=0)
        p_values.append([one.p_value for one in fit.goodness_of_fit.channels.values()])
    assert all(kstest(own, "uniform").pvalue > 0.01 for own in np.transpose(p_values))
    fitted, seen = model.expected(fit.values)[:12], counts[:12]
    many = fit.to_dict()["goodness_of_fit"]["channels"]["many"]
    assert many["deviance"] == pytest.approx(2 * np.sum(fitted - seen + xlogy(seen, seen / fitted)))
    assert many["dof"] == pytest.approx(8, abs=0.05)
