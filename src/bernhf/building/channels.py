"""One channel, from its options, up to the point where its smooth shape has to be fitted."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.observed import ChannelData, channel_sources, read_observed
from bernhf.building.options import ChannelOptions, filled, parse_options, stated
from bernhf.building.recipes import SIGNAL, Recipe
from bernhf.building.samples import Json, SampleWriter, Written, modifier
from bernhf.errors import suggest
from bernhf.spec import Workspace
from bernhf.spec.geometry import points_in_bins
from bernhf.spec.nominal import Starts, yields_at_start
from bernhf.spec.problems import gather, input_error, quote, within

CONTINUUM = "continuum"
POI = "mu"


@dataclass(frozen=True)
class Draft:
    """A channel without its polynomial, and without the continuum if that needs a fit.

    `min_order` is the order that gives a continuum, fitted to the data and then frozen, its freedom
    back. It is None if nothing was frozen. `settings` are defaults for the samples' parameters, and
    `fits` describes the samples that were fitted to simulation. `read` has what the summary says of
    each template's source.
    """

    name: str
    observed: ChannelData
    backgrounds: list[Json]
    signals: list[Json]  # the first modifier of each is its strength
    shape: Any  # what the continuum should be, or None
    min_order: int | None = None
    settings: list[Json] = field(default_factory=list)
    fits: dict[str, list[Json]] = field(default_factory=dict)
    is_fail_region: bool = False
    read: dict[str, Json] = field(default_factory=dict)

    @property
    def options(self) -> ChannelOptions:
        return self.observed.options

    @property
    def carriers(self) -> set[str]:
        """The samples that get the polynomial: by default the continuum, or the backgrounds."""
        if self.options.polynomial is not None:
            return set(self.options.polynomial)
        if len(self.observed.axes) > 2 or self.is_fail_region:
            return set()
        if self.shape or self.options.transfer is not None:
            return {CONTINUUM}
        return {sample["name"] for sample in self.backgrounds}

    def continuum_parameter(self, key: str) -> str:
        return f"{CONTINUUM}_{self.name}_{key}"

    def nominal(self, samples: list[Json], starts: Starts) -> Floats:
        """Add up some samples at the starts, with the bins in C order."""
        axis = {"name": self.observed.axis_names[0], "edges": self.observed.axes[0].edges}
        total = np.zeros(self.observed.mask.size)
        for sample in samples:
            total += yields_at_start(sample, {"axes": [axis]}, starts)
        return total

    def with_free_yield(self) -> "Draft":
        """Give the continuum, which is the first sample, a free normalisation."""
        continuum, *others = self.backgrounds
        free = modifier(self.continuum_parameter("norm"), "normfactor")
        continuum = continuum | {"modifiers": [*continuum["modifiers"], free]}
        return replace(self, backgrounds=[continuum, *others])

    def coordinate(self) -> Floats:
        """Return the polynomial's variable in each bin of one axis."""
        if not self.options.coordinates:
            return points_in_bins([self.observed.axes[0].edges], self.observed.bin_position)[0]
        with within(f"channel {quote(self.name)}, coordinates"):
            values = self.observed.in_bins(self.options.coordinates[0])
        return np.nan_to_num(values, nan=0, posinf=0, neginf=0)


def draft_channel(name: str, recipe: Recipe, lone_signal: bool, n_fits: int) -> Draft:
    """Read the data and the samples of a channel.

    A `lone_signal` is the recipe's only one. `n_fits` counts its fits to simulation.
    """
    options, is_fail_region = parse_options(recipe.channels[name]), name in recipe.fail_regions
    sources = channel_sources(recipe.folder, options)
    observed = read_observed(sources, options)

    def writer(sample: str, source: Any, staterror: str, strength: str = "") -> SampleWriter:
        source, reader = filled(source, sample=sample), replace(sources, sample=sample)
        return SampleWriter(sample, source, reader, observed, n_fits, staterror, strength)

    writers = [
        (f"sample {quote(key)}", writer(key, source, f"staterror_{name}"))
        for key, source in options.backgrounds.items()
    ]
    for key, source in stated({SIGNAL: options.signal} | dict(options.signals)).items():
        # A set apart: among the backgrounds, its arbitrary size would dilute their uncertainty.
        staterror, strength = f"staterror_{name}_{key}", POI if lone_signal else f"{POI}_{key}"
        place = f"{SIGNAL} {quote(key)}" if options.signals else SIGNAL
        writers.append((place, writer(key, source, staterror, strength)))
    written = _write_samples(writers)
    backgrounds = [one.sample for one in written[: len(options.backgrounds)] if one.sample]
    signals = [one.sample for one in written[len(options.backgrounds) :] if one.sample]
    in_transfer = is_fail_region or options.transfer is not None
    if in_transfer and options.shape is not None:
        cause = "the continuum of a pass or fail region has no shape"
        raise input_error(cause, "Give 'shape' to the other channels alone.")
    shape = options.shape if options.shape is not None or backgrounds or in_transfer else "auto"
    min_order = None
    if shape is not None and len(observed.axes) > 1:
        if len(observed.axes) > 2 or options.shape is not None:
            raise input_error(
                "a smooth shape needs data with one axis", "Give backgrounds as histograms."
            )
        backgrounds, shape, min_order = [_flat_continuum(observed)], None, 0
    names = [sample["name"] for sample in backgrounds + signals]
    if shape is not None or in_transfer:
        names.append(CONTINUUM)
    _check_names(names, options)
    return Draft(
        name,
        observed,
        backgrounds,
        signals,
        shape,
        min_order,
        settings=[entry for one in written for entry in one.settings],
        fits={w.name: one.fits for (_, w), one in zip(writers, written, strict=True) if one.fits},
        is_fail_region=is_fail_region,
        read={one.sample["name"]: one.read for one in written if one.read},
    )


