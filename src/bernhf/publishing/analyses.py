"""The results that a bundle records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import bernhf
from bernhf.errors import InputError
from bernhf.infer.minimization.datasets import blind_values, make_fitter
from bernhf.infer.options import Settings
from bernhf.parallel import Workers
from bernhf.publishing.blinding import check_self_contained
from bernhf.publishing.settings import BundleSettings
from bernhf.results import Result, to_jsonable
from bernhf.spec import Workspace
from bernhf.spec.patchset import PatchSet
from bernhf.studies.runner import run_step
from bernhf.studies.sweeps.resonance_search.points import masks_hide_a_point, search_points

Step = Callable[[], Result]


@dataclass
class Findings:
    """By the name of a step: its JSON, why it does not apply, and why it failed."""

    results: dict[str, Any] = field(default_factory=dict)
    omitted: dict[str, str] = field(default_factory=dict)
    failed: dict[str, list[str]] = field(default_factory=dict)

    def run(self, name: str, step: Step, required: bool = False) -> None:
        """Record a step. One that the workspace does not allow is omitted, unless required."""

        def complete() -> None:
            result = step()
            self.results[name] = to_jsonable(result)  # parts of a result are computed on first use
            if result.failures:
                self.failed[name] = list(result.failures)

        outcome = run_step(complete, skip_on=() if required else InputError)
        if outcome.skipped:
            self.omitted[name] = outcome.skipped
        if outcome.failed:
            self.failed[name] = [outcome.failed]


def _steps(
    workspace: Workspace, settings: BundleSettings, workers: Workers
) -> Iterator[tuple[str, Step]]:
    options = settings.options(workers)
    fitter = make_fitter(workspace, Settings(**options), weighted_events=True)
    model, held, toys = fitter.model, blind_values(fitter), settings.test_toys
    yield "selection", partial(bernhf.select_order, model, **settings.selection, **options)
    yield "fit", partial(bernhf.fit, model, fixed=held, toys=toys, **options)
    about_signal: dict[str, Callable[..., Result]] = {
        "interval": bernhf.interval,
        "cls": partial(bernhf.cls, test_poi=settings.test_poi),
        "limit": partial(bernhf.limit, cl=settings.cl),
        "significance": bernhf.significance,
    }
    for name, function in about_signal.items():
        yield name, partial(function, model, toys=toys, **options)


def _search(
    workspace: Workspace, patchset: PatchSet | None, settings: BundleSettings, workers: Workers
) -> Result:
    """Run the search. If masks hide any point's signal, it is the expected one."""
    options = settings.options(workers)
    points = search_points(workspace, settings.scan, patchset, Settings(**options))
    return bernhf.search(
        workspace,
        settings.scan,
        patchset=patchset,
        ignore_digest=True,  # `assemble` has just issued the patchset
        cl=settings.cl,
        toys=settings.test_toys,
        point_toys=settings.test_toys,
        asimov=masks_hide_a_point(workspace, points, Settings(**options)),
        **options,
    )


def analyse(
    workspace: Workspace,
    patchset: PatchSet | None,
    settings: BundleSettings,
    workers: Workers,
    *,
    replaying: bool,
) -> Findings:
    """Run every step that the workspace allows.

    A review or a search that was asked for and is refused ends `publish`. When `replaying` it is
    only left out, since an older method may have allowed it.
    """
    findings, options = Findings(), settings.options(workers)
    if settings.plan is not None:  # first, so that a bad plan is refused at once
        check_self_contained(settings.plan)
        planned = {key: value for key, value in options.items() if key != "seed"}
        review = partial(bernhf.review, workspace, settings.review_plan, **planned)
        findings.run("review", review, required=not replaying)
    if settings.scan is not None or settings.search_patchset:  # early, for the same reason
        searched = patchset if settings.search_patchset else None
        search = partial(_search, workspace, searched, settings, workers)
        findings.run("search", search, required=not replaying)
    for name, step in _steps(workspace, settings, workers):
        findings.run(name, step)
    findings.results.get("fit", {}).pop("covariance", None)  # it grows as the square of the model
    if patchset is not None:
        options |= {"test_poi": settings.test_poi, "cl": settings.cl, "toys": settings.test_toys}
        options["ignore_digest"] = True  # `assemble` has just issued the patchset
        findings.run("grid", partial(bernhf.grid, workspace, patchset, **options))
    return findings
