"""How the background under a peak can follow a change in the data.

With the background's Jacobian J, the variance V of each row and the constraints' precision, the
information is H = J' J / V + precision. The `modes` M = J H^-1/2 / V say all that a scan needs: a
change t in the rows keeps the information sum t^2 / V - |t M|^2 once the background has followed.

Parameters that act on one channel alone, such as a category's coefficients, never meet those of
another. They share the columns of J, so the cost is linear in the number of channels.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bernhf.arrays import TINY, Bools, Floats, Ints
from bernhf.infer.minimization import settings
from bernhf.linalg.columns import SHARED, Members
from bernhf.linalg.scatter import diagonal, ranks
from bernhf.model import Model
from bernhf.model.column_groups import parameter_uses

#: The step of the finite differences, in a parameter's scale.
_STEP = 1e-5
#: A direction with less information than this, at a unit diagonal, is flat.
_FLAT = 1e-11


class Templates(NamedTuple):
    """A peak at each of several positions: `events` in `rows`, both (positions, entries).

    Each channel's entries follow one another, and begin at one of `firsts`.
    """

    rows: Ints
    events: Floats
    firsts: Ints


class Response:
    """The modes of a background: those that channels share, and each channel's.

    `counting` is each row's variance from its count alone, and `variance` adds per-bin parameters.
    `shared` is (modes, rows). `local` is (modes, rows) too, but holds every channel's side by side.
    """

    def __init__(
        self, counting: Floats, variance: Floats, shared: Floats, local: Floats, channels: Members
    ) -> None:
        self.counting, self.variance = counting, variance
        self._shared, self._local, self._channels = shared, local, channels

    @cached_property
    def modes(self) -> Floats:
        """All modes as one matrix, (rows, modes)."""
        channel, rows = self._channels.group, len(self.variance)
        local = np.zeros((rows, channel.max() + 1, len(self._local)))
        local[np.arange(rows), channel] = self._local.T
        return np.hstack([self._shared.T, local.reshape(rows, -1)])

    def followed(self, templates: Templates, changes: Floats) -> Floats:
        """Return |t M|^2 for changes t in the templates' rows, (datasets, positions, entries)."""
        rows, total = templates.rows, np.zeros(changes.shape[:2])
        if len(self._shared):
            along = changes.swapaxes(0, 1) @ self._shared.take(rows, axis=1).transpose(1, 2, 0)
            total += np.vecdot(along, along).T
        for mode in self._local:
            along = np.add.reduceat(changes * mode.take(rows), templates.firsts, axis=2)
            total += np.vecdot(along, along)
        return total

    def shift(self, residuals: Floats) -> Floats:
        """Return how a linear fit to residuals, (datasets, rows), would change the yields."""
        shift = residuals @ self._shared.T @ self._shared
        if len(self._local):
            along = self._channels.products(self._local.T[None], residuals.T[None])[0]
            for mode, by_channel in zip(self._local, along.transpose(1, 2, 0), strict=True):
                shift += by_channel.take(self._channels.group, axis=1) * mode
        return shift * self.variance


