"""Real datacards against Combine's recorded answers. Those with a RooMultiPdf are left out."""

import json
from functools import cache
from pathlib import Path

import pytest
from helpers.published_cards import COMBINE_IS_WRONG, ONE_BIN, UNEQUAL_BINS, limit_tolerance

import bernhf

CARDS = Path(__file__).parents[3] / "shared" / "combine" / "cards"
REFERENCE = json.loads(path.read_text()) if (path := CARDS / "reference.json").exists() else {}
NAMES = [name for name, one in REFERENCE.items() if "RooMultiPdf" not in one["classes"]]

pytestmark = pytest.mark.usefixtures("shared")


@cache
def workspace_of(name):
    return bernhf.from_datacard(CARDS / name, mass=REFERENCE[name]["mass"])


@pytest.mark.parametrize("name", NAMES or ["missing"])
def test_the_likelihood_and_the_limit_are_combines(name):
    reference, model = REFERENCE[name], bernhf.Model(workspace_of(name))
    assert (~model.parameters.fixed).sum() == reference["free_parameters"]
    for point in reference["points"]:
        nominal = dict.fromkeys(point["values"], 0) | reference["nominal"]
        difference = model.twice_nll(nominal | point["values"]) - model.twice_nll(nominal)
        assert difference == pytest.approx(point["delta_twice_nll"], abs=1e-4)
    if name not in COMBINE_IS_WRONG:
        theirs = reference["limit"]["observed"]
        ours = bernhf.limit(model, toys=0).observed
        assert ours == pytest.approx(theirs, abs=limit_tolerance(theirs))


def test_a_card_with_a_flat_likelihood_has_no_limit():
    workspace, claimed = workspace_of(ONE_BIN), REFERENCE[ONE_BIN]["limit"]["observed"]
    held = [bernhf.fit(workspace, fixed={"r": r}, toys=0).twice_nll for r in (0, claimed)]
    assert held[0] == pytest.approx(held[1], abs=1e-6)
    with pytest.raises(bernhf.ResultError, match="flat direction"):
        bernhf.limit(workspace, toys=0)


def test_where_combines_asimov_data_are_wrong_its_statistic_is_still_ours():
    workspace = workspace_of(UNEQUAL_BINS)
    held = [bernhf.fit(workspace, fixed={"r": r}, toys=0).twice_nll for r in (0, 9.513)]
    assert held[1] - held[0] == pytest.approx(4.45893, abs=1e-3)  # from --singlePoint 9.513 -v 1
    assert "unequal widths" in workspace["metadata"]["datacard"]["notes"][0]
