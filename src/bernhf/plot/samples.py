"""Which samples a stack shows, in what order, and in what colours."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from bernhf.arrays import Floats
from bernhf.infer.estimation.postfit_yields import Prediction, YieldsResult
from bernhf.plot.binning import Bins, Numbers
from bernhf.plot.style import COLOURS, RED
from bernhf.plot.text import literal

_MOST = 9
_PALETTE = (*COLOURS, *(to_hex(0.55 + 0.45 * np.array(to_rgb(colour))) for colour in COLOURS))


class Layer(NamedTuple):
    """One sample of a stack, or the sum of the smallest."""

    label: str
    colour: str
    values: Floats


def _ranked(yields: YieldsResult, channels: list[str]) -> list[str]:
    """Return the samples, largest first by their shares of some channels, pre- and post-fit."""
    shares: Counter[str] = Counter()
    for channel in (yields.channels[name] for name in channels):
        for stage in (channel.prefit, channel.postfit):
            sizes = {n: sum(abs(v or 0) for v in b.values) for n, b in stage.samples.items()}
            total = sum(sizes.values())
            shares.update({name: size / total for name, size in sizes.items() if size})
    return [name for name, _ in shares.most_common()]


def _colours(yields: YieldsResult, shown: list[str], signals: set[str]) -> dict[str, str]:
    """Give a sample one colour in every channel, unless two in this stack would then share it."""
    everywhere = _ranked(yields, list(yields.channels))
    signal = next((name for name in everywhere if name in signals), None)  # the largest is red
    colours = {name: RED for name in shown if name == signal}
    for rank, name in enumerate(name for name in everywhere if name != signal):
        if name in shown:
            wishes = (_PALETTE[rank % len(_PALETTE)], *_PALETTE)
            colours[name] = next(c for c in wishes if c not in colours.values())
    return colours


def _sample_yields(stage: Prediction, name: str) -> Numbers:
    """Return a sample's yields in a channel, which are 0 if the channel lacks it."""
    return stage.samples[name].values if name in stage.samples else [0] * len(stage.total.values)


def layers(yields: YieldsResult, bins: Bins, stages: list[Prediction]) -> list[Layer]:
    """Return a stack from the bottom up: the smallest first, and what the POI scales on top."""

    def values(name: str) -> Floats:
        return bins.gather([_sample_yields(stage, name) for stage in stages])

    model = yields.fit.model
    signals = {model.layout.samples[index].name for index in model.signal.with_other_signals}
    ranked = _ranked(yields, list(bins.channels))
    first = [name for name in ranked if name in signals][:1]
    ranked = first + [name for name in ranked if name not in first]
    shown = ranked if len(ranked) <= _MOST else ranked[: _MOST - 1]
    colours = _colours(yields, shown, signals)
    ordered = sorted(shown, key=lambda name: (name in signals, -shown.index(name)))
    stack = [Layer(literal(name, 32), colours[name], values(name)) for name in ordered]
    if rest := ranked[len(shown) :]:
        stack.insert(0, Layer(f"{len(rest)} others", "0.8", np.sum([values(n) for n in rest], 0)))
    return stack
