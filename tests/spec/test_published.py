"""Valid pyhf workspaces load unchanged, and the schema agrees with the code."""

import gzip
import json

import jsonpatch
import jsonschema
import pyhf
import pytest
from helpers.random_workspaces import random_workspace
from helpers.small_workspace import small_workspace

import bernhf
from bernhf.shapes import SHAPES
from bernhf.spec import schema_path

SCHEMA = json.loads(schema_path("workspace").read_bytes())


def read(path):
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)


def test_published_workspaces_load_unchanged(shared):
    patterns = ["corpus/*.json.gz", "corpus/*/BkgOnly.json.gz", "spectra/*.json"]
    paths = [path for pattern in patterns for path in shared.glob(pattern)]
    assert len(paths) >= 19
    for path in paths:
        assert bernhf.digest(bernhf.load(path)) == pyhf.utils.digest(read(path)), path


def test_published_patches_give_what_jsonpatch_gives(shared):
    folder = shared / "corpus" / "atlas-sbottom"
    patches = sorted(folder.glob("patch.*"))
    assert len(patches) == 3
    for patch in patches:
        expected = jsonpatch.apply_patch(read(folder / "BkgOnly.json.gz"), read(patch))
        assert bernhf.load(folder / "BkgOnly.json.gz", [patch]).to_dict() == expected


@pytest.mark.parametrize(
    ("name", "points"), [("atlas-1lbb", 125), ("atlas-3l-rjr", 64), ("stale-digest", 125)]
)
def test_every_point_of_a_published_patchset_is_valid(shared, name, points):
    background = bernhf.load(shared / "corpus" / name / "BkgOnly.json.gz")
    patches = bernhf.spec.read_json(shared / "corpus" / name / "patchset.json.gz")["patches"]
    poi = background.measurement()["config"]["poi"]
    assert len(patches) == points
    for point in patches:
        assert poi in {
            row.name for row in bernhf.inspect(background.patch(point["patch"])).parameters
        }


@pytest.mark.parametrize("seed", range(10))
def test_workspaces_that_pyhf_takes_are_taken_with_its_parameters(seed):
    stock = pyhf.Workspace(random_workspace(seed, polynomials=False, masks=False, shapes=False))
    workspace, config = bernhf.Workspace(stock), stock.model().config
    assert workspace == dict(stock)
    sizes = {row.name: row.size for row in bernhf.inspect(workspace).parameters}
    assert sizes == {name: config.param_set(name).n_parameters for name in config.parameters}
    assert pyhf.Workspace(workspace.to_dict()).model().config.par_names == config.par_names


def test_the_schema_has_every_key_and_type_of_pyhfs():
    theirs = json.loads((pyhf.schema.path / "1.0.0" / "defs.json").read_text())["definitions"]
    ours = SCHEMA["definitions"] | {"workspace": SCHEMA}
    ours["config"] = ours["measurement"]["properties"]["config"]
    for part in (
        "workspace",
        "channel",
        "sample",
        "observation",
        "measurement",
        "config",
        "parameter",
    ):
        assert set(theirs[part]["properties"]) <= set(ours[part]["properties"])
        assert set(theirs[part]["required"]) >= set(ours[part]["required"])
    assert set(theirs["modifier"]) < set(ours["modifier"]["properties"]["type"]["enum"])


def test_the_schema_serves_other_validators():
    jsonschema.validate(small_workspace(), SCHEMA)


def test_the_schema_and_the_catalogue_have_the_same_shapes():
    definitions = SCHEMA["definitions"]
    types = [*SHAPES, "formula"]  # the user's own expression has no entry in the catalogue
    assert definitions["shape"]["properties"]["type"]["enum"] == types
    branches = {
        b["if"]["properties"]["type"]["const"]: b["then"] for b in definitions["shape"]["allOf"]
    }
    assert branches == {name: {"$ref": f"#/definitions/{name}"} for name in types}
    for name, shape in SHAPES.items():
        keys = definitions[name]["properties"]
        assert list(keys) == definitions[name]["required"] == ["type", *shape.keys]
        positive = {key for key in shape.keys if "above" in keys[key]["description"]}
        assert positive == set(shape.positive)
