"""`build`: from keywords or a recipe to a checked workspace."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from bernhf.building.channels import CONTINUUM, SIGNAL, Draft, document, draft_channel, strengths
from bernhf.building.fit_shape import fit_shapes
from bernhf.building.options import check_recipe, items, stated
from bernhf.building.readers.locations import Location
from bernhf.building.readers.yaml_files import parse_yaml
from bernhf.building.sources import overridden
from bernhf.building.summary import describe_sources
from bernhf.building.transfer import with_transfers
from bernhf.files import FilePath
from bernhf.keywords import public
from bernhf.spec import Workspace, read_json
from bernhf.spec.problems import gather, input_error, quote, within

Source: TypeAlias = Any  # histograms of any library are accepted
PerAxis = int | Sequence[int] | str
Ranges = Sequence[Any] | str


@public
def build(
    data: Source = None,
    *,
    backgrounds: Mapping[str, Source] | None = None,
    signal: Source = None,
    signals: Mapping[str, Source] | None = None,
    shape: str | Mapping[str, Any] | None = None,
    order: PerAxis | None = None,
    polynomial: str | Sequence[str] | None = None,
    polynomial_name: str | None = None,
    normalized: bool | None = None,
    coordinates: str | Sequence[str] | None = None,
    transfer: str | None = None,
    range: Ranges | None = None,
    rebin: PerAxis | None = None,
    bins: ArrayLike | None = None,
    mask: Ranges | None = None,
    keep: Mapping[str, Ranges] | None = None,
    axis: str | Sequence[str] | None = None,
    unit: str | Sequence[str] | None = None,
    per: float | str | None = None,
    fractional: bool | None = None,
    decimal: str | None = None,
    channels: Mapping[str, Mapping[str, Any]] | None = None,
    parameters: Sequence[Mapping[str, Any]] | None = None,
    poi: str | None = None,
    recipe: FilePath | None = None,
) -> Workspace:
    """Make a workspace from histograms, tables or events.

    A *source* is a UHI histogram, a NumPy tuple `(counts, edges)`, `"file"` or `"file:name"` (ROOT,
    delimited text, HEPData, Parquet or NumPy), `"0.5*file:name"`, `{"source": ..., "scale": 0.5}`,
    `{"events": ..., "weights": ...}`, or a list of sources to add up. In sources and names,
    `{channel}`, `{sample}` and `{mass}` stand for those of each one. A source's `errors` say
    which labelled errors are `"independent"` from bin to bin, `"correlated"`, or to `"ignore"`.

    Parameters
    ----------
    data
        The source of the observed counts or events. Alone, it is enough.
    backgrounds
        Sample names, each with a source, a formula, or a mapping that adds `normfactor`,
        `variations`, `staterror` or `modifiers` to the keys of a source. With `fit`, a shape is
        fitted to the source; `masses` lists the simulated masses, and `mass` is the name of the
        mass's parameter, or its fixed value.
    signal
        The same, or a formula such as `"gaussian:mean=125,sigma=2,yield=50"`. It gets the
        parameter of interest, `mu`. A width may be relative: `"gaussian:mean=MH,sigma=5%"`.
    signals
        Names, each with a signal. Its parameter is its `strength`, by default `mu_NAME`. A
        channel's own entries add to these, key by key.
    shape
        A formula to fit and freeze as the sample `continuum`, or `"auto"` to choose one, which is
        the default without backgrounds. `"dijet:sqrt_s=13000"` holds a parameter. The shape stays
        free if the continuum has no polynomial to itself.
    order
        The polynomial's order, or one per axis. The default is 2. On a frozen shape it is at least
        what gives the shape its freedom back.
    polynomial
        The samples that share the polynomial: by default the continuum, or else every background.
    polynomial_name
        By default `shape`, or `shape_CHANNEL` with several channels.
    normalized
        The polynomial changes the shape alone.
    coordinates
        The polynomial's variables, as expressions in the axes' names.
    transfer
        In a pass region, the name of its fail region. The continuum is then free in each bin there,
        and here is that times the polynomial.
    range
        `(lo, hi)`, or one per axis. Only whole bins are kept.
    rebin
        How many bins to merge, or one number per axis.
    bins
        The edges to use; for events also a number. Events without it stay unbinned.
    mask
        Ranges. Every bin that reaches into one, or event in one, is left out of the likelihood.
    keep
        Expressions in the axes' names, each with a range. A bin whose centre is outside one is
        left out for good: `unblind` and Asimov data do not bring it back.
    axis, unit
        The name and the unit of the axis, or one per axis.
    per
        Says that the data, and the samples that are labelled alike, are a density per this width.
    fractional
        Allows unweighted data that are not whole numbers.
    decimal
        The decimal mark of text files that do not show it.
    channels
        Channel names, each with a mapping of the options above. Those given outside it are the
        defaults of every channel.
    parameters
        The measurement's parameter settings.
    poi
        The parameter of interest; by default the first signal's strength.
    recipe
        A YAML or JSON file of these keywords. Its paths are relative to its folder.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.build("workspaces/spectrum.csv", shape="exponential", order=3)
    >>> workspace.polynomials["shape"].orders
    (3,)
    """
    keywords = stated(locals())  # the arguments, since nothing else is defined yet
    keywords.pop("recipe", None)
    check_recipe(keywords)
    if recipe is None:
        return _assemble(keywords, Path())
    if sources := sorted(
        keywords.keys() & {"data", "backgrounds", "signal", "signals", "channels"}
    ):
        cause = f"both a recipe and {' and '.join(sources)} are given"
        raise input_error(cause, "Put all in the recipe.")
    return _assemble(_read_recipe(Path(recipe)) | keywords, Path(recipe).parent)


def _read_recipe(path: Path) -> dict[str, Any]:
    location = Location(path)
    content = read_json(path) if location.suffix == ".json" else None
    with within(str(path)):
        if content is None:
            content = parse_yaml(location.text())
        check_recipe(content)
    return stated(content)


def _assemble(recipe: dict[str, Any], folder: Path) -> Workspace:
    """Read the channels of a checked recipe, fit their shapes, and add their polynomials."""
    shared = dict(recipe)
    parameters = items(shared.pop("parameters", []))
    poi = shared.pop("poi", None)
    channels = shared.pop("channels", {"spectrum": {}})
    channels = {name: _channel_options(shared, own or {}) for name, own in channels.items()}
    several = len(channels) > 1
    failing = {own.get("transfer") for own in channels.values()}
    signals = {name for own in channels.values() for name in stated(own.get("signals") or {})}
    signals |= {SIGNAL for own in channels.values() if own.get("signal") is not None}
    drafts = gather(
        (
            f"channel {quote(name)}" if several else "",
            partial(draft_channel, name, own, folder, name in failing, len(signals) == 1),
        )
        for name, own in channels.items()
    )
    drafts = with_transfers(drafts, parameters)
    names = {
        d.name: d.options.polynomial_name or (f"shape_{d.name}" if several else "shape")
        for d in drafts
    }
    uses = Counter(names[d.name] for d in drafts if d.carriers)
    own = {d.name for d in drafts if d.carriers == {CONTINUUM} and uses[names[d.name]] == 1}
    drafts, settings, tried = fit_shapes(drafts, parameters, frozen=own)
    metadata: dict[str, Any] = {"shapes_tried": tried} if tried else {}
    if raised := {d.name: d.min_order for d in drafts if _asks_too_little(d)}:
        metadata["orders_raised"] = raised
    metadata["sources"] = {d.name: describe_sources(d) for d in drafts}
    if fits := {d.name: d.fits for d in drafts if d.fits}:
        metadata["simulation_fits"] = fits
    drafts = [d.with_polynomial(names[d.name], own=d.name in own) for d in drafts]
    content = document(drafts, parameters + settings, next(iter(strengths(drafts)), ""))
    workspace = Workspace(content | {"metadata": metadata})
    return workspace if poi is None else workspace.with_poi(poi)


def _channel_options(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Return a channel's options. Each replaces the recipe's, but its `signals` add to those."""
    options = {**shared, **own}
    if own.get("signals"):
        options["signals"] = signals = dict(shared.get("signals", {}))
        for name, signal in own["signals"].items():
            signals[name] = _merged(signals.get(name), signal)
    return options


def _merged(shared: Any, own: Any) -> Any:
    """Add a channel's keys, and its variations, to those of a signal. A formula is one value."""
    if shared is None or not isinstance(own, Mapping) or "type" in own:
        return own
    if not isinstance(shared, Mapping) or "type" in shared:
        shared = {"source": shared}
    merged = overridden(shared, own)
    if shared.get("variations") and own.get("variations"):
        merged["variations"] = {**shared["variations"], **own["variations"]}
    return merged


def _asks_too_little(draft: Draft) -> bool:
    """Say whether the stated order is below what a frozen shape needs."""
    return any(order < (draft.min_order or 0) for order in draft.options.order or ())
