"""Our HS3 files have our likelihood in ROOT and pyhs3, and come back as they were.

Set HS3_RANDOM to give ROOT more than the usual number of random workspaces.
"""

import json
import os
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
from helpers.hs3_models import masked_and_weighted, modifier, spectra, spectrum, with_format_3
from helpers.hs3_readers import ask, export_job, largest_error, needs, points_of
from helpers.random_workspaces import random_workspace

import bernhf

EXAMPLES = sorted((Path(__file__).parents[2] / "workspaces").glob("*.json"))
RANDOM = {f"random_{i}": random_workspace(i) for i in range(int(os.environ.get("HS3_RANDOM", "8")))}


def awkward():
    """Names that ROOT cannot take, a Poisson staterror, and samples that go below 0."""
    shift = {"lo_data": [0, 9, -1], "hi_data": [4, 1, -3]}
    rare = [modifier("jet energy", "histosys", shift), modifier("model", "normfactor")]
    main = [
        modifier("jet_energy", "normsys", {"lo": 0.9, "hi": 1.2}),
        modifier("\u03b3 stat", "staterror", [3, 2, 2]),
        modifier("nom_jet_energy", "histosys", {"lo_data": [45, 42, 30], "hi_data": [56, 39, 29]}),
    ]
    samples = [
        {"name": "t/W", "data": [0, 4, -2], "modifiers": rare},
        {"name": "t_W", "data": [50, 40, 30], "modifiers": main},
        {"name": "2", "data": [1, 5, 2], "modifiers": [modifier("\u03bc", "normfactor")]},
    ]
    settings = [
        {"name": "\u03b3 stat", "constraint": "poisson"},
        {"name": "nom_jet_energy", "auxdata": [0.5]},
        {"name": "model", "fixed": True},
    ]
    config = {"poi": "\u03bc", "parameters": settings}
    return {
        "version": "1.0.0",
        "channels": [{"name": "channel", "samples": samples}],
        "observations": [{"name": "channel", "data": [49, 52, 31]}],
        "measurements": [{"name": "my fit", "config": config}],
    }


RANDOM["far_from_its_constraints"] = random_workspace(40)
BINNED = spectra(binned=True) | RANDOM | {"awkward": awkward()}
WORKSPACES = {path.stem: bernhf.load(path) for path in EXAMPLES}
WORKSPACES |= BINNED | spectra(binned=False) | masked_and_weighted() | with_format_3()
FOR_PYHS3 = [
    *("note_example", "peak_search", "multi_channel", "awkward", "random_0", "random_1"),
    *("gaussian_bins", "crystal_ball_bins", "dijet_bins", "masked_bins", "weighted_bins"),
]


@pytest.fixture(scope="module")
def in_root(tmp_path_factory):
    folder, jobs, ours = tmp_path_factory.mktemp("root"), {}, {}
    for name, workspace in WORKSPACES.items():
        best = bernhf.fit(workspace).values
        jobs[name], ours[name] = export_job(workspace, folder / f"{name}.json", [best], fit=True)
    jobs["awkward"]["toys"] = 400
    # At its default of 1e-7, ROOT's own integration moves these by up to 2e-4, as the file warns.
    for name in ("voigtian_events", "formula_events", "defined_events"):
        jobs[name]["epsilon"] = 1e-10
    return ask("root", jobs, folder), ours


def has_negative_polynomial(workspace, point):
    factors = (factor for factor in bernhf.Model(workspace).factors if not factor.exponential)
    return any((f.offset + point[f.coefficients] @ f.at_bins() < 0).any() for f in factors)


@needs("root")
@pytest.mark.parametrize("name", WORKSPACES)
def test_root_has_our_likelihood_and_our_minimum(in_root, name):
    answer, ours = in_root[0][name], in_root[1][name]
    assert largest_error(answer, ours) < 1e-5
    gap, fit = answer["minimum"] - answer["values"][-1], bernhf.fit(WORKSPACES[name])
    # ROOT may go lower only by letting a polynomial be negative, as the file warns.
    assert gap > -1e-3 or has_negative_polynomial(WORKSPACES[name], np.array(answer["best"]))
    # A random workspace may have its best fit at infinity, where Minuit does not follow.
    if name not in RANDOM or (fit.valid and np.abs(fit.best.values).max() < 1e6):
        assert gap < 1e-3


