"""Reading a bundle's files."""

import pytest

import bernhf
from bernhf.publishing.folders import read_member


def test_undecodable_text_is_an_error_and_a_byte_order_mark_is_not(tmp_path):
    (tmp_path / "README.md").write_bytes(b"\xef\xbb\xbfcaf\xc3\xa9")
    assert read_member(tmp_path, "README.md") == "caf\u00e9"
    (tmp_path / "README.md").write_bytes(b"caf\xe9 au lait")
    with pytest.raises(bernhf.InputError, match=r"README\.md.*not UTF-8 text, at byte 3"):
        read_member(tmp_path, "README.md")
