"""`poi` chooses one of several strengths, and the others are profiled."""

import inspect

import numpy as np
import pyhf
import pytest

import bernhf


def _signal(name, counts):
    strength = {"name": f"mu_{name}", "type": "normfactor", "data": None}
    return {"name": name, "data": counts, "modifiers": [strength]}


@pytest.fixture(scope="module")
def two_signals():
    polynomial = {"name": "shape", "type": "bernstein", "data": {"order": 1}}
    samples = [
        {"name": "continuum", "data": [900.0] * 6, "modifiers": [polynomial]},
        _signal("a", [0, 60, 90, 30, 0, 0]),
        _signal("b", [0, 0, 40, 80, 50, 0]),
    ]
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": [{"name": "spectrum", "samples": samples}],
            "observations": [{"name": "spectrum", "data": [910, 975, 1050, 1020, 940, 880]}],
            "measurements": [{"name": "fit", "config": {"poi": "mu_a", "parameters": []}}],
        }
    )


def test_every_function_that_takes_the_shared_options_takes_poi():
    functions = [f for name in bernhf.__all__ if inspect.isfunction(f := getattr(bernhf, name))]
    fitting = [f for f in functions if "restarts" in inspect.signature(f).parameters]
    assert len(fitting) > 15
    assert [f for f in fitting if "poi" not in inspect.signature(f).parameters] == []


@pytest.mark.parametrize("form", [bernhf.Workspace, bernhf.Model])
def test_cls_for_the_second_strength_is_that_of_pyhf(two_signals, form):
    stock = pyhf.Workspace(bernhf.compile(two_signals, poi="mu_b").spec)
    model = stock.model()
    assert model.config.poi_name == "mu_b"
    expected = float(pyhf.infer.hypotest(1.5, stock.data(model), model))
    found = bernhf.cls(form(two_signals), 1.5, poi="mu_b", toys=0)
    assert found.poi == "mu_b"
    assert found.CLs_obs == pytest.approx(expected, rel=2e-3)


def test_asimov_data_hold_the_chosen_strength(two_signals):
    values = bernhf.fit(two_signals, poi="mu_b", asimov=True, asimov_poi=2).values
    conditional = bernhf.fit(two_signals, fixed={"mu_b": 2}).values
    np.testing.assert_allclose([values["mu_b"], values["mu_a"]], [2, conditional["mu_a"]], 1e-4)


def test_an_unknown_poi_names_the_nearest(two_signals):
    with pytest.raises(bernhf.InputError, match=r"'mu_c'.*mu_"):
        bernhf.fit(two_signals, poi="mu_c")


def test_a_bundle_and_a_grid_are_for_the_chosen_strength(two_signals, tmp_path):
    wanted = bernhf.cls(two_signals.with_poi("mu_b"), toys=0).CLs_obs
    background = bernhf.prune(two_signals, samples="b")
    points = bernhf.PatchSet.create(background, {"b": (1, two_signals)}, "mass")
    grid = bernhf.grid(background, points, poi="mu_b", toys=0)
    assert grid.results["b"].observed == pytest.approx(wanted)
    bernhf.publish(background, tmp_path / "points", patchset=points, poi="mu_b", toys=0)
    bundle = bernhf.publish(two_signals, tmp_path / "one", poi="mu_b", toys=0)
    assert bundle.record["results"]["cls"]["CLs_obs"] == pytest.approx(wanted)
    assert not bernhf.verify(tmp_path / "points").failures


def test_the_report_quotes_the_option(two_signals):
    page = bernhf.report(two_signals, poi="mu_b", skip=["review", "ranking"], toys=0)
    assert page.sections["limit"].result.poi == "mu_b"
    assert "--poi mu_b" in page.sections["provenance"].result.command


@pytest.mark.parametrize(("poi", "start"), [("mass", 140), ("width", 2.5)])
def test_asimov_data_have_a_mass_or_a_width_at_its_start(examples, poi, start):
    workspace = bernhf.build(
        examples / "spectrum.csv",
        signal="gaussian:mean=mass,sigma=width,yield=500",
        mask=(132, 148),
        parameters=[{"name": "mass", "inits": [140]}, {"name": "width", "inits": [2.5]}],
    )
    values = bernhf.fit(workspace, poi=poi, asimov=True).values
    assert (values[poi], values["mu"]) == pytest.approx((start, 1), rel=1e-3)
