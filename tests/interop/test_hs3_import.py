"""Models in HS3 come in with ROOT's likelihood, or are refused by name."""

import json
import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers.hs3_models import as_root_writes
from helpers.hs3_readers import ask, import_job, largest_error, needs, through_histfactory
from scipy.stats import norm, poisson

import bernhf

FILES = Path(__file__).with_name("hs3_files")
GAUSSIAN = '<StatErrorConfig RelErrorThreshold="0.06" ConstraintType="Gaussian"/><Sample '


def test_the_likelihood_is_the_closed_form():
    model = bernhf.Model(bernhf.from_hs3(as_root_writes()))

    def closed_form(mu, lumi, xs, jes, gamma, own, k):
        wz = np.array([20, 10]) + jes * np.array([3, -1])  # for jes of 0, or from 1 up
        rates = [gamma, 1] * (np.array([30, 10]) * 1.2**xs + wz * [own, 1])
        rates += mu * lumi * np.array([2, 6]) + 5 * (1 + k**2 - k**3 / 4)
        terms = [*poisson.logpmf([60, 35], rates), poisson.logpmf(100, 100 * gamma)]
        terms += [*norm.logpdf([1.01, 0.25, 0, 1], [lumi, xs, jes, own], [0.02, 1, 1, 0.1])]
        return -2 * sum(terms)

    names = ["mu", "lumi", "xs", "jes", "staterror_sr[0]", "ss[0]", "k"]
    points = [(1, 1, 0, 0, 1, 1, 0.5), (-0.5, 0.97, 1.5, 2, 0.9, 1.2, 1.3)]
    ours = [model.twice_nll(dict(zip(names, point, strict=True))) for point in points]
    assert np.diff(ours) == pytest.approx(np.diff([closed_form(*p) for p in points]), abs=1e-9)
    p = model.parameters
    assert {p.names[i] for i in np.flatnonzero(~p.fixed)} == set(names)
    assert (p.lower[p.index("mu")], p.upper[p.index("mu")]) == (-2, 9)


def test_analyses_on_the_same_data_become_measurements():
    workspace = bernhf.from_hs3(as_root_writes())
    assert [m["name"] for m in workspace["measurements"]] == ["fit", "narrow"]
    assert "'expected' has other data" in workspace["metadata"]["hs3"]["notes"][-1]
    narrow = bernhf.Model(workspace, "narrow")
    assert (narrow.poi, narrow.parameters.upper[narrow.poi_index()]) == ("k", 0.6)
    assert bernhf.from_hs3(as_root_writes(), measurement="expected")["observations"][0]["data"] == [
        57,
        31,
    ]


def part(hs3, path):
    for step in path.split("/"):
        hs3 = hs3[int(step) if step.isdigit() else step]
    return hs3


TOP, WZ = "distributions/0/samples/1/modifiers", "distributions/0/samples/2/modifiers"


@pytest.mark.parametrize(
    ("path", "keys", "message"),
    [
        ("distributions/0", {"type": "decay_dist"}, "distribution 'model_sr'.*'decay_dist'"),
        ("distributions/2", {"type": "lognormal_dist"}, "distribution 'xsTerm'.*'lognormal_dist'"),
        ("distributions/1", {"sigma": "k"}, "'lumiConstraint', sigma: 'k' is not a constant"),
        ("distributions/0/axes/0", {"nbins": 10**12}, "axis 'obs_x_sr', nbins"),
        (f"{TOP}/1", {"interpolation": 7}, "sample 'top', modifier 'xs', interpolation"),
        (f"{TOP}/1", {"constraint_name": "none"}, "modifier 'xs'.*no distribution 'none'"),
        (f"{TOP}/1", {"type": "shapenorm"}, "modifier 'xs'.*'shapenorm'"),
        (f"{TOP}/1", {"interpolation": "poly6"}, "modifier 'xs', interpolation"),
        (f"{TOP}/0", {"constraint": "Gauss", "constraint_type": "Poisson"}, "is not the 'Poisson'"),
        (f"{TOP}/0", {"data": {"uncertainties": [1, 1]}}, "modifier 'staterror'.*key 'data'"),
        (f"{WZ}/2", {"constraints": ["xsTerm"]}, "modifier 'ss', constraints.*one entry for each"),
        ("metadata", {"hs3_version": "0.4"}, "hs3_version.*'0.4'"),
        ("metadata", {"hs3_version": "1.2"}, "hs3_version.*'1.2'"),
        (f"{WZ}/2", {"constraint_type": "LogNormal"}, "modifier 'ss'.*'LogNormal'"),
        (f"{WZ}/2", {"parameters": ["g1", "g0"]}, "two constraints|also in another"),
        (f"{WZ}/1/data/lo", {"contents": [18]}, "modifier 'jes', data, lo.*1 item for 2 bins"),
        ("data/1", {"type": "unbinned"}, "data 'obsData_sr'"),
        ("data/1", {"contents": [60, "35"]}, "data 'obsData_sr', contents, item 1"),
        ("analyses/1", {"prior": "xsTerm"}, "analysis 'fit', prior"),
        ("functions/0", {"expression": "1/2*k"}, "function 'rate'.*whole numbers"),
        ("functions/0", {"expression": "rate*2"}, "function 'rate'.*itself"),
        ("functions/0", {"expression": "k*obs_x_sr"}, "modifier 'rate'.*observable"),
        ("functions/0", {"expression": "k*kk"}, "function 'rate'.*'kk'"),
        ("functions/0", {"expression": "__import__('os').getcwd()"}, "function 'rate'"),
        ("functions/0", {"type": "interpolation"}, "function 'rate'.*'interpolation'"),
    ],
)
def test_what_cannot_be_held_is_refused_by_name(path, keys, message):
    hs3 = as_root_writes()
    part(hs3, path).update(keys)
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.from_hs3(hs3)


