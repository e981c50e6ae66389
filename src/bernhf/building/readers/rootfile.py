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
        found = file[name]
        kind = getattr(found, "classname", "folder")
        if kind in _GRAPHS:
            return _graph(found)
        if not kind.startswith(_HISTOGRAMS):
            remedy = "Name a TH1, TH2 or TH3, or a branch as FILE.root:TREE/BRANCH."
            raise input_error(f"this is a {kind}, not a histogram", remedy)
        check_bin_count(*map(len, found.axes))
        return uhi_objects.histogram(found)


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


def is_in_tree(location: Location) -> bool:
    """Say whether `file.root:a/b` has a tree as its `a`."""
    if not (parent := location.name.rpartition("/")[0]):
        return False
    with _opened(location) as file:
        return parent in file and hasattr(file[parent], "num_entries")


def events(location: Location) -> EventList:
    """Read `file.root:tree/branch`."""
    with _opened(location) as file:
        tree_name, _, name = location.name.rpartition("/")
        tree = file[tree_name] if tree_name and tree_name in file else None
        if tree is None or not hasattr(tree, "num_entries"):
            classes = file.classnames(cycle=False).items()
            trees = [key for key, kind in classes if "Tree" in kind or "tuple" in kind.lower()]
            cause = f"there is no tree {quote(tree_name)} (FILE.root:TREE/BRANCH)"
            raise input_error(cause, suggest(tree_name or name, trees))
        if name not in (names := tree.keys()):
            raise input_error(f"there is no branch {quote(name)}", suggest(name, names))
        check_event_count(tree.num_entries)

        def read(branch: str) -> Any:
            return tree[branch].array(library="np")

        others = [other for other in names if other != name]
        return with_weight_columns(uhi_objects.events(read(name), name), others, read)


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
