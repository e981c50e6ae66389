"""pyhf's patchsets: named patches, one per signal point, to one background-only workspace."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from bernhf.errors import InputError, Problem, suggest
from bernhf.files import FilePath, source_name
from bernhf.keywords import public
from bernhf.results import Result, Table, to_jsonable
from bernhf.spec.frozen import thaw
from bernhf.spec.geometry import Json
from bernhf.spec.json_patch import apply_patches, diff
from bernhf.spec.jsonio import digest, read_json, save
from bernhf.spec.locations import refuse
from bernhf.spec.problems import gather, within
from bernhf.spec.schema import check_schema
from bernhf.spec.workspace import Workspace

Values = tuple[float | str, ...]
Key = str | float | Sequence[float | str]
UNPUBLISHED = "ins0000000"  # pyhf accepts no patchset without an INSPIRE number


@dataclass(frozen=True)
class Patch:
    """One point of a patchset: `workspace.patch(point.operations)` applies it, unverified."""

    name: str
    values: Values
    metadata: Json = field(repr=False)
    operations: Sequence[Json] = field(repr=False)


@dataclass(frozen=True, repr=False)
class PatchSetSummary(Result):
    """A patchset without its operations. `patches` is {name: one value per label}."""

    description: str
    labels: tuple[str, ...]
    digests: dict[str, str]
    references: dict[str, str]
    patches: dict[str, Values]

    def tables(self) -> list[Table]:
        # In full, since the values are what a patch is looked up by.
        rows = [(name, *map(str, values)) for name, values in self.patches.items()]
        notes = [f"{key}: {text}" for key, text in {**self.references, **self.digests}.items()]
        title = "1 patch" if len(rows) == 1 else f"{len(rows)} patches"
        return [Table(title, ("name", *self.labels), rows, [self.description, *notes])]


@dataclass(frozen=True, repr=False)
class DigestCheck(Result):
    """The digests that a patchset expects of its workspace and those found, by algorithm."""

    matches: bool
    expected: dict[str, str]
    found: dict[str, str]

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(
            f"the patchset was made for a workspace whose {algorithm} is {expected}, "
            f"and this workspace's is {self.found[algorithm]}"
            for algorithm, expected in self.expected.items()
            if expected != self.found[algorithm]
        )

    def tables(self) -> list[Table]:
        title = f"The patchset was {'' if self.matches else 'not '}made for this workspace"
        return [Table(title, ("algorithm", "workspace's digest"), list(self.found.items()))]


class PatchSet:
    """A patchset's points, looked up by name or by values and iterated in the file's order.

    Parameters
    ----------
    document
        The patchset's JSON. It is kept uncopied: what a patch adds is checked when applied.
    source
        Names the document in messages.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> background = bernhf.prune(workspace, samples="signal", background_only=True)
    >>> patchset = bernhf.PatchSet.create(background, {"m125": (125, workspace)}, "mass")
    >>> len(patchset.apply(background, "m125")["channels"][0]["samples"])
    2
    """

    def __init__(self, document: Json, source: str = "") -> None:
        _check_form(document, source)
        self._document = document
        self.metadata: Json = document["metadata"]
        self.labels: tuple[str, ...] = tuple(self.metadata["labels"])
        self._patches = [
            Patch(p["metadata"]["name"], tuple(p["metadata"]["values"]), p["metadata"], p["patch"])
            for p in document["patches"]
        ]
        refuse(self._problems(source))
        self._by_key = {key: p for p in self._patches for key in (p.name, p.values)}
        self._verified: Workspace | None = None

    def _problems(self, source: str) -> Iterator[Problem]:
        for what in ("name", "values"):
            for key, count in Counter(getattr(p, what) for p in self._patches).items():
                if count > 1:
                    cause = f"{count} patches have the {what} {to_jsonable(key)!r}"
                    yield Problem(source, cause, "Keep one, or tell them apart.")
        for patch in self._patches:
            if len(patch.values) != len(self.labels):
                cause = f"patch {patch.name!r} has {len(patch.values)} values"
                yield Problem(source, cause, f"Give one for each of {', '.join(self.labels)}.")

    @classmethod
    @public
    def create(
        cls,
        workspace: Json,
        points: Mapping[str, tuple[Any, Any]],
        labels: str | Sequence[str],
        *,
        description: str = "",
        hepdata: str = UNPUBLISHED,
    ) -> Self:
        """Make a patchset. Each point must give a valid workspace.

        Parameters
        ----------
        workspace
            The background-only workspace.
        points
            `{name: (values, signal)}`, with one value per label. A signal is the whole patched
            workspace, a JSON Patch, or a file that holds either.
        labels
            What the values are, such as `["m1", "m2"]`.
        description, hepdata
            For the metadata: some text, and the record's INSPIRE number.

        Returns
        -------
        PatchSet

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/peak_search.json")
        >>> background = bernhf.prune(workspace, samples="signal", background_only=True)
        >>> patchset = bernhf.PatchSet.create(background, {"m125": (125, workspace)}, "mass")
        >>> patchset[125].name
        'm125'
        """
        background = Workspace(workspace)
        patches = gather(
            ("", partial(_entry, background, name, *point)) for name, point in points.items()
        )
        about = {
            "description": description,
            "labels": [labels] if isinstance(labels, str) else list(labels),
            "digests": {"sha256": digest(background)},
            "references": {"hepdata": hepdata},
        }
        return cls({"version": "1.0.0", "metadata": about, "patches": patches})

    def __len__(self) -> int:
        return len(self._patches)

    def __iter__(self) -> Iterator[Patch]:
        return iter(self._patches)

    def __contains__(self, key: Key) -> bool:
        return _lookup(key) in self._by_key

    def __getitem__(self, key: Key) -> Patch:
        wanted = _lookup(key)
        if wanted in self._by_key:
            return self._by_key[wanted]
        if isinstance(wanted, str):
            cause, remedy = f"named {wanted!r}", suggest(wanted, (p.name for p in self))
        else:
            cause = f"with {', '.join(self.labels)} = {list(wanted)}"
            remedy = "`bernhf patchset inspect` lists them."
        raise InputError(Problem("", f"there is no patch {cause}", remedy))

    def __repr__(self) -> str:
        return f"<PatchSet with {len(self)} patches in {', '.join(self.labels)}>"

    def summary(self) -> PatchSetSummary:
        """List the points."""
        about, points = self.metadata, {patch.name: patch.values for patch in self}
        return PatchSetSummary(
            about["description"], self.labels, about["digests"], about["references"], points
        )

    def check(self, workspace: Json) -> DigestCheck:
        """Compare a workspace's digests with those that the patches were made for."""
        expected = {name: text.lower() for name, text in self.metadata["digests"].items()}
        found = {name: digest(workspace, name) for name in expected}
        return DigestCheck(expected == found, expected, found)

    def verify(self, workspace: Json) -> None:
        """Raise an InputError unless the digests match. One `Workspace` is hashed only once."""
        if workspace is self._verified:
            return
        remedy = "Use the workspace that it was made for, or pass ignore_digest (--ignore-digest)."
        refuse(Problem("", failure, remedy) for failure in self.check(workspace).failures)
        if isinstance(workspace, Workspace):
            self._verified = workspace

    @public
    def apply(self, workspace: Json, key: Key, *, ignore_digest: bool = False) -> Workspace:
        """Return the workspace with the patch of that name, or of those values."""
        patch = self[key]
        background = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        if not ignore_digest:
            self.verify(background)
        return _patched(background, patch.name, patch.operations)

    def to_dict(self) -> dict[str, Any]:
        """Return a deep copy of the document."""
        return thaw(dict(self._document))

    def save(self, path: FilePath) -> None:
        """Write the patchset, gzipped if the name ends in `.gz`."""
        save(self._document, path)


