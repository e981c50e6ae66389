"""The review plan: a frozen section for each study, checked against schemas/review_plan.json.

The schema says what each key means. A key at None is left to the study, and
`StudyContext.resolved_plan` fills in what it chose. To add a key, add a field here and its entry
to the schema. To add a study, add a section to `Plan`, and its name to `STUDIES`.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from bernhf import defaults
from bernhf.files import FilePath, source_name
from bernhf.results import to_jsonable
from bernhf.spec import check_schema, read_json
from bernhf.spec.frozen import freeze, thaw
from bernhf.spec.locations import refuse
from bernhf.spec.patchset import PatchSet

STUDIES = ("envelope", "spurious", "bias", "coverage", "absorption")
TOY_STUDIES = ("bias", "coverage")
#: The keys that list models.
MODEL_LISTS = ("models", "truths", "alternatives")
NOMINAL: Literal["nominal"] = "nominal"

#: Models or truths that have been read: each has any of `name`, `order`, `patch` and `fitted`.
Entries = Sequence[Mapping[str, Any]] | None
#: Signals that have been read: a `patchset`, or a `parameter` and its `values`.
SignalsEntry = Mapping[str, Any] | Literal["nominal"] | None
#: The same as a user gives them, with bare orders and files too.
ModelsLike = Sequence[int | Sequence[int] | FilePath | Mapping[str, Any] | None] | None
SignalsLike = PatchSet | Mapping[str, Any] | FilePath | None
#: The model to judge: "auto", "selected", "stated", an order, or one for each polynomial.
Reviewed = str | int | Sequence[int] | Mapping[str, Any] | None


@dataclass(frozen=True)
class SelectionPlan:
    """The keywords of `select_order`."""

    modifier: str | Sequence[str] | None = None
    max_order: int | None = None
    margin: int = defaults.MARGIN
    p_cut: float = defaults.P_CUT
    rule: str = defaults.RULE
    toys: int | None = None
    max_toys: int = defaults.MAX_TOYS

    @property
    def highest_order(self) -> int:
        """The highest order on a ladder that does not grow."""
        return defaults.MAX_ORDER if self.max_order is None else self.max_order


@dataclass(frozen=True)
class EnvelopePlan:
    """Discrete profiling. The bias and coverage studies have the same candidates and penalty."""

    models: Entries = None
    alternatives: Entries = None
    families: bool = True
    penalty: float = 1
    cl: float = defaults.INTERVAL_CL
    limit_cl: float = defaults.LIMIT_CL
    toys: int | None = None
    points: int = defaults.ENVELOPE_POINTS


@dataclass(frozen=True)
class SpuriousPlan:
    """The spurious-signal test. A default scan of the signal has at most `most_signals` points."""

    most_signals: ClassVar[int] = 41
    models: Entries = None
    truths: Entries = None
    signals: SignalsEntry = None
    max_to_error: float = 0.2
    max_to_expected: float = 0.1
    expected: float = 1


@dataclass(frozen=True)
class BiasPlan:
    """The bias study. Each signal costs toys, so its default scan is short."""

    most_signals: ClassVar[int] = 5
    models: Entries = None
    truths: Entries = None
    signals: SignalsEntry = None
    injections: Sequence[float] | None = None
    injection_sigmas: Sequence[float] = (0, 2, 5)
    toys: int | None = None
    max_pull: float = 0.14
    envelope: bool = False


@dataclass(frozen=True)
class CoveragePlan:
    """The coverage study."""

    truths: Entries = None
    injections: Sequence[float] | None = None
    injection_sigmas: Sequence[float] = (0, 2)
    toys: int | None = None
    cl: float = defaults.INTERVAL_CL
    method: str = "auto"
    compare: bool = False
    max_shortfall: float = 0.02
    resolution: float = 0.05


@dataclass(frozen=True)
class AbsorptionPlan:
    """The expected error and limit of each model."""

    models: Entries = None
    cl: float = defaults.LIMIT_CL


@dataclass(frozen=True)
class Plan:
    """What a review runs, and what it accepts.

    `read_plan` hands a file's own `toys`, `truths` and `signals` to the sections that state none.
    """

    seed: int = defaults.SEED
    toys: int = defaults.REVIEW_TOYS
    early_stop: bool = True
    standard_errors: float = 2
    skip: Sequence[str] = ()
    reviewed: Reviewed = "auto"
    default_truths: bool = True
    selection: SelectionPlan = SelectionPlan()
    envelope: EnvelopePlan = EnvelopePlan()
    spurious: SpuriousPlan = SpuriousPlan()
    bias: BiasPlan = BiasPlan()
    coverage: CoveragePlan = CoveragePlan()
    absorption: AbsorptionPlan = AbsorptionPlan()

    def with_section(self, name: str, **changes: Any) -> Self:
        """Return the plan with some keys of one section changed."""
        return replace(self, **{name: replace(getattr(self, name), **changes)})

    def cell_toys(self, study: str) -> int:
        """Return the most toys in each cell of a study."""
        return getattr(self, study).toys or self.toys

    def to_dict(self) -> dict[str, Any]:
        """Return the plan's JSON, with every key of the schema."""
        return {**to_jsonable(self), "truths": None, "signals": None}


