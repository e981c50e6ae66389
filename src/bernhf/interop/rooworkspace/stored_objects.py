"""The variables, pdfs and data of a stored `RooWorkspace`, as the translation wants them."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, import_extra, suggest
from bernhf.files import MAX_FILE_BYTES, note_input
from bernhf.interop.roofit.components import Axis, Component, Events, Histogram, Variable
from bernhf.interop.roofit.translator import placed
from bernhf.interop.rooworkspace.streamed import Buffer, DamageError, Streamed, members_of
from bernhf.spec.locations import quoted
from bernhf.spec.size_limits import MAX_BINS


@contextmanager
def _decoding(place: str) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        raise InputError(Problem(place, f"is damaged: {error}", "Copy the file again.")) from None


def _items(collection: Streamed) -> list[Streamed]:
    return collection.member("_list", list)


def _name(stored: Streamed) -> str:
    return stored.member("fName", str)


def _finite(values: np.ndarray) -> Floats:
    if not np.isfinite(values).all():
        raise DamageError("it holds numbers that are not finite")
    return values.astype(float)


def _range(binning: Streamed) -> tuple[float, float]:
    if binning.kind == "RooRangeBinning" and len(ends := binning.member("_range", np.ndarray)) == 2:
        return float(ends[0]), float(ends[1])
    if binning.kind not in ("RooUniformBinning", "RooBinning"):
        raise InputError(f"bernhf has no range of class {quoted(binning.kind)}")
    return binning.member("_xlo", float), binning.member("_xhi", float)


@lru_cache(maxsize=256)
def _checked_axis(name: str, unit: str, lo: float, hi: float, bins: int | bytes) -> Axis:
    """Return an axis of equal bins, or of stored boundaries. Thousands of histograms share one."""
    _finite(np.array([lo, hi]))
    if isinstance(bins, bytes):
        edges = _finite(np.frombuffer(bins, ">d"))
        edges = np.concatenate([[lo], edges[(lo < edges) & (edges < hi)], [hi]])
    elif 0 < bins <= MAX_BINS:
        edges = np.linspace(lo, hi, bins + 1)
    else:
        raise InputError(f"an axis must have from 1 to {MAX_BINS:,} bins")
    if not (edges[1:] > edges[:-1]).all():
        raise DamageError(f"the edges of {quoted(name)} do not increase")
    return Axis(name, edges, unit)


def _axis(variable: Streamed) -> Axis:
    name = _name(variable)
    if variable.kind != "RooRealVar":
        cause = f"its observable {quoted(name)} is a {quoted(variable.kind)}, and no RooRealVar"
        raise InputError(cause)
    binning = variable.member("_binning", Streamed)
    ends, bins = _range(binning), 1
    if binning.kind == "RooBinning":
        bins = binning.member("_boundaries", np.ndarray).tobytes()
    elif binning.kind == "RooUniformBinning":
        bins = binning.member("_nbins", int)
    return _checked_axis(name, variable.member("_unit", str), *ends, bins)


def _histogram(stored: Streamed) -> Histogram:
    axes = tuple(map(_axis, _items(stored.member("_vars", Streamed))))
    counts, variances = (_weights(stored, name) for name in ("_wgt", "_sumw2"))
    if not axes or prod(len(axis.edges) - 1 for axis in axes) != len(counts):
        raise DamageError("its axes do not fit its bins")
    return Histogram(axes, counts, variances if len(variances) == len(counts) else np.abs(counts))


def _weights(histogram: Streamed, name: str) -> Floats:
    """One version of the class keeps these in vectors, under other names."""
    values = histogram.get(name)
    return _finite(
        values if isinstance(values, np.ndarray) else histogram.member(f"{name}Vec", np.ndarray)
    )


def _events(stored: Streamed) -> Events:
    store = stored.member("_dstore", Streamed)
    if store.kind != "RooVectorDataStore":
        remedy = "In ROOT, call convertToVectorStore() on it before it is saved."
        raise InputError(Problem("", f"its events are kept in a {quoted(store.kind)}", remedy))
    vectors = [*store.member("_realStoreList", list), *store.member("_realfStoreList", list)]
    columns = {
        _name(vector.member("_nativeReal", Streamed)): _finite(vector.member("_vec", np.ndarray))
        for vector in vectors
    }
    weight = _name(variable) if isinstance(variable := store.get("_wgtVar"), Streamed) else None
    variables = _items(stored.member("_vars", Streamed))
    axes = tuple(_axis(v) for v in variables if v.kind == "RooRealVar" and _name(v) != weight)
    names = [axis.name for axis in axes]
    if (
        not axes
        or not {*names, *filter(None, [weight])} <= columns.keys()
        or len(set(map(len, columns.values()))) > 1
    ):
        raise DamageError("its columns do not fit its variables")
    weights = columns[weight] if weight else np.ones(len(columns[names[0]]))
    return Events(axes, tuple(columns[name] for name in names), weights)


class StoredComponent(Component):
    """A `RooAbsArg` in a file."""

    def __init__(self, stored: Streamed, workspace_place: str) -> None:
        self._stored, self._workspace_place = stored, workspace_place
        self.kind, self.identity = stored.kind, stored
        with _decoding(workspace_place):
            self.name = _name(stored)
        self.place = f"{workspace_place}, {stored.kind[:80]} {quoted(self.name)}"

    def _other(self, stored: Streamed) -> "StoredComponent":
        return StoredComponent(stored, self._workspace_place)

    @property
    def is_pdf(self) -> bool:
        """Whether the class derives from `RooAbsPdf`."""
        with _decoding(self.place):
            return self._stored.derives_from("RooAbsPdf")

    def optional(self, member: str) -> Component | None:
        """Return the object behind a proxy, if there is one."""
        with _decoding(self.place):
            proxy = self._stored.get(member)
            target = proxy.get("_arg") if isinstance(proxy, Streamed) else None
        return self._other(target) if isinstance(target, Streamed) else None

    def arguments(self, member: str) -> list[Component]:
        """Return the objects in a list."""
        with _decoding(self.place):
            return list(map(self._other, _items(self._stored.member(member, Streamed))))

    def number(self, member: str, default: float | None = None) -> float:
        """Return a number or a flag."""
        with _decoding(self.place):
            if default is not None and self._stored.get(member) is None:
                return default
            if not np.isfinite(value := float(self._stored.member(member, int, float))):
                raise DamageError(f"{member!r} is not finite")
            return value

    def numbers(self, member: str) -> Floats:
        """Return an array."""
        with _decoding(self.place):
            return self._stored.member(member, np.ndarray).astype(float)

    def text(self, member: str) -> str:
        """Return a string, or the name of the `TNamed` that RooFit keeps for a range."""
        with _decoding(self.place):
            value = self._stored.get(member)
            return (
                _name(value)
                if isinstance(value, Streamed)
                else value
                if isinstance(value, str)
                else ""
            )

    def histogram(self, member: str) -> Histogram:
        """Return a `RooDataHist`."""
        with _decoding(self.place):
            return _histogram(self._stored.member(member, Streamed))

    def variable(self) -> Variable:
        """Return the state of a `RooRealVar` or a `RooCategory`."""
        stored = self._stored
        with _decoding(self.place), placed(self.place):
            constant = "Constant" in stored.member("_boolAttrib", list)
            if self.kind == "RooRealVar":
                ends = _range(stored.member("_binning", Streamed))
                return Variable(stored.member("_value", float), *ends, constant)
            if self.kind != "RooCategory":
                self.refuse("must be a RooRealVar or a RooCategory")
            if not isinstance(index := stored.get("_currentIndex"), int):  # before ROOT 6.22
                index = stored.member("_value", Streamed).member("_value", int)
            return Variable(index, constant=constant)


class StoredWorkspace:
    """A `RooWorkspace`. Only the names of its objects are read until one is asked for."""

    def __init__(self, stored: Streamed, place: str) -> None:
        self._stored, self.place = stored, place

    @cached_property
    def _data(self) -> dict[str, Streamed]:
        return {_name(data): data for data in self._stored.member("_dataList", list)}

    @cached_property
    def _components(self) -> dict[str, Streamed]:
        nodes = _items(self._stored.member("_allOwnedNodes", Streamed))
        return {_name(node): node for node in nodes}

    def data(self, name: str) -> Histogram | Events | None:
        """Return the data of a name, if there are any."""
        with _decoding(self.place):
            if (stored := self._data.get(name)) is None:
                return None
        place = f"{self.place}, {stored.kind[:80]} {quoted(name)}"
        with _decoding(place), placed(place):
            if stored.kind not in ("RooDataHist", "RooDataSet"):
                raise InputError("bernhf reads data of the classes RooDataHist and RooDataSet")
            return _histogram(stored) if stored.kind == "RooDataHist" else _events(stored)

    def component(self, name: str) -> Component | None:
        """Return the variable, function or pdf of a name, if there is one."""
        with _decoding(self.place):
            stored = self._components.get(name)
        return stored and StoredComponent(stored, self.place)

    def names(self) -> list[str]:
        """Return the names of all data and components."""
        with _decoding(self.place):
            return [*self._data, *self._components]


class RootFile:
    """The workspaces of one file. uproot gives their bytes, and the file's streamers."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._workspaces: dict[str, StoredWorkspace] = {}
        self._streamers: dict[str, Any] | None = None

    def workspace(self, name: str) -> StoredWorkspace:
        """Return the workspace of a name."""
        if name not in self._workspaces:
            uproot, place = import_extra("uproot", "root"), f"{self._path}:{name}"
            note_input(self._path)
            try:
                with self._path.open("rb") as stream, uproot.open(stream) as file:
                    stored = self._read(file, name, place)
            except InputError:
                raise
            except OSError as error:
                raise InputError(
                    Problem(str(self._path), f"cannot be read: {error.strerror or error}")
                ) from None
            except Exception as error:  # a damaged file fails in uproot or any of its decompressors
                cause = f"cannot be read as a ROOT file ({type(error).__name__})"
                raise InputError(Problem(str(self._path), cause, "Copy it again.")) from None
            self._workspaces[name] = StoredWorkspace(stored, place)
        return self._workspaces[name]

    def _read(self, file: Any, name: str, place: str) -> Streamed:
        classes = file.classnames(cycle=False)
        if classes.get(name.partition(";")[0]) != "RooWorkspace":
            names = [key for key, kind in classes.items() if kind == "RooWorkspace"]
            cause = f"there is no RooWorkspace {quoted(name)}"
            raise InputError(Problem(str(self._path), cause, suggest(name, names)))
        key = file.key(name)
        if key.fObjlen > MAX_FILE_BYTES:
            cause = f"is over the limit of {MAX_FILE_BYTES >> 20} MiB, uncompressed"
            raise InputError(Problem(place, cause))
        if self._streamers is None:
            self._streamers = {
                kind: {version: members_of(streamer) for version, streamer in versions.items()}
                for kind, versions in file.file.streamers.items()
            }
        chunk, cursor = key.get_uncompressed_chunk_cursor()
        payload = chunk.raw_data[cursor.index - chunk.start :][: key.fObjlen]
        # Pointers count from the start of the key's header.
        content = b"".join([bytes(key.fKeylen), memoryview(payload)])
        return Streamed(Buffer(content, self._streamers), "RooWorkspace", key.fKeylen)
