"""The example workspaces, loaded."""

import pytest

import bernhf


@pytest.fixture(scope="module")
def note(examples):
    return bernhf.load(examples / "note_example.json")


@pytest.fixture(scope="module")
def peak(examples):
    return bernhf.load(examples / "peak_search.json")


@pytest.fixture(scope="module")
def multi(examples):
    return bernhf.load(examples / "multi_channel.json")


@pytest.fixture(scope="module")
def transfer(examples):
    return bernhf.load(examples / "transfer_factor.json")


@pytest.fixture(scope="module")
def unbinned(examples):
    return bernhf.load(examples / "unbinned_peak.json")


@pytest.fixture(scope="module")
def stock(multi):
    """`multi_channel` without our extensions, so that pyhf can be the oracle."""
    document = multi.to_dict()
    del document["bernhf"], document["metadata"]
    for channel in document["channels"]:
        del channel["axes"]
        for sample in channel["samples"]:
            sample["modifiers"] = [m for m in sample["modifiers"] if m["type"] != "bernstein"]
    document["measurements"].append({**document["measurements"][0], "name": "other"})
    return bernhf.Workspace(document)
