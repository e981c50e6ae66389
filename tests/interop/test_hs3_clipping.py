"""Samples that are clipped at 0, as ROOT clips those with a histosys."""

import numpy as np
import pytest
from helpers.counting import modifier, one_channel, polynomial, sample
from helpers.hs3_models import as_root_writes
from helpers.hs3_readers import (
    ask,
    export_job,
    import_job,
    largest_error,
    needs,
    through_histfactory,
)
from scipy.stats import norm, poisson

import bernhf


def histosys(name, lo, hi):
    return modifier(name, "histosys", {"lo_data": lo, "hi_data": hi})


def clipped(*parameters, clip=True):
    shifts = histosys("a", [-3, 4, -1], [7, 7, -1]), histosys("b", [3, 9, -2], [2, 0, 3])
    samples = [
        sample("s", [1, 5, 2], modifier("mu")),
        sample("flat", [20, 20, 20]),
        sample("rare", [2, 5, -1], *shifts, polynomial(1)) | {"clip": clip},
        sample("still", [-2, 1, 1]) | {"clip": clip},
    ]
    return one_channel(samples, [22, 31, 24], "mu", parameters)


def test_an_import_is_clipped_where_root_would_clip_it():
    hs3 = as_root_writes()
    hs3["distributions"][0]["samples"][2]["modifiers"][1]["data"]["lo"]["contents"] = [18, -1]
    exact, unclipped = (bernhf.from_hs3(hs3, unclipped=flag) for flag in (False, True))
    assert [s["name"] for s in exact["channels"][0]["samples"] if s.get("clip")] == ["wz"]
    assert exact["bernhf"] == 2
    assert not any("clip" in s for s in unclipped["channels"][0]["samples"])
    at = {"jes": -2}  # 10 - 2 * 11 in the second bin
    ours, pyhfs = (bernhf.Model(w).expected(at) for w in (exact, unclipped))
    assert ours - pyhfs == pytest.approx([0, 12])


def test_an_import_that_stays_positive_within_its_bounds_is_not_clipped():
    samples = bernhf.from_hs3(as_root_writes())["channels"][0]["samples"]
    assert not any("clip" in s for s in samples)


def test_the_likelihood_is_the_closed_form():
    model = bernhf.Model(clipped())

    def closed_form(a, b, rare):
        rates = np.array([21, 26, 23]) + rare
        return -2 * (poisson.logpmf([22, 31, 24], rates).sum() + norm.logpdf([a, b]).sum())

    for a, b, rare in [(0, 0, [2, 5, 0]), (-1, 2, [0, 0, 7]), (1, -1, [8, 11, 0])]:
        assert model.twice_nll({"a": a, "b": b}) == pytest.approx(closed_form(a, b, rare))


def test_the_compiler_refuses_it_by_name():
    with pytest.raises(bernhf.InputError, match=r"(?s)sample 'rare'.*clipped at 0.*--unclipped"):
        bernhf.compile_workspace(clipped())
    spec = bernhf.compile_workspace(clipped(clip=False)).spec
    assert not any("clip" in s for c in spec["channels"] for s in c["samples"])


def test_a_bundle_leaves_out_the_files_for_pyhf(cli, tmp_path):
    bernhf.save(clipped(), source := tmp_path / "w.json")
    assert cli("publish", source, "--toys", "0", "-o", folder := tmp_path / "bundle").exit_code == 0
    assert not (folder / "pyhf-workspace.json").exists()
    assert "clipped at 0" in (folder / "record.json").read_text()
    assert bernhf.from_hs3(folder / "hs3.json")["channels"][0]["samples"][2]["clip"]
    assert cli("verify", folder).exit_code == 0


@needs("root")
def test_root_agrees_on_exports(tmp_path):
    workspaces = {"plain": clipped(), "off_centre": clipped({"name": "a", "auxdata": [0.3]})}
    far = [{"a": -2, "b": 2}, {"a": -0.7, "b": 0.6}]
    jobs = {name: export_job(w, tmp_path / f"{name}.json", far) for name, w in workspaces.items()}
    answers = ask("root", {name: job for name, (job, _) in jobs.items()}, tmp_path)
    for name, (_, ours) in jobs.items():
        assert largest_error(answers[name], ours) < 1e-5, name


@needs("root")
def test_root_agrees_on_a_published_likelihood_that_it_clips(shared, tmp_path):
    workspace = bernhf.load(shared / "corpus/atlas-2l-ewk.json.gz").to_dict()
    made = through_histfactory(workspace, tmp_path / "xml")
    ask("root", {"export": {"histfactory": made, "file": str(tmp_path / "h.json")}}, tmp_path)
    jobs = {str(flag): import_job(tmp_path / "h.json", unclipped=flag) for flag in (False, True)}
    answers = ask("root", {name: job for name, (job, _) in jobs.items()}, tmp_path)
    exact, unclipped = (largest_error(answers[name], ours) for name, (_, ours) in jobs.items())
    assert exact < 1e-5
    assert unclipped > 0.01
