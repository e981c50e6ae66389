"""Every inference gives the same answer on the pyhf backend."""

import json

import pytest

import bernhf


def both(function, *arguments, **options):
    return [function(*arguments, backend=name, **options) for name in ("newton", "pyhf")]


def assert_fits_agree(model):
    ours, theirs = both(bernhf.fit, model)
    assert theirs.valid
    assert theirs.twice_nll == pytest.approx(ours.twice_nll, abs=1e-4)
    assert dict(theirs.errors) == pytest.approx(dict(ours.errors), rel=0.01)


@pytest.mark.parametrize(
    "name", ["note_example", "peak_search", "multi_channel", "transfer_factor"]
)
def test_fits_of_the_examples(examples, name):
    assert_fits_agree(bernhf.Model(bernhf.load(examples / f"{name}.json")))


@pytest.mark.parametrize("name", ["atlas-sbottom/BkgOnly", "atlas-2l-ewk", "atlas-dv-muon"])
def test_fits_of_published_likelihoods(shared, name):
    assert_fits_agree(bernhf.Model(bernhf.load(shared / "corpus" / f"{name}.json.gz")))


def numbers(value):
    if isinstance(value, dict):
        if "impacts" in value:  # near ties may be ranked in either order
            value = {**value, "impacts": {impact["name"]: impact for impact in value["impacts"]}}
        return numbers([value[key] for key in sorted(value)])
    if isinstance(value, list):
        return [number for item in value for number in numbers(item)]
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize(
    "command",
    [
        "select-order --max-order 3 --toys 0",
        "interval",
        "scan --points 3",
        "contour mu shape[0] --points 4 --cl 0.68",
        "cls",
        "limit",
        "limit --asimov",
        "significance",
        "ranking",
        "yields",
        "cramer-rao",
        "toys --toys 5",
    ],
)
def test_every_verb(cli, examples, command):
    verb, *rest = command.split()
    runs = [
        cli(verb, examples / "peak_search.json", *rest, "--backend", b, "--json")
        for b in ("newton", "pyhf")
    ]
    ours, theirs = (numbers(json.loads(run.stdout)) for run in runs)
    assert [run.exit_code for run in runs] == [0, 0]
    assert len(ours) > 2
    assert theirs == pytest.approx(ours, rel=2e-3, abs=2e-4)
