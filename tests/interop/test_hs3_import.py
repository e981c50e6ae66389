"""HistFactory models in HS3 come in with ROOT's likelihood, or are refused by name."""

import json
from itertools import pairwise

import numpy as np
import pytest
from helpers.hs3_models import as_root_writes
from helpers.hs3_readers import ask, import_job, largest_error, needs, through_histfactory
from scipy.stats import norm, poisson

import bernhf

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
        ("distributions/0", {"type": "mixture_dist"}, "distribution 'model_sr'.*'mixture_dist'"),
        ("distributions/2", {"type": "lognormal_dist"}, "distribution 'xsTerm'.*'lognormal_dist'"),
        ("distributions/2", {"sigma": 2}, "modifier 'xs'.*width other than 1"),
        ("distributions/1", {"sigma": "k"}, "'lumiConstraint', sigma: 'k' is not a constant"),
        ("distributions/0/axes/0", {"nbins": 10**12}, "axis 'obs_x_sr', nbins"),
        (f"{TOP}/1", {"interpolation": 1}, "sample 'top', modifier 'xs', interpolation"),
        (f"{TOP}/1", {"constraint_name": "none"}, "modifier 'xs'.*no distribution 'none'"),
        (f"{TOP}/1", {"type": "shapenorm"}, "modifier 'xs'.*'shapenorm'"),
        (f"{TOP}/0", {"constraint": "Gauss"}, "modifier 'staterror', constraint.*'Poisson'"),
        (f"{WZ}/2", {"constraint_type": "LogNormal"}, "modifier 'ss'.*'LogNormal'"),
        (f"{WZ}/2", {"parameters": ["g1", "g0"]}, "two constraints|also in another"),
        (f"{WZ}/1/data/lo", {"contents": [18]}, "modifier 'jes', data, lo.*1 item for 2 bins"),
        ("data/1", {"type": "unbinned"}, "data 'obsData_sr'"),
        ("data/1", {"contents": [60, "35"]}, "data 'obsData_sr', contents, item 1"),
        ("analyses/1", {"prior": "xsTerm"}, "analysis 'fit', prior"),
        ("functions/0", {"expression": "1/2*k"}, "function 'rate'.*whole numbers"),
        ("functions/0", {"expression": "rate*2"}, "function 'rate'.*itself"),
        ("functions/0", {"expression": "k*obs_x_sr"}, "modifier 'rate'.*observable"),
        ("functions/0", {"expression": "k*kk"}, "modifier 'rate'.*'kk'"),
        ("functions/0", {"expression": "__import__('os').getcwd()"}, "function 'rate'"),
        ("functions/0", {"type": "interpolation"}, "function 'rate'.*'interpolation'"),
    ],
)
def test_what_cannot_be_held_is_refused_by_name(path, keys, message):
    hs3 = as_root_writes()
    part(hs3, path).update(keys)
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.from_hs3(hs3)


def test_functions_that_double_at_each_level_are_refused_quickly():
    hs3 = as_root_writes()
    names = ["rate", *(f"f{i}" for i in range(35)), "k"]
    hs3["functions"] = [
        {"name": name, "type": "product", "factors": [inner, inner]}
        for name, inner in pairwise(names)
    ]
    with pytest.raises(bernhf.InputError, match="over the limit of 4,000 characters"):
        bernhf.from_hs3(hs3)


def test_a_small_file_that_implies_a_huge_model_is_refused_quickly():
    hs3, bins = as_root_writes(), 10_000
    modifiers = [{"name": f"free{i}", "type": "shapefactor"} for i in range(10_000)]
    channel = hs3["distributions"][0]
    channel["samples"] = [{"name": "b", "data": {"contents": [1] * bins}, "modifiers": modifiers}]
    channel["axes"][0]["nbins"] = hs3["data"][1]["axes"][0]["nbins"] = bins
    hs3["data"][1]["contents"] = [1] * bins
    with pytest.raises(bernhf.InputError, match=r"sample 'b'.*over 2,000,000 bins"):
        bernhf.from_hs3(hs3)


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
