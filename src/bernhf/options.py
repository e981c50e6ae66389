"""Each option that several functions share, declared once: what it means, and its range.

`bernhf.keywords.public` applies this table to every public function, by the keyword's name. So an
option has the same range and the same refusal everywhere, and no function checks it again.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from bernhf.errors import InputError, Problem

#: No function takes a larger number of toys.
TOY_LIMIT = 10**8
#: No polynomial has a higher order on any axis.
ORDER_LIMIT = 40


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True)
class Count:
    """The whole numbers from `least` to `most`. 1e4 is one of them."""

    least: int
    most: int

    def __call__(self, name: str, value: Any) -> int:
        """Return the value as an int, or refuse it."""
        if not (_is_number(value) and self.least <= value <= self.most and value == int(value)):
            remedy = f"Give a whole number from {self.least} to {self.most}."
            raise InputError(Problem(name, f"is {value!r}", remedy))
        return int(value)


def fraction(name: str, value: Any) -> Any:
    """Refuse a probability, or any of several, that is not strictly between 0 and 1."""
    for level in value if hasattr(value, "__len__") and not isinstance(value, str) else [value]:
        if not (_is_number(level) and 0 < level < 1):
            raise InputError(Problem(name, f"is {level!r}", "Give a fraction between 0 and 1."))
    return value


def _finite(name: str, value: Any) -> Any:
    if not (_is_number(value) and math.isfinite(value)):
        raise InputError(Problem(name, f"is {value!r}", "Give a finite number."))
    return value


#: The range of each option, as a function that returns the value to use or refuses it.
RANGES: dict[str, Callable[[str, Any], Any]] = {
    "toys": Count(0, TOY_LIMIT),
    "point_toys": Count(0, TOY_LIMIT),
    "max_toys": Count(0, TOY_LIMIT),
    "seed": Count(0, 2**128),
    "restarts": Count(0, 10_000),
    "refits": Count(0, 10**6),
    "max_order": Count(0, ORDER_LIMIT - 1),  # the ladder fits one order more
    "margin": Count(0, ORDER_LIMIT),
    "cl": fraction,
    "limit_cl": fraction,
    "p_cut": fraction,
    "asimov_poi": _finite,
    "test_poi": _finite,
}

#: What each means, for the functions whose docstrings do not say it themselves.
MEANINGS = {
    "measurement": "The measurement to use; by default the workspace's first.",
    "poi": "The parameter of interest, in place of the measurement's. Any other is profiled.",
    "data": "Other counts: a mapping by channel, or one vector over the unmasked bins.",
    "fixed": "Parameters to hold, with their values.",
    "backend": 'The engine: "newton", or "pyhf" for a second opinion.',
    "asimov": "Use expected data in every bin, for the expected result.",
    "asimov_poi": "The value of the POI at which Asimov data are generated.",
    "prefit": "Generate the Asimov data at the parameters' starts, with no look at the observed "
    "data, as Combine's `-t -1` does. Otherwise the other parameters come from a fit to the data.",
    "restarts": "How many more, random, starts each fit to the data gets.",
    "seed": "The seed of the restarts and of all toys.",
    "jobs": "The number of processes that run toys.",
    "scheduler": "A Dask cluster on which to run toys: its scheduler's address, or a `Client`.",
    "modifier": "The polynomials whose order is chosen; by default all of them together.",
    "max_order": "The highest order that may be selected. "
    "By default it is 6, or more if the data need it.",
    "p_cut": "A step to a higher order is significant below this p-value.",
    "rule": 'What selects the order: "guarded", "sequential", "f-test", "aic" or "bic".',
    "margin": "How many orders results use above the selected one, on each polynomial and axis.",
    "reviewed": 'The model to judge: "selected" (with its margin), "stated", or its orders. '
    '"auto" is "stated" in a workspace that a review saved, and otherwise "selected".',
    "default_truths": "Use the truths that the data fix, as well as any in `truths`.",
    "early_stop": "End a cell's toys once its verdict is plain.",
    "standard_errors": "How many standard errors count as toy error in a verdict.",
}


def checked(name: str, value: Any) -> Any:
    """Return an option's value as it is to be used, or refuse it. None leaves it to its default."""
    return RANGES[name](name, value) if name in RANGES and value is not None else value
