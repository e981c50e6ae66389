"""Histograms and branches in ROOT files, through uproot."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bernhf.building.histogram import EventList, Histogram, check_bin_count
from bernhf.building.readers import uhi_objects
from bernhf.building.readers.locations import Location
from bernhf.errors import InputError, import_extra, suggest
from bernhf.spec.problems import input_error, quote

MAX_ENTRIES = 100_000_000
_HISTOGRAMS = ("TH1", "TH2", "TH3", "TProfile")


def histogram(location: Location) -> Histogram:
    """Read `file.root:dir/name`. The name may be left out if there is only one histogram."""
    with _opened(location) as file:
        name = location.name
        if not name or name not in file:
            classes = file.classnames(cycle=False)
            names = [key for key, kind in classes.items() if kind.startswith(_HISTOGRAMS)]
            if name or len(names) != 1:
                cause = f"there is no histogram {quote(name)}" if name else "no histogram is named"
                raise input_error(f"{cause} (FILE.root:DIR/NAME)", suggest(name, names))
            (name,) = names
        found = file[name]
        kind = getattr(found, "classname", "folder")
        if not kind.startswith(_HISTOGRAMS):
            remedy = "Name a TH1, TH2 or TH3, or read a branch as events."
            raise input_error(f"this is a {kind}, not a histogram", remedy)
        check_bin_count(*map(len, found.axes))
        return uhi_objects.histogram(found)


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
        if tree.num_entries > MAX_ENTRIES:
            raise input_error(
                f"the tree has more than {MAX_ENTRIES:,} entries", "Fill a histogram."
            )
        return uhi_objects.events(tree[name].array(library="np"), name)


@contextmanager
def _opened(location: Location) -> Iterator[Any]:
    uproot = import_extra("uproot", "root")
    try:
        with location.path.open("rb") as stream, uproot.open(stream) as file:
            yield file
    except InputError:
        raise
    except Exception as error:  # a damaged file fails in uproot or any of its decompressors
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise input_error(f"this ROOT file cannot be read ({reason})", "Copy it again.") from None
