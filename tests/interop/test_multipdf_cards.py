"""Why the two published cards with a RooMultiPdf do not give Combine's reference numbers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers.combine_runs import VARIABLE, has_combine, run_combine

import bernhf

pytestmark = pytest.mark.skipif(not has_combine(), reason=f"{VARIABLE} is not set")
DIMUON, DIPHOTON = "combine/ci/datacard_RooMultiPdf.txt", "fsetti-ggtt_nonres_cards/SM/SR2.txt"


def converted(shared, name, folder):
    card = shared / "combine/cards" / name
    run_combine("text2workspace.py", card.name, "-m", 125, "-o", folder / "w.root", cwd=card.parent)
    return bernhf.from_datacard(card, mass=125)


def test_combine_has_our_likelihood_once_its_pdfs_are_normalised(shared, tmp_path):
    """ROOT's integrals are up to 3e-6 off, which with 1.6 million events reorders the forms."""
    workspace = converted(shared, DIMUON, tmp_path)
    reference = json.loads((shared / "combine/cards/reference.json").read_text())[DIMUON]
    settings = workspace["measurements"][0]["config"]["parameters"]
    model = bernhf.Model(workspace)
    start = dict.fromkeys(model.parameters.names, 0.0) | {"r": 1.0}
    start |= {s["name"]: s["inits"][0] for s in settings if "inits" in s}
    points = [start, *(start | point["values"] for point in reference["points"])]
    for index in range(3):
        held = {"pdf_index_ggh": index}
        points.append(start | dict(bernhf.fit(workspace, fixed=held).values) | held)
    (tmp_path / "points.json").write_text(json.dumps(points))
    script = Path(__file__).parents[1] / "helpers/renormalised_combine.py"
    arguments = "w.root", "mh_ggh", "points.json", "answers.json"
    run_combine("python", "-P", script, *arguments, cwd=tmp_path)
    as_root_has_it, normalised = np.array(json.loads((tmp_path / "answers.json").read_text())).T
    ours = np.array([model.twice_nll(point) for point in points])
    recorded = [point["delta_twice_nll"] for point in reference["points"]]
    assert as_root_has_it[1:4] - as_root_has_it[0] == pytest.approx(recorded, abs=1e-6)
    assert normalised - normalised[0] == pytest.approx(ours - ours[0], abs=1e-4)
    assert np.argmin(as_root_has_it[4:]) != np.argmin(normalised[4:])


def test_combine_has_our_limit_once_it_holds_the_mass(shared, tmp_path):
    """Unless told, Combine leaves MH free, and the signal moves out of the blinded window."""
    workspace = converted(shared, DIPHOTON, tmp_path)
    assert any("MH" in note for note in workspace["metadata"]["datacard"]["notes"])
    options = "-M", "AsymptoticLimits", "-m", 125, "--freezeParameters", "MH"
    printed = run_combine("combine", "w.root", *options, cwd=tmp_path)
    theirs = float(re.search(r"Observed Limit: r < (\S+)", printed)[1])
    assert bernhf.limit(workspace, toys=0).observed == pytest.approx(theirs, rel=0.02)
