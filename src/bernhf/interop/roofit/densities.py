"""What a pdf comes to: a curve, bins of terms, a sum of pdfs, or a choice among pdfs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from bernhf.errors import InputError
from bernhf.interop.roofit.components import Axis
from bernhf.interop.roofit.terms import Operand, Term

#: Sums within sums could double at each level. One pdf may come to this many samples.
MAX_PARTS = 1000


class Shape(NamedTuple):
    """One of our named shapes, with a term for each of its keys."""

    type: str
    arguments: dict[str, Term]


class Polynomial(NamedTuple):
    """A curve as a Bernstein polynomial over the axis, times the `rest`, if there is any."""

    name: str
    coefficients: list[Term]
    rest: "Curve | None" = None


@dataclass(frozen=True)
class Curve:
    """A density in one observable, up to a constant.

    `value` is None if no expression has it, and `integral`, that of `value` over the axis, is None
    if it has no closed form. With `integrated`, a bin holds its integral and not its central value.
    A curve with an `integral`, or that `has_roofits_scale`, has RooFit's own constant too.
    """

    value: Term | None
    integral: Term | None = None
    shape: Shape | None = None
    polynomial: Polynomial | None = None
    integrated: Axis | None = None
    has_roofits_scale: bool = False


@dataclass(frozen=True)
class Steps:
    """A density that is constant in each bin. The bins' `contents` are flat, up to a constant."""

    axes: tuple[Axis, ...]
    contents: list[Operand] = field(repr=False)
    #: RooFit normalises a histogram over the data's range, and other steps over all their bins.
    is_histogram: bool = False
    #: Whether it had negative bins, which are now 0.
    clipped: bool = False


class Part(NamedTuple):
    """One pdf of a sum or a choice. Its `weight` is its share, or its penalty in -2 ln L."""

    name: str
    weight: Term
    density: "Density"


@dataclass(frozen=True)
class _Composite:
    parts: list[Part]

    def __post_init__(self) -> None:
        if self.size > MAX_PARTS:
            raise InputError(f"it is made of over {MAX_PARTS:,} pdfs")

    @cached_property
    def size(self) -> int:
        """The number of curves and steps in it, each as often as it occurs."""
        densities = (part.density for part in self.parts)
        return sum(d.size if isinstance(d, _Composite) else 1 for d in densities)


@dataclass(frozen=True)
class Mixture(_Composite):
    """A sum of pdfs, each normalised over the axis, whose shares add up to 1."""

    #: Whether it normalises its parts even where no observables are named, as in a product.
    always_normalised: bool = False


@dataclass(frozen=True)
class Choice(_Composite):
    """Pdfs of which a discrete parameter picks one."""

    index: str
    start: int


Density = Curve | Steps | Mixture | Choice