def _write_samples(writers: list[tuple[str, SampleWriter]]) -> list[Written]:
    """Write each (place, writer). A sample too sparse to fit borrows from one that was fitted.

    Without stated masses nothing says that two peaks are alike, so only signals lend to signals.
    """
    first = gather((place, writer.write_unless_sparse) for place, writer in writers)
    fitted = [w for (_, w), written in zip(writers, first, strict=True) if written and w.simulation]

    def complete(writer: SampleWriter, written: Written | None) -> Written:
        lenders = [
            other.simulation
            for other in fitted
            if other.simulation
            and ("masses" in other.simulation.keys or (other.strength and writer.strength))
        ]
        return written or writer.write(lenders)

    return gather(
        (place, partial(complete, writer, written))
        for (place, writer), written in zip(writers, first, strict=True)
    )


def _flat_continuum(observed: ChannelData) -> Json:
    """Spread the unmasked events evenly over two axes, and leave the shape to the polynomial."""
    areas, seen = observed.counts.volumes, ~observed.mask
    density = max(observed.counts.values[seen].sum(), 1) / areas[seen].sum()
    return {"name": CONTINUUM, "data": (density * areas).ravel().tolist(), "modifiers": []}


def _check_names(names: list[str], options: ChannelOptions) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            kind = "background" if name in options.backgrounds else "signal"
            raise input_error(f"a {kind} is called {name!r}, as another sample is", "Rename it.")
    for name in options.polynomial or ():
        if name not in names:
            raise input_error(
                f"there is no sample {quote(name)}", suggest(name, names), "polynomial"
            )


def strengths(drafts: list[Draft]) -> list[str]:
    """Return the signals' strengths, in the recipe's order."""
    return list(dict.fromkeys(s["modifiers"][0]["name"] for d in drafts for s in d.signals))


def _settings(drafts: list[Draft], parameters: list[Json]) -> list[Json]:
    """Return the user's settings, completed by the samples' defaults."""
    modifiers = {
        m["name"] for d in drafts for s in d.backgrounds + d.signals for m in s["modifiers"]
    }
    defaults: dict[str, Json] = {}
    for entry in (entry for d in drafts for entry in d.settings if entry["name"] not in modifiers):
        earlier = defaults.get(entry["name"], {})
        merged = defaults[entry["name"]] = entry | earlier
        if "bounds" in entry and "bounds" in earlier:  # every sample must cover a mass
            (los, his) = zip(*entry["bounds"], *earlier["bounds"], strict=True)
            if max(los) > min(his):
                cause = "the samples' ranges of masses do not overlap"
                raise input_error(cause, "Give each its own 'mass'.", quote(entry["name"]))
            merged["bounds"] = [[max(los), min(his)]]
    completed = [_completed(one, defaults.pop(str(one.get("name")), {})) for one in parameters]
    return completed + [_completed({}, default) for default in defaults.values()]


def _completed(setting: Json, default: Json) -> Json:
    """Fill in what a setting leaves out. A default start moves inside the bounds."""
    entry = default | dict(setting)
    if default and "inits" not in setting and "bounds" in entry:
        with suppress(TypeError, ValueError):  # validation reports bounds of the wrong form
            ((lo, hi),) = entry["bounds"]
            if not lo <= default["inits"][0] <= hi:
                entry["inits"] = [(lo + hi) / 2]
    return entry


def document(drafts: list[Draft], parameters: list[Json], poi: str = "") -> Json:
    """Return the workspace of some channels."""
    config = {"poi": poi, "parameters": _settings(drafts, parameters)}
    return {
        "version": "1.0.0",
        "channels": [
            {"name": d.name, **d.observed.layout(), "samples": d.backgrounds + d.signals}
            for d in drafts
        ],
        "observations": [{"name": d.name, **d.observed.observation()} for d in drafts],
        "measurements": [{"name": "fit", "config": config}],
    }


def starts_of(draft: Draft, parameters: list[Json]) -> Starts:
    """Validate a channel's formulas, and return the starts of their parameters."""
    if not any("shape" in sample for sample in draft.backgrounds + draft.signals):
        return Starts((), ())
    # The continuum is not there yet, and without it some counts would be impossible.
    flat = {"name": CONTINUUM, "shape": {"type": "uniform"}, "yield": 1.0, "modifiers": []}
    others = [sample for sample in draft.backgrounds if sample["name"] != CONTINUUM]
    workspace = Workspace(document([replace(draft, backgrounds=[flat, *others])], parameters))
    return Starts(workspace["channels"], workspace.measurement()["config"]["parameters"])


def excess(draft: Draft, parameters: list[Json]) -> Floats:
    """Return the counts less the other backgrounds, but at least a tenth of them."""
    counts = draft.observed.counts.values
    others = draft.nominal(draft.backgrounds, starts_of(draft, parameters)).reshape(counts.shape)
    return np.maximum(counts - others, counts / 10).clip(0)
