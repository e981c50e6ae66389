"""Many categories whose templates all lack the same small wave, and the coverage of their POI.

Toys have no signal. Each goes through the selection, the shared distortion and the margin, in the
least-squares fits that the coverage study uses at such counts.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

import bernhf
from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.studies.order_selection.margin import Margin
from bernhf.studies.order_selection.nested_models import NestedModels
from bernhf.studies.order_selection.rules import Rule
from bernhf.studies.order_selection.selection_in_toys import SelectionInToys

EDGES = np.linspace(100, 180, 41)
X = (np.arange(40) + 0.5) / 40


def template(k, events):
    """Each category falls with a slope of its own."""
    shape = np.exp(-(1.5 + 1.5 * (0.618 * k % 1)) * X)
    return events * shape / shape.sum()


def expected(count, size, events=20_000):
    """Return the true counts, (categories, bins)."""
    return np.array([template(k, events) for k in range(count)]) * (
        1 + size * np.sin(2 * np.pi * X)
    )


def workspace(counts, events=20_000, width=3.2):
    signal = 50 * np.diff(ndtr((EDGES - 125) / width))
    channels = [
        {
            "name": f"c{k}",
            "axes": [{"name": "m", "edges": EDGES}],
            "samples": [
                {
                    "name": "background",
                    "data": template(k, events),
                    "modifiers": [{"name": f"p{k}", "type": "bernstein", "data": {"order": 1}}],
                },
                {
                    "name": "signal",
                    "data": signal,
                    "modifiers": [{"name": "mu", "type": "normfactor", "data": None}],
                },
            ],
        }
        for k in range(len(counts))
    ]
    config = {"poi": "mu", "parameters": [{"name": "mu", "bounds": [[-1e3, 1e3]]}]}
    return bernhf.Workspace(
        {
            "version": "1.0.0",
            "channels": channels,
            "observations": [{"name": f"c{k}", "data": row} for k, row in enumerate(counts)],
            "measurements": [{"name": "fit", "config": config}],
        }
    )


class EachAlone(SelectionInToys):
    """The procedure with no allowance for a shared distortion."""

    def shared_orders(self, categories, size):
        return [{}] * size


def procedure(truth, kind=SelectionInToys, width=3.2):
    """Return the selection for toys of some expected counts, and the model that they are for."""
    nested = NestedModels(make_fitter(workspace(truth, width=width), Settings()))
    key = ((6,),) * len(truth)
    fitter = nested.fitter(key)
    closest = fitter.search(hold={fitter.model.poi_index(): 0}).values[0]
    return kind(Margin(nested), Rule(), 0, {}, grows=True).linearised(
        key, closest
    ), nested.base.model


class Outcome(NamedTuple):
    """The shares of toys that `covered` and had z `above_two`, and the POI's mean `error`."""

    covered: float
    above_two: float
    error: float
    lost: int


def outcomes(count, size, toys, seed, width=3.2):
    """Return the outcome with each category alone, and with the shared distortion."""
    truth, results = expected(count, size), []
    counts = np.random.default_rng(seed).poisson(truth.ravel(), (toys, truth.size)).astype(float)
    for kind in (EachAlone, SelectionInToys):
        selection, model = procedure(truth, kind, width)
        drawn = model.data._replace(counts=counts, aux=model.data.aux.repeat(toys, axis=0))
        shift, root, *_ = selection(drawn)
        shift, root = shift[kept := ~np.isnan(root)], root[kept]
        error = np.mean(shift / root)
        results.append(Outcome(np.mean(root**2 <= 1), np.mean(root > 2), error, int((~kept).sum())))
    return results