def test_functions_that_double_at_each_level_stay_small():
    hs3 = as_root_writes()
    names = ["rate", *(f"f{i}" for i in range(35)), "k"]
    hs3["functions"] = [
        {"name": name, "type": "product", "factors": [inner, inner]}
        for name, inner in pairwise(names)
    ]
    workspace = bernhf.from_hs3(hs3)
    assert len(json.dumps(workspace.to_dict())) < 10_000
    assert np.isfinite(bernhf.Model(workspace).twice_nll())


@pytest.mark.parametrize(
    ("kind", "key", "message"),
    [("mixture_dist", "summands", "over 1,000 pdfs"), ("product_dist", "factors", "twice")],
)
def test_distributions_that_double_at_each_level_are_refused_quickly(kind, key, message):
    hs3, names = edited("gauss_exp"), [*(f"level{i}" for i in range(40)), "model"]
    keys = {"type": kind} | ({"coefficients": [0.5]} if key == "summands" else {})
    hs3["distributions"] += [{"name": a, key: [b, b], **keys} for a, b in pairwise(names)]
    hs3["likelihoods"][0]["distributions"] = names[:1]
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.from_hs3(hs3)


@pytest.mark.parametrize("name", ["bernstein_bins", "gauss_exp", "version_0_3", "two_axes", "abs"])
def test_a_mutated_file_is_read_or_refused(name):
    rng, refused = np.random.default_rng(0), 0
    others = [None, 0, -1, 1e300, 0.5, True, "", "m", "mu", "model", "b", [], [[]], ["m"], {}]
    for _ in range(int(os.environ.get("MUTATIONS", "60"))):
        hs3 = edited(name)
        paths = [path for path in objects_in(hs3) if path[:1] != ("misc",)]
        path = paths[rng.integers(len(paths))]
        target = part(hs3, "/".join(path)) if path else hs3
        target[str(rng.choice(list(target)))] = others[rng.integers(len(others))]
        try:
            bernhf.Model(bernhf.from_hs3(hs3)).twice_nll()
        except bernhf.InputError:
            refused += 1
    assert refused


def test_a_small_file_that_implies_a_huge_model_is_refused_quickly():
    hs3, bins = as_root_writes(), 10_000
    modifiers = [{"name": f"free{i}", "type": "shapefactor"} for i in range(10_000)]
    channel = hs3["distributions"][0]
    channel["samples"] = [{"name": "b", "data": {"contents": [1] * bins}, "modifiers": modifiers}]
    channel["axes"][0]["nbins"] = hs3["data"][1]["axes"][0]["nbins"] = bins
    hs3["data"][1]["contents"] = [1] * bins
    with pytest.raises(bernhf.InputError, match=r"sample 'b'.*over 2,000,000 bins"):
        bernhf.from_hs3(hs3)


def objects_in(value, path=()):
    if isinstance(value, dict):
        yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from objects_in(value[key], (*path, str(key)))


