"""`with_order`, against the curve evaluated with SciPy's binomial distribution."""

import numpy as np
import pytest
from helpers.categories import categories
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from bernhf import InputError, Workspace, digest

X, WEIGHTS = np.polynomial.legendre.leggauss(12)
X = (X + 1) / 2


def basis(order):
    return binom.pmf(np.arange(order + 1)[:, None], order, X)


def settings(workspace, measurement=None):
    return {s["name"]: s for s in workspace.measurement(measurement)["config"]["parameters"]}


def starts(workspace, name="shape", measurement=None):
    return np.array(settings(workspace, measurement)[name]["inits"])


@given(st.lists(st.floats(0.1, 3), min_size=1, max_size=6), st.integers(0, 7))
def test_starts_give_the_nearest_curve(note, beta, order):
    old = note.with_order("shape", len(beta) - 1).with_parameter("shape", inits=beta)
    new = old.with_order("shape", order)
    assert new.polynomials["shape"].orders == (order,)
    residual = starts(new) @ basis(order) - beta @ basis(len(beta) - 1)
    np.testing.assert_allclose(basis(order) @ (WEIGHTS * residual), 0, atol=1e-12)
    if order >= len(beta):
        np.testing.assert_allclose(residual, 0, atol=1e-12)


def test_two_axes(transfer):
    beta = np.array([[1.3, 0.9], [0.7, 0.8], [1.1, 1.5]])
    old = transfer.with_parameter("transfer", inits=beta.ravel())
    raised = starts(old.with_order("transfer", (3, 2)), "transfer").reshape(4, 3)
    np.testing.assert_allclose(basis(3).T @ raised @ basis(2), basis(2).T @ beta @ basis(1))
    mixed = starts(old.with_order("transfer", [3, 0]), "transfer")
    np.testing.assert_allclose(mixed @ basis(3), beta.mean(axis=1) @ basis(2))
    held = old.with_parameter("transfer[0,0]", fixed=True).with_order("transfer", [0, 3])
    assert settings(held)["transfer[0,0]"]["fixed"]
    assert starts(held, "transfer")[0] == 1.3


def test_normalized(note):
    bare = note.remove_modifier("shape").add_polynomial("shape", "background", 2, normalized=True)
    old = bare.with_parameter("shape", inits=[0.3, -0.2], bounds=(-1, 1))
    new = old.with_order("shape", 4)
    np.testing.assert_allclose(starts(new) @ basis(4)[1:], [0.3, -0.2] @ basis(2)[1:])
    assert settings(new)["shape"]["bounds"] == [[-1, 1]] * 4
    assert old.with_order("shape", 0).polynomials["shape"].orders == (0,)


def test_bounds_and_the_first_coefficient_apply_in_every_measurement(note):
    old = note.with_parameter("shape", inits=[0.1, 3, 3], bounds=(0.1, 3))
    document = old.with_parameter("shape[0]", fixed=True).to_dict()
    document["measurements"].append({**document["measurements"][0], "name": "other"})
    for order in (0, 1, 5):
        new = Workspace(document).with_order("shape", order)
        for measurement in ("fit", "other"):
            assert settings(new, measurement)["shape"]["bounds"] == [[0.1, 3]] * (order + 1)
            assert settings(new, measurement)["shape[0]"] == {"name": "shape[0]", "fixed": True}
            assert starts(new, "shape", measurement)[0] == 0.1
            assert starts(new, "shape", measurement).max() <= 3


@pytest.mark.parametrize(
    ("name", "setting", "cause"),
    [
        ("shape[1]", {"fixed": True}, r"shape\[1\].*'fixed'"),
        ("shape[2]", {"bounds": (0, 2)}, r"shape\[2\].*'bounds'"),
        ("shape", {"bounds": [(0, 2), (0, 3), (0, 2)]}, "bounds that differ"),
        ("shape", {"fixed": True, "inits": 1}, "all the coefficients"),
    ],
)
def test_other_settings_are_refused_but_survive_being_switched_off(note, name, setting, cause):
    old = note.with_parameter(name, **setting)
    off = old.with_order("shape", None)
    for workspace in (old, off):
        with pytest.raises(InputError, match=cause):
            workspace.with_order("shape", 3)
    assert settings(off.with_order("shape", 2))[name] == settings(old)[name]


def test_off_and_on_again(note, transfer):
    old = note.with_parameter("shape", inits=[1, 0.5, 1.5], bounds=(-5, 5))
    off = old.with_order("shape", None)
    assert off.polynomials["shape"].orders is None
    assert digest(off.with_order("shape", 2)) == digest(old)
    assert digest(off.with_order("shape", 4)) == digest(old.with_order("shape", 4))
    off = transfer.with_parameter("transfer", inits=2, bounds=(0, 9)).with_order("transfer", None)
    back = settings(off.with_order("transfer", [1, 1]))["transfer"]
    assert back == {"name": "transfer", "inits": [2] * 4, "bounds": [[0, 9]] * 4}


def test_untouched_parts_are_shared(multi):
    new = multi.with_order("shape", 3)
    assert new["observations"] is multi["observations"]
    assert new["channels"][1] is multi["channels"][1]
    assert new["channels"][0]["samples"][1] is multi["channels"][0]["samples"][1]
    assert multi.polynomials["shape"].orders == (1,)


@pytest.mark.parametrize("order", [-1, 1.5, True, "2", [], [1, 1], 10**9])
def test_bad_orders(note, order):
    with pytest.raises(InputError, match="order"):
        note.with_order("shape", order)


def test_several_orders_at_once_are_one_after_another():
    workspace = categories(3).with_parameter("shape0", inits=[1, 2, 4])
    workspace = workspace.with_parameter("shape2", bounds=[[-9, 9]] * 3)
    orders = {"shape2": 4, "shape1": None, "shape0": 3}
    wanted = workspace
    for name, order in orders.items():
        wanted = wanted.with_order(name, order)
    assert workspace.with_orders(orders) == wanted != workspace
