"""What to do after a review: a sentence, and a command to paste."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from bernhf.files import FilePath
from bernhf.infer.options import Settings
from bernhf.results import Table


@dataclass(frozen=True)
class NextStep:
    """The advice, and the command that follows it."""

    sentence: str
    command: str

    def table(self) -> Table:
        """Describe the step. The command has a line to itself."""
        return Table("Next step", notes=[self.sentence, self.command])


def flags(options: Mapping[str, Any]) -> list[str]:
    """Spell keywords as a command line does."""
    words = []
    for name, value in options.items():
        flag = "--fix" if name == "fixed" else f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            value = [f"{key}={number}" for key, number in value.items()]
        for one in value if isinstance(value, list | tuple) else [value]:
            words += [flag] if one is True else [flag, str(one)]
    return words


def stated_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that depart from their defaults, and can change a number."""
    shown = (one for one in fields(settings) if one.name not in ("data", "jobs", "scheduler"))
    return {f.name: value for f in shown if (value := getattr(settings, f.name)) != f.default}


def plan_name(plan: Mapping[str, Any] | FilePath) -> str:
    """Return the file by which a command names a plan."""
    return os.fspath(plan) if isinstance(plan, str | os.PathLike) else "plan.json"


def _order_text(order: Any) -> str:
    if isinstance(order, Mapping):
        return " ".join(f"{name}={_order_text(one)}" for name, one in order.items())
    if isinstance(order, list | tuple):
        return ",".join(map(str, order))
    return "null" if order is None else str(order)


@dataclass(frozen=True)
class Invocation:
    """How a command line asks for a review: the workspace and its patches, and the options.

    `in_report` says that the review is part of a report.
    """

    source: Sequence[str]
    options: Mapping[str, Any]
    in_report: bool = False

    def review(self, **changes: Any) -> str:
        """Return the command that repeats the review, with some options changed."""
        options = {**self.options, **changes}
        options = {
            name: value
            for name, value in options.items()
            if value is not None or name == "reviewed"
        }
        if "reviewed" in options:
            options["reviewed"] = _order_text(options["reviewed"])
        return shlex.join(["bernhf", "review", *self.source, *flags(options)])

    def fit(self) -> str:
        """Return the command that draws the fit."""
        known = {one.name for one in fields(Settings)}
        options = {name: value for name, value in self.options.items() if name in known}
        return shlex.join(["bernhf", "fit", *self.source, *flags(options), "--plot", "fit.pdf"])

    def report(self, saved: str | None = None) -> str:
        """Return the command for the report: on this workspace, or on one that it has saved."""
        options = {name: value for name, value in self.options.items() if name != "reviewed"}
        if "plan" in options:  # it may name another model
            options["keep_order"] = True
        source = self.source if saved is None else [saved]
        return shlex.join(["bernhf", "report", *source, *flags(options), "-o", "report.html"])

    def publish(self) -> str:
        """Return the command that writes a bundle."""
        options = {
            name: self.options[name] for name in ("measurement", "poi") if name in self.options
        }
        return shlex.join(["bernhf", "publish", *self.source, *flags(options), "-o", "bundle"])

    def save(self) -> str:
        """Return the command that saves a model that passes, beside the input."""
        stem = self.source[0].removesuffix(".gz").removesuffix(".json").removesuffix(".txt")
        return self.review(
            save_workspace="reviewed.json" if stem == "-" else f"{stem}-reviewed.json"
        )
