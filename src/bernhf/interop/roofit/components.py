"""What a reader must tell the translation about the objects of a RooFit model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem

Json = dict[str, Any]

#: RooFit's own infinity, which stands for an open end of a range. Our bounds are finite too.
OPEN_END = 1e30
#: Two edges are the same if they differ by less than this share of the narrowest bin. Edges that
#: came from a TH1F have only seven digits.
_SAME_EDGE = 1e-4


class Variable(NamedTuple):
    """A `RooRealVar`: its value and range, and whether it is constant."""

    value: float
    lo: float = -OPEN_END
    hi: float = OPEN_END
    constant: bool = False


@dataclass(frozen=True, eq=False)
class Axis:
    """An observable with its bins. Of events, only the two ends matter."""

    name: str
    edges: Floats
    unit: str = ""

    @property
    def ends(self) -> tuple[float, float]:
        """The observable's range."""
        return float(self.edges[0]), float(self.edges[-1])

    @property
    def tolerance(self) -> float:
        """How far apart two edges may be, and still be the same."""
        return _SAME_EDGE * float(np.diff(self.edges).min())

    def has_edges(self, edges: Floats) -> bool:
        """Say whether each of some values is one of the edges."""
        places = np.searchsorted(self.edges, edges - self.tolerance).clip(max=len(self.edges) - 1)
        return bool((np.abs(self.edges[places] - edges) <= self.tolerance).all())

    def has_bins_of(self, other: "Axis") -> bool:
        """Say whether two axes have the same edges."""
        return len(self.edges) == len(other.edges) and self.has_edges(other.edges)

    def json(self, binned: bool = True) -> Json:
        """Return the axis as a workspace has it."""
        extent = {"edges": self.edges.tolist()} if binned else {"range": list(self.ends)}
        return {"name": self.name} | ({"unit": self.unit} if self.unit else {}) | extent


@dataclass(frozen=True)
class Histogram:
    """A `RooDataHist`. Its `counts` and `variances` are flat, and the last axis runs fastest."""

    observables: tuple[Axis, ...]
    counts: Floats
    variances: Floats

    @property
    def axes(self) -> list[Json]:
        """The axes as a workspace has them."""
        return [axis.json() for axis in self.observables]


@dataclass(frozen=True)
class Events:
    """A `RooDataSet`: a column of `values` for each of the observables, and the events' weights."""

    observables: tuple[Axis, ...]
    values: tuple[Floats, ...]
    weights: Floats

    @property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())


class Component(ABC):
    """A variable, function or pdf. Its `kind` and its members go by the names of RooFit's C++.

    Two flags are ours, for where HS3 differs from a stored workspace: whether a formula `truncates`
    a quotient of whole numbers, and whether a sum always `normalises` its parts.
    """

    kind: str
    name: str
    #: Where it is, for messages.
    place: str
    #: Equal for the same object, however it was reached.
    identity: Hashable

    def refuse(self, cause: str, remedy: str = "") -> NoReturn:
        """Raise an `InputError` that names this object."""
        raise InputError(Problem(self.place, cause, remedy))

    def argument(self, member: str) -> "Component":
        """Return the object that a member points to."""
        if (target := self.optional(member)) is None:
            self.refuse(f"its argument {member!r} is missing")
        return target

    @abstractmethod
    def optional(self, member: str) -> "Component | None":
        """Return the object that a member points to, if any."""

    @abstractmethod
    def arguments(self, member: str) -> list["Component"]:
        """Return the objects in a member that is a list."""

    @abstractmethod
    def number(self, member: str, default: float | None = None) -> float:
        """Return a number or a flag. The default serves versions of a class that lack it."""

    @abstractmethod
    def numbers(self, member: str) -> Floats:
        """Return a member that is an array."""

    @abstractmethod
    def text(self, member: str) -> str:
        """Return a member that is a string or a name, or "" if it is not set."""

    @abstractmethod
    def histogram(self, member: str) -> Histogram:
        """Return a member that is a `RooDataHist`."""

    @abstractmethod
    def variable(self) -> Variable:
        """Return the state of a `RooRealVar`, or the current index of a `RooCategory`."""

    @property
    @abstractmethod
    def is_pdf(self) -> bool:
        """Whether the class derives from `RooAbsPdf`."""
