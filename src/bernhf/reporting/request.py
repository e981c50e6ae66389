"""What a report was asked for, checked before any work starts."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from bernhf.errors import InputError, Problem, suggest
from bernhf.infer.options import MAX_TOYS, Options, Settings, check_count, check_fraction
from bernhf.spec import MAX_ORDER
from bernhf.studies.selection.rules import Rule

#: The studies that can be skipped.
OPTIONAL = ("order", "yields", "interval", "scan", "limit", "significance", "ranking", "review")
FEWEST_TOYS = 100  # fewer cannot give a p-value below 0.01


@dataclass(frozen=True)
class Request:
    """The keywords of `report` that are its own."""

    title: str | None = None
    skip: Sequence[str] = ()
    max_toys: int | None = None
    max_order: int = 6
    p_cut: float = 0.1
    rule: str = "guarded"
    cl: float = 0.95

    def __post_init__(self) -> None:
        if unknown := [name for name in self.skip if name not in OPTIONAL]:
            cause = "is not a study that can be skipped"
            raise InputError(*(Problem(repr(n), cause, suggest(n, OPTIONAL)) for n in unknown))
        if self.max_toys:
            check_count("max_toys, unless it is 0,", self.max_toys, FEWEST_TOYS, MAX_TOYS)
        check_count("max_order", self.max_order, 0, MAX_ORDER - 1)
        check_fraction("cl", self.cl)
        Rule(self.rule, self.p_cut)

    def command(self, source: Sequence[str], options: Options) -> str:
        """Return the command line that asks for the same. Where it runs changes no number."""
        words = ["bernhf", "report", *source]
        for given in (self, Settings(**options)):
            for one in fields(given):
                value = getattr(given, one.name)
                if value != one.default and one.name not in ("jobs", "scheduler"):
                    words += _flags(one.name, value)
        return shlex.join([*words, "-o", "report.html"])


def _flags(name: str, value: Any) -> list[str]:
    flag = "--fix" if name == "fixed" else f"--{name.replace('_', '-')}"
    if value is True:
        return [flag]
    if isinstance(value, Mapping):
        value = [f"{key}={number}" for key, number in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    return [word for one in values for word in (flag, str(one))]
