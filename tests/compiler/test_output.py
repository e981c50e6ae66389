"""What the compiled workspace holds besides the likelihood, and what the compiler refuses."""

import copy
import json
import math

import jsonpatch
import pyhf
import pytest
from helpers.random_workspaces import random_workspace

import bernhf
from bernhf.compiler import compile_workspace


@pytest.fixture
def workspace():
    shape = {"name": "shape", "type": "bernstein", "data": {"order": 1}}
    mu = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        {"name": "continuum", "data": [90, 80, 55], "modifiers": [shape]},
        {"name": "signal", "data": [0, 6, 5], "modifiers": [mu]},
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": "SR", "samples": samples}],
        "observations": [{"name": "SR", "data": [95, 84, 66]}],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": []}}],
    }


def settings(spec, measurement=0):
    return spec["measurements"][measurement]["config"]["parameters"]


def bounds_by_name(workspace, **options):
    config = compile_workspace(workspace, **options).pyhf_model_and_data()[0].config
    return dict(zip(config.par_names, map(tuple, config.suggested_bounds()), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_plain_pyhf_compiles_to_itself(seed):
    plain = random_workspace(seed, polynomials=False, masks=False, shapes=False)
    compiled = compile_workspace(plain).spec
    assert json.dumps(compiled, sort_keys=True) == json.dumps(plain, sort_keys=True)


def test_a_published_background_compiles_to_itself(shared):
    published = bernhf.load(shared / "corpus/atlas-sbottom/BkgOnly.json.gz")
    assert compile_workspace(published).spec == published.to_dict()
    model, data = compile_workspace(published).pyhf_model_and_data()
    assert model.config.poi_name is None
    assert -2 * model.logpdf(model.config.suggested_init(), data)[0] == pytest.approx(109.6675958)


@pytest.mark.parametrize("seed", range(20))
def test_masked_counts_do_not_matter(seed):
    workspace = random_workspace(seed)
    before = compile_workspace(workspace).to_dict()
    masks = {channel["name"]: channel.get("mask", []) for channel in workspace["channels"]}
    for observation in workspace["observations"]:
        for i, masked in enumerate(masks[observation["name"]]):
            observation["data"][i] += 987654321 * masked
    assert compile_workspace(workspace).to_dict() == before


def test_coefficients_keep_their_names_and_get_wide_bounds(workspace):
    names = compile_workspace(workspace).names
    assert names == {name: (name, 0) for name in ("shape[0]", "shape[1]", "mu")}
    assert bounds_by_name(workspace) == {
        "shape[0]": (-100, 100),
        "shape[1]": (-100, 100),
        "mu": (0, 10),
    }


def test_bounds_follow_a_template_that_is_far_from_the_data(workspace):
    workspace["observations"][0]["data"] = [95000, 84000, 66000]
    assert bounds_by_name(workspace)["shape[0]"] == (-1e5, 1e5)


def test_a_start_beyond_pyhfs_implicit_bound_lifts_it(workspace):
    settings(workspace).append({"name": "mu", "inits": [14]})
    assert bounds_by_name(workspace)["mu"] == (0, 1000)


def test_given_bounds_are_written(workspace):
    free = {"name": "free", "type": "shapefactor", "data": None}
    workspace["channels"][0]["samples"][0]["modifiers"].append(free)
    given = {"mu": (0, math.inf), "shape[1]": (-3, 4), "free[2]": (0, 50)}
    written = bounds_by_name(workspace, bounds=given)
    assert [written[name] for name in (*given, "free[0]")] == [(0, 100), (-3, 4), (0, 50), (0, 10)]


@pytest.mark.parametrize(
    ("bounds", "words"), [({"muu": (0, 1)}, "Did you mean 'mu'"), ({"mu": (2, 3)}, "its start")]
)
def test_bad_bounds_are_refused(workspace, bounds, words):
    with pytest.raises(bernhf.InputError, match=words):
        compile_workspace(workspace, bounds=bounds)


def test_a_setting_for_one_coefficient_wins_over_the_sets(workspace):
    settings(workspace).append({"name": "shape[1]", "inits": [3], "fixed": True})
    settings(workspace).append({"name": "shape", "inits": [2, 2], "bounds": [[0, 5], [1, 6]]})
    assert settings(compile_workspace(workspace).spec) == [
        {"name": "shape[0]", "inits": [2], "bounds": [[0, 5]]},
        {"name": "shape[1]", "inits": [3], "bounds": [[1, 6]], "fixed": True},
    ]


def test_a_note_survives_in_a_workspace_that_pyhf_reads(workspace):
    spec = compile_workspace(workspace, note="approximate: events binned").spec
    assert {"name": "bernhf note: approximate: events binned"} in settings(spec)
    assert pyhf.Workspace(spec).model(measurement_name="fit").config.npars == 3


def test_a_model_without_parameters_gets_a_fixed_one(workspace):
    samples = workspace["channels"][0]["samples"]
    del samples[1]
    samples[0]["modifiers"][0]["data"]["order"] = None
    model, _ = compile_workspace(workspace).pyhf_model_and_data()
    assert model.config.suggested_fixed() == [True]
    assert model.expected_actualdata(model.config.suggested_init()).tolist() == [90, 80, 55]


def test_measurements_that_need_other_channels_are_left_out_and_named(workspace):
    errors = {"name": "g", "type": "shapesys", "data": [9, 8, 5]}
    workspace["channels"][0]["samples"][0]["modifiers"].append(errors)
    for name, setting in {"held": {"fixed": True}, "shifted": {"auxdata": [7, 8, 9]}}.items():
        config = {"poi": "mu", "parameters": [{"name": "g", **setting}]}
        workspace["measurements"].append({"name": name, "config": config})
    first, last = compile_workspace(workspace), compile_workspace(workspace, measurement="shifted")
    assert [m["name"] for m in first.spec["measurements"]] == ["fit", "held"]
    assert "'shifted' is left out" in repr(first)
    assert [m["name"] for m in last.spec["measurements"]] == ["shifted"]
    assert last.spec["observations"][1] == {"name": "g_constraint", "data": [7, 8, 9]}


def test_a_signal_patch_stays_one_added_sample(workspace):
    background = copy.deepcopy(workspace)
    signal = background["channels"][0]["samples"].pop()
    patch = jsonpatch.make_patch(*(compile_workspace(w).spec for w in (background, workspace)))
    assert patch.patch == [{"op": "add", "path": "/channels/0/samples/2", "value": signal}]


@pytest.mark.parametrize("setting", [{}, {"fixed": True, "auxdata": [0.5], "sigmas": [0.1]}])
def test_free_shapes_and_events_are_refused_together(workspace, setting):
    peak = {"name": "peak", "shape": {"type": "gaussian", "mean": "m0", "sigma": 0.2}, "yield": 9}
    axes = [{"name": "m", "range": [0, 1]}]
    workspace["channels"].append(
        {"name": "raw", "axes": axes, "samples": [peak | {"modifiers": []}]}
    )
    workspace["observations"].append({"name": "raw", "events": [0.4, 0.5]})
    settings(workspace).append({"name": "m0", "inits": [0.5], **setting})
    with pytest.raises(bernhf.InputError) as refusal:
        compile_workspace(workspace)
    events, shape = map(str, refusal.value.problems)
    assert "channel 'raw'" in events
    assert "--bin-events" in events
    assert "'m0'" in shape
    assert "--freeze-shapes" in shape