def read_plan(source: Plan | Mapping[str, Any] | FilePath | None) -> Plan:
    """Check a plan, and read the files that it names. They are found beside the plan's own."""
    name, folder, given = "plan", Path(), source or {}
    if isinstance(source, str | os.PathLike):
        name, folder, given = source_name(source), Path(source).parent, read_json(source)
    frozen, faults = freeze(_as_json(given))
    refuse(fault.within(frozen) for fault in faults)
    check_schema(document := thaw(frozen), "review_plan", name)
    for section in (document, *(document.get(study, {}) for study in STUDIES)):
        for key in filter(section.get, MODEL_LISTS):
            section[key] = [_model(entry, folder) for entry in section[key]]
        if section.get("signals") not in (None, NOMINAL):
            section["signals"] = _signals(section["signals"], folder)
    plan: Plan = _filled(Plan, document)
    shared = {"truths": document.get("truths"), "signals": document.get("signals")}
    for study in STUDIES:
        section = getattr(plan, study)
        inherited = {**shared, "toys": plan.toys} if study in TOY_STUDIES else shared
        unset = (key for key, value in vars(section).items() if value is None and key in inherited)
        plan = plan.with_section(study, **{key: inherited[key] for key in unset})
    return plan


def for_saving(plan: Plan) -> dict[str, Any]:
    """Return JSON in which no section repeats the number of toys, so that one edit changes it."""
    for study in TOY_STUDIES:
        if plan.cell_toys(study) == plan.toys:
            plan = plan.with_section(study, toys=None)
    return plan.to_dict()


def _filled(kind: Any, given: Mapping[str, Any]) -> Any:
    """Build a plan, or one of its sections, from JSON that the schema has accepted."""
    stated = {}
    for field in (field for field in fields(kind) if field.name in given):
        value = given[field.name]
        if is_dataclass(field.type):
            value = _filled(field.type, value)
        elif isinstance(value, float) and field.type in (int, int | None):
            value = int(value)  # 1e4 is an integer to the schema
        stated[field.name] = freeze(value)[0] if isinstance(value, list | dict) else value
    return kind(**stated)


def _as_json(value: Any) -> Any:
    """Spell the Python objects that may stand in a plan as a file would."""
    if isinstance(value, Plan | PatchSet):
        return value.to_dict()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {
            key: _as_json({"patchset": v} if key == "signals" and isinstance(v, PatchSet) else v)
            for key, v in value.items()
        }
    return list(map(_as_json, value)) if isinstance(value, list | tuple | range) else value


def _model(entry: Any, folder: Path) -> dict[str, Any]:
    if not isinstance(entry, dict):
        entry = {"patch" if isinstance(entry, str) else "order": entry}
    if isinstance(file := entry.get("patch"), str):
        name = Path(file).name.removesuffix(".gz").removesuffix(".json")
        return {"name": name, **entry, "patch": read_json(folder / file)}
    return entry


def _signals(entry: Any, folder: Path) -> dict[str, Any]:
    if isinstance(entry, str):
        entry = {"patchset": entry}
    if isinstance(entry.get("patchset"), str):
        return {**entry, "patchset": read_json(folder / entry["patchset"])}
    return entry
