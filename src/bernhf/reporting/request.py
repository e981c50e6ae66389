"""What a report was asked for: checked before any work starts, as a plan, and as a command."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from bernhf.errors import InputError, Problem, suggest
from bernhf.infer.options import MAX_TOYS, Options, Settings, check_count, check_fraction
from bernhf.reporting.budget import Budget
from bernhf.studies.plan import STUDIES, Plan, read_plan

#: What can be skipped. "review" stands for all its studies.
OPTIONAL = ("interval", "scan", "limit", "significance", "ranking", "yields", "review", *STUDIES)
TOY_STUDIES = ("bias", "coverage")


@dataclass(frozen=True)
class Request:
    """The keywords of `report` that are its own."""

    title: str | None = None
    skip: Sequence[str] = ()
    keep_order: bool = False
    toys: int | None = None
    max_toys: int | None = None
    max_order: int | None = None
    p_cut: float | None = None
    rule: str | None = None
    margin: int | None = None
    cl: float = 0.95

    def __post_init__(self) -> None:
        if unknown := [name for name in self.skip if name not in OPTIONAL]:
            cause = "is not a study that can be skipped"
            raise InputError(*(Problem(repr(n), cause, suggest(n, OPTIONAL)) for n in unknown))
        if self.toys:
            check_count("toys", self.toys, 2, 10**7)
        if self.max_toys:
            check_count("max_toys", self.max_toys, 1, MAX_TOYS)
        check_fraction("cl", self.cl)

    @property
    def test_toys(self) -> int | None:
        """The `toys` of the results for the POI: none if toys are off, or else where needed."""
        return 0 if 0 in (self.toys, self.max_toys) else None

    def skips(self, study: str) -> bool:
        """Say whether a study is not wanted."""
        return study in self.skip or (study in STUDIES and "review" in self.skip)

    def applied(self, given: Plan, budget: Budget) -> Plan:
        """Return a plan with these keywords in it, and a budget where it has its default toys."""
        plan, default = read_plan(given), read_plan(None)

        def toys(part: str, key: str) -> int:
            if (asked := getattr(self, key)) is not None:
                return int(asked)
            stated = plan[part][key]
            return getattr(budget, key) if stated == default[part][key] else stated

        skipped = {*plan["skip"], *filter(self.skips, STUDIES)}
        for study in TOY_STUDIES:
            if number := toys(study, "toys"):
                plan[study]["toys"] = number
            else:
                skipped.add(study)
        plan["skip"] = [study for study in STUDIES if study in skipped]
        most = toys("selection", "max_toys")
        plan["selection"] |= {"max_toys": most} if most else {"toys": 0}
        rule = {key: getattr(self, key) for key in ("max_order", "p_cut", "rule", "margin")}
        plan["selection"] |= {key: value for key, value in rule.items() if value is not None}
        if self.test_toys == 0:
            plan["envelope"]["toys"] = 0
        if self.keep_order:
            plan["reviewed"] = "stated"
        return read_plan(plan)

    def command(self, source: Sequence[str], options: Options) -> str:
        """Return the command line that asks for the same. Where it runs changes no number."""
        words = ["bernhf", "report", *source]
        for given in (self, Settings(**options)):
            for one in fields(given):
                value = getattr(given, one.name)
                stated = value != one.default or one.name == "seed"
                if stated and one.name not in ("jobs", "scheduler"):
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
