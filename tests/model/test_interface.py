"""Inference asks the model. import-linter holds that for imports, and this for attributes."""

import ast
from pathlib import Path

import pytest

import bernhf

PRIVATE = {"likelihood", "cell_row", "cell_sample"}


@pytest.mark.parametrize("package", ["infer", "studies", "plot"])
def test_nothing_reaches_into_the_likelihood(package):
    files = list((Path(bernhf.__file__).parent / package).rglob("*.py"))
    assert files
    uses = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute) and node.attr in PRIVATE
    ]
    assert not uses