@needs("root")
def test_roots_toys_draw_every_auxiliary_datum(in_root):
    toys = in_root[0]["awkward"]["toys"]
    tau = np.array([50 / 3, 40 / 2, 30 / 2]) ** 2
    wanted = {f"nom_n___stat_{i}": (mean, mean**0.5) for i, mean in enumerate(tau)}
    wanted |= dict.fromkeys(
        ["nom_jet_energy_2_2", "nom_jet_energy_2", "nom_nom_jet_energy"], (0, 1)
    )
    wanted["events"] = (131, 131**0.5)  # one is in the category that carries the constraints
    assert toys[0].keys() == wanted.keys()
    for name, (mean, sigma) in wanted.items():
        pulls = (np.array([toy[name] for toy in toys]) - mean) / sigma
        assert abs(pulls.mean()) < 4 / len(toys) ** 0.5
        assert abs(pulls.std() - 1) < 4 / (2 * len(toys)) ** 0.5


@needs("pyhs3")
def test_pyhs3_has_our_likelihood(tmp_path):
    jobs = {}
    for name in FOR_PYHS3:
        job, ours = export_job(WORKSPACES[name], tmp_path / f"{name}.json")
        held = ours < 1400  # it multiplies the bins' probabilities, which then underflows
        assert held.sum() > 2
        jobs[name] = job | {"points": list(compress(job["points"], held))}, ours[held]
    answers = ask("pyhs3", {name: job for name, (job, _) in jobs.items()}, tmp_path)
    errors = {name: largest_error(answers[name], ours) for name, (_, ours) in jobs.items()}
    assert max(errors.values()) < 1e-5, errors


@pytest.mark.parametrize("name", WORKSPACES)
def test_an_export_comes_back_whole(name):
    workspace = bernhf.Workspace(WORKSPACES[name])
    hs3 = json.loads(json.dumps(bernhf.to_hs3(workspace), sort_keys=True, allow_nan=False))
    back = bernhf.from_hs3(hs3)
    assert back == workspace.blinded()
    assert bernhf.Model(back).twice_nll() == bernhf.Model(workspace).twice_nll()
    parts = [*hs3["functions"], *hs3["distributions"], *hs3["parameter_points"][0]["parameters"]]
    names = [part["name"] for part in parts]
    assert len(set(names)) == len(names)
    assert all(name.isascii() and name.isidentifier() for name in names)


@pytest.mark.parametrize(
    "name", ["morphed_0", "morphed_1", "defined_bins", "centres_polynomial", "negative_weights"]
)
def test_the_functions_of_an_export_have_our_likelihood(name):
    """Without its workspace, an export is read from its functions alone."""
    model, hs3 = bernhf.Model(WORKSPACES[name]), bernhf.to_hs3(WORKSPACES[name])
    there = hs3["misc"].pop("bernhf")["parameters"]
    workspace = bernhf.from_hs3(hs3, unclipped=True)
    here = {theirs: ours for ours, theirs in workspace["metadata"]["hs3"]["parameters"].items()}
    names = [here.get(n, n) for n in (there.get(n, n) for n in model.parameters.names)]
    back = bernhf.Model(workspace)
    gaps = [
        back.twice_nll(dict(zip(names, point, strict=True))) - model.twice_nll(point)
        for point in points_of(model)
    ]
    assert np.ptp(gaps) < 1e-6


def test_what_hs3_cannot_hold_is_refused_by_name():
    mixed, masked, chosen = (spectrum(**keys) for keys in ({}, {"mask": [True] + [False] * 9}, {}))
    mixed["channels"][0]["samples"][0]["in_bins"] = "centre"
    for sample in masked["channels"][0]["samples"]:
        sample["in_bins"] = "centre"
    for i, sample in enumerate(chosen["channels"][0]["samples"]):
        sample["form"] = {"choice": "which", "index": i}
    cases = [(mixed, "sample 'continuum'.*centres"), (masked, "has a mask"), (chosen, "forms")]
    for workspace, message in cases:
        with pytest.raises(bernhf.InputError, match=message):
            bernhf.to_hs3(workspace)


def needs_new_root(workspace):
    notes = bernhf.to_hs3(workspace)["misc"]["bernhf"]["notes"]
    return any("needs ROOT 6.40" in note for note in notes)


