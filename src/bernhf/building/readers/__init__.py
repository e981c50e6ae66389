"""One reader per kind of source. Each returns a `Histogram` or a column of numbers."""

from pathlib import Path
from typing import Any

from bernhf.building.histogram import EventList, Histogram
from bernhf.building.readers import (
    event_files,
    hepdata,
    hepdata_csv,
    rootfile,
    text_histograms,
    uhi_objects,
)
from bernhf.building.readers.locations import Location, locate
from bernhf.spec.problems import input_error

__all__ = ["holds_events", "read_events", "read_histogram", "sibling"]

_YAML = (".yaml", ".yml")
_NOT_DELIMITED = (*_YAML, ".json", ".xlsx", ".xls", ".ods", ".zip", ".h5", ".hdf5", ".pkl")


def read_histogram(source: Any, folder: Path, decimal: str | None) -> Histogram:
    """Read a UHI object, a NumPy tuple, or `file` or `file:name` from a folder."""
    if not isinstance(source, str | Path):
        return uhi_objects.histogram(source)
    location = locate(source, folder)
    if location.suffix == ".root":
        return rootfile.histogram(location)
    if location.suffix in _YAML:
        return hepdata.histogram(hepdata.yaml_table(location.text()), location.name)
    text = _text(location)
    if hepdata_csv.is_hepdata(text):
        return hepdata.histogram(hepdata_csv.table(text, decimal), location.name)
    return text_histograms.histogram(text, location.name, decimal)


def read_events(source: Any, folder: Path, decimal: str | None) -> EventList:
    """Read an array, a column of a text, Parquet or NumPy file, or a branch of a ROOT tree."""
    if not isinstance(source, str | Path):
        return uhi_objects.events(source)
    location = locate(source, folder)
    if location.suffix == ".root":
        return rootfile.events(location)
    if location.suffix in event_files.PARQUET:
        return event_files.parquet(location)
    if location.suffix in event_files.NUMPY:
        return event_files.numpy_file(location)
    text = _text(location)
    if hepdata_csv.is_hepdata(text):
        raise input_error("a HEPData table lists bins, not events", "Read it as a histogram.")
    return text_histograms.events(text, location.name, decimal)


def holds_events(source: Any, folder: Path) -> bool:
    """Say whether a source can only be events: a ROOT tree, or a Parquet or NumPy file."""
    if not isinstance(source, str | Path):
        return False
    location = locate(source, folder)
    if location.suffix in (*event_files.PARQUET, *event_files.NUMPY):
        return True
    return location.suffix == ".root" and bool(rootfile.tree_name(location))


def sibling(source: str | Path, folder: Path, name: str) -> str:
    """Return the source of another branch of the same tree, or column of the same table."""
    location = locate(source, folder)
    if location.suffix == ".root":
        name = f"{rootfile.tree_name(location)}/{name}"
    file = str(source).rstrip().removesuffix(location.name).rstrip().removesuffix(":")
    return f"{file}:{name}"


def _text(location: Location) -> str:
    if location.suffix in _NOT_DELIMITED:
        remedy = "Save the numbers as delimited text, or pass them from Python."
        raise input_error(f"a {location.suffix} file cannot be read here", remedy)
    return location.text()
