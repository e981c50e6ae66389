"""YAML 1.2, loaded as plain data and within limits. In YAML 1.1, `2:4` would be the number 124."""

import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from bernhf.errors import InputError
from bernhf.spec.problems import input_error, quote

MAX_DEPTH = 50
MAX_NODES = 2_000_000
MAX_CHARACTERS = 16 * 2**20  # HEPData itself takes tables of up to 10 MB

_HINTS = {
    "```": "Remove the code fence.",
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "Replace the no-break space with a plain one.",
    ": *": "Put quotes around a value that starts with *.",
    "{channel}": "Put quotes around a value that has braces.",
}
# A directive would bring back version 1.1, and the parser takes no tab between tokens.
_BLANKED = re.compile(r"^%YAML .*|(?<=:)\t+|(?<!\t)\t+(?=#|$)", re.M)


class _Constructor(SafeConstructor):
    """YAML 1.2 has no dates, and `=` is text."""


for _tag in ("timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def parse_yaml(text: str) -> Any:
    """Return the one document in a text."""
    if len(text) > MAX_CHARACTERS:
        raise input_error(f"the YAML is over {MAX_CHARACTERS >> 20} MiB", "Give delimited text.")
    try:
        documents = _documents(_BLANKED.sub(" ", text))
    except MaxDepthExceededError:
        raise _too_large() from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        near = "".join(text.split("\n")[max(line - 1, 0) : line + 1])
        remedy = next((hint for sign, hint in _HINTS.items() if sign in near), "")
        place = f"line {line + 1}"
        raise input_error(f"this is not valid YAML ({error.problem})", remedy, place) from None
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        reason = str(error).partition("\n")[0]
        raise input_error(f"this is not valid YAML ({reason})") from None
    if not documents:
        raise input_error("the file is empty", "Check the command that wrote it.")
    if len(documents) > 1:
        remedy = "Give a file with one table or recipe, and not HEPData's submission.yaml."
        raise input_error(f"the file holds {len(documents)} YAML documents", remedy)
    return documents[0]


def _documents(text: str) -> list[Any]:
    yaml = YAML(typ="safe", pure=True)  # the compiled parser knows only the syntax of 1.1
    yaml.Constructor, yaml.max_depth = _Constructor, MAX_DEPTH
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", YAMLWarning)  # an anchor may be defined again
        nodes = list(yaml.compose_all(text))
        if sum(_size(node, {}) for node in nodes) > MAX_NODES:
            raise _too_large()
        documents = [yaml.constructor.construct_document(node) for node in nodes]
    return [document for document in documents if document is not None]


def _size(node: Node, known: dict[int, int]) -> int:
    """Count the items as they would be with every alias written out, and check their keys."""
    if isinstance(node, ScalarNode):
        return 1
    if id(node) not in known:
        known[id(node)] = MAX_NODES  # an alias inside its own anchor never ends
        children = node.value
        if isinstance(node, MappingNode):
            _check_keys([key for key, _ in node.value])
            children = [child for pair in node.value for child in pair]
        known[id(node)] = 1 + sum(_size(child, known) for child in children)
    return known[id(node)]


def _check_keys(keys: list[Node]) -> None:
    seen = set()
    for key in keys:
        place = f"line {key.start_mark.line + 1}"
        if not isinstance(key, ScalarNode):
            raise input_error("a key is not text", "Put quotes around brackets and braces.", place)
        if key.value in seen:
            raise input_error(f"{quote(key.value)} is given twice", "Keep one.", place)
        seen.add(key.value)


def _too_large() -> InputError:
    return input_error(f"the YAML has over {MAX_DEPTH} levels or {MAX_NODES:,} items")
