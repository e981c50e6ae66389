"""What a reader needs to get the same report."""

import platform
from dataclasses import dataclass
from importlib.metadata import version

from bernhf import __version__
from bernhf.results import Result, Table


@dataclass(frozen=True, repr=False)
class Provenance(Result):
    """`digests` are pyhf's SHA-256, of workspaces whose masked counts were first set to 0."""

    command: str
    digests: dict[str, str]
    masked: bool
    measurement: str
    seed: int
    max_toys: int
    versions: dict[str, str]

    def tables(self) -> list[Table]:
        """Describe the inputs and the software."""
        rows = [
            ("command", self.command),
            *((f"SHA-256 of the {what}", digest) for what, digest in self.digests.items()),
            ("measurement", self.measurement),
            ("seed", str(self.seed)),
            ("toy budget", f"{self.max_toys} for each test or study; --max-toys sets it"),
            ("versions", ", ".join(f"{name} {number}" for name, number in self.versions.items())),
        ]
        blind = (
            "The masked counts were set to 0 before any digest was taken, as they could otherwise "
            "be found by trial. `bernhf.digest(workspace.blinded())` gives the same digest."
        )
        return [Table("Inputs and software", ["item", "value"], rows, [blind] * self.masked)]


def versions(backend: str) -> dict[str, str]:
    """Return the versions of the software that the numbers depend on."""
    packages = ["numpy", "scipy", *(["pyhf", "iminuit"] if backend == "pyhf" else [])]
    found = {name: version(name) for name in packages}
    return {"bernhf": __version__, "Python": platform.python_version(), **found}
