"""The validated, immutable workspace."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from bernhf.errors import InputError, Problem, suggest
from bernhf.files import FilePath, source_name
from bernhf.keywords import public
from bernhf.spec.checks import validated
from bernhf.spec.editing import Editing
from bernhf.spec.frozen import thaw
from bernhf.spec.geometry import Json, Polynomial, polynomial_of
from bernhf.spec.json_patch import apply_patches
from bernhf.spec.jsonio import read_json


class Workspace(Editing, Mapping[str, Any]):
    """A read-only mapping over a workspace's JSON, as it was read but for its format version.

    Making one raises an InputError that lists every problem. Tuples and NumPy values are taken
    for lists and numbers.
    """

    def __init__(self, mapping: Json) -> None:
        self._document: Json = (
            mapping._document if isinstance(mapping, Workspace) else validated(mapping)
        )

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        channels = [channel["name"] for channel in self["channels"]]
        return f"<Workspace with channels {channels}>"

    def to_dict(self) -> dict[str, Any]:
        """Return a deep copy that may be changed."""
        return thaw(self._document)

    def measurement(self, name: str | None = None) -> Json:
        """Return the measurement of that name, or the first."""
        for measurement in self["measurements"]:
            if name is None or measurement["name"] == name:
                return measurement
        remedy = suggest(str(name), (m["name"] for m in self["measurements"]))
        raise InputError(Problem("", f"there is no measurement {name!r}", remedy))

    @property
    def polynomials(self) -> dict[str, Polynomial]:
        """The `bernstein` modifiers by name, in order of appearance, with those that are off."""
        return {
            modifier["name"]: polynomial_of(channel, modifier)
            for channel in self["channels"]
            for sample in channel["samples"]
            for modifier in sample["modifiers"]
            if modifier["type"] == "bernstein"
        }

    def patch(self, *patches: Any) -> Self:
        """Apply JSON Patches in turn, each a list of operations or a file that holds one.

        Only the final result is validated. It shares all that was not patched with this workspace.
        """
        return type(self)(apply_patches(self._document, _named(patches)))


@public
def load(path: FilePath, patches: Iterable[Any] = ()) -> Workspace:
    """Read a workspace, patch it, and validate the result.

    Parameters
    ----------
    path
        A `.json` or `.json.gz` file; `-` is standard input.
    patches
        JSON Patches to apply in turn, each a file or a list of operations.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> bernhf.load("workspaces/peak_search.json")
    <Workspace with channels ['spectrum']>
    """
    several = [patches] if isinstance(patches, str | os.PathLike) else patches
    return Workspace(apply_patches(read_json(path), _named(several)))


def _named(patches: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for i, patch in enumerate(patches):
        if isinstance(patch, str | os.PathLike):
            yield source_name(patch), read_json(patch)
        else:
            yield f"patch {i}", patch
