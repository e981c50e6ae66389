"""`compile`: stock pyhf, left to itself, reaches our results."""

import json

import pyhf
import pytest

import bernhf


def stock(spec):
    workspace = pyhf.Workspace(spec)
    model = workspace.model()
    return model, workspace.data(model)


def test_a_factor_above_ten_gets_room(cases):
    workspace = bernhf.load(cases / "nuisance_at_default_bound.json")
    for model, data in (stock(bernhf.compile(workspace).spec), bernhf.to_pyhf(workspace)):
        best = dict(zip(model.config.par_names, pyhf.infer.mle.fit(data, model), strict=True))
        assert best == pytest.approx({"norm": 14, "k": 0}, abs=0.02)


def test_the_poi_reaches_its_limit(cases):
    workspace = bernhf.load(cases / "limit_beyond_poi_bound.json")
    model, data = stock(bernhf.compile(workspace).spec)
    assert pyhf.infer.hypotest(34.2173, data, model) == pytest.approx(0.05, abs=1e-4)
    export = bernhf.compile(workspace.with_parameter("k", bounds=[[0, 20]]))
    assert export.bounds["k"][1] > max(bernhf.limit(workspace).expected)
    assert "stated upper bound of k, 20" in export.notes[0]


def test_coefficients_get_room_where_the_counts_do_not_show_it(search):
    tiny = {"name": "tiny", "type": "normfactor", "data": None}
    held = {"name": "tiny", "inits": [1e-3], "fixed": True}
    workspace = search.patch(
        [
            {"op": "add", "path": "/channels/0/samples/1/modifiers/-", "value": tiny},
            {"op": "add", "path": "/measurements/0/config/parameters/-", "value": held},
        ]
    )
    model, _ = bernhf.to_pyhf(workspace, bounds={"mu": (-3, 4)})
    bounds = dict(zip(model.config.par_names, model.config.suggested_bounds(), strict=True))
    assert bounds["shape[0]"][1] > bernhf.fit(workspace).values["shape[0]"] > 1000
    assert list(bounds["mu"]) == [-3, 4]


def test_a_plain_workspace_that_needs_no_room_is_unchanged(cases):
    workspace = bernhf.load(cases / "limit_level_ignored.json")
    assert bernhf.compile(workspace).spec == workspace.to_dict()


def test_it_says_when_pyhf_would_leave_the_domain(cli, cases):
    done = cli("compile", cases / "negative_yield_region.json")
    assert done.exit_code == 0
    assert "would leave the domain" in done.stderr
    model, data = stock(json.loads(done.stdout))
    assert model.expected_actualdata(pyhf.infer.mle.fit(data, model)).min() < 0


def test_it_compiles_though_our_fit_fails(cases):
    workspace = bernhf.load(cases / "negative_yield_region.json")
    export = bernhf.compile(workspace.with_parameter("k", inits=[-4], bounds=[[-5, -3]]))
    assert "our own fit failed" in export.notes[0]
    assert stock(export.spec)[0].config.par_names == ["k"]


def test_shapes_and_events_are_refused_unless_approximated(cli, examples, tmp_path):
    source, out = examples / "unbinned_peak.json", tmp_path / "stock.json"
    refused = cli("compile", source, "-o", out)
    assert refused.exit_code == 2
    assert "--bin-events" in refused.stderr
    assert not out.exists()
    assert cli("compile", source, "-o", out, "--freeze-shapes", "--bin-events", 200).exit_code == 0
    assert "approximation" in out.read_text()
    model, data = stock(json.loads(out.read_text()))
    ours = bernhf.fit(bernhf.load(source))
    best = pyhf.infer.mle.fit(data, model)[model.config.poi_index]
    assert best == pytest.approx(ours.values["s"], abs=0.1 * ours.errors["s"])


def test_the_name_map_finds_parameters_past_a_mask(cli, search, tmp_path):
    source, names = tmp_path / "ws.json", tmp_path / "names.json"
    bernhf.save(search.with_mask("sr", [True, *[False] * 5]), source)
    done = cli("compile", source, "--names", names, "--freeze-shapes")
    assert json.loads(names.read_text())["names"]["stat[3]"] == ["stat", 2]
    assert "approximation" not in done.stdout
    assert cli("compile", source, "--names", names, "-o", names).exit_code == 2
