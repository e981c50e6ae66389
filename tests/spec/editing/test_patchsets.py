"""Patchsets, against pyhf."""

import gzip
import json
import pickle

import numpy as np
import pyhf
import pytest

import bernhf
from bernhf import InputError, PatchSet, digest, load_patchset


@pytest.fixture(scope="module")
def background(stock):
    return stock.prune(samples="signal", background_only=True)


@pytest.fixture(scope="module")
def points(background, stock):
    other = stock.remove_sample("signal", "control")
    signals = {
        "a": ((100, "x"), stock),
        "b": ((np.float64(2.5), "y"), bernhf.diff(background, other)),
    }
    return PatchSet.create(background, signals, ["mass", "mode"], description="two points")


def test_pyhf_applies_what_we_write(points, background, stock, tmp_path):
    points.save(tmp_path / "points.json")
    theirs = pyhf.PatchSet(json.loads((tmp_path / "points.json").read_bytes()))
    for key in ("a", "b", (100, "x"), [2.5, "y"]):
        expected = theirs.apply(pyhf.Workspace(background.to_dict()), key)
        assert digest(points.apply(background, key)) == pyhf.utils.digest(expected)
    assert digest(points.apply(background, "a")) == digest(stock)


def test_lookup(points):
    assert [point.name for point in pickle.loads(pickle.dumps(points))] == ["a", "b"]
    assert points[100.0, "x"] is points["a"]
    assert ("a" in points, "c" in points, len(points)) == (True, False, 2)
    for key in ("c", (100, "y"), 0, None):
        with pytest.raises(InputError, match="patch"):
            points[key]


def test_the_background_is_hashed_once(points, background):
    class Counted(bernhf.Workspace):
        walks = 0

        def __iter__(self):
            self.walks += 1
            return super().__iter__()

    counted = Counted(background)
    points.verify(counted)
    first = counted.walks
    points.verify(counted)
    assert counted.walks == first > 0
    with pytest.raises(InputError, match="was made for"):
        points.verify(background.with_metadata(changed=True))


def test_a_mutable_workspace_is_hashed_again(points, background):
    document = background.to_dict()
    points.verify(document)
    document["observations"][0]["data"][0] *= 1.0
    with pytest.raises(InputError, match="was made for"):
        points.verify(document)


def test_patches_are_not_copied(points):
    document = points.to_dict()
    assert PatchSet(document)["a"].operations is document["patches"][0]["patch"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda d: d["patches"][1]["metadata"].update(name="a"), "2 patches have the name"),
        (lambda d: d["patches"][1]["metadata"].update(values=[100.0, "x"]), "have the values"),
        (lambda d: d["patches"][1]["metadata"].update(values=[1]), "'b' has 1 values"),
        (lambda d: d["patches"][1]["metadata"].update(values=[np.nan, "x"]), "NaN"),
        (lambda d: d["patches"][1]["metadata"].update(name="a b"), "underscores"),
        (lambda d: d["patches"][1]["patch"][0].pop("value"), "'value' is missing"),
        (lambda d: d["patches"][1].update(patch=3), "must be a list"),
        (lambda d: d["metadata"].update(digests={}), "digests"),
        (lambda d: d.update(channels=[]), "a workspace, not a patchset"),
    ],
)
def test_bad_patchsets(points, damage, cause):
    document = points.to_dict()
    damage(document)
    with pytest.raises(InputError, match=cause):
        PatchSet(document)


def test_a_bad_point_is_named_and_spares_the_others(points, background):
    document = points.to_dict()
    document["patches"][0]["patch"][0]["path"] = "/channels/9/samples/0"
    with pytest.raises(InputError, match="patch 'a', operation 0"):
        PatchSet(document).apply(background, "a")
    assert PatchSet(document).apply(background, "b") == points.apply(background, "b")
    document["patches"][1]["patch"][0]["value"]["data"][0] = float("nan")
    with pytest.raises(InputError, match=r"with patch 'b'.*NaN"):
        PatchSet(document).apply(background, "b")
    with pytest.raises(InputError, match="patch 'a', operation 0"):
        PatchSet.create(background, {"a": (1, document["patches"][0]["patch"])}, "mass")


def test_a_published_patchset(shared):
    folder = shared / "corpus" / "atlas-3l-rjr"
    background = bernhf.load(folder / "BkgOnly.json.gz")
    points = load_patchset(folder / "patchset.json.gz")
    document = json.loads(gzip.decompress((folder / "patchset.json.gz").read_bytes()))
    theirs = pyhf.patchset.Patch(document["patches"][-1])
    assert len(points) == 64
    expected = pyhf.utils.digest(theirs.apply(background.to_dict()))
    assert digest(points.apply(background, theirs.values)) == expected


def test_a_stale_digest(shared):
    folder = shared / "corpus" / "stale-digest"
    background = bernhf.load(folder / "BkgOnly.json.gz")
    points = load_patchset(folder / "patchset.json.gz")
    both = f"{points.metadata['digests']['sha256']}.*{pyhf.utils.digest(background.to_dict())}"
    with pytest.raises(InputError, match=both):
        points.apply(background, (1000, 0))
    patched = points.apply(background, (1000, 0), ignore_digest=True)
    assert len(patched["channels"][0]["samples"]) == len(background["channels"][0]["samples"]) + 1
