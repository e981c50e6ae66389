"""`build` selects the order and adds the margin, unless the recipe states an order."""

import json
import pickle

import numpy as np
import pytest
from scipy import stats

import bernhf

EDGES = np.linspace(100, 180, 41)
X = (EDGES[:-1] + EDGES[1:]) / 2
SIGNAL = "gaussian:mean=125,sigma=4,yield=100"
Z_TAIL = 1e4 * np.diff(stats.cauchy.cdf(EDGES, 91, 1.25)) / 0.04
FALLING = 4e4 * np.diff(stats.expon.cdf(EDGES, 100, 40))


def drawn(mean, seed=0):
    return np.random.default_rng(seed).poisson(mean), EDGES


def curved_events(size):
    rng = np.random.default_rng(1)
    return 100 + np.append(rng.exponential(40, size), rng.exponential(6, size // 3))


CASES = {
    "a spectrum": {"data": drawn(Z_TAIL), "signal": SIGNAL},
    "no signal": {"data": drawn(Z_TAIL)},
    "blinded": {"data": drawn(Z_TAIL), "signal": SIGNAL, "mask": (116, 134)},
    "a template": {
        "data": drawn(FALLING * X / 140),
        "backgrounds": {"simulated": (FALLING, EDGES)},
        "signal": SIGNAL,
    },
    "weighted bins": {"data": {"source": drawn(Z_TAIL), "scale": 3}, "signal": SIGNAL},
    "events": {"data": {"events": curved_events(900)}, "range": (100, 180), "shape": "exponential"},
    "categories": {
        "channels": {name: {"data": drawn(FALLING, i)} for i, name in enumerate("abc")},
        "signal": SIGNAL,
        "shape": "exponential",
    },
}


@pytest.mark.parametrize("case", CASES)
def test_the_workspace_is_what_select_order_saves(case):
    built = bernhf.build(**CASES[case])
    assert not built.failures
    saved = bernhf.select_order(bernhf.build(**CASES[case], order=5)).workspace
    assert built == saved
    assert bernhf.select_order(built).workspace == built


def test_an_empty_z_tail_gives_no_excess(shared):
    path = shared / "faults" / "open" / "results" / "z_tail.csv"
    assert bernhf.significance(bernhf.build(path, signal=SIGNAL)).z == pytest.approx(1.51, abs=0.02)


def test_the_order_goes_as_high_as_the_data_want():
    wave = 1 + 0.05 * np.polynomial.Legendre.basis(8, [100, 180])(X)
    built = bernhf.build(drawn(20 * FALLING * wave), backgrounds={"b": (20 * FALLING, EDGES)})
    orders = built.summary.orders["shape"]
    assert orders["used"] == orders["selected"] + 3 >= 11


def test_weighted_events_are_selected_in_bins_and_stay_events():
    x = curved_events(6000)
    data = {"events": x, "weights": np.random.default_rng(0).uniform(1, 2, len(x))}
    built = bernhf.build(data, range=(100, 180), shape="exponential")
    assert "events" in built["observations"][0]
    assert built.polynomials["shape"].orders[0] == built.selection.selected["shape"] + 3 > 5


def test_a_stated_order_stays_while_the_others_are_selected():
    channels = {"a": {"order": 1}, "b": {}}
    built = bernhf.build(drawn(FALLING), shape="exponential", channels=channels)
    assert built.summary.orders == {"shape_a": {"used": 1}, "shape_b": {"selected": 1, "used": 4}}


@pytest.mark.parametrize("to_file", [True, False])
def test_data_that_no_order_describes_still_give_a_workspace(cli, tmp_path, to_file):
    counts = drawn(FALLING * (1 + 0.3 * (-1) ** np.arange(40)))[0]
    np.savetxt(tmp_path / "comb.txt", np.column_stack([EDGES[:-1], EDGES[1:], counts]))
    output = ["-o", tmp_path / "w.json"] if to_file else []
    run = cli("build", tmp_path / "comb.txt", "--signal", SIGNAL, *output)
    assert run.exit_code == 1
    assert "no order" in run.stderr
    text = (tmp_path / "w.json").read_text() if to_file else run.stdout
    assert bernhf.Workspace(json.loads(text)).polynomials["shape"].orders


def test_the_result_shows_its_choice_and_is_an_ordinary_workspace():
    built = bernhf.build(drawn(FALLING), signal=SIGNAL)
    for shown in (repr(built), built._repr_html_()):
        assert all(word in shown for word in ("exponential", "selected", "error on mu"))
    copies = (pickle.loads(pickle.dumps(built)), built.patch([]), built.with_order("shape", 9))
    assert [type(copy) for copy in copies] == [bernhf.Workspace] * 3
    assert copies[0] == built


def test_a_setting_that_belongs_to_one_order_needs_that_order():
    options = {"shape": "uniform", "parameters": [{"name": "shape[1]", "fixed": True}]}
    with pytest.raises(bernhf.InputError, match="state the 'order'"):
        bernhf.build(drawn(FALLING), **options)
    assert bernhf.build(drawn(FALLING), order=2, **options).selection is None