@public
def load_patchset(path: FilePath) -> PatchSet:
    """Read a patchset.

    Parameters
    ----------
    path
        A `.json` or `.json.gz` file; `-` is standard input.

    Returns
    -------
    PatchSet

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> background = bernhf.prune(workspace, samples="signal", background_only=True)
    >>> patchset = bernhf.PatchSet.create(background, {"m125": (125, workspace)}, "mass")
    >>> patchset.save("signals.json")
    >>> bernhf.load_patchset("signals.json")
    <PatchSet with 1 patches in mass>
    """
    return PatchSet(read_json(path), source_name(path))


def _values(values: Any) -> Values:
    values = to_jsonable(values)
    entries = values if isinstance(values, list) else [values]
    if not all(isinstance(value, int | float | str) for value in entries):
        raise InputError(f"a patch's values are finite numbers or text, not {values!r}")
    return tuple(entries)


def _lookup(key: Key) -> str | Values:
    return key if isinstance(key, str) else _values(key)


def _patched(background: Workspace, name: str, operations: Any) -> Workspace:
    return _valid(name, apply_patches(background, [(f"patch {name!r}", operations)]))


def _valid(name: str, document: Any) -> Workspace:
    """Validate a patched workspace, and say in each problem which patch it comes from."""
    with within(f"with patch {name!r}"):
        return Workspace(document)


def _entry(background: Workspace, name: str, values: Any, signal: Any) -> Json:
    metadata = {"name": name, "values": list(_values(values))}
    return {"metadata": metadata, "patch": _operations(background, name, signal)}


def _operations(background: Workspace, name: str, signal: Any) -> list[Any]:
    if name in ("name", "values"):
        raise InputError(Problem(f"patch {name!r}", "pyhf reserves that name", "Choose another."))
    if isinstance(signal, str | os.PathLike):
        signal = read_json(signal)
    if isinstance(signal, Mapping) and "channels" in signal:
        return diff(background, _valid(name, signal))
    operations = list(signal) if isinstance(signal, Iterator) else signal
    _patched(background, name, operations)
    return to_jsonable(list(operations))


def _check_form(document: Any, source: str) -> None:
    """Check all against the schema but the operations' values, which are nearly all of a file."""
    if isinstance(document, list) or (isinstance(document, Mapping) and "channels" in document):
        kind = "a single patch" if isinstance(document, list) else "a workspace"
        raise InputError(Problem(source, f"this is {kind}, not a patchset"))
    check_schema(_without_values(document, ("patches", "patch")), "patchset", source)


def _without_values(node: Any, keys: tuple[str, ...]) -> Any:
    if not isinstance(node, Mapping):
        return node
    if not keys:
        return {**node, "value": None} if "value" in node else node
    if not isinstance(node.get(keys[0]), list):
        return node
    return {**node, keys[0]: [_without_values(item, keys[1:]) for item in node[keys[0]]]}
