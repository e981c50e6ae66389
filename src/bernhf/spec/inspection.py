"""`validate` and `inspect`: what a workspace holds, and what in it has no effect."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from itertools import compress
from typing import Any

import numpy as np

from bernhf.arrays import Bools
from bernhf.keywords import public
from bernhf.modifiers import MODIFIERS, PER_BIN
from bernhf.results import Result, Table
from bernhf.shapes.quantities import value_of
from bernhf.spec.checks.parameters import DeclaredParameters, parameter_sets
from bernhf.spec.checks.partial_workspace import ChannelView, PartialWorkspace, partial_workspace
from bernhf.spec.checks.warnings import notes
from bernhf.spec.forms import choices_of
from bernhf.spec.geometry import Json, Polynomial, masked_ranges
from bernhf.spec.locations import counted
from bernhf.spec.nominal import Starts
from bernhf.spec.observed import seen_events
from bernhf.spec.workspace import Workspace


@dataclass(frozen=True, repr=False)
class Validation(Result):
    """A valid workspace. `notes` points out what is allowed but may not be meant."""

    valid: bool
    channels: int
    bins: int
    parameters: int
    notes: tuple[str, ...]

    def tables(self) -> list[Table]:
        sizes = {"channel": self.channels, "bin": self.bins, "parameter": self.parameters}
        title = f"Valid: {', '.join(counted(n, noun) for noun, n in sizes.items() if n)}."
        return [Table(title, notes=self.notes)]


@dataclass(frozen=True)
class ChannelRow:
    """A channel. If it is unbinned, `bins` is None and `masked` counts ranges.

    `observed` leaves out what is masked, and is the sum of weights if there are any.
    """

    name: str
    bins: int | None
    masked: int
    samples: int
    observed: float


@dataclass(frozen=True)
class SampleRow:
    """A sample. `form` is "template" or a shape's type; `nominal` sums all bins."""

    channel: str
    name: str
    form: str
    nominal: float
    modifiers: int


@dataclass(frozen=True)
class ParameterRow:
    """The `size` parameters under one name, less those that touch only masked bins."""

    name: str
    type: str
    size: int


@dataclass(frozen=True)
class FormRow:
    """One of the alternative forms of a choice, and what it adds to -2 ln L."""

    choice: str
    index: int
    name: str
    penalty: float


@dataclass(frozen=True)
class MeasurementRow:
    """A measurement, and the number of its settings."""

    name: str
    poi: str | None
    settings: int


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    """The contents of a workspace."""

    channels: tuple[ChannelRow, ...]
    samples: tuple[SampleRow, ...]
    parameters: tuple[ParameterRow, ...]
    polynomials: tuple[Polynomial, ...]
    measurements: tuple[MeasurementRow, ...]
    notes: tuple[str, ...]
    forms: tuple[FormRow, ...] = ()

    def tables(self) -> list[Table]:
        orders = [
            (p.name, "off" if p.orders is None else ", ".join(map(str, p.orders)), p.normalized)
            for p in self.polynomials
        ]
        tables = [
            _table("Channels", self.channels),
            _table("Samples", self.samples),
            _table("Parameters", self.parameters),
            Table("Polynomials", ("name", "order", "normalized"), orders),
            _table("Alternative forms", self.forms),
            _table("Measurements", self.measurements, self.notes),
        ]
        return [table for table in tables if table.rows]


def _table(title: str, rows: tuple[Any, ...], notes: tuple[str, ...] = ()) -> Table:
    columns = list(vars(rows[0])) if rows else []
    return Table(title, columns, [astuple(row) for row in rows], notes)


@public
def validate(workspace: Json) -> Validation:
    """Check a workspace. If it is not valid, raise an InputError that lists every problem.

    Parameters
    ----------
    workspace
        The mapping to check.

    Returns
    -------
    Validation
        Its sizes, and notes on what is allowed but may not be meant.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.validate(workspace).bins
    60
    """
    contents = inspect(workspace)
    bins = sum(channel.bins or 0 for channel in contents.channels)
    parameters = sum(row.size for row in contents.parameters)
    return Validation(True, len(contents.channels), bins, parameters, contents.notes)


@public
def inspect(workspace: Json, *, measurement: str | None = None) -> Inspection:
    """List a workspace's channels, samples, parameters and measurements.

    Parameters
    ----------
    workspace
        A workspace, or a mapping that is a valid one.
    measurement
        The one to list; by default all of them.

    Returns
    -------
    Inspection

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> [sample.name for sample in bernhf.inspect(workspace).samples]
    ['continuum', 'signal']
    """
    checked = Workspace(workspace)
    parts = partial_workspace(checked)
    sets = parameter_sets(parts)
    chosen = checked["measurements"] if measurement is None else [checked.measurement(measurement)]
    observations = {observation["name"]: observation for observation in checked["observations"]}
    starts = Starts(checked["channels"], chosen[0]["config"]["parameters"])
    return Inspection(
        tuple(_channel_row(c, observations[c.json["name"]]) for c in parts.channels),
        tuple(_sample_row(c, sample, starts) for c in parts.channels for sample, _ in c.samples),
        tuple(_parameter_rows(parts, sets)),
        tuple(checked.polynomials.values()),
        tuple(
            MeasurementRow(m["name"], m["config"]["poi"] or None, len(m["config"]["parameters"]))
            for m in chosen
        ),
        tuple(notes(checked, sets, chosen)),
        tuple(
            FormRow(name, index, *form)
            for name, choice in choices_of(checked).items()
            for index, form in choice.forms.items()
        ),
    )


def _channel_row(channel: ChannelView, observation: Json) -> ChannelRow:
    name, samples = channel.json["name"], len(channel.samples)
    if not channel.n_bins:
        events, weights = seen_events(channel.json, observation)
        observed = float(weights.sum()) if "weights" in observation else len(events)
        return ChannelRow(name, None, len(masked_ranges(channel.json)), samples, observed)
    counts = list(compress(observation["data"], channel.unmasked()))
    return ChannelRow(name, channel.n_bins, channel.n_bins - len(counts), samples, sum(counts, 0.0))


def _sample_row(channel: ChannelView, sample: Json, starts: Starts) -> SampleRow:
    form = sample["shape"]["type"] if "shape" in sample else "template"
    with np.errstate(all="ignore"):
        total = sum(sample.get("data") or [float(value_of(sample["yield"], starts).value)], 0.0)
    return SampleRow(channel.json["name"], sample["name"], form, total, len(sample["modifiers"]))


def _parameter_rows(
    parts: PartialWorkspace, sets: dict[str, DeclaredParameters]
) -> Iterator[ParameterRow]:
    live: dict[str, dict[str, Bools]] = {}  # a shapefactor's channels overlap; the others' do not
    for channel, _, modifier in parts.modifiers(*PER_BIN):
        by_channel = live.setdefault(modifier["name"], {})
        key = "" if modifier["type"] == "shapefactor" else channel.json["name"]
        present = np.array(modifier["data"]) > 0 if MODIFIERS[modifier["type"]].sparse else True
        by_channel[key] = by_channel.get(key, False) | (channel.unmasked() & present)
    for name, entry in sets.items():
        size = sum(int(bins.sum()) for bins in live[name].values()) if name in live else entry.size
        yield ParameterRow(name, " + ".join(entry.types), size)
