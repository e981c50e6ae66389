"""What the rest of the package may know of a formula shape."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

#: The scale of an exponent: a change of this much changes ln(density) by a few over the axis.
E_FOLDS = 3
_FRACTION_SCALE = 0.2


@dataclass(frozen=True, kw_only=True, eq=False)
class Shape:
    """A density up to a constant, with all that fits, scans and the builder need to know of it."""

    #: The names of its arguments in a workspace.
    keys: tuple[str, ...]
    #: `log_density(x, **arguments)` takes numbers, arrays or jets.
    log_density: Callable[..., Any]
    #: `knots(lo, hi, **arguments)` takes columns. It gives a list of arrays of points between
    #: which the density is smooth enough for one Gauss-Legendre rule.
    knots: Callable[..., list[Any]]
    #: `integrals(edges, **arguments)` is the closed form, if there is one. See `closed_forms`.
    integrals: Callable[..., Any] | None = None
    #: `density(x, **arguments)` is a quicker way to exp(log_density) and `log_terms`. It gives a
    #: `Direct`, or None where it cannot be trusted.
    density: Callable[..., Any] | None = None
    #: The places at which the density is not smooth, if no argument moves them.
    fixed_kinks: tuple[float, ...] = ()
    #: `kinks(**arguments)` gives all such places, as a jet, if any do move.
    kinks: Callable[..., Any] | None = None
    #: `log_terms(x, **arguments)` gives ln of each part that could hide between a rule's nodes.
    log_terms: Callable[..., list[Any]] | None = None
    #: The arguments that must be above 0, and those that must be above the end of the axis.
    positive: tuple[str, ...] = ()
    beyond_axis: tuple[str, ...] = ()
    #: Whether x must be above 0. Any other shape is the same wherever the axis begins.
    positive_axis: bool = False
    #: The argument that shifts a peak along the axis. A shape that has one is a peak.
    location: str | None = None
    #: The arguments that add up to a peak's width, with their weights. The core's comes first.
    widths: Mapping[str, float] = field(default_factory=dict)
    #: The exponents that multiply x, and so have the unit of 1/x.
    slopes: tuple[str, ...] = ()
    #: The powers of tails. As one grows without limit, its tail turns exponential.
    tail_powers: tuple[str, ...] = ()
    #: The shares of further components, from 0 to 1, and their distances from the `location`.
    fractions: tuple[str, ...] = ()
    shifts: tuple[str, ...] = ()
    #: Whether it is the user's own expression, of whose arguments nothing is known.
    free_form: bool = False
    #: What free forms have in common if they differ only in the names of their arguments.
    form: Hashable = None
    #: `flat(lo, hi)` gives arguments at which the density covers the whole range.
    flat: Callable[[float, float], dict[str, float]] = lambda lo, hi: {}
    #: `guess(centre, sigma)` gives all arguments for a spectrum with this median and spread. With
    #: None, ln(density) must be linear in the free arguments, and a linear fit finds them.
    guess: Callable[[float, float], dict[str, float]] | None = None

    def width(self, arguments: Mapping[str, Any]) -> Any:
        """Return the distance over which a peak changes much."""
        return sum(arguments[key] * weight for key, weight in self.widths.items())

    def scales(self, starts: Mapping[str, float], lo: float, hi: float) -> dict[str, float]:
        """Return for each argument a change over which the density stays roughly linear in it."""
        scales: dict[str, float] = dict.fromkeys(starts, E_FOLDS)
        scales |= dict.fromkeys(self.slopes, E_FOLDS / (hi - lo))
        scales |= {key: starts[key] for key in self.positive}
        scales |= dict.fromkeys(self.fractions, _FRACTION_SCALE)
        for key in (self.location, *self.shifts) if self.location else ():
            scales[key] = sum(starts[width] for width in self.widths)
        return scales
