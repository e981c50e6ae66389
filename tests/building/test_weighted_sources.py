"""Weighted data and blinded events, from their files to the result."""

import hist
import numpy as np
import pytest

import bernhf
from bernhf.building import summarize_build

FLAT = {"flat": "uniform:yield=10"}
RNG = np.random.default_rng(5)
X, W = RNG.uniform(0, 10, 300), RNG.uniform(0.5, 2.5, 300)


@pytest.fixture
def files(shared, monkeypatch):
    monkeypatch.chdir(shared / "faults" / "files")


def observed(data, **options):
    return bernhf.build(data, backgrounds=FLAT, **options)["observations"][0]


def test_a_weighted_root_histogram(files):
    built = bernhf.build("weighted.root:data", backgrounds={"b": "weighted.root:model"}, order=0)
    result = bernhf.fit(built)
    assert [result.values["shape[0]"], result.errors["shape[0]"]] == pytest.approx(
        [6.88, 0.52], abs=0.006
    )


@pytest.mark.parametrize(("name", "size"), [("weighted.csv", 100), ("unweighted.csv", 10)])
def test_weights_of_ten_change_no_limit(files, name, size):
    built = bernhf.build(name, signal=f"gaussian:mean=130,sigma=2,yield={size}", order=2)
    assert bernhf.limit(built, toys=0).observed == pytest.approx(5.92, abs=0.01)


def test_sidebands(files):
    events = {"events": "sidebands.csv:mass"}
    built = bernhf.build(events, range="100:160", mask="120:130", shape="exponential")
    (continuum,) = built["channels"][0]["samples"]
    assert continuum["shape"]["slope"] == pytest.approx(-0.031706, abs=3e-5)
    assert continuum["yield"] == pytest.approx(408.1, abs=0.2)
    free = bernhf.build(events, range="100:160", mask="120:130", shape="exponential", polynomial=[])
    errors = bernhf.fit(free).errors
    assert errors["continuum_spectrum_slope"] == pytest.approx(0.00314, abs=1e-5)
    assert errors["continuum_spectrum_norm"] * 408.1 == pytest.approx(22.2, abs=0.1)


@pytest.mark.slow
def test_masked_events_change_nothing_else_that_is_built():
    seen = 100 + np.random.default_rng(1).exponential(30, 600)
    seen = seen[(seen < 120) | (seen > 130)]
    options = {"range": "100:160", "mask": "120:130", "signal": "gaussian:mean=125,sigma=2"}
    found = []
    for hidden in ([], [120.01] * 40 + [125] * 200):
        built = bernhf.build({"events": np.append(seen, hidden)}, **options)
        found.append((built.to_dict() | {"observations": None}, repr(summarize_build(built))))
    assert found[0] == found[1]


def test_every_form_of_weighted_data_keeps_its_variances(tmp_path):
    edges = np.linspace(0, 10, 5)
    sums, squares = (np.histogram(X, edges, weights=W**k)[0] for k in (1, 2))
    rows = np.column_stack([edges[:-1], edges[1:], sums, np.sqrt(squares)])
    np.savetxt(tmp_path / "t.txt", rows, header="low high count error")
    filled = hist.Hist.new.Regular(8, 0, 10).Weight().fill(X, weight=W)
    for data in (tmp_path / "t.txt", filled, {"events": X, "weights": W}):
        entry = observed(data, bins=edges)
        np.testing.assert_allclose([entry["data"], entry["variances"]], [sums, squares])
        asimov = observed({"source": data, "errors": "ignore"}, bins=edges, fractional=True)
        assert asimov == {"name": "spectrum", "data": entry["data"]}


def test_a_factor_on_counts_is_a_weight():
    counts = ([5, 8], [0, 1, 2])
    assert "variances" not in observed([counts, counts])
    assert observed([counts, {"source": counts, "scale": 3}])["variances"] == [50, 80]
    assert "variances" not in observed({"source": counts, "scale": 0.5}, fractional=True)


def test_a_density_with_errors_is_not_taken_for_weighted_data(tmp_path):
    (tmp_path / "t.csv").write_text("low,high,y,error\n0,2,50,5\n2,6,16,2\n")
    with pytest.raises(bernhf.InputError, match=r"is a density.*--per 1"):
        observed(tmp_path / "t.csv")
    assert observed(tmp_path / "t.csv", per=1) == {"name": "spectrum", "data": [100, 64]}


def test_unbinned_weights_and_masks():
    options = {"backgrounds": FLAT, "range": "1:9", "mask": ["8:", "3:5", "2:4"]}
    built = bernhf.build({"events": X, "weights": W}, **options)
    inside = (X > 1) & (X < 9)
    assert built["channels"][0]["mask"] == [[2, 5], [8, 9]]
    assert built["observations"][0]["weights"] == W[inside].tolist()
    summary = summarize_build(built).channels["spectrum"]
    assert summary["events"] == pytest.approx(W[(X > 1) & (X < 2) | (X > 5) & (X < 8)].sum())
    assert summary["sources"]["data"]["outside"] == pytest.approx(W[X < 1].sum())


@pytest.mark.parametrize("bins", [20, None])
@pytest.mark.parametrize("outside", [1, 3])
def test_weights_under_the_mask_change_nothing_that_is_seen(bins, outside):
    rng = np.random.default_rng(2)
    x = 100 + rng.exponential(30, 800)
    hidden = (x >= 121) & (x < 133)
    options = {"range": "100:160", "mask": "121:133", "bins": bins, "shape": "exponential"}
    weights = np.where(hidden, rng.normal(1, 1, len(x)), outside)
    plain, changed = (
        bernhf.build({"events": x, "weights": w}, signal="gaussian:mean=127,sigma=3", **options)
        for w in (np.full(len(x), outside), weights)
    )
    assert plain.blinded() == changed.blinded()
    assert repr(plain) == repr(changed)
    opened = changed.unblind()["observations"][0]
    squares = opened["variances"] if bins else np.square(opened["weights"])
    assert np.sum(squares) == pytest.approx((weights[x < 160] ** 2).sum())


def test_a_negative_sum_of_weights_is_ordinary_data():
    data = {"events": [0.5, 0.5, 0.5, 1.5, 1.5], "weights": [2, 3, 1, 1, -2]}
    entry = observed(data, bins=[0, 1, 2], order=0)
    assert (entry["data"], entry["variances"]) == ([6, -1], [14, 5])
    with pytest.raises(bernhf.InputError, match="bin 1:2: the count is negative"):
        observed(([6, -1], [0, 1, 2]))
