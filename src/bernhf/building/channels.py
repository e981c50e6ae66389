"""One channel, from its options, up to the point where its smooth shape has to be fitted."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.observed import ChannelData, channel_sources, read_observed
from bernhf.building.options import ChannelOptions, filled, parse_options, stated
from bernhf.building.samples import Json, SampleWriter, Written, modifier
from bernhf.errors import suggest
from bernhf.spec import Workspace
from bernhf.spec.nominal import Starts, yields_at_start
from bernhf.spec.problems import gather, input_error, quote, within

CONTINUUM = "continuum"
SIGNAL = "signal"
POI = "mu"
_DOMAIN_MARGIN = 1e-9  # of its width: rounding must not put a bin outside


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
        text = (*self.options.coordinates, None)[0]
        edges = self.observed.axes[0].edges
        if text is None:
            return (edges[:-1] + edges[1:]) / 2
        with within(f"channel {quote(self.name)}, coordinates"):
            values = self.observed.at_centres(text)
        return np.nan_to_num(values, nan=0, posinf=0, neginf=0)

    def _domain(self) -> list[list[float]]:
        """Return each coordinate's range. Blinded bins count: unblinding must not change it."""
        observed, domain = self.observed, []
        if len(self.options.coordinates) != len(observed.axes):
            raise input_error(f"the data have {len(observed.axes)} axes", "Give one for each.")
        for text in self.options.coordinates:
            values = observed.kept_values(text)
            if not np.isfinite(values).all() or values.min() == values.max():
                cause = "it must have a value in every bin that is kept, and not be constant"
                raise input_error(cause, "Leave bins out with 'keep' or 'range'.", quote(text))
            margin = _DOMAIN_MARGIN * np.ptp(values)
            domain.append([float(values.min() - margin), float(values.max() + margin)])
        return domain

    def with_polynomial(self, name: str, own: bool) -> "Draft":
        """Put one polynomial on its carriers. It is the continuum's `own` if on nothing else.

        Whatever was frozen gets its freedom back: the shape by at least `min_order` orders, and
        the yield by a normfactor unless the polynomial's level serves as one.
        """
        options, n_axes, chosen = self.options, len(self.observed.axes), self.carriers
        least = self.min_order if own else None
        orders = tuple(max(order, least or 0) for order in options.order or (2,))
        data: dict[str, Any] = {"order": orders[0] if n_axes != 2 else [orders[0], orders[-1]]}
        if least is not None:
            data["min_order"] = least
        if options.normalized:
            data["normalized"] = True
        if options.coordinates and chosen:
            with within(f"channel {quote(self.name)}, coordinates"):
                data |= {"coordinates": list(options.coordinates), "domain": self._domain()}
        added = modifier(name, "bernstein", data)

        def modified(samples: list[Json]) -> list[Json]:
            return [
                s | {"modifiers": [added, *s["modifiers"]]} if s["name"] in chosen else s
                for s in samples
            ]

        done = replace(self, backgrounds=modified(self.backgrounds), signals=modified(self.signals))
        if self.min_order is not None and (options.normalized or not own):
            return done.with_free_yield()
        return done


def draft_channel(name: str, given: Any, folder: Path, is_fail_region: bool, lone: bool) -> Draft:
    """Read the data and the samples of a channel. `lone` says that the recipe has one signal."""
    options = parse_options(filled(given, channel=name))
    sources = channel_sources(folder, options)
    observed = read_observed(sources, options)

    def write(sample: str, source: Any, staterror: str, strength: str = "") -> Written:
        source = filled(source, sample=sample)
        return SampleWriter(replace(sources, sample=sample), observed).write(
            sample, source, staterror, strength
        )

    steps = [
        (f"sample {quote(key)}", partial(write, key, source, f"staterror_{name}"))
        for key, source in options.backgrounds.items()
    ]
    for key, source in stated({SIGNAL: options.signal} | dict(options.signals)).items():
        # Its own set: in the backgrounds' set, its arbitrary size would dilute their uncertainty.
        own, strength = f"staterror_{name}_{key}", POI if lone else f"{POI}_{key}"
        place = f"{SIGNAL} {quote(key)}" if options.signals else SIGNAL
        steps.append((place, partial(write, key, source, own, strength)))
    written = gather(steps)
    samples = [one.sample for one in written]
    backgrounds, signals = samples[: len(options.backgrounds)], samples[len(options.backgrounds) :]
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
        fits={one.sample["name"]: one.fits for one in written if one.fits},
        is_fail_region=is_fail_region,
        read={one.sample["name"]: one.read for one in written if one.read},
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
    completed = [_completed(own, defaults.pop(str(own.get("name")), {})) for own in parameters]
    return completed + [_completed({}, default) for default in defaults.values()]


def _completed(own: Json, default: Json) -> Json:
    """Fill in what a setting leaves out. A default start moves inside the bounds."""
    entry = default | dict(own)
    if default and "inits" not in own and "bounds" in entry:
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
    return np.maximum(counts - others, counts / 10)
