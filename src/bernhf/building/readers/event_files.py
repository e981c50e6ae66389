"""Events in named columns: Parquet and NumPy files, and what they share with text and ROOT."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.building.histogram import EventList
from bernhf.building.readers import uhi_objects
from bernhf.building.readers.locations import Location, pick, split_unit
from bernhf.errors import InputError, import_extra, suggest
from bernhf.spec.problems import input_error

MAX_EVENTS = 100_000_000
PARQUET, NUMPY = (".parquet", ".pq", ".parq"), (".npy", ".npz")
_WEIGHT = re.compile(r"weight|wgt|(^|[./])(s?w|counts?)$", re.I)


def check_event_count(count: int) -> None:
    if count > MAX_EVENTS:
        raise input_error(f"there are more than {MAX_EVENTS:,} events", "Fill a histogram.")


def with_weight_columns(
    events: EventList, others: Sequence[str], read: Callable[[str], Any]
) -> EventList:
    """Note the other columns that look like weights, unless the only one is 1 throughout."""
    names = tuple(name for name in others if _WEIGHT.search(name))
    with suppress(ValueError):  # it holds more than numbers, and the user must still say what it is
        if len(names) == 1 and np.array_equal(read(names[0]), events.weights):
            return events
    return replace(events, weight_columns=names)


def _column(name: str, names: list[str], read: Callable[[str], Any]) -> EventList:
    if not name and len(names) != 1:
        remedy = f"Name one, as FILE:COLUMN. {suggest('', names)}"
        raise input_error(f"there are {len(names)} columns", remedy)
    chosen = names[pick(name or "1", names, "column")]
    values = read(chosen)
    if values.dtype.kind not in "fiub":
        raise input_error("this does not have one number per event", "Name a column of numbers.")
    title, unit = ("", "") if re.fullmatch(r"(arr_)?\d+", chosen) else split_unit(chosen)
    events = replace(uhi_objects.events(values, title), unit=unit)
    return with_weight_columns(events, [other for other in names if other != chosen], read)


def parquet(location: Location) -> EventList:
    """Read `file.parquet:column`, or the same of a folder. A nested field is `parent.field`."""
    arrow, datasets = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.dataset"))
    try:
        events = datasets.dataset(location.path.absolute(), format="parquet", partitioning="hive")
        if not events.files:
            raise input_error("the folder is empty", "Give a file, or a folder of Parquet files.")
        check_event_count(events.count_rows())
        paths = {".".join(path): path for path in _leaves(events.schema)}
        names = [name for name in paths if not name.startswith("__")]  # pandas' and Dask's index

        def read(name: str) -> Any:
            return events.to_table(columns={"x": datasets.field(*paths[name])})["x"].to_numpy()

        return _column(location.name, names, read)
    except InputError:
        raise
    except (arrow.ArrowException, OSError, ValueError) as error:
        if location.path.is_dir():
            raise unreadable("Parquet", error, "A folder must hold Parquet files alone.") from None
        raise unreadable("Parquet", error) from None


def _leaves(fields: Any) -> Iterator[tuple[str, ...]]:
    """Yield the path to each field of an Arrow schema that is no structure."""
    for field in fields:
        if import_extra("pyarrow", "parquet").types.is_struct(field.type):
            yield from ((field.name, *path) for path in _leaves(field.type))
        else:
            yield (field.name,)


def numpy_file(location: Location) -> EventList:
    """Read a flat array, a field or a numbered column of one, or an array of an archive."""
    try:
        stored = np.load(location.path, mmap_mode="r", allow_pickle=False)
        if not isinstance(stored, np.ndarray):
            with stored:
                check_event_count(max((i.file_size for i in stored.zip.infolist()), default=0) // 9)
                return _column(location.name, stored.files, lambda key: np.asarray(stored[key]))
        check_event_count(stored.size)
        if stored.dtype.names:
            return _column(location.name, list(stored.dtype.names), stored.__getitem__)
        columns = stored.T if stored.ndim == 2 else stored[None]
        names = [str(i + 1) for i in range(len(columns))]
        return _column(location.name, names, lambda key: columns[int(key) - 1])
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if re.search("pickle|Python objects", str(error)):
            cause = "this is not an array of numbers, and Python objects are never loaded"
            raise input_error(cause, "Save an array of floats with numpy.save.") from None
        raise unreadable("NumPy", error) from None


def unreadable(kind: str, error: Exception, remedy: str = "Write or copy it again.") -> InputError:
    """Return the error for a file that its library fails on."""
    reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return input_error(f"this {kind} file cannot be read ({reason})", remedy)