@pytest.mark.parametrize("name", ["", "bernstein_bins", "gauss_exp", "constraints_list"])
def test_an_unknown_key_is_refused_wherever_it_could_matter(name):
    text = (FILES / f"{name}.json").read_text() if name else json.dumps(as_root_writes())
    unused = ("metadata", "misc") + (() if name else ("analyses/0", "likelihoods/0", "data/0"))
    paths = ["/".join(path) for path in objects_in(json.loads(text))]
    for path in (path for path in paths if not path.startswith(unused)):
        hs3 = json.loads(text)
        (part(hs3, path) if path else hs3)["novelty"] = 1
        with pytest.raises(bernhf.InputError, match="does not know the key 'novelty'"):
            bernhf.from_hs3(hs3)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("version_0_3", 1.22, 0.48),
        ("constraints_list", 1.250, 1.159),
        ("constrained_shapefactor", 1.04, 0.67),
        ("named_constraint", 0.392, 1.07),
        ("abs", 0.928, 0.392),
        ("two_axes", 1.109, 0.460),
        ("bernstein_events", 63.8, 15.4),
        ("bernstein_bins", 51.816, 15.1),  # SciPy, on the closed form. Minuit stops at 52.3.
        ("gauss_exp", 24.72, 6.48),
    ],
)
def test_files_of_other_writers_have_the_fit_that_minuit_finds_in_root(name, value, error):
    workspace = bernhf.from_hs3(FILES / f"{name}.json")
    fit, poi = bernhf.fit(workspace), bernhf.Model(workspace).poi
    assert fit.valid
    assert fit.values[poi] == pytest.approx(value, abs=0.02 * error)  # Minuit's own tolerance
    assert fit.errors[poi] == pytest.approx(error, rel=0.01)


def test_a_bernstein_distribution_becomes_a_polynomial_whose_order_can_be_selected():
    workspace = bernhf.from_hs3(FILES / "bernstein_events.json")
    (modifier,) = workspace["channels"][0]["samples"][1]["modifiers"]
    assert (modifier["type"], modifier["data"]) == ("bernstein", {"order": 2})
    assert "take the place of nb, c1, c2" in workspace["metadata"]["hs3"]["notes"][0]
    assert bernhf.Model(workspace.with_order("b", 3)).parameters.index("b[3]") > 0


def edited(name):
    return json.loads((FILES / f"{name}.json").read_text())


def test_a_gaussian_staterror_is_read_as_root_6_32_states_it():
    model = bernhf.Model(bernhf.from_hs3(FILES / "root632_gauss.json"))
    rates, counts = np.array([112, 100, 78, 31]), [125, 95, 88, 26]
    shifted = (
        poisson.logpmf(counts, rates + np.array([10, 0, 0, 0])).sum() - 0.5 * (0.1 / 0.05) ** 2
    )
    change = model.twice_nll({"staterror_SR[0]": 1.1}) - model.twice_nll()
    assert change == pytest.approx(-2 * (shifted - poisson.logpmf(counts, rates).sum()))


def test_poly6_is_the_default_interpolation_of_a_histosys():
    hs3 = edited("poly6")
    del part(hs3, "distributions/0/samples/0/modifiers/2")["interpolation"]
    assert bernhf.from_hs3(hs3) == bernhf.from_hs3(FILES / "poly6.json")


@pytest.mark.parametrize("pieces", [["1+0.1"], ["2", "1+mu"], ["1+mu", "2"], ["mu>1"]])
def test_a_formula_that_root_may_have_split_wrongly_is_refused(pieces):
    hs3 = edited("split_formula")
    names = [f"k_part{i}" for i in range(len(pieces))]
    modifiers = part(hs3, "distributions/0/samples/0/modifiers")
    modifiers[-1:] = [{"name": name, "type": "custom"} for name in names]
    for wrapped in (False, True):
        hs3["functions"] = [
            {
                "name": name,
                "type": "generic_function",
                "expression": f"({text})" if wrapped else text,
            }
            for name, text in zip(names, pieces, strict=True)
        ]
        if wrapped:  # as the refusal advises
            bernhf.from_hs3(hs3)
        else:
            with pytest.raises(bernhf.InputError, match="ROOT has split the formula 'k'"):
                bernhf.from_hs3(hs3)


def test_a_variable_that_root_tags_as_constant_is_held():
    hs3 = edited("bernstein_bins")
    del next(v for v in hs3["parameter_points"][0]["parameters"] if v["name"] == "m0")["const"]
    parameters = bernhf.Model(bernhf.from_hs3(hs3)).parameters
    assert parameters.fixed[parameters.index("m0")]


def with_constraint():
    """The model of `gauss_exp`, times a Gaussian on its slope, as RooFit users write it."""
    hs3 = edited("gauss_exp")
    hs3["distributions"] += [
        {"name": "whole", "type": "product_dist", "factors": ["model", "prior"]},
        {"name": "prior", "type": "gaussian_dist", "x": "k0", "mean": "k", "sigma": 0.005},
    ]
    hs3["likelihoods"][0]["distributions"] = ["whole"]
    hs3["parameter_points"][0]["parameters"].append({"name": "k0", "value": 0.02, "const": True})
    return hs3


def test_a_factor_without_the_observable_is_a_constraint():
    free, held = (
        bernhf.Model(bernhf.from_hs3(h)) for h in (edited("gauss_exp"), with_constraint())
    )
    gaps = [held.twice_nll({"k": k}) - free.twice_nll({"k": k}) for k in (0.02, 0.03)]
    assert gaps[1] - gaps[0] == pytest.approx(4)


