"""Following a card's `shapes` lines to the histograms, data and pdfs that they name."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bernhf.errors import suggest
from bernhf.interop.datacards.card import Card, Column, ShapesLine, on_line
from bernhf.interop.datacards.histograms import HistogramFile
from bernhf.interop.datacards.tables import HistogramTable
from bernhf.spec.problems import input_error, quote

if TYPE_CHECKING:
    from bernhf.interop.rooworkspace import RooFiles

#: A TH1, or what `RooFiles.get` returns. None stands for a column that is only counted.
Shape = Any

#: Besides CSV, Combine reads these through pandas, and one of them by unpickling it.
_TABLES = (".json", ".html", ".pkl", ".xlsx", ".h5", ".parquet")
_MOST_FILES = 2000


class Shapes:
    """The files of one card, whose paths are relative to its `folder`."""

    def __init__(
        self,
        card: Card,
        folder: Path,
        mass: float | None,
        keywords: Mapping[str, str],
        closing: ExitStack,
    ) -> None:
        self._card, self._folder, self._mass, self._closing = card, folder, mass, closing
        self._keywords = dict(keywords)
        if mass is not None:
            self._keywords["MASS"] = str(int(mass) if mass % 1 == 0 else mass)
        self._paths: dict[str, Path] = {}
        self._histograms: dict[Path, HistogramFile | HistogramTable] = {}

    @cached_property
    def workspaces(self) -> "RooFiles":
        """The card's RooWorkspaces."""
        from bernhf.interop.rooworkspace import RooFiles

        card, constrained = self._card, {nuisance.name for nuisance in self._card.nuisances}
        arguments = (name for one in card.declarations.values() for name in one.arguments)
        grouped = (name for members in card.groups.values() for name in members)
        named = {*constrained, *card.declarations, *arguments, *grouped}
        values = {} if self._mass is None else {"MH": self._mass}
        return RooFiles(values=values, named=named, renamed=card.renamed)

    @property
    def has_workspaces(self) -> bool:
        """Whether any RooWorkspace has been read."""
        return "workspaces" in vars(self)

    def notes(self) -> Iterator[str]:
        """Yield what the user should know of the files."""
        yield from self.workspaces.notes if self.has_workspaces else ()
        for path, file in self._histograms.items():
            if file.outdated:
                yield (
                    f"{path.name} has several cycles of {quote(file.outdated[0])}, and of "
                    f"{len(file.outdated) - 1} more. ROOT reads the one that comes first, which "
                    "here is not the latest, and so does bernhf."
                )

    def path(self, name: str) -> Path:
        """Return the file that the card calls so."""
        if name not in self._paths:
            path = self._folder / name
            if Path(name.partition(":")[0]).suffix in _TABLES:
                remedy = "Write it as CSV, or its histograms to a ROOT file."
                raise input_error(f"{quote(name)} is a table, but not in CSV", remedy)
            if len(self._paths) == _MOST_FILES:
                raise input_error(f"the card names over {_MOST_FILES:,} files, which is the limit")
            if "\0" in name or not _is_file(path):
                remedy = "A path in a card starts from the card's folder."
                raise input_error(f"there is no file {str(path)[:500]!r}", remedy)
            self._paths[name] = path
        return self._paths[name]

    def _line(self, column: Column) -> ShapesLine:
        channel, process = column
        for key in (column, (channel, "*"), ("*", process), ("*", "*")):
            if key in self._card.shapes:
                return self._card.shapes[key]
        remedy = f"Add one. If it is only counted, write: shapes * {channel} FAKE"
        raise input_error("no 'shapes' line matches it", remedy)

    def _filled(self, pattern: str, column: Column, variation: str) -> str:
        channel, process = column
        words = {"PROCESS": process, "CHANNEL": channel, "SYSTEMATIC": variation, **self._keywords}
        for word, value in words.items():
            pattern = pattern.replace(f"${word}", value)
        if left := re.search(r"\$([A-Z_a-z]\w*)", pattern):
            option = "--mass M" if left[1].startswith("MASS") else f"--keyword {left[1]}=VALUE"
            raise input_error(f"{quote(left[0])} has no value", f"Give it with {option}.")
        return pattern

    def get(self, column: Column, variation: str = "", required: bool = True) -> Shape:
        """Return a column's nominal shape, or a `variation` such as "jesUp"."""
        if not self._card.shapes or (line := self._line(column)).patterns == ["FAKE"]:
            return None
        with on_line(line.line):
            if variation and len(line.patterns) < 3:
                if not required:
                    return None
                remedy = "Add one at its end, such as $PROCESS_$SYSTEMATIC."
                raise input_error(f"it has no pattern for the variation {quote(variation)}", remedy)
            patterns = line.patterns[0], line.patterns[2 if variation else 1]
            file, name = (self._filled(pattern, column, variation) for pattern in patterns)
            return self._object(self.path(file), name, required)

    def _object(self, path: Path, name: str, required: bool) -> Shape:
        is_table = path.suffix == ".csv"
        in_workspace = ":" in name and not is_table
        if not in_workspace and path not in self._histograms:
            file = HistogramTable(path) if is_table else HistogramFile(path, self._closing)
            self._histograms[path] = file
        shape = (
            self.workspaces.get(path, name) if in_workspace else self._histograms[path].get(name)
        )
        if shape is None and required:
            if in_workspace:
                wanted, names = name.partition(":")[2], self.workspaces.names(path, name)
            else:
                wanted, names = name, self._histograms[path].names()
            remedy = suggest(wanted[:200], names[:20_000])
            raise input_error(f"{path} has no {name[:500]!r}", remedy)
        return shape


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
