"""The model that a verb reads: a workspace, or a datacard and the options that go with it."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from typer import BadParameter, Option

import bernhf
from bernhf.cli.output import tell
from bernhf.files import read_bytes
from bernhf.spec import Workspace, load

_PANEL = "For a Combine datacard"
Mass = Annotated[
    float | None,
    Option("--mass", "-m", metavar="M", help="The card's $MASS and MH.", rich_help_panel=_PANEL),
]
SignalMap = Annotated[
    list[str] | None,
    Option(
        "--signal-map",
        metavar="REGEX:NAME",
        help="Multiply the processes that match CHANNEL/PROCESS by the strength NAME, in place of "
        "r. Repeat it for each strength; the first is the POI.",
        rich_help_panel=_PANEL,
    ),
]
Keyword = Annotated[
    list[str] | None,
    Option(
        "--keyword",
        metavar="WORD=VALUE",
        help="The value of $WORD in the shapes lines.",
        rich_help_panel=_PANEL,
    ),
]


class Source(NamedTuple):
    """A workspace or a datacard, as the command line names it."""

    workspace: str
    patches: Sequence[str] | None
    mass: float | None
    signal_map: Sequence[str] | None
    keyword: Sequence[str] | None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Source":
        """Return the source among a command's arguments."""
        return cls(*(arguments[name] for name in cls._fields))

    def is_datacard(self) -> bool:
        """Look for a `rate` line, which JSON cannot have. A pipe can be read only once."""
        file, has_options = self.workspace, self.mass is not None or self.signal_map or self.keyword
        meant_as_one = bool(has_options or file.endswith(".txt"))
        if not os.path.isfile(file):
            return meant_as_one
        if not file.endswith((".json", ".json.gz")):
            content = read_bytes(file)
            if re.search(rb"[\r\n][ \t]*rate\s", content) or (meant_as_one and b"{" not in content):
                return True
        if has_options:
            raise BadParameter("--mass, --signal-map and --keyword go with a datacard.")
        return False

    def load(self) -> Workspace:
        """Return the patched workspace, and print any notes on a card."""
        if not self.is_datacard():
            return load(self.workspace, self.patches or ())
        if odd := [entry for entry in self.keyword or () if "=" not in entry]:
            raise BadParameter(f"--keyword takes WORD=VALUE, not {odd[0]!r}.")
        card = bernhf.from_datacard(
            self.workspace,
            mass=self.mass,
            signal_map=self.signal_map,
            keywords=dict(entry.split("=", 1) for entry in self.keyword or ()),
        )
        tell_notes(card["metadata"]["datacard"])
        return card.patch(*self.patches) if self.patches else card

    def words(self) -> list[str]:
        """Return the words that name it again, for the commands that a result suggests."""
        from bernhf.studies.next_step import flags

        patches = (word for patch in self.patches or () for word in ("-p", patch))
        mass = () if self.mass is None else repr(self.mass).removesuffix(".0")
        card = {"mass": mass, "signal_map": self.signal_map or (), "keyword": self.keyword or ()}
        return [self.workspace, *patches, *flags(card)]


def tell_notes(about: Any) -> None:
    """Print what a conversion has to say, given its part of the metadata."""
    notes = about.get("notes") if isinstance(about, dict) else None
    for note in notes if isinstance(notes, list) else ():
        tell(f"note: {note}")
