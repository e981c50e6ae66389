"""What `patchset inspect` and `patchset verify` show."""

from dataclasses import dataclass

from bernhf.results import Result, Table

Values = tuple[float | str, ...]


@dataclass(frozen=True, repr=False)
class PatchSetSummary(Result):
    """A patchset without its operations. `patches` is {name: one value per label}."""

    description: str
    labels: tuple[str, ...]
    digests: dict[str, str]
    references: dict[str, str]
    patches: dict[str, Values]

    def tables(self) -> list[Table]:
        # In full, since the values are what a patch is looked up by.
        rows = [(name, *map(str, values)) for name, values in self.patches.items()]
        notes = [f"{key}: {text}" for key, text in {**self.references, **self.digests}.items()]
        title = f"{len(rows)} patch{'es' * (len(rows) != 1)}"
        return [Table(title, ("name", *self.labels), rows, [self.description, *notes])]


@dataclass(frozen=True, repr=False)
class DigestCheck(Result):
    """The digests that a patchset expects of its workspace and those found, by algorithm."""

    matches: bool
    expected: dict[str, str]
    found: dict[str, str]

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(
            f"the patchset was made for a workspace whose {algorithm} is {expected}, "
            f"and this workspace's is {self.found[algorithm]}"
            for algorithm, expected in self.expected.items()
            if expected != self.found[algorithm]
        )

    def tables(self) -> list[Table]:
        title = f"The patchset was {'' if self.matches else 'not '}made for this workspace"
        return [Table(title, ("algorithm", "workspace's digest"), list(self.found.items()))]
