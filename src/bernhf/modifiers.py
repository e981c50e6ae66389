"""What is true of each modifier type, for the checks, the model, the compiler and the ranking.

This is facts alone. The model and the compiler each do their own arithmetic, because comparing
the two is the cross-check.
"""

from math import inf
from typing import Literal, NamedTuple


class ModifierType(NamedTuple):
    """One type's parameters, where the measurement says nothing of them."""

    start: float = 1.0
    #: A default bound only keeps a factor from changing sign: any other would shape the results.
    bounds: tuple[float, float] = (-inf, inf)
    #: The bounds that pyhf assumes instead.
    pyhf_bounds: tuple[float, float] = (-inf, inf)
    #: Whether it has one parameter for each bin.
    per_bin: bool = False
    #: Whether yields are linear in each of its parameters.
    linear: bool = True
    #: A constraint is centred on `start`.
    constraint: Literal["gaussian", "poisson"] | None = None
    #: The keys of a measurement's setting that may state a constraint, and those it must have.
    constraint_keys: tuple[str, ...] = ()
    required_keys: tuple[str, ...] = ()
    #: Its group in a ranking. With None, each modifier is a group of its own.
    ranking_group: str | None = None


_GAUSSIAN_KEYS = ("auxdata", "sigmas")
_FREE_FACTOR = ModifierType(bounds=(0.0, inf), pyhf_bounds=(0.0, 10.0))
_SYSTEMATIC = ModifierType(
    start=0.0,
    pyhf_bounds=(-5.0, 5.0),
    linear=False,
    constraint="gaussian",
    constraint_keys=("auxdata",),
    ranking_group="systematics",
)
_GAMMA = ModifierType(
    bounds=(1e-10, inf),
    pyhf_bounds=(1e-10, 10.0),
    per_bin=True,
    ranking_group="per-bin uncertainties",
)

#: The model numbers the per-bin parameters in this order of their types.
MODIFIERS = {
    "normfactor": _FREE_FACTOR._replace(ranking_group="free normalisations"),
    "lumi": ModifierType(
        bounds=(0.0, inf),
        pyhf_bounds=(0.0, inf),
        constraint="gaussian",
        constraint_keys=_GAUSSIAN_KEYS,
        required_keys=("inits", "bounds", *_GAUSSIAN_KEYS),
        ranking_group="luminosity",
    ),
    "normsys": _SYSTEMATIC,
    "histosys": _SYSTEMATIC,
    "bernstein": ModifierType(),
    # A factor has no parameter under its own name. These are the new names in its expression.
    "factor": ModifierType(
        linear=False,
        constraint_keys=_GAUSSIAN_KEYS,
        ranking_group="parameters of factors",
    ),
    "shapefactor": _FREE_FACTOR._replace(per_bin=True, ranking_group="free per-bin factors"),
    "shapesys": _GAMMA._replace(constraint="poisson", constraint_keys=("auxdata", "factors")),
    "staterror": _GAMMA._replace(constraint="gaussian", constraint_keys=_GAUSSIAN_KEYS),
}
#: A free argument of a formula is no modifier, but it has the same facts.
SHAPE_PARAMETER = ModifierType(
    linear=False,
    constraint_keys=_GAUSSIAN_KEYS,
    required_keys=("inits",),
    ranking_group="shape parameters",
)
#: The facts for each value that `Parameters.kinds` can hold.
PARAMETER_KINDS = MODIFIERS | {"shape": SHAPE_PARAMETER}

PER_BIN = tuple(name for name, facts in MODIFIERS.items() if facts.per_bin)
#: The only two types that may have one name, and so one parameter.
MAY_SHARE_A_NAME = frozenset({"histosys", "normsys"})
