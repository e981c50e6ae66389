"""The keyword options that every inference takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.model import Model
from bernhf.parallel import Workers

#: What a verb works on: a model, or a workspace in any mapping.
Source = Model | Mapping[str, Any]

ONE_SIGMA = 0.6826894921370859
MAX_TOYS = 10**8


class Options(TypedDict, total=False):
    """The keywords of `Settings`, for signatures."""

    measurement: str | None
    data: Any
    fixed: Mapping[str, float] | None
    backend: str
    asimov: bool
    asimov_poi: float | None
    restarts: int
    seed: int
    jobs: int
    scheduler: str | None


@dataclass(frozen=True)
class Settings:
    """How to run an inference.

    measurement: which one, if a workspace is given; by default the first.
    data: counts in place of the observed ones; see `Model.dataset`.
    fixed: parameters to hold, with their values.
    backend: "newton", or "pyhf" for a second opinion.
    asimov: use expected data, in every bin, generated with the POI at `asimov_poi`.
    restarts: how many more, random, starts each fit to the data gets.
    seed: of the restarts and of all toys.
    jobs, scheduler: where toys run; see `Workers`.
    """

    measurement: str | None = None
    data: Any = None
    fixed: Mapping[str, float] | None = None
    backend: str = "newton"
    asimov: bool = False
    asimov_poi: float | None = None
    restarts: int = 0
    seed: int = 0
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, 2**128)
        check_count("restarts", self.restarts, 0, 10_000)
        if self.asimov_poi is not None and not self.asimov:
            raise InputError(Problem("asimov_poi", "is for Asimov data", "Add --asimov."))

    @property
    def workers(self) -> Workers:
        """Where toys run."""
        return Workers(self.jobs, self.scheduler)


def check_count(name: str, value: int, least: int, most: int) -> None:
    """Refuse anything but a whole number in a range."""
    if not isinstance(value, int | np.integer) or not least <= value <= most:
        raise InputError(
            Problem(name, f"is {value!r}", f"Give a whole number from {least} to {most}.")
        )


def check_fraction(name: str, value: float) -> None:
    """Refuse a probability that is not strictly between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(Problem(name, f"is {value!r}", "Give a fraction between 0 and 1."))