class Background:
    """The `free` parameters of all samples but a peak's, in rows that each have a `channel`.

    The channels that are `not_extended` fit their total too.
    """

    def __init__(
        self,
        model: Model,
        peak_samples: Collection[int],
        free: Bools,
        channel: Ints,
        not_extended: list[slice],
    ) -> None:
        parameters, self._not_extended = model.parameters, not_extended
        self._parameters = parameters
        channels = _channels_of_parameters(model, peak_samples)
        self._precision = np.where(parameters.is_constrained, parameters.width**-2.0, 0)
        per_bin = free & (np.arange(len(free)) >= parameters.n_global)
        constrained = per_bin & parameters.is_constrained
        #: Each set of constrained per-bin parameters only adds to the variance.
        self._spreads = [
            span.start + np.flatnonzero(constrained[span])
            for span in parameters.sets.values()
            if constrained[span].any()
        ]
        moving = [i for i in sorted(channels) if free[i]] + [
            *np.flatnonzero(per_bin & ~constrained)
        ]
        self._moving = np.array(moving, dtype=np.intp)
        #: Whether no free parameter of the background has a constraint.
        self.unconstrained = not (self._spreads or self._precision[self._moving].any())
        sizes = np.bincount(channel, minlength=len(model.layout.channels))
        padding = sizes.max() * len(sizes) / len(channel)
        self._split = len(sizes) > 1 and padding <= settings.MOST_PADDING
        owners = (channels.get(i, ()) for i in moving)
        self._owner = np.array(
            [min(used) if self._split and len(used) == 1 else SHARED for used in owners],
            dtype=np.intp,
        )
        self._channels = Members(channel * self._split, len(sizes) if self._split else 1)
        self._n_shared = int((self._owner == SHARED).sum())
        self._column = ranks(self._owner) + np.where(self._owner == SHARED, 0, self._n_shared)
        self._width = int(self._column.max(initial=-1)) + 1

    def response(
        self, values: Floats, yields_at: Callable[[Floats], Floats], least_variance: float
    ) -> Response:
        """Return the response at one point, given the background's yields at any points."""
        parameters, moving, n_shared = self._parameters, self._moving, self._n_shared
        size = np.maximum(parameters.scale, np.abs(values) * parameters.linear)
        step = _STEP * size[moving]
        points = values[None].repeat(1 + self._width + len(self._spreads), axis=0)
        points[1 + self._column, moving] += step
        for point, members in zip(points[1 + self._width :], self._spreads, strict=True):
            point[members] += parameters.width[members]
        yields = yields_at(points)
        here, changes = np.maximum(yields[0], least_variance), yields[1:] - yields[0]
        variance = here
        if self._spreads:
            variance = here + np.square(changes[self._width :]).sum(axis=0)
        shared, local = changes[:n_shared], changes[n_shared : self._width]
        prior, is_shared = self._precision[moving] * step**2, self._owner == SHARED
        shared_prior = prior[is_shared]
        for rows in self._not_extended:
            shared, shared_prior = np.vstack([shared, 0 * variance]), np.append(shared_prior, 0)
            shared[-1, rows] = yields[0, rows]
        shared_modes = shared / variance
        information = shared_modes @ shared.T + np.diag(shared_prior)
        unit = np.sqrt(information.diagonal())
        if len(local):
            group, products = self._channels.group, self._channels.products
            weighted = (local / variance).T
            blocks = products(weighted[None], local.T[None])[0]
            places = self._owner[~is_shared], self._column[~is_shared] - n_shared
            diagonal(blocks)[places] += prior[~is_shared]
            roots = _inverse_roots(blocks, np.sqrt(diagonal(blocks)))
            local = np.einsum("rm,rmk->kr", weighted, roots[group])
            if len(shared):
                overlap = products(local.T[None], shared.T[None])[0]
                information -= (overlap.mT @ overlap).sum(axis=0)
                shared_modes -= np.einsum("kr,rks->sr", local, overlap[group])
        if len(shared):
            shared_modes = _inverse_roots(information, unit).T @ shared_modes
        return Response(here, variance, shared_modes, local, self._channels)


def _channels_of_parameters(model: Model, left_out: Collection[int]) -> dict[int, set[int]]:
    """Return the channels, by number, in which each global parameter acts on the other samples."""
    number = {channel.name: k for k, channel in enumerate(model.layout.channels)}
    channels = defaultdict(set)
    for sample, indices in parameter_uses(model.layout, model.parameters):
        for index in indices if sample.index not in left_out else ():
            channels[index].add(number[sample.channel.name])
    return channels


def _inverse_roots(matrices: Floats, unit: Floats) -> Floats:
    """Return R with R' H R = 1 for each H, but 0 in the directions that are flat at some `unit`."""
    unit = unit[..., None] + TINY
    scaled = matrices / unit / unit.mT
    scaled[~np.isfinite(scaled)] = 0
    strengths, axes = np.linalg.eigh(scaled)
    return axes / unit * np.where(strengths > _FLAT, strengths**-0.5, 0)[..., None, :]
