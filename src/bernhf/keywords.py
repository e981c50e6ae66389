"""What every public function does with its keywords: explain shared ones, refuse unknown ones."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from bernhf.errors import InputError, Problem, suggest

P = ParamSpec("P")
R = TypeVar("R")

#: The meaning of each field of `bernhf.infer.options.Settings`, and of what the studies share.
SHARED = {
    "measurement": "The measurement to use; by default the workspace's first.",
    "poi": "The parameter of interest, in place of the measurement's. Any other is profiled.",
    "data": "Other counts: a mapping by channel, or one vector over the unmasked bins.",
    "fixed": "Parameters to hold, with their values.",
    "backend": 'The engine: "newton", or "pyhf" for a second opinion.',
    "asimov": "Use expected data in every bin, for the expected result.",
    "asimov_poi": "The value of the POI at which Asimov data are generated.",
    "restarts": "How many more, random, starts each fit to the data gets.",
    "seed": "The seed of the restarts and of all toys.",
    "jobs": "The number of processes that run toys.",
    "scheduler": "The address of a Dask scheduler on which to run toys.",
    "modifier": "The polynomials whose order is chosen; by default all of them together.",
    "max_order": "The highest order that may be selected.",
    "p_cut": "A step to a higher order is significant below this p-value.",
    "rule": 'What selects the order: "guarded", "sequential", "f-test", "aic" or "bic".',
    "margin": "How many orders results use above the selected one, on each polynomial and axis.",
    "reviewed": 'The model to judge: "selected" (with its margin), "stated", or its orders. '
    '"auto" is "stated" in a workspace that a review saved, and otherwise "selected".',
    "default_truths": "Use the truths that the data fix, as well as any in `truths`.",
    "early_stop": "End a cell's toys once its verdict is plain.",
    "standard_errors": "How many standard errors count as toy error in a verdict.",
}


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Make a misspelt keyword an `InputError`, and complete the NumPy-style docstring.

    Each `SHARED` keyword that the function takes, and does not describe itself, is described
    under "Other Parameters".
    """
    known = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> R:
        if unknown := [name for name in keywords if name not in known]:
            place = f"{function.__qualname__.removesuffix('.__init__')}()"
            raise InputError(
                *(Problem(place, f"has no keyword {k!r}", suggest(k, known)) for k in unknown)
            )
        return function(*args, **keywords)

    doc = inspect.cleandoc(function.__doc__ or "")
    described = re.findall(r"^(\w+)(?: :.*)?\n    ", doc, flags=re.MULTILINE)
    if missing := [name for name in known if name in SHARED and name not in described]:
        entries = "".join(f"{name}\n    {SHARED[name]}\n" for name in missing)
        section = f"Other Parameters\n----------------\n{entries}\n"
        checked.__doc__ = doc.replace("Examples\n--------", f"{section}Examples\n--------")
    return checked