def test_a_note_names_the_version_of_root_that_a_file_needs():
    assert needs_new_root(WORKSPACES["peak_search"])
    assert needs_new_root(WORKSPACES["dijet_events"])
    assert not needs_new_root(WORKSPACES["unbinned_peak"])


@needs("old_root")
def test_root_6_32_reads_every_export_that_has_no_such_note(tmp_path):
    plain = random_workspace(3, polynomials=False, masks=False, shapes=False, overrides=False)
    for sample in (s for channel in plain["channels"] for s in channel["samples"]):
        kinds = ("normfactor", "normsys", "histosys")
        sample["modifiers"] = [m for m in sample["modifiers"] if m["type"] in kinds]
    workspaces = {n: w for n, w in (WORKSPACES | {"plain": plain}).items() if not needs_new_root(w)}
    assert {"plain", "unbinned_peak"} <= workspaces.keys()
    jobs = {n: export_job(w, tmp_path / f"{n}.json", epsilon=1e-10) for n, w in workspaces.items()}
    answers = ask("old_root", {name: job for name, (job, _) in jobs.items()}, tmp_path)
    errors = {name: largest_error(answers[name], ours) for name, (_, ours) in jobs.items()}
    assert max(errors.values()) < 1e-5, errors


@pytest.mark.parametrize("binned", [True, False])
def test_what_is_masked_leaves_no_trace(binned):
    mask = [i == 7 for i in range(10)] if binned else [[130, 138]]
    one, other = (spectrum(binned=binned, mask=mask) for _ in range(2))
    for k, workspace in enumerate((one, other)):
        (seen,) = workspace["observations"]
        if binned:
            seen["data"][7] += 5 * k
            seen["variances"] = [1.5 * count for count in seen["data"]]
        else:
            seen["events"] += [133.3] * k
            seen["weights"] = [0.5] * len(seen["events"])
    assert json.dumps(bernhf.to_hs3(one)) == json.dumps(bernhf.to_hs3(other))


@pytest.mark.parametrize(
    "edit",
    [
        lambda hs3: hs3["data"][0]["contents"].__setitem__(0, 7),
        lambda hs3: hs3["functions"][-1].update(factors=["mu"]),
        lambda hs3: hs3["parameter_points"][0]["parameters"][0].update(const=True),
        lambda hs3: hs3["misc"]["bernhf"]["workspace"]["observations"][0]["data"].reverse(),
        lambda hs3: hs3["misc"]["bernhf"].pop("sha256"),
    ],
)
def test_an_edited_export_is_not_read_as_the_original(edit):
    hs3 = bernhf.to_hs3(spectrum(polynomial="plain"))
    edit(hs3)
    back = bernhf.from_hs3(hs3)
    assert "was edited" in back["metadata"]["hs3"]["notes"][-1]
    assert not any("shape" in sample for sample in back["channels"][0]["samples"])


def test_an_edited_export_of_plain_histfactory_is_read_with_its_edit():
    workspace = random_workspace(3, polynomials=False, masks=False, shapes=False, overrides=False)
    hs3 = bernhf.to_hs3(workspace)
    hs3["data"][0]["contents"][0] += 30
    workspace["observations"][-1]["data"][0] += 30
    ours, back = (bernhf.fit(w) for w in (workspace, bernhf.from_hs3(hs3, unclipped=True)))
    assert back.twice_nll == pytest.approx(ours.twice_nll, abs=1e-6)


def test_the_command_takes_a_measurement_there_and_back(cli, tmp_path):
    workspace = awkward()
    workspace["measurements"].append({"name": "b", "config": {"poi": "model", "parameters": []}})
    bernhf.save(workspace, source := tmp_path / "w.json")
    there = cli(
        "convert", source, "--to", "hs3", "--measurement", "b", "-o", tmp_path / "h.json.gz"
    )
    assert there.exit_code == 0
    back = json.loads(cli("convert", tmp_path / "h.json.gz", "--to", "bernhf").stdout)
    assert back["measurements"] == workspace["measurements"][::-1]
    wrong_way = cli("convert", source, "--to", "bernhf")
    assert (wrong_way.exit_code, "is not HS3" in wrong_way.stderr) == (2, True)
