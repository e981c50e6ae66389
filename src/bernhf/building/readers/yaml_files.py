"""YAML, loaded as plain data and within limits."""

from typing import Any

import yaml

from bernhf.building.readers.locations import Location
from bernhf.errors import InputError
from bernhf.spec.problems import input_error, quote

MAX_DEPTH = 50
MAX_NODES = 2_000_000

_HINTS = {
    "```": "Remove the code fence.",
    "\t": "Indent with spaces, not tabs.",
    "\u00a0": "Replace the no-break space with a plain one.",
}
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):
    """Refuses a key that is given twice, where PyYAML keeps the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    place = f"line {key.start_mark.line + 1}"
                    raise input_error(f"{quote(key.value)} is given twice", "Keep one.", place)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(location: Location) -> Any:
    """Return the one document in a file."""
    text = location.text()
    try:
        _check_size(text)
        documents = [item for item in yaml.load_all(text, _Loader) if item is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        near = "".join(text.split("\n")[max(line - 1, 0) : line + 1])
        remedy = next((hint for sign, hint in _HINTS.items() if sign in near), "")
        place = f"line {line + 1}"
        raise input_error(f"this is not valid YAML ({error.problem})", remedy, place) from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise input_error(f"this is not valid YAML ({str(error).splitlines()[0]})") from None
    if not documents:
        raise input_error("the file is empty", "Check the command that wrote it.")
    if len(documents) > 1:
        remedy = "Give a file with one table or recipe, and not HEPData's submission.yaml."
        raise input_error(f"the file holds {len(documents)} YAML documents", remedy)
    return documents[0]


def _check_size(text: str) -> None:
    """Measure depth and size as they would be with every alias written out."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MAX_NODES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or total > MAX_NODES:
            raise input_error(f"the YAML has over {MAX_DEPTH} levels or {MAX_NODES:,} items")