@pytest.mark.parametrize("binned", [False, True])
def test_a_mixture_of_fractions_is_not_extended(binned):
    hs3 = edited("gauss_exp")
    hs3["distributions"][0] |= {"extended": False, "coefficients": ["s"]}
    hs3["parameter_points"][0]["parameters"][1]["value"] = 0.2
    x, weights = np.ravel(hs3["data"][0]["entries"]), 1
    if binned:
        weights, edges = np.histogram(x, 12, (100, 160))
        axes = [{"name": "m", "min": 100, "max": 160, "nbins": 12}]
        hs3["data"] = [
            {"name": "obs", "type": "binned", "axes": axes, "contents": weights.tolist()}
        ]
        x = edges[:-1] + 2.5

    def closed_form(s, k):
        falling = k * np.exp(-k * (x - 100)) / -np.expm1(-60 * k)
        return -2 * np.sum(weights * np.log(s * norm.pdf(x, 125, 2) + (1 - s) * falling))

    model = bernhf.Model(bernhf.from_hs3(hs3))
    change = model.twice_nll({"s": 0.1, "k": 0.05}) - model.twice_nll()
    assert change == pytest.approx(closed_form(0.1, 0.05) - closed_form(0.2, 0.03), abs=1e-8)


@needs("root")
def test_root_agrees_on_every_interpolation_and_on_other_widths(tmp_path):
    jobs = {}
    for code in (0, 1, 2, 4, 5):
        hs3 = as_root_writes()
        hs3["analyses"] = [hs3["analyses"][1] | {"name": "ModelConfig"}]
        hs3["distributions"][2]["sigma"] = 1.5
        second = {"name": "jes", "type": "normsys", "data": {"lo": 1.1, "hi": 0.8}}
        part(hs3, TOP).append(second | {"interpolation": code})
        part(hs3, f"{TOP}/1")["interpolation"] = code
        (path := tmp_path / f"{code}.json").write_text(json.dumps(hs3))
        jobs[str(code)] = import_job(path, reach=0.9)
    answers = ask(
        "root", {k: job | {"data": "obsData_sr"} for k, (job, _) in jobs.items()}, tmp_path
    )
    errors = {code: largest_error(answers[code], ours) for code, (_, ours) in jobs.items()}
    assert max(errors.values()) < 1e-5, errors


@needs("root")
def test_root_agrees_on_a_file_with_defaults(tmp_path):
    hs3 = as_root_writes()
    hs3["analyses"] = [hs3["analyses"][1] | {"name": "ModelConfig"}]
    del hs3["distributions"][0]["samples"][2]["data"]["errors"]
    (path := tmp_path / "hs3.json").write_text(json.dumps(hs3))
    job, ours = import_job(path)
    answer = ask("root", {"file": job | {"data": "obsData_sr"}}, tmp_path)["file"]
    assert largest_error(answer, ours) < 1e-5


@needs("root")
def test_histfactory_models_come_back_with_roots_likelihood(shared, tmp_path):
    names = ["atlas-dv-muon", "atlas-displaced", "atlas-ttbar", "atlas-ttz-3l"]
    workspaces = {n: bernhf.load(shared / f"corpus/{n}.json.gz").to_dict() for n in names}
    workspaces["poisson"] = workspaces["gaussian"] = json.loads(
        (shared / "hs3/a.bernhf.json").read_text()
    )
    exports = {}
    for name, workspace in workspaces.items():
        start = GAUSSIAN if name == "gaussian" else "<Sample "
        made = through_histfactory(
            workspace, tmp_path / name, lambda xml, start=start: xml.replace("<Sample ", start, 1)
        )
        exports[name] = {"histfactory": made, "file": str(tmp_path / f"{name}.json")}
    ask("root", exports, tmp_path)
    jobs = {name: import_job(job["file"]) for name, job in exports.items()}
    # ROOT misreads the Gaussian staterror that it wrote, so there its own workspace must answer.
    jobs["gaussian"][0].update(exports["gaussian"])
    answers = ask("root", {name: job for name, (job, _) in jobs.items()}, tmp_path)
    for name, (job, ours) in jobs.items():
        assert largest_error(answers[name], ours) < 1e-5, name
        parameters = bernhf.Model(bernhf.from_hs3(job["file"])).parameters
        for i, theirs in enumerate(job["points"][0]):
            start, lo, hi, constant = answers[name]["variables"][theirs]
            assert (parameters.start[i], parameters.fixed[i]) == (start, constant), theirs
            assert constant or (parameters.lower[i], parameters.upper[i]) == (lo, hi), theirs
