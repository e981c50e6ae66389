"""What is true of each modifier type, for the checks, the model, the compiler and the ranking.

This is facts alone. The model and the compiler each do their own arithmetic, because comparing
the two is the cross-check.
"""

from collections.abc import Mapping
from math import inf
from typing import Any, Literal, NamedTuple


class ModifierType(NamedTuple):
    """One type's parameters, where the measurement says nothing of them."""

    start: float = 1.0
    #: A default bound only keeps a factor from changing sign: any other would shape the results.
    bounds: tuple[float, float] = (-inf, inf)
    #: The bounds that pyhf assumes instead.
    pyhf_bounds: tuple[float, float] = (-inf, inf)
    #: Whether it has one parameter for each bin.
    per_bin: bool = False
    #: Whether a bin has no parameter if its entry in the modifier's data is 0.
    sparse: bool = False
    #: Whether yields are linear in each of its parameters.
    linear: bool = True
    #: A constraint is centred on `start`.
    constraint: Literal["gaussian", "poisson"] | None = None
    #: The kinds of `CONSTRAINTS` that a measurement's setting may give it instead.
    other_constraints: tuple[str, ...] = ()
    #: The keys that a measurement's setting must have.
    required_keys: tuple[str, ...] = ()
    #: Its group in a ranking. With None, each modifier is a group of its own.
    ranking_group: str | None = None


#: The keys of a measurement's setting that state each kind of constraint.
CONSTRAINTS = {
    "none": (),
    "gaussian": ("auxdata", "sigmas"),
    "two-sided": ("auxdata", "sigmas", "sigmas_below"),
    "correlated": ("auxdata", "covariance"),
    "poisson": ("auxdata", "factors"),
}
_ON_ONE_PARAMETER = ("gaussian", "two-sided", "poisson")
_FREE_FACTOR = ModifierType(bounds=(0.0, inf), pyhf_bounds=(0.0, 10.0))
_SYSTEMATIC = ModifierType(
    start=0.0,
    pyhf_bounds=(-5.0, 5.0),
    linear=False,
    constraint="gaussian",
    other_constraints=("none", "two-sided"),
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
    "normfactor": _FREE_FACTOR._replace(
        other_constraints=_ON_ONE_PARAMETER, ranking_group="free normalisations"
    ),
    "lumi": ModifierType(
        bounds=(0.0, inf),
        pyhf_bounds=(0.0, inf),
        constraint="gaussian",
        required_keys=("inits", "bounds", *CONSTRAINTS["gaussian"]),
        ranking_group="luminosity",
    ),
    "normsys": _SYSTEMATIC,
    "histosys": _SYSTEMATIC,
    "bernstein": ModifierType(other_constraints=("gaussian", "correlated")),
    # A factor has no parameter under its own name. These are the new names in its expression.
    "factor": ModifierType(
        linear=False,
        other_constraints=_ON_ONE_PARAMETER,
        ranking_group="parameters of factors",
    ),
    "shapefactor": _FREE_FACTOR._replace(per_bin=True, ranking_group="free per-bin factors"),
    "shapesys": _GAMMA._replace(constraint="poisson"),
    "staterror": _GAMMA._replace(constraint="gaussian", other_constraints=("poisson",)),
    "bincount": _GAMMA._replace(constraint="poisson", sparse=True),
    "binshift": _GAMMA._replace(
        start=0.0, bounds=(-inf, inf), pyhf_bounds=(-5.0, 5.0), constraint="gaussian", sparse=True
    ),
}
#: A free argument of a formula is no modifier, but it has the same facts.
SHAPE_PARAMETER = ModifierType(
    linear=False,
    other_constraints=_ON_ONE_PARAMETER,
    required_keys=("inits",),
    ranking_group="shape parameters",
)
#: The facts for each value that `Parameters.kinds` can hold.
PARAMETER_KINDS = MODIFIERS | {"shape": SHAPE_PARAMETER}

PER_BIN = tuple(name for name, facts in MODIFIERS.items() if facts.per_bin)
#: The only two types that may have one name, and so one parameter.
MAY_SHARE_A_NAME = frozenset({"histosys", "normsys"})


def constraint_of(setting: Mapping[str, Any], facts: ModifierType) -> str:
    """Return the kind of `CONSTRAINTS` that a parameter has, given its setting and its type."""
    if "constraint" in setting:
        return setting["constraint"]
    if "covariance" in setting:
        return "correlated"
    if "sigmas_below" in setting:
        return "two-sided"
    return facts.constraint or ("gaussian" if setting.keys() & {"auxdata", "sigmas"} else "none")
