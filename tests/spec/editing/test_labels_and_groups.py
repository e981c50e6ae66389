"""Display labels and groups of parameters follow the names that they refer to."""

import pytest
from helpers.small_workspace import changed, put, small_workspace

import bernhf

LABELS = {"sr": "Signal region", "bkg": "Continuum", "mu": r"$\mu$", "poly[1]": "$c_1$", "m": "$m$"}
GROUPS = {"detector": ["jes", "lumi"], "simulation": ["stat", "sys[0]"]}


@pytest.fixture
def workspace():
    edits = put("/labels", LABELS), put("/measurements/0/config/groups", GROUPS)
    return bernhf.Workspace(changed(*edits))


def groups(workspace):
    return workspace.measurement()["config"].get("groups")


def test_they_need_format_3_and_leave_the_likelihood_alone(workspace):
    assert workspace["bernhf"] == 3
    assert bernhf.Model(workspace).twice_nll() == bernhf.Model(small_workspace()).twice_nll()
    assert bernhf.validate(workspace).notes == ()


def test_a_group_holds_the_unmasked_parameters_of_its_modifiers(workspace):
    parameters = bernhf.Model(workspace).parameters
    members = {g: {parameters.names[i] for i in at} for g, at in parameters.groups.items()}
    assert members == {"detector": {"jes", "lumi"}, "simulation": {"stat[0]", "stat[2]", "sys[0]"}}


def test_they_follow_a_rename(workspace):
    parameters = {"mu": "r", "poly": "p", "jes": "scale", "sys": "mc"}
    renamed = workspace.rename(parameters, {"bkg": "qcd"}, {"sr": "tight"})
    assert renamed["labels"] == dict(
        zip(["tight", "qcd", "r", "p[1]", "m"], LABELS.values(), strict=True)
    )
    assert groups(renamed) == {"detector": ["scale", "lumi"], "simulation": ["stat", "mc[0]"]}


def test_a_label_stays_while_something_else_has_its_name(workspace):
    both = workspace.rename(channels={"cr": "bkg"})
    labels = both.rename(samples={"bkg": "qcd"})["labels"]
    assert labels["bkg"] == labels["qcd"] == "Continuum"


def test_pruning_drops_what_named_the_pruned(workspace):
    pruned = workspace.prune(modifiers=["jes", "poly", "stat", "sys"])
    assert groups(pruned) == {"detector": ["lumi"]}
    assert set(pruned["labels"]) == {"sr", "bkg", "mu", "m"}
    assert bernhf.validate(pruned).notes == ()


def test_a_join_has_those_of_both(workspace):
    other = bernhf.Workspace(small_workspace()).prune(channels=["cr", "map", "peak"])
    other = other.rename({"stat": "stat2", "jes": "jer"}, channels={"sr": "sr2"})
    edits = [
        put("/labels", {"sr2": "Second", "mu": "other"}),
        put("/measurements/0/config/groups", {"detector": ["jer", "lumi"]}),
    ]
    joined = bernhf.combine(workspace, other.patch(edits), join="outer")
    assert joined["labels"] == {**LABELS, "sr2": "Second"}
    assert groups(joined) == {**GROUPS, "detector": ["jes", "lumi", "jer"]}


def test_names_that_match_nothing_are_noted():
    edits = put("/labels", {"SR": "x"}), put("/measurements/0/config/groups", {"g": ["JES"]})
    first, second = bernhf.validate(changed(*edits)).notes
    assert "'JES'" in first
    assert "'SR'" in second
