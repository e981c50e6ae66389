"""Histograms and branches in ROOT files, through uproot."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bernhf.building.histogram import Axis, EventList, Histogram, check_bin_count
from bernhf.building.readers import edges, hepdata_root, uhi_objects
from bernhf.building.readers.event_files import check_event_count, unreadable, with_weight_columns
from bernhf.building.readers.locations import Location, split_unit
from bernhf.errors import InputError, import_extra, suggest
from bernhf.spec.problems import input_error, quote

_HISTOGRAMS = ("TH1", "TH2", "TH3", "TProfile")
_GRAPHS = ("TGraphErrors", "TGraphAsymmErrors")


def histogram(location: Location) -> Histogram:
    """Read `file.root:dir/name`. The name may be left out if there is only one histogram."""
    with _opened(location) as file:
        name = location.name or _only_histogram(file)
        path, _, leaf = name.rpartition("/")
        folder = file[path] if path and path in file else file
        is_folder = hasattr(folder, "classnames") and (not path or folder is not file)
        if is_folder and (variable := hepdata_root.histogram_name(folder, leaf.partition(";")[0])):
            check_bin_count(*map(len, folder[variable].axes))
            return hepdata_root.histogram(folder, variable)
        if name not in file:
            cause = f"there is no histogram {quote(name)} (FILE.root:DIR/NAME)"
            raise input_error(cause, suggest(name, _histograms(file)))
        stored = file[name]
        kind = getattr(stored, "classname", "folder")
        if kind in _GRAPHS:
            return _graph(stored)
        if not kind.startswith(_HISTOGRAMS):
            remedy = "Name a TH1, TH2 or TH3, or a branch as FILE.root:TREE/BRANCH."
            raise input_error(f"this is a {kind}, not a histogram", remedy)
        check_bin_count(*map(len, stored.axes))
        return uhi_objects.histogram(stored)


def _histograms(file: Any) -> list[str]:
    classes = file.classnames(cycle=False)
    return [key for key, kind in classes.items() if kind.startswith(_HISTOGRAMS)]


def _only_histogram(file: Any) -> str:
    if len(names := _histograms(file)) != 1:
        raise input_error("no histogram is named (FILE.root:DIR/NAME)", suggest("", names))
    return names[0]


def _graph(graph: Any) -> Histogram:
    """Read points as bins. Their bars along x give the edges, if they have any."""
    order = np.argsort(graph.member("fX"), kind="stable")
    check_bin_count(len(order))
    sides = ("low", "high") if graph.classname == "TGraphAsymmErrors" else ("", "")
    keys = ("fX", "fY", *(f"fE{axis}{side}" for axis in "XY" for side in sides))
    x, y, left, right, down, up = (np.array(graph.member(key), dtype=float)[order] for key in keys)
    places = [f"point {i}" for i in order]
    if np.any(left + right):
        bins = edges.from_ends(x - left, x + right, places)
    else:
        bins = edges.from_points(x, None, places)
    frame = graph.member("fHistogram", none_if_missing=True)
    x_title, y_title = (
        "" if frame is None else str(frame.member(key).member("fTitle"))
        for key in ("fXaxis", "fYaxis")
    )
    axis = Axis(bins, *split_unit(x_title))
    return Histogram((axis,), y, np.zeros_like(y), y_title, errors={"error": np.stack([up, -down])})


def tree_name(location: Location) -> str:
    """Return the `dir/tree` in `file.root:dir/tree/branch`, or nothing if there is no tree."""
    if "/" not in location.name:
        return ""
    with _opened(location) as file:
        return _tree_name(file, location.name)


def _tree_name(file: Any, name: str) -> str:
    parents = (name[:i] for i, character in enumerate(name) if character == "/" and i)
    return next((p for p in parents if p in file and hasattr(file[p], "num_entries")), "")


def events(location: Location) -> EventList:
    """Read `file.root:tree/branch`. The branch is any that uproot finds, or a leaf of a list."""
    with _opened(location) as file:
        if not (path := _tree_name(file, location.name)):
            classes = file.classnames(cycle=False).items()
            trees = [key for key, kind in classes if "Tree" in kind or "tuple" in kind.lower()]
            wanted = location.name.rpartition("/")[0]
            cause = f"there is no tree {quote(wanted)} (FILE.root:TREE/BRANCH)"
            raise input_error(cause, suggest(wanted or location.name, trees))
        tree, name = file[path], location.name[len(path) + 1 :]
        check_event_count(tree.num_entries)
        leaves = _listed_leaves(tree)
        names = [*tree.keys(), *leaves]
        if name not in tree:  # as in ROOT, a leaf may be `branch.leaf`, or go by its name alone
            named = [key for key, pair in leaves.items() if name in (key, ".".join(pair), pair[1])]
            if len(named) != 1:
                remedy = suggest("" if named else name, named or names)
                raise input_error(f"there is no branch {quote(name)}", remedy)
            (name,) = named

        def read(key: str) -> Any:
            branch, leaf = leaves.get(key, (key, None))
            values = tree[branch].array(library="np")
            return values[leaf] if leaf else values

        if parts := [key for key in names if key.startswith(f"{name}/")]:
            raise input_error(f"{quote(name)} has several parts", suggest("", parts))
        others = [other for other in names if other != name and not other.endswith(f"/{name}")]
        column = uhi_objects.events(read(name), name.rpartition("/")[2])
        return with_weight_columns(column, others, read)


def _listed_leaves(tree: Any) -> dict[str, tuple[str, str]]:
    """Return `branch/leaf` for each leaf of each leaf list, with those two names."""
    leaves = {}
    for key, branch in tree.iteritems():
        listed = branch.member("fLeaves") if hasattr(branch, "member") else ()  # none in RNTuples
        for leaf in listed if len(listed) > 1 else ():
            leaves[f"{key}/{leaf.member('fName')}"] = key, leaf.member("fName")
    return leaves


@contextmanager
def _opened(location: Location) -> Iterator[Any]:
    uproot = import_extra("uproot", "root")
    try:
        with location.path.open("rb") as stream, uproot.open(stream) as file:
            yield file
    except InputError:
        raise
    except Exception as error:  # a damaged file fails in uproot or any of its decompressors
        raise unreadable("ROOT", error, "Copy it again.") from None
