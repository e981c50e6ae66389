"""Files in and out, and the limits on their size and content."""

import gzip
import json
import os

import numpy as np
import pyhf
import pytest
from helpers.small_workspace import changed, modifier, put, small_workspace

import bernhf
from bernhf import InputError, Workspace
from bernhf.files import MAX_FILE_BYTES, write_atomic
from bernhf.spec import size_limits

TEXT = json.dumps(small_workspace(), indent=1, ensure_ascii=False)


@pytest.fixture
def load_bytes(tmp_path):
    def load(content):
        (tmp_path / "ws.json").write_bytes(content)
        return bernhf.load(tmp_path / "ws.json")

    return load


@pytest.mark.parametrize("name", ["ws.json", "ws.json.gz"])
def test_saving_keeps_every_number_and_is_repeatable(tmp_path, name):
    first, second = tmp_path / name, tmp_path / f"again.{name}"
    bernhf.save(small_workspace(), first)
    bernhf.save(bernhf.load(first), second)
    content = first.read_bytes()
    assert content == second.read_bytes()
    if name.endswith(".gz"):
        assert content[4:8] == bytes(4)  # the time stamp
        content = gzip.decompress(content)
    assert json.dumps(json.loads(content)) == json.dumps(small_workspace())
    assert b'"data": [90, 80.0, 55]' in content


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_the_digest_is_pyhfs(algorithm):
    expected = pyhf.utils.digest(small_workspace(), algorithm)
    assert bernhf.digest(Workspace(small_workspace()), algorithm) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_as_editors_save_them(load_bytes, encoding, pack):
    assert load_bytes(pack(TEXT.replace("\n", "\r\n").encode(encoding))) == small_workspace()


BAD_FILES = {
    "is empty": b" \n",
    "line [23], .* trailing commas": b'{\n"a": 1,\n}',
    "line 2, column 1: .* no comments": b'{\n// note\n"a": 1}',
    "plain double quotes": b"{'a': 1}",
    "null, true and false": b'{"a": None}',
    "cut short": b'{"a": [1, 2',
    "JSON alone": b"<Combination/>",
    "line 2: is not UTF-8": '{\n"\u00b5": 1}'.encode("latin-1"),
    "gzip data are damaged": gzip.compress(TEXT.encode())[:-20],
    "thousands of digits": b"[" + b"1" * 5000 + b"]",
    "bin 0: is infinite": TEXT.replace(" 90,", " 1e999,").encode(),
    "sample 'sig': the key 'yield' is given more than once": TEXT.replace(
        '"yield": 10', '"yield": 10, "yield": 11'
    ).encode(),
    "apply it to a workspace with -p": b"[]",
    "this is a patchset": b'{"patches": []}',
    "nested more than 64 levels deep": b'{"metadata": ' + b"[" * 70 + b"]" * 70 + b"}",
    "nested more than 64": b"[" * 100_000,
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(load_bytes, words):
    with pytest.raises(InputError, match=words):
        load_bytes(BAD_FILES[words])


@pytest.mark.parametrize(
    ("unit", "count", "words"),
    [
        (b" ", MAX_FILE_BYTES, "512 MiB"),
        (b"[],", size_limits.MAX_CONTAINERS, "lists and objects"),
        (b"0,", size_limits.MAX_VALUES, "values"),
    ],
)
@pytest.mark.slow
def test_a_small_gzip_of_a_huge_file_is_refused(load_bytes, unit, count, words):
    with pytest.raises(InputError, match=f"over the limit of .*{words}"):
        load_bytes(gzip.compress(unit * 2**20) * (count // 2**20 + 1))


def one_sample(bins, modifiers):
    sample = {"name": "s", "data": np.ones(bins), "modifiers": modifiers}
    return {
        "version": "1.0.0",
        "channels": [{"name": "c", "samples": [sample]}],
        "observations": [{"name": "c", "data": np.ones(bins)}],
        "measurements": [{"name": "m", "config": {"poi": "", "parameters": []}}],
    }


def test_half_a_million_bins_with_a_staterror_each_are_within_the_limits():
    document = one_sample(500_000, [modifier("mc", "staterror", np.ones(500_000))])
    assert bernhf.validate(document).parameters == 500_000


@pytest.mark.parametrize(
    ("bins", "modifiers", "words"),
    [
        (size_limits.MAX_BINS + 1, [], "bins"),
        (1, [modifier(f"k{i}", "normfactor") for i in range(10_001)], "other than per-bin"),
        (1000, [modifier(f"k{i}", "shapefactor") for i in range(5001)], "per-bin parameters"),
        (1, [modifier("p", "bernstein", {"order": 10**9})], "order"),
    ],
)
def test_models_beyond_the_limits_are_refused(bins, modifiers, words):
    with pytest.raises(InputError, match=f"{words}.* over the limit"):
        Workspace(one_sample(bins, modifiers))


def test_a_patch_cannot_double_a_workspace_for_ever():
    doublings = [{"op": "copy", "from": "/metadata", "path": f"/metadata/{i}"} for i in range(60)]
    with pytest.raises(InputError, match="copies are over the limit"):
        Workspace(changed(put("/metadata/text", "x" * 100_000))).patch(doublings)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "ws.json"
    path.write_text("old")
    with pytest.raises(InputError, match="is NaN"):
        bernhf.save({"a": np.nan}, path)
    with pytest.raises(TypeError):
        write_atomic(path, "not bytes")
    with pytest.raises(InputError, match=r"nowhere.ws\.json: cannot be written"):
        write_atomic(tmp_path / "nowhere" / "ws.json", b"")
    assert (os.listdir(tmp_path), path.read_text()) == (["ws.json"], "old")


def test_writing_follows_a_link_and_keeps_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomic(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)
