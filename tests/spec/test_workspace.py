"""The Workspace: read-only, shared under patches, and never broken by odd input."""

import copy
import json
import math
import pickle
from contextlib import suppress

import jsonpatch
import numpy as np
import pytest
from helpers.small_workspace import changed, drop, put, small_workspace
from hypothesis import given, settings
from hypothesis import strategies as st

import bernhf
from bernhf import InputError, Workspace
from bernhf.spec import Polynomial, axis_edges, check_schema, polynomial_domain


def walk(node, pointer=""):
    yield pointer, node
    if isinstance(node, dict | list):
        for step, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from walk(child, f"{pointer}/{step}")


PARTS = dict(walk(small_workspace()))
POINTERS = st.sampled_from(list(PARTS)[1:])
ODD = [
    None,
    True,
    0,
    -1,
    2.0,
    1e308,
    5e-324,
    10**400,
    math.nan,
    math.inf,
    "",
    "\ud800",
    [],
    {},
    [[]],
]
VALUES = st.sampled_from(ODD) | st.sampled_from(list(PARTS.values())).map(copy.deepcopy)
KEYS = ["-", "0", "01", "9", "mask", "axes", "range", "domain", "inits", "bounds", "shape", "a~1b"]
PATHS = POINTERS | st.builds("{}/{}".format, POINTERS, st.sampled_from(KEYS))
KINDS = st.sampled_from(["add", "remove", "replace", "move", "copy", "test"])
OPERATIONS = st.fixed_dictionaries({"op": KINDS, "path": PATHS, "from": POINTERS, "value": VALUES})


@st.composite
def like_for_like(draw):
    """Draw a replacement of the same kind, which the schema may pass to the later checks."""
    pointer = draw(POINTERS)
    key = pointer.split("/")[-1]
    alike = [value for other, value in PARTS.items() if other.split("/")[-1] == key]
    if type(PARTS[pointer]) in (int, float):
        alike += [0, -1, 41, 1e308, -1e308, 10**300, 5e-324, math.nan]
    return {"op": "replace", "path": pointer, "value": draw(st.sampled_from(alike))}


@settings(max_examples=400)
@given(st.lists(OPERATIONS | like_for_like(), min_size=1, max_size=4))
@pytest.mark.slow
def test_a_mutated_workspace_is_a_workspace_or_an_input_error(operations):
    document = small_workspace()
    for operation in copy.deepcopy(operations):
        with suppress(jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
            document = jsonpatch.apply_patch(document, [operation])
    with suppress(InputError):
        workspace = Workspace(document)
        assert workspace == document
        json.dumps(bernhf.inspect(workspace).to_dict(), allow_nan=False)


@settings(max_examples=300)
@given(st.lists(OPERATIONS | like_for_like(), min_size=1, max_size=2))
@pytest.mark.slow
def test_a_patch_does_what_jsonpatch_does(operations):
    original, before = Workspace(small_workspace()), repr(operations)
    try:
        expected = Workspace(changed(*copy.deepcopy(operations)))
    except (InputError, jsonpatch.JsonPatchException, jsonpatch.JsonPointerException, TypeError):
        with pytest.raises(InputError):
            original.patch(operations)
    else:
        assert original.patch(operations) == expected
    assert original == small_workspace()
    assert repr(operations) == before


@settings(max_examples=100)
@given(
    VALUES
    | st.lists(
        VALUES
        | st.dictionaries(st.sampled_from(["op", "path", "from", "value"]), KINDS | PATHS | VALUES)
    )
)
def test_a_malformed_patch_is_an_input_error(patch):
    with suppress(InputError):
        assert isinstance(
            Workspace(small_workspace()).patch([patch] if isinstance(patch, str) else patch),
            Workspace,
        )


def test_a_patch_shares_what_it_does_not_touch():
    old = Workspace(small_workspace())
    new = old.patch([put("/channels/0/samples/1/yield", 20)])
    assert (
        old["channels"][0]["samples"][1]["yield"],
        new["channels"][0]["samples"][1]["yield"],
    ) == (10, 20)
    assert new["channels"][0]["samples"][0] is old["channels"][0]["samples"][0]
    assert new["observations"] is old["observations"]


def test_only_the_last_result_of_several_patches_must_be_valid(tmp_path):
    spoil, mend = [drop("/version")], [put("/version", "1.0.0")]
    assert Workspace(small_workspace()).patch(spoil, mend) == small_workspace()
    bernhf.save(changed(*spoil), tmp_path / "ws.json")
    assert bernhf.load(tmp_path / "ws.json", [mend]) == small_workspace()


def test_a_failed_patch_names_the_operation_and_the_place():
    with pytest.raises(InputError) as caught:
        Workspace(small_workspace()).patch([], [drop("/metadata"), drop("/channels/0/samples/5")])
    (problem,) = caught.value.problems
    assert problem.place == "patch 1, operation 1 (remove /channels/0/samples/5)"
    assert problem.cause == "channel 'sr', samples has 2 entries and no index '5'"


def test_nothing_in_it_can_be_changed():
    source = small_workspace()
    workspace = pickle.loads(pickle.dumps(Workspace(source)))
    source["channels"].clear()
    workspace.to_dict()["channels"][0]["samples"].clear()
    copy.deepcopy(workspace["channels"])[0]["samples"].clear()
    for _, node in list(walk(dict(workspace)))[1:]:
        if isinstance(node, dict | list):
            with pytest.raises(TypeError, match="read-only"):
                node.clear()
            with pytest.raises(TypeError, match="read-only"):
                node[0] = 1
    assert workspace == small_workspace()


def test_numpy_values_and_tuples_are_taken():
    document = small_workspace()
    channel = document["channels"][0]
    channel["mask"] = np.array(channel["mask"])
    channel["axes"] = (
        {"name": np.str_("m"), "unit": "GeV", "edges": np.array([100, 110, 130, 160])},
    )
    channel["samples"][0]["data"] = (np.int32(90), np.float32(80), 55)
    assert bernhf.digest(Workspace(document)) == bernhf.digest(small_workspace())


def test_accessors():
    workspace = Workspace(small_workspace())
    sr, cr, grid, peak = workspace["channels"]
    assert workspace.polynomials == {
        "poly": Polynomial("poly", (2,), 1, False, None),
        "tf": Polynomial("tf", (1, 1), 2, True, None),
    }
    edges = [[axis.tolist() for axis in axis_edges(channel)] for channel in (cr, grid, peak)]
    assert edges == [[[0, 0.5, 1]], [[0, 1, 2], [0, 5, 10]], [[100, 160]]]
    assert polynomial_domain(grid, grid["samples"][0]["modifiers"][0]) == ((0, 2), (0, 10))
    for domain in ([90, 170], [[90, 170]]):
        assert polynomial_domain(sr, {"data": {"domain": domain}}) == ((90, 170),)
    assert workspace.measurement() is workspace.measurement("fit")
    with pytest.raises(InputError, match="Did you mean 'fit'"):
        workspace.measurement("fits")


def test_check_schema_names_the_source():
    check_schema(changed(put("/observations/1/data", (np.int64(1), 0))), "workspace")
    with pytest.raises(InputError, match=r"^a\.json, channel 'cr', samples: must be a list"):
        check_schema(changed(put("/channels/1/samples", 3)), "workspace", "a.json")
