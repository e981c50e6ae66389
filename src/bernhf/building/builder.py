"""`build`: from keywords or a recipe to a checked workspace."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from bernhf.building.channels import CONTINUUM, Draft, document, draft_channel
from bernhf.building.fit_shape import fit_shapes
from bernhf.building.options import items, named
from bernhf.building.problems import fault, gather, quote, within
from bernhf.building.readers.locations import Location
from bernhf.building.readers.yaml_files import read_yaml
from bernhf.files import FilePath
from bernhf.spec import Workspace, read_json


def build(data: Any = None, *, recipe: FilePath | None = None, **options: Any) -> Workspace:
    """Make a workspace from histograms, tables or events.

    A *source* is a UHI histogram, a NumPy tuple `(counts, edges)`, `"file"` or `"file:name"` (ROOT,
    delimited text or HEPData YAML), `"0.5*file:name"`, `{"source": ..., "scale": 0.5}`,
    `{"events": ..., "weights": ...}`, or a list of sources to add up.

    Args:
        data: The source of the observed counts or events. Alone, it is enough.
        backgrounds: Sample names, each with a source, a formula, or a mapping that adds
            `normfactor`, `variations`, `staterror` or `modifiers` to the keys of a source.
        signal: The same, or a formula such as `"gaussian:mean=125,sigma=2,yield=50"`.
            It gets the parameter of interest, `mu`.
        shape: A formula to fit and freeze as the sample `continuum`, or `"auto"` to choose one,
            which is the default without backgrounds. `"dijet:sqrt_s=13000"` holds a parameter.
            The shape stays free if the continuum has no polynomial to itself.
        order: The polynomial's order, or one per axis. The default is 2. On a frozen shape it is
            at least what gives the shape its freedom back.
        polynomial: The samples that share the polynomial: by default the continuum, or else
            every background. `polynomial_name` and `normalized` are as in the workspace.
        range: `(lo, hi)`, or one per axis. Only whole bins are kept.
        rebin: How many bins to merge, or one number per axis.
        bins: The edges to use; for events also a number. EventList without it stay unbinned.
        mask: Ranges. Every bin that reaches into one is left out of the likelihood.
        axis: The name of the axis, or one per axis; and likewise `unit`.
        per: Says that the data are a density, per this width.
        fractional: Allows data that are not whole numbers.
        decimal: The decimal mark of text files that do not show it.
        channels: Channel names, each with a mapping of the options above. Those given outside it
            are the defaults of every channel.
        parameters: The measurement's parameter settings.
        recipe: A YAML or JSON file of these keywords. Its paths are relative to its folder.
    """
    given = {key: value for key, value in {"data": data, **options}.items() if value is not None}
    folder = Path()
    if recipe is not None:
        given, folder = _with_recipe(Path(recipe), given), Path(recipe).parent
    with within("parameters"):
        stated = given.pop("parameters", None)
        parameters = [] if stated is None else [named(entry) for entry in items(stated)]
    channels = _channels(given)
    several = len(channels) > 1
    drafts = gather(
        (f"channel {quote(name)}" * several, partial(draft_channel, name, own, folder))
        for name, own in channels.items()
    )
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
    drafts = [d.with_polynomial(names[d.name], own=d.name in own) for d in drafts]
    content = document(drafts, parameters + settings)
    return Workspace(content | {"metadata": metadata} if metadata else content)


def _asks_too_little(draft: Draft) -> bool:
    """Say whether the stated order is below what a frozen shape needs."""
    return any(order < (draft.min_order or 0) for order in draft.options.order or ())


def _with_recipe(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Read a recipe. Keywords override its top level, but may name no file of their own."""
    if sources := sorted(given.keys() & {"data", "backgrounds", "signal", "channels"}):
        raise fault(
            f"both a recipe and {' and '.join(sources)} are given", "Put all in the recipe."
        )
    location = Location(path)
    content = read_json(path) if location.suffix == ".json" else None
    with within(str(path)):
        return named(read_yaml(location) if content is None else content) | given


def _channels(given: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the options of each channel, with the shared ones filled in."""
    shared = dict(given)
    channels = shared.pop("channels", None)
    with within("channels"):
        channels = {"spectrum": {}} if channels is None else named(channels)
        if not channels:
            raise fault("there are none", "Give at least one.")
        own = gather((quote(name), partial(named, entry)) for name, entry in channels.items())
    return {name: shared | entry for name, entry in zip(channels, own, strict=True)}
