"""The keyword options that every inference takes."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from numpy.typing import ArrayLike

from bernhf import defaults
from bernhf.errors import InputError, Problem
from bernhf.model import Data, Model
from bernhf.parallel import Scheduler, Workers
from bernhf.spec import Workspace

#: What a verb works on: a model, or a workspace in any mapping.
Source = Model | Mapping[str, Any]
#: Counts in place of the observed ones; see `Model.dataset`.
Counts = Data | Mapping[str, ArrayLike] | ArrayLike


@dataclass(frozen=True)
class Settings:
    """How to run an inference. `bernhf.options.MEANINGS` explains each field.

    A public function spells these keywords out, and gathers them with `Settings.of(locals())`.
    """

    measurement: str | None = None
    poi: str | None = None
    data: Counts | None = None
    fixed: Mapping[str, float] | None = None
    backend: str = defaults.BACKEND
    asimov: bool = False
    asimov_poi: float | None = None
    prefit: bool = False
    restarts: int = defaults.RESTARTS
    seed: int = defaults.SEED
    jobs: int = defaults.JOBS
    scheduler: Scheduler | None = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Settings":
        """Pick the shared options out of a function's arguments."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def keywords(self) -> dict[str, Any]:
        """Return the options as keywords, to pass on to a public function."""
        stated = {f.name: getattr(self, f.name) for f in fields(self)}
        return {name: value for name, value in stated.items() if name != "prefit" or value}

    def __getstate__(self) -> dict[str, Any]:
        """Travel without the workers: they change no result, and a worker runs its task alone."""
        return {**vars(self), "fixed": dict(self.fixed or {}), "jobs": 1, "scheduler": None}

    def for_source(self, source: Source) -> "Settings":
        """Return the options, with a `Model`'s own measurement unless they name another."""
        if isinstance(source, Model) and self.measurement is None:
            return replace(self, measurement=source.measurement)
        return self

    def with_poi(self, workspace: Mapping[str, Any]) -> Workspace:
        """Return the workspace, with `poi` as the POI of the chosen measurement if it is given."""
        workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        measurement = workspace.measurement(self.measurement)
        if self.poi in (None, measurement["config"]["poi"]):
            return workspace
        return workspace.with_poi(self.poi, measurement=measurement["name"])

    def __post_init__(self) -> None:
        if self.asimov_poi is not None and not self.asimov:
            raise InputError(Problem("asimov_poi", "is for Asimov data", "Add --asimov."))
        if self.prefit and not self.asimov:
            raise InputError(Problem("prefit", "is for Asimov data", "Add --asimov."))

    @property
    def workers(self) -> Workers:
        """Where toys run."""
        return Workers(self.jobs, self.scheduler)


def workspace_of(source: Source) -> Workspace:
    """Return the workspace of a verb that edits it, and so cannot use a `Model` as it is."""
    return source.workspace if isinstance(source, Model) else Workspace(source)
