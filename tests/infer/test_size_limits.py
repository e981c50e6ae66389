"""What a verb is asked for is done in bounded memory, or refused before any fit."""

import csv
import tracemalloc
from functools import partial

import numpy as np
import pytest
from helpers.counting import modifier, one_channel, polynomial, sample

import bernhf
from bernhf.files import write_atomic
from bernhf.infer.estimation import mle, toy_study
from bernhf.infer.profiling import scans


def many_bins(bins):
    """A flat signal on a background that has a staterror parameter in each bin."""
    samples = [
        sample("background", [100] * bins, modifier("mc", "staterror", [5] * bins)),
        sample("signal", [10] * bins, modifier("mu")),
    ]
    return bernhf.Workspace(one_channel(samples, [110] * bins, "mu"))


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit --full-covariance", "3,001 parameters is over the limit of 3,000"),
        ("fit --restarts 10001", "from 0 to 10000"),
        ("fit --toys 100000001", "to 100000000"),
        ("scan --points 100001", "from 2 to 100000"),
        ("contour mu mc[0] --points 10001", "from 4 to 10000"),
        ("contour mu mc[0]" + " --cl 0.5" * 101, "levels: is 101"),
        ("toys --toys 100000001", "from 0 to 100000000"),
        (
            "toys --toys 100000000 --parameter mu --parameter mc[0] --parameter mc[1]",
            "of 7 values are over the limit of 500,000,000",
        ),
        ("toys -j 1025", "Give 1 to 1024"),
    ],
    ids=lambda text: text[:30],
)
def test_too_much_is_refused(cli, tmp_path, words, message):
    bernhf.save(many_bins(3000), tmp_path / "ws.json")
    verb, *options = words.split()
    done = cli(verb, tmp_path / "ws.json", *options)
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr


def test_too_many_values_to_scan_are_refused():
    with pytest.raises(bernhf.InputError, match="values: is 100001"):
        bernhf.scan(many_bins(2), values=np.linspace(0, 2, 100_001))


def test_a_fit_too_large_for_a_dense_covariance_still_has_its_errors():
    fit = bernhf.fit(many_bins(10_000))
    with pytest.raises(bernhf.InputError, match="10,001 parameters is over the limit of 10,000"):
        _ = fit.correlation
    variance = (110 + 5**2) / 10**2 / 10_000
    assert fit.to_dict()["covariance"]["matrix"] == [[pytest.approx(variance)]]


def test_json_leaves_out_matrices_that_are_too_large(search, monkeypatch):
    monkeypatch.setattr(mle, "MAX_WRITTEN_PARAMETERS", 3)
    fit = bernhf.fit(search)
    written = fit.to_dict()["covariance"]
    assert (len(written["names"]), written["matrix"], written["correlation"]) == (4, None, None)
    assert "the JSON has no matrices" in repr(fit)
    assert len(bernhf.fit(search, fixed={"xs": 0}).to_dict()["covariance"]["matrix"]) == 3


PROFILES = {
    "scan": lambda model: bernhf.scan(model, points=800).delta,
    "contour": lambda model: [
        line.points for line in bernhf.contour(model, "mu", "mc[0]", points=100).contours
    ],
}


@pytest.mark.parametrize("verb", PROFILES)
@pytest.mark.slow
def test_profiles_in_pieces_are_the_same_in_less_memory(verb, monkeypatch):
    model, found = bernhf.Model(many_bins(2000)), []
    whole = peak_memory(lambda: found.append(PROFILES[verb](model)))
    monkeypatch.setattr(scans, "VALUES_AT_ONCE", 7 * 2001)
    in_pieces = peak_memory(lambda: found.append(PROFILES[verb](model)))
    np.testing.assert_allclose(*found, atol=1e-6)
    assert in_pieces < whole / 3


def test_toys_summed_and_written_in_pieces_are_all_counted(search, tmp_path, monkeypatch):
    monkeypatch.setattr(toy_study, "NUMBERS_AT_ONCE", 70)
    result = bernhf.toys(search, 200)
    values, found = result.values["mu"], result.parameters["mu"]
    pulls = (values - found.truth) / result.errors["mu"]
    assert (found.mean, found.spread) == pytest.approx((values.mean(), values.std(ddof=1)))
    assert (found.pull_mean, found.pull_width) == pytest.approx((pulls.mean(), pulls.std(ddof=1)))
    assert found.coverage == pytest.approx((abs(pulls) <= 1).mean())
    result.to_csv(tmp_path / "toys.csv")
    rows = list(csv.DictReader((tmp_path / "toys.csv").read_text().splitlines()))
    assert [(int(row["toy"]), float(row["mu"])) for row in rows] == list(enumerate(values))
    assert {row["converged"] for row in rows} == {"1"}


def test_a_file_in_pieces_is_complete_or_as_before(tmp_path):
    def pieces():
        yield b"new"
        raise KeyboardInterrupt

    write_atomic(tmp_path / "file", [b"o", b"ld"])
    with pytest.raises(KeyboardInterrupt):
        write_atomic(tmp_path / "file", pieces())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_too_many_parameters_for_hs3_are_refused():
    with pytest.raises(bernhf.InputError, match="250,001 parameters are over the limit"):
        bernhf.to_hs3(many_bins(250_000))


def test_the_cramer_rao_bound_leaves_out_what_is_too_large(search, monkeypatch):
    monkeypatch.setattr("bernhf.infer.estimation.cramer_rao_bound.MAX_WRITTEN_PARAMETERS", 3)
    assert bernhf.cramer_rao(search).to_dict()["covariance"]["expected"] is None
    (table,) = bernhf.cramer_rao(many_bins(5000)).tables()
    assert (len(table.rows), table.notes) == (5000, ["All 5001 parameters are in the JSON."])


def test_a_model_too_large_to_review_is_refused_or_left_out():
    bins = 30_000
    samples = [
        sample("b", np.full(bins, 50.0), polynomial(1)),
        sample("s", 1.0 * (np.arange(bins) // 100 == 150), modifier("mu")),
    ]
    workspace = one_channel(samples, np.random.default_rng(0).poisson(50, bins).tolist(), "mu")
    for verb in (bernhf.envelope, bernhf.spurious, partial(bernhf.limit, envelope=True)):
        with pytest.raises(bernhf.InputError, match="60,000 bins summed over samples, over the"):
            verb(workspace)
    assert "over the limit" in bernhf.review(workspace, max_order=2).left_out["bias"]


def test_too_many_bins_are_not_drawn():
    workspace = one_channel([sample("b", np.ones(200_001), modifier("mu"))], [1] * 200_001, "mu")
    with pytest.raises(bernhf.InputError, match="200,001 bins to draw"):
        bernhf.plot.figures(bernhf.fit(workspace))
