"""`build`: from keywords or a recipe to a checked workspace."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from bernhf import defaults
from bernhf.building.channels import Draft, document, draft_channel, strengths
from bernhf.building.fit_shape import fit_shapes
from bernhf.building.fitted_samples import count_fits
from bernhf.building.options import items, parse_entries, stated
from bernhf.building.polynomials import Polynomials
from bernhf.building.recipes import SIGNAL, Recipe
from bernhf.building.result import BuiltWorkspace
from bernhf.building.selection import with_selected_orders
from bernhf.building.simulated_transfer import with_simulated_transfers
from bernhf.building.summary import describe_sources
from bernhf.building.transfer import with_transfers
from bernhf.errors import suggest
from bernhf.files import FilePath
from bernhf.keywords import public
from bernhf.model import Model
from bernhf.parallel import Scheduler
from bernhf.spec import Workspace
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
    bin_position: float | Sequence[float] | str | None = None,
    transfer: str | None = None,
    simulated_transfer: Mapping[str, Any] | None = None,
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
    labels: Mapping[str, str] | None = None,
    groups: Mapping[str, str | Sequence[str]] | None = None,
    recipe: FilePath | None = None,
    seed: int = defaults.SEED,
    jobs: int = defaults.JOBS,
    scheduler: Scheduler | None = None,
) -> BuiltWorkspace:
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
        The polynomial's order, or one per axis. By default it is selected, with its margin, as
        by `select_order`. On a frozen shape it is at least what gives the shape its freedom back.
    polynomial
        The samples that share the polynomial: by default the continuum, or else every background.
    polynomial_name
        By default `shape`, or `shape_CHANNEL` with several channels. Channels that state one name
        share one polynomial, which spans all their ranges.
    normalized
        The polynomial changes the shape alone.
    coordinates
        The polynomial's variables, as expressions in the axes' names.
    bin_position
        Where in a bin the polynomial's variables and `keep` are taken, as a share of the bin's
        width, for each axis. The default is the centre, 0.5.
    transfer
        In a pass region, the name of its fail region. The continuum is then free in each bin there,
        and here is that times the polynomial.
    simulated_transfer
        In a pass region, the simulated continuum as `{"pass": source, "fail": source}`. Their ratio
        is fitted with a polynomial, whose `order` is selected unless this mapping states one. It
        multiplies the continuum within its uncertainty, and the other polynomial corrects it.
    range
        `(lo, hi)`, or one per axis. Only whole bins are kept.
    rebin
        How many bins to merge, or one number per axis.
    bins
        The edges to use; for events also a number. Events without it stay unbinned.
    mask
        Ranges. Every bin that reaches into one, or event in one, is left out of the likelihood.
    keep
        Expressions in the axes' names, each with a range. A bin that lies outside one is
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
    labels
        Names of channels, samples, axes, parameters or groups, each with what figures and tables
        show for it. Mathematics stands between `$` signs.
    groups
        Names, each with the parameters that a breakdown puts together. `*` stands for any text.
    recipe
        A YAML or JSON file of these keywords. Its paths are relative to its folder.

    Returns
    -------
    BuiltWorkspace
        A `Workspace` that prints what was chosen. Its `.failures` are not empty if no order
        describes the data, and `.selection` has the tests that chose the order.

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.build("workspaces/spectrum.csv", shape="exponential", order=3)
    >>> workspace.polynomials["shape"].orders
    (3,)
    """
    arguments = dict(locals())  # nothing else is defined yet
    running = {key: arguments.pop(key) for key in ("seed", "jobs", "scheduler")}
    workspace, unstated = _assemble(Recipe.of(**arguments), running)
    return with_selected_orders(workspace, unstated, running)


def _assemble(recipe: Recipe, running: Mapping[str, Any]) -> tuple[Workspace, list[str]]:
    """Read the channels, fit their shapes, and add their polynomials.

    Also return the names of the polynomials whose order the recipe does not state. `running` has
    the keywords that say how toys are run.
    """
    channels, parameters = recipe.channels, recipe.parameters
    signals = {name for c in channels.values() for name in stated(c.get("signals") or {})}
    signals |= {SIGNAL for c in channels.values() if c.get("signal") is not None}
    n_fits = sum(map(count_fits, recipe.samples()))
    drafts = gather(
        (
            f"channel {quote(name)}" if len(channels) > 1 else "",
            partial(draft_channel, name, recipe, lone_signal=len(signals) == 1, n_fits=n_fits),
        )
        for name in channels
    )
    drafts = with_transfers(drafts, parameters)
    polynomials = Polynomials(drafts)
    drafts, settings, tried = fit_shapes(drafts, parameters, polynomials.continuum_alone)
    metadata: dict[str, Any] = {"shapes_tried": tried} if tried else {}
    if raised := {d.name: d.min_order for d in drafts if _asks_too_little(d)}:
        metadata["orders_raised"] = raised
    metadata["sources"] = {d.name: describe_sources(d) for d in drafts}
    if fits := {d.name: d.fits for d in drafts if d.fits}:
        metadata["simulation_fits"] = fits
    drafts, constraints, transfers = with_simulated_transfers(drafts, recipe.folder, running)
    if transfers:
        metadata["simulated_transfers"] = transfers
    drafts = [polynomials.added_to(draft) for draft in drafts]
    content = document(
        drafts, parameters + settings + constraints, next(iter(strengths(drafts)), "")
    )
    if labels := stated(recipe.options.get("labels", {})):
        content["labels"] = labels
    workspace = Workspace(content | {"metadata": metadata})
    if groups := stated(recipe.options.get("groups", {})):
        workspace = _with_groups(workspace, groups)
    if recipe.poi is not None:
        workspace = workspace.with_poi(recipe.poi)
    return workspace, polynomials.unstated


def _with_groups(workspace: Workspace, groups: Mapping[str, Any]) -> Workspace:
    """State groups of parameters, each `*` in their members replaced by all that it matches."""
    parameters = Model(workspace).parameters
    known = [*parameters.sets, *parameters.names]

    def matches(pattern: str) -> list[str]:
        wanted = re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))))
        if not (
            names := list(filter(wanted.fullmatch, parameters.sets if "*" in pattern else known))
        ):
            raise input_error(f"there is no parameter {quote(pattern)}", suggest(pattern, known))
        return names

    def members(patterns: Any) -> list[str]:
        return list(dict.fromkeys(name for one in items(patterns) for name in matches(one)))

    with within("groups"):
        listed = parse_entries(groups, dict.fromkeys(groups, members))
    return workspace.patch(
        [{"op": "add", "path": "/measurements/0/config/groups", "value": listed}]
    )


def _asks_too_little(draft: Draft) -> bool:
    """Say whether the stated order is below what a frozen shape needs."""
    return any(order < (draft.min_order or 0) for order in draft.options.order or ())
