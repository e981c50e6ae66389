"""`diff`, checked by applying its patches with the jsonpatch library."""

import json

import jsonpatch
import pytest
from helpers.random_workspaces import random_workspace
from hypothesis import given, settings
from hypothesis import strategies as st

import bernhf
from bernhf import diff

SCALARS = st.sampled_from([0, 0.0, -0.0, 1, 1.0, True, False, None, "1", "a"])


def containers(inner):
    named = st.fixed_dictionaries({"name": st.sampled_from("abc"), "data": inner})
    keys = st.sampled_from(["", "a/b", "~1", "0", "name"])
    return st.lists(inner, max_size=3) | st.lists(named, max_size=4) | st.dictionaries(keys, inner)


def assert_round_trip(old, new):
    patched = jsonpatch.apply_patch(old, diff(old, new))
    assert json.dumps(patched, sort_keys=True) == json.dumps(new, sort_keys=True)


@settings(max_examples=150)
@given(*[containers(st.recursive(SCALARS, containers, max_leaves=4))] * 2)
def test_any_json_round_trips(old, new):
    assert_round_trip({"x": old}, {"x": new})


@pytest.mark.parametrize("seed", range(10))
def test_random_workspaces_round_trip(seed):
    assert_round_trip(random_workspace(seed), random_workspace(seed + 1))


def test_equal_numbers_of_another_type_differ():
    assert diff({"x": [1, 2]}, {"x": [1.0, 2]}) == [{"op": "replace", "path": "/x/0", "value": 1.0}]
    assert_round_trip({"x": [{"name": "a", "v": 1}]}, {"x": [{"name": "b", "v": 1.0}]})


def test_an_edit_is_one_operation_per_place(multi):
    assert diff(multi, multi.to_dict()) == []
    assert diff(multi, multi.remove_sample("top", "control")) == [
        {"op": "remove", "path": "/channels/0/samples/0"}
    ]
    assert [op["value"] for op in diff(multi, multi.rename(samples={"top": "t"}))] == ["t", "t"]
    both = multi.rename(samples={"top": "t"}).with_order("shape", 2)
    assert [op["value"] for op in diff(multi, both)] == ["t", 2, "t", 2]


def test_a_published_signal_patch_is_recovered(shared):
    folder = shared / "corpus" / "atlas-sbottom"
    old = bernhf.load(folder / "BkgOnly.json.gz")
    new = bernhf.load(folder / "BkgOnly.json.gz", [folder / "patch.sbottom_1300_205_60.json.gz"])
    patch = diff(old, new)
    assert [operation["op"] for operation in patch] == ["add", "remove", "add"]  # as published
    assert bernhf.digest(old.patch(patch)) == bernhf.digest(new)


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        ({"op": "test", "path": "/bernhf", "value": True}, "not the one that is tested"),
        ({"op": "add", "path": "/metadata/a~2b", "value": 1}, "escapes nothing"),
    ],
)
def test_patches_keep_to_the_standard(note, operation, words):
    assert note.patch([{"op": "test", "path": "/bernhf", "value": 1.0}]) == note
    with pytest.raises(bernhf.InputError, match=words):
        note.patch([operation])
