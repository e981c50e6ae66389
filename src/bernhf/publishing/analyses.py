"""The results that a bundle records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import bernhf
from bernhf.errors import InputError, ResultError
from bernhf.infer.datasets import blind_values, make_fitter
from bernhf.parallel import Workers
from bernhf.publishing.plans import check_self_contained
from bernhf.publishing.settings import Recipe
from bernhf.results import Result, plain
from bernhf.spec import Workspace
from bernhf.spec.patchset import PatchSet

Step = Callable[[], Result]


@dataclass
class Findings:
    """By the name of a step: its JSON, why it does not apply, and why it failed."""

    results: dict[str, Any] = field(default_factory=dict)
    omitted: dict[str, str] = field(default_factory=dict)
    failed: dict[str, list[str]] = field(default_factory=dict)

    def run(self, name: str, step: Step, required: bool = False) -> None:
        """Record a step. One that the workspace does not allow is omitted, unless required."""
        try:
            result = step()
            self.results[name], failures = plain(result), list(result.failures)
        except InputError as error:
            if required:
                raise
            self.omitted[name], failures = str(error), []
        except ResultError as error:
            failures = [str(error)]
        if failures:
            self.failed[name] = failures


def _steps(workspace: Workspace, recipe: Recipe, workers: Workers) -> Iterator[tuple[str, Step]]:
    options: dict[str, Any] = {**recipe.options(workers)}
    fitter = make_fitter(workspace, recipe.options(workers))
    model, held, toys = fitter.model, blind_values(fitter), recipe.test_toys
    yield "selection", partial(bernhf.select_order, model, **recipe.selection, **options)
    yield "fit", partial(bernhf.fit, model, fixed=held, toys=toys, **options)
    about_signal: dict[str, Callable[..., Result]] = {
        "interval": bernhf.interval,
        "cls": partial(bernhf.cls, test_poi=recipe.test_poi),
        "limit": partial(bernhf.limit, cl=recipe.cl),
        "significance": bernhf.significance,
    }
    for name, function in about_signal.items():
        yield name, partial(function, model, toys=toys, **options)


def analyse(
    workspace: Workspace, patchset: PatchSet | None, recipe: Recipe, workers: Workers
) -> Findings:
    """Run every step that the workspace allows."""
    findings, options = Findings(), recipe.options(workers)
    if recipe.plan is not None:  # first, so that a bad plan is refused at once
        check_self_contained(recipe.plan)
        planned: dict[str, Any] = {key: value for key, value in options.items() if key != "seed"}
        findings.run(
            "review", partial(bernhf.review, workspace, recipe.review_plan, **planned), True
        )
    for name, step in _steps(workspace, recipe, workers):
        findings.run(name, step)
    findings.results.get("fit", {}).pop("covariance", None)  # it grows as the square of the model
    if patchset is not None:
        test: dict[str, Any] = {
            "test_poi": recipe.test_poi,
            "cl": recipe.cl,
            "toys": recipe.test_toys,
        }
        test["ignore_digest"] = True  # `assemble` has just issued the patchset
        findings.run("grid", partial(bernhf.grid, workspace, patchset, **test, **options))
    return findings
