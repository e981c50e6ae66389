"""What a report was asked for: checked before any work starts, as a plan, and as a command.

Its default numbers of toys depend on the model alone, never on the clock.
"""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from bernhf import defaults
from bernhf.errors import InputError, Problem, suggest
from bernhf.infer.options import Settings
from bernhf.options import Count
from bernhf.studies.budget import Budget
from bernhf.studies.next_step import Invocation, flags, stated_settings
from bernhf.studies.plan import STUDIES, TOY_STUDIES, Plan, SelectionPlan, read_plan
from bernhf.studies.sweeps.resonance_search.points import Scan, read_scan
from bernhf.studies.sweeps.sweep import Patches

_RESULTS = ("interval", "channels", "contour", "scan", "limit", "significance", "ranking", "yields")
#: What can be skipped. "review" stands for all its studies.
OPTIONAL = (*_RESULTS, "review", *STUDIES)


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
    cl: float = defaults.LIMIT_CL
    scan: Scan | None = None
    patchset: Patches | None = None
    ignore_digest: bool = False
    derived: Mapping[str, str] | None = None
    window: Any = None
    merge: Any = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Request":
        """Pick these keywords out of the arguments of `report`."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    def __post_init__(self) -> None:
        if unknown := [name for name in self.skip if name not in OPTIONAL]:
            cause = "is not a study that can be skipped"
            raise InputError(*(Problem(repr(n), cause, suggest(n, OPTIONAL)) for n in unknown))
        if self.toys:
            Count(2, 10**7)("toys", self.toys)

    @property
    def test_toys(self) -> int | None:
        """The `toys` of the results for the POI: none if toys are off, or else where needed."""
        return 0 if 0 in (self.toys, self.max_toys) else None

    def skips(self, study: str) -> bool:
        """Say whether a study is not wanted."""
        return study in self.skip or (study in STUDIES and "review" in self.skip)

    def applied(self, plan: Plan, budget: Budget) -> Plan:
        """Return a plan with these keywords in it, and a budget where it has its default toys."""
        skipped = {*plan.skip, *filter(self.skips, STUDIES)}
        for study in TOY_STUDIES:
            if toys := _toys(self.toys, plan.cell_toys(study), Plan.toys, budget.toys):
                plan = plan.with_section(study, toys=toys)
            else:
                skipped.add(study)
        most = _toys(
            self.max_toys, plan.selection.max_toys, SelectionPlan.max_toys, budget.max_toys
        )
        changes = {"max_toys": most} if most else {"toys": 0}
        for key in ("max_order", "p_cut", "rule", "margin"):
            if (value := getattr(self, key)) is not None:
                changes[key] = value
        plan = plan.with_section("selection", **changes)
        if self.test_toys == 0:
            plan = plan.with_section("envelope", toys=0)
        reviewed = "stated" if self.keep_order else plan.reviewed
        return read_plan(replace(plan, skip=sorted(skipped, key=STUDIES.index), reviewed=reviewed))

    def invocation(self, source: Sequence[str], plan: str | None, settings: Settings) -> Invocation:
        """Return how a command line asks for the report's review alone."""
        keys = ("toys", "max_order", "p_cut", "rule", "margin")
        options = {key: getattr(self, key) for key in keys} | {
            "toys": self.toys or None,
            "plan": plan,
        }
        options = {key: value for key, value in options.items() if value is not None}
        if self.keep_order:
            options["reviewed"] = "stated"
        return Invocation(source, options | stated_settings(settings), in_report=True)

    def _in_words(self) -> "Request":
        """Return the request with its values as a command line gives them."""
        scan, patchset = self.scan, self.patchset
        if isinstance(scan, Mapping):
            name, values = read_scan(scan)
            scan = f"{name}={','.join(map(repr, values))}"
        if patchset is not None and not isinstance(patchset, str | os.PathLike):
            patchset = "patchset.json"
        window = self.window and ":".join(map(str, self.window))
        merge = self.merge and {
            name: samples if isinstance(samples, str) else ",".join(samples)
            for name, samples in self.merge.items()
        }
        return replace(self, scan=scan, patchset=patchset, window=window, merge=merge)

    def command(self, source: Sequence[str], settings: Settings) -> str:
        """Return the command line that asks for the same. Where it runs changes no number."""
        words = ["bernhf", "report", *source]
        for given in (self._in_words(), settings):
            for one in fields(given):
                value = getattr(given, one.name)
                stated = value != one.default or one.name == "seed"
                if stated and one.name not in ("jobs", "scheduler"):
                    words += flags({one.name: value})
        return shlex.join([*words, "-o", "report.html"])


def _toys(asked: int | None, planned: int, default: int, budget: int) -> int:
    """The keyword decides, then a plan that departs from its default, and last the budget."""
    if asked is not None:
        return int(asked)
    return budget if planned == default else planned
