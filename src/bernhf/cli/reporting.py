"""The verb `report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import bernhf
from bernhf import defaults
from bernhf.cli import figures, options, source
from bernhf.cli import measurement_options as measuring
from bernhf.cli.output import emit, tell
from bernhf.errors import InputError, Problem
from bernhf.files import write_atomic

_SKIP = (
    "Leave out interval, channels, contour, scan, limit, significance, ranking, yields, review or "
    "one of its studies."
)
_BUDGET = ", or 0 for none and asymptotic tests. The default falls with the model's size."


def _check_outputs(page: Path, latex: Path | None) -> None:
    """Refuse before a long run what would be refused after it, or would overwrite a workspace."""
    problems = []
    for path, endings in ((page, (".html", ".htm")), (latex, (".tex",))):
        if path is None:
            continue
        if path.suffix.lower() not in endings:
            problems.append(Problem(str(path), "has the wrong ending", f"End it in {endings[0]}."))
    if problems:
        raise InputError(*problems)


def report(
    workspace: options.WorkspaceOrCard,
    output_file: Annotated[
        Path, Option("-o", "--output-file", metavar="FILE.html", help="The page to write.")
    ],
    latex: Annotated[
        Path | None, Option(metavar="FILE.tex", help="Also write every table as LaTeX.")
    ] = None,
    plan: options.Plan = None,
    scan: options.Scan = None,
    patchset: options.SearchPatchSet = None,
    ignore_digest: options.IgnoreDigest = False,
    label: figures.Label = None,
    scale: figures.Scale = None,
    theory: figures.Theory = None,
    limit_label: figures.LimitLabel = None,
    rebin: figures.Rebin = None,
    event_bins: figures.EventBins = None,
    lower_panel: figures.LowerPanel = None,
    log: figures.Log = None,
    reference: figures.Reference = None,
    derived: measuring.Derived = None,
    window: measuring.Window = None,
    merge: measuring.Merge = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    skip: Annotated[
        list[str] | None, Option(metavar="STUDY", help=f"{_SKIP} May be repeated.")
    ] = None,
    keep_order: Annotated[
        bool, Option("--keep-order", help="Give results at the workspace's order.")
    ] = False,
    toys: Annotated[
        int | None, Option(metavar="N", min=0, help=f"Toys per cell of bias and coverage{_BUDGET}")
    ] = None,
    max_toys: Annotated[
        int | None, Option(metavar="N", min=0, help=f"The most toys for one p-value{_BUDGET}")
    ] = None,
    max_order: options.PlannedMaxOrder = None,
    p_cut: options.PlannedPCut = None,
    rule: options.PlannedRule = None,
    margin: options.PlannedMargin = None,
    cl: options.LimitLevel = defaults.LIMIT_CL,
    patches: options.Patches = None,
    mass: source.Mass = None,
    signal_map: source.SignalMap = None,
    keyword: source.Keyword = None,
    measurement: options.Measurement = None,
    poi: options.Poi = None,
    fix: options.Fix = None,
    asimov: options.Asimov = False,
    asimov_poi: options.AsimovPoi = None,
    prefit: options.Prefit = False,
    backend: options.Backend = options.DEFAULT_BACKEND,
    restarts: options.Restarts = defaults.RESTARTS,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="The random seed; by default the plan's, or 0.")
    ] = None,
    jobs: options.Jobs = defaults.JOBS,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
) -> None:
    """Write one HTML page with every study that the workspace allows, verdicts first."""
    given = options.passed_on(locals(), *source.Source._fields, "output_file", "latex", "as_json")
    model = source.Source.of(locals())
    _check_outputs(output_file, latex)
    given |= figures.take_presentation(given)
    given["derived"] = measuring.parse_derived(derived) or None
    given["merge"] = measuring.parse_merges(merge) or None
    given["window"] = None if window is None else measuring.parse_window(window)
    result = bernhf.report(model.load(), source=model.words(), **given)
    result.save(output_file)
    tell(f"wrote {output_file}")
    if latex is not None:
        write_atomic(latex, bernhf.to_latex(result, document=True).encode())
        tell(f"wrote {latex}")
    emit(result, as_json)
