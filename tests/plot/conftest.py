import pytest

import bernhf


@pytest.fixture(scope="session")
def peak(examples):
    return bernhf.load(examples / "peak_search.json")


@pytest.fixture(scope="session")
def regions(examples):
    return bernhf.load(examples / "multi_channel.json")


@pytest.fixture(scope="session")
def note(examples):
    return bernhf.load(examples / "note_example.json")


@pytest.fixture(scope="session")
def transfer(examples):
    return bernhf.load(examples / "transfer_factor.json")
