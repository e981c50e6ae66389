"""What a reader needs to get the same report."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

from bernhf import __version__
from bernhf.model import Model
from bernhf.reporting.sections import ReportContext
from bernhf.results import Result, Table
from bernhf.spec import digest
from bernhf.studies.plan import TOY_STUDIES, Plan


@dataclass(frozen=True, repr=False)
class Provenance(Result):
    """`digests` are pyhf's SHA-256, of workspaces whose masked counts were first set to 0."""

    command: str
    digests: dict[str, str]
    masked: bool
    measurement: str
    seed: int
    toys: dict[str, int]
    max_toys: int
    versions: dict[str, str]

    def tables(self) -> list[Table]:
        """Describe the inputs and the software."""
        cells = ", ".join(f"{study} {number}" for study, number in self.toys.items())
        rows = [
            ("command", self.command),
            *((f"SHA-256 of the {what}", digest) for what, digest in self.digests.items()),
            ("measurement", self.measurement),
            ("seed", str(self.seed)),
            ("budget of toys per cell (--toys)", cells or "0"),
            ("budget of toys per p-value (--max-toys)", str(self.max_toys)),
            ("versions", ", ".join(f"{name} {number}" for name, number in self.versions.items())),
        ]
        blind = (
            "The masked counts were set to 0 before any digest was taken, as they could otherwise "
            "be found by trial. `bernhf.digest(workspace.blinded())` gives the same digest."
        )
        return [
            Table("Inputs and software", ["item", "value"], rows, [blind] if self.masked else [])
        ]


def _versions(backend: str) -> dict[str, str]:
    packages = ["numpy", "scipy", *(["pyhf", "iminuit"] if backend == "pyhf" else [])]
    installed = {name: version(name) for name in packages}
    return {"bernhf": __version__, "Python": platform.python_version(), **installed}


def provenance(
    given: ReportContext, used: Model, source: Sequence[str], plan: Plan | None
) -> Provenance:
    """Describe a run on the `given` model, whose results are for the one `used`."""
    settings = given.observed.settings
    label = "workspace" if settings.poi is None else f"workspace with the POI {settings.poi}"
    digests = {label: digest(given.model.workspace)}
    if used.workspace.polynomials != given.model.workspace.polynomials:
        digests["workspace at the order used"] = digest(used.workspace)
    if plan is not None:
        digests["plan, with its defaults and files"] = digest(plan.to_dict())
    studies = (study for study in TOY_STUDIES if study not in given.plan.skip)
    return Provenance(
        given.request.command(source, given.settings),
        digests,
        given.masked,
        given.model.measurement,
        settings.seed,
        {study: given.plan.cell_toys(study) for study in studies},
        given.max_toys,
        _versions(settings.backend),
    )
