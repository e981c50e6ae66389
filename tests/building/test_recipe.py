"""The recipe schema, and the keywords and options that it stands for."""

import dataclasses
import inspect

import numpy as np
import pytest

import bernhf
from bernhf.building.options import ChannelOptions
from bernhf.spec import read_json, schema_path


def test_the_schema_the_keywords_and_the_options_agree():
    schema = read_json(schema_path("recipe"))
    fields = {field.name for field in dataclasses.fields(ChannelOptions)}
    assert set(schema["definitions"]["channel"]["properties"]) == fields
    assert set(schema["properties"]) == fields | {
        "channels",
        "parameters",
        "poi",
        "labels",
        "groups",
    }
    assert set(inspect.signature(bernhf.build).parameters) == {
        *schema["properties"],
        "recipe",
        "seed",
        "jobs",
        "scheduler",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"data: t.csv\nrange: 24\n", r"r.yaml, range: .* like 120:130"),
        (b"channels:\n  sr: {data: t.csv, rebinn: 2}\n", r"r.yaml, channels, sr: .* mean 'rebin'"),
        (b"- t.csv\n", r"r.yaml: must be an object, not a list"),
        (b"data: t.csv\nunit: \xb5m\n", r"r.yaml, line 2: the file is not UTF-8"),
    ],
)
def test_a_recipe_is_refused_by_path(tmp_path, content, message):
    (tmp_path / "r.yaml").write_bytes(content)
    with pytest.raises(bernhf.InputError, match=message):
        bernhf.build(recipe=tmp_path / "r.yaml")


def test_numpy_values_and_open_ends_are_options():
    built = bernhf.build(
        ([5, 6, 7, 8], np.arange(5)),
        backgrounds={"flat": "uniform:yield=9"},
        order=np.int64(1),
        normalized=np.True_,
        range=(1, np.inf),
        bins=np.array([1, 2, 4]),
        mask=np.array([[1, 2]]),
    )
    assert built["observations"][0]["data"] == [6, 15]
    assert built["channels"][0]["mask"] == [True, False]
    assert built.polynomials["shape"].normalized


SYSTEMATICS = {"scale": {"scale": 0.01}, "smear_{channel}": {"resolution": 0.1}, "k": {"rate": 0.1}}


def two_categories(**options):
    signal = {"source": "gaussian:mean=5,sigma=1,yield=9", "variations": SYSTEMATICS}
    data = (np.full(10, 50), np.arange(11))
    return bernhf.build(data, signal=signal, channels={"a": {}, "b": {}}, order=0, **options)


def test_labels_and_groups_reach_the_workspace():
    labels = {"mu": r"$\mu$", "a": "Barrel"}
    built = two_categories(labels=labels, groups={"energy": ["scale", "smear_*"], "theory": "k"})
    assert built["labels"] == labels
    parameters = bernhf.Model(built).parameters
    members = {name: {parameters.names[i] for i in at} for name, at in parameters.groups.items()}
    assert members == {"energy": {"scale", "smear_a", "smear_b"}, "theory": {"k"}}


@pytest.mark.parametrize("member", ["scael", "jes_*"])
def test_a_group_of_unknown_parameters_is_refused(member):
    with pytest.raises(bernhf.InputError, match="groups, energy: there is no parameter"):
        two_categories(groups={"energy": [member]})
