"""One channel, from its options, up to the point where its smooth shape has to be fitted."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.building.observed import ChannelData, read_observed
from bernhf.building.options import ChannelOptions, parse_options
from bernhf.building.samples import Json, SampleWriter, modifier
from bernhf.building.sources import Sources
from bernhf.errors import suggest
from bernhf.spec.nominal import nominal_yields
from bernhf.spec.problems import gather, input_error, quote

CONTINUUM = "continuum"
SIGNAL = "signal"
POI = "mu"


@dataclass(frozen=True)
class Draft:
    """A channel without its polynomial, and without the continuum if that needs a fit.

    `min_order` is the order that gives a continuum, fitted to the data and then frozen, its freedom
    back. It is None if nothing was frozen.
    """

    name: str
    observed: ChannelData
    backgrounds: list[Json]
    signals: list[Json]  # one, or none
    shape: Any  # what the continuum should be, or None
    min_order: int | None = None

    @property
    def options(self) -> ChannelOptions:
        return self.observed.options

    @property
    def carriers(self) -> set[str]:
        """The samples that get the polynomial: by default the continuum, or the backgrounds."""
        if self.options.polynomial is not None:
            return set(self.options.polynomial)
        if len(self.observed.axes) > 2:
            return set()
        return {CONTINUUM} if self.shape else {sample["name"] for sample in self.backgrounds}

    def continuum_parameter(self, key: str) -> str:
        return f"{CONTINUUM}_{self.name}_{key}"

    def nominal(self, samples: list[Json], inits: dict[str, float]) -> Floats:
        """Add up some samples, on one axis. Named shape parameters take their `inits`."""
        total = np.zeros(self.observed.mask.size)
        for sample in samples:
            total += nominal_yields(sample, self.observed.axes[0].edges, inits)
        return total

    def with_free_yield(self) -> "Draft":
        """Give the continuum, which is the first sample, a free normalisation."""
        continuum, *others = self.backgrounds
        free = modifier(self.continuum_parameter("norm"), "normfactor")
        continuum = continuum | {"modifiers": [*continuum["modifiers"], free]}
        return replace(self, backgrounds=[continuum, *others])

    def with_polynomial(self, name: str, own: bool) -> "Draft":
        """Put one polynomial on its carriers. It is the continuum's `own` if on nothing else.

        Whatever was frozen gets its freedom back: the shape by at least `min_order` orders, and
        the yield by a normfactor unless the polynomial's level serves as one.
        """
        options, n_axes, chosen = self.options, len(self.observed.axes), self.carriers
        least = self.min_order if own else None
        orders = tuple(max(order, least or 0) for order in options.order or (2,))
        data: dict[str, Any] = {"order": orders[0] if n_axes != 2 else [orders[0], orders[-1]]}
        data |= {} if least is None else {"min_order": least}
        data |= {"normalized": True} if options.normalized else {}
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


def draft_channel(name: str, given: Any, folder: Path) -> Draft:
    """Read the data and the samples of a channel."""
    options = parse_options(given)
    sources = Sources(folder, options.decimal)
    observed = read_observed(sources, options)
    write = SampleWriter(replace(sources, adapt=observed.adapt), observed.axes).write
    steps = [
        (f"sample {quote(key)}", partial(write, key, source, f"staterror_{name}"))
        for key, source in options.backgrounds.items()
    ]
    if options.signal is not None:
        # Its own set: in the backgrounds' set, its arbitrary size would dilute their uncertainty.
        own = f"staterror_{name}_{SIGNAL}"
        steps.append((SIGNAL, partial(write, SIGNAL, options.signal, own, POI)))
    samples = gather(steps)
    backgrounds, signals = samples[: len(options.backgrounds)], samples[len(options.backgrounds) :]
    shape = options.shape if options.shape is not None or backgrounds else "auto"
    min_order = None
    if shape is not None and len(observed.axes) > 1:
        if len(observed.axes) > 2 or options.shape is not None:
            raise input_error(
                "a smooth shape needs data with one axis", "Give backgrounds as histograms."
            )
        backgrounds, shape, min_order = [_flat_continuum(observed)], None, 0
    names = [sample["name"] for sample in backgrounds + signals]
    if shape is not None:
        names.append(CONTINUUM)
    _check_names(names, options)
    return Draft(name, observed, backgrounds, signals, shape, min_order)


def _flat_continuum(observed: ChannelData) -> Json:
    """Spread the unmasked events evenly over two axes, and leave the shape to the polynomial."""
    areas, seen = observed.counts.volumes, ~observed.mask
    density = max(observed.counts.values[seen].sum(), 1) / areas[seen].sum()
    return {"name": CONTINUUM, "data": (density * areas).ravel().tolist(), "modifiers": []}


def _check_names(names: list[str], options: ChannelOptions) -> None:
    for name in (CONTINUUM, SIGNAL):
        if names.count(name) > 1:
            raise input_error(
                f"a background is called {name!r}, as another sample is", "Rename it."
            )
    for name in options.polynomial or ():
        if name not in names:
            raise input_error(
                f"there is no sample {quote(name)}", suggest(name, names), "polynomial"
            )


def document(drafts: list[Draft], parameters: list[Json]) -> Json:
    """Return the workspace of some channels."""
    poi = POI if any(draft.signals for draft in drafts) else ""
    return {
        "version": "1.0.0",
        "channels": [
            {"name": d.name, **d.observed.layout(), "samples": d.backgrounds + d.signals}
            for d in drafts
        ],
        "observations": [{"name": d.name, **d.observed.observation()} for d in drafts],
        "measurements": [{"name": "fit", "config": {"poi": poi, "parameters": parameters}}],
    }
