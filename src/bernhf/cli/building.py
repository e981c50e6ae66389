"""The `build` verb."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bernhf import building, defaults
from bernhf.cli.options import AsJson, Jobs, OutputFile, Poi, Scheduler, Seed
from bernhf.cli.output import emit, tell, write_workspace
from bernhf.errors import InputError, Problem, ResultError, suggest

_SAMPLES, _BINS, _MODEL, _READING = "Samples", "Bins", "Background model", "Reading"


def _option(name: str, metavar: str | None, panel: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel=panel)


_DATA = Argument(
    metavar="DATA",
    help="FILE or FILE:NAME: text, ROOT, HEPData, Parquet or NumPy. Several are added up.",
)
_RECIPE = Option("--recipe", metavar="FILE", help="A YAML or JSON recipe, for several channels.")
_BACKGROUND = _option(
    "--background", "NAME=SOURCE", _SAMPLES, "A sample. Repeat a name to add; `0.5*FILE` scales."
)
_SIGNAL = _option(
    "--signal",
    "SOURCE",
    _SAMPLES,
    "A histogram, a tree's branch, or a formula such as `gaussian:mean=MH,sigma=5%,yield=20`.",
)
_FIT = _option("--fit", "SHAPE", _SAMPLES, "Fit this shape, or `auto`, to the simulated signal.")
_MASSES = _option("--masses", "M,M,...", _SAMPLES, "The simulated masses; they fill `{mass}`.")
_MASS = _option("--mass", "NAME|M", _SAMPLES, "The fitted signal's mass: a parameter, or a number.")
_WEIGHTS = _option(
    "--weights", "SAMPLE=COLUMN", _READING, "The branch or column of weights of `data` or a sample."
)
_COORDINATES = _option(
    "--coordinates", "EXPR", _MODEL, "The polynomial's variable, such as `log(m)`; once per axis."
)
_BIN_POSITION = _option(
    "--bin-position", "F,F", _MODEL, "Where in a bin the polynomial is taken: 0.5 is the centre."
)
_UP = _option("--up", "SAMPLE:NAME=SOURCE", _SAMPLES, "An up variation: a histogram or a factor.")
_DOWN = _option("--down", "SAMPLE:NAME=SOURCE", _SAMPLES, "The down variation of the same name.")
_FLOAT = _option("--float", "SAMPLE", _SAMPLES, "Give a sample a free normalisation.")
_EXACT = _option("--no-staterror", "SAMPLE", _SAMPLES, "Ignore a sample's variances.")
_SHAPE = _option(
    "--shape", "FORMULA", _MODEL, "The smooth shape to fit and freeze; `auto` if no backgrounds."
)
_ORDER = _option(
    "--order", "M", _MODEL, "State the polynomial's order, and select none; M,N for two axes."
)
_POLYNOMIAL = _option("--polynomial", "SAMPLE", _MODEL, "A sample that carries the polynomial.")
_NORMALIZED = _option("--normalized", None, _MODEL, "Let the polynomial change the shape alone.")
_RANGE = _option("--range", "LO:HI", _BINS, "Keep the bins or events in this range.")
_REBIN = _option("--rebin", "N", _BINS, "Merge bins, N at a time.")
_EDGES = _option("--bins", "N|E,E,...", _BINS, "Bin edges; for events, also a number of bins.")
_MASK = _option("--mask", "LO:HI", _BINS, "Blind the bins or events in this range.")
_AXIS = _option("--axis", "NAME", _BINS, "The name of the axis.")
_UNIT = _option("--unit", "UNIT", _BINS, "The unit of the axis.")
_EVENTS = _option("--events", None, _READING, "DATA lists events. Unbinned, unless with --bins.")
_PER = _option(
    "--per", "WIDTH", _READING, "DATA is a density, per this width; `SAMPLE=WIDTH` for a sample."
)
_ERRORS = _option(
    "--errors",
    "SAMPLE:LABEL=HOW",
    _READING,
    "A labelled error is `independent` by bin, `correlated`, or to `ignore`. No label means all.",
)
_FRACTIONAL = _option("--fractional", None, _READING, "Allow counts that are not whole numbers.")
_DECIMAL = _option("--decimal", "MARK", _READING, "The decimal mark, if a file does not show it.")

_Many = list[str] | None


def build(
    data: Annotated[_Many, _DATA] = None,
    recipe: Annotated[Path | None, _RECIPE] = None,
    background: Annotated[_Many, _BACKGROUND] = None,
    signal: Annotated[_Many, _SIGNAL] = None,
    fit: Annotated[str | None, _FIT] = None,
    masses: Annotated[str | None, _MASSES] = None,
    mass: Annotated[str | None, _MASS] = None,
    up: Annotated[_Many, _UP] = None,
    down: Annotated[_Many, _DOWN] = None,
    floating: Annotated[_Many, _FLOAT] = None,
    no_staterror: Annotated[_Many, _EXACT] = None,
    shape: Annotated[str | None, _SHAPE] = None,
    order: Annotated[str | None, _ORDER] = None,
    polynomial: Annotated[_Many, _POLYNOMIAL] = None,
    normalized: Annotated[bool, _NORMALIZED] = False,
    coordinates: Annotated[_Many, _COORDINATES] = None,
    bin_position: Annotated[str | None, _BIN_POSITION] = None,
    span: Annotated[str | None, _RANGE] = None,
    rebin: Annotated[str | None, _REBIN] = None,
    bins: Annotated[str | None, _EDGES] = None,
    mask: Annotated[_Many, _MASK] = None,
    axis: Annotated[_Many, _AXIS] = None,
    unit: Annotated[_Many, _UNIT] = None,
    events: Annotated[bool, _EVENTS] = False,
    weights: Annotated[_Many, _WEIGHTS] = None,
    per: Annotated[_Many, _PER] = None,
    errors: Annotated[_Many, _ERRORS] = None,
    fractional: Annotated[bool, _FRACTIONAL] = False,
    decimal: Annotated[str | None, _DECIMAL] = None,
    poi: Poi = None,
    seed: Seed = defaults.SEED,
    jobs: Jobs = defaults.JOBS,
    scheduler: Scheduler = None,
    output_file: OutputFile = None,
    as_json: AsJson = False,
) -> None:
    """Make a workspace from histograms, tables or events.

    A spectrum is enough: it gets a smooth shape, frozen at its best fit, times a polynomial.
    The polynomial's order is selected, with its margin, as by select-order. If no order
    describes the data, the workspace is still written, and the exit code is 1.
    The workspace goes to standard output, or with -o to a file; then a summary is printed.
    """
    backgrounds = _backgrounds(background or [])
    signals = {"signal": {"source": _one_or_sum(signal)}} if signal else {}
    _modify(backgrounds | signals, {"up": up, "down": down}, floating, no_staterror)
    for key, value in {"fit": fit, "masses": masses, "mass": mass}.items():
        if value is not None:
            _sample(signals, "signal")[key] = value
    observed: dict[str, Any] = {"events" if events else "source": data}
    sources = ({"data": observed} if data else {}) | backgrounds | signals
    data_per = _describe(sources, weights or [], per or [], errors or [])
    workspace = building.build(
        observed if data else None,
        recipe=recipe,
        backgrounds=backgrounds or None,
        signal=signals.get("signal"),
        shape=shape,
        order=order,
        polynomial=polynomial or None,
        normalized=normalized or None,
        coordinates=coordinates or None,
        bin_position=bin_position,
        range=span,
        rebin=rebin,
        bins=bins,
        mask=mask or None,
        axis=axis or None,
        unit=unit or None,
        per=data_per,
        fractional=fractional or None,
        decimal=decimal,
        poi=poi,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
    )
    write_workspace(workspace, output_file)
    if output_file is not None and str(output_file) != "-":
        emit(workspace.summary, as_json)
        return
    tell(repr(workspace.summary))
    if workspace.failures:
        raise Exit(ResultError.exit_code)


def _one_or_sum(sources: list[str]) -> str | list[str]:
    return sources[0] if len(sources) == 1 else sources


def _assignment(word: str, form: str) -> tuple[str, str]:
    name, _, source = word.partition("=")
    if not name or not source or (":" in form) != (":" in name):
        raise InputError(Problem(repr(word), f"is not of the form {form}"))
    return name, source


def _backgrounds(words: list[str]) -> dict[str, dict[str, Any]]:
    terms: dict[str, list[str]] = {}
    for word in words:
        name, source = _assignment(word, "NAME=SOURCE")
        terms.setdefault(name, []).append(source)
    return {name: {"source": _one_or_sum(sources)} for name, sources in terms.items()}


def _sample(samples: dict[str, dict[str, Any]], name: str) -> dict[str, Any]:
    if name not in samples:
        raise InputError(Problem("", f"there is no sample {name!r}", suggest(name, samples)))
    return samples[name]


def _describe(
    sources: dict[str, dict[str, Any]], weights: list[str], per: list[str], errors: list[str]
) -> str | None:
    """Add to the sources how they are to be read, and return the `per` that names none."""
    widths = [word for word in per if "=" in word]
    if not sources and (weights or widths or errors):
        cause = "--weights, --errors and --per SAMPLE=WIDTH are for sources on the command line"
        raise InputError(Problem("", cause, "In a recipe, write {source: ..., errors: ...}."))
    for key, form, words in (
        ("weights", "SAMPLE=COLUMN", weights),
        ("per", "SAMPLE=WIDTH", widths),
    ):
        for word in words:
            name, value = _assignment(word, form)
            _sample(sources, name)[key] = value
    for word in errors:
        target, _, how = word.rpartition("=")
        if not target:
            raise InputError(
                Problem(repr(word), "is not of the form SAMPLE=HOW or SAMPLE:LABEL=HOW")
            )
        name, _, label = target.partition(":")
        _sample(sources, name).setdefault("errors", {})[label or "*"] = how
    return next((word for word in reversed(per) if "=" not in word), None)


def _modify(
    samples: dict[str, dict[str, Any]], sides: dict[str, _Many], floating: _Many, exact: _Many
) -> None:
    """Add to the samples what the options that name one of them ask for."""
    sample = partial(_sample, samples)
    terms: dict[tuple[str, str], list[str]] = {}
    for side, words in sides.items():
        for word in words or ():
            target, source = _assignment(word, "SAMPLE:NAME=SOURCE")
            terms.setdefault((target, side), []).append(source)
    for (target, side), sources in terms.items():
        name, _, variation = target.partition(":")
        variations = sample(name).setdefault("variations", {})
        variations.setdefault(variation, {})[side] = _one_or_sum(sources)
    for name in floating or ():
        sample(name)["normfactor"] = f"norm_{name}"
    for name in exact or ():
        sample(name)["staterror"] = False
