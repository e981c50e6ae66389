"""Bernstein factors, s = offset + coefficients @ design, and a well-conditioned basis for them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.bernstein import basis, basis_at_points
from bernhf.linalg.transform import Transform
from bernhf.model.layout import Json, Layout, Sample
from bernhf.model.parameters import Parameters
from bernhf.shapes.scales import weighted_nodes
from bernhf.spec import polynomial_domain
from bernhf.spec.geometry import basis_in_bins, coordinates_at
from bernhf.spec.nominal import start_arguments

#: A weighted basis with a worse condition number than this is replaced by an orthogonal one.
_WELL_CONDITIONED = 300
#: A relative difference below this is none.
_ROUND_OFF = 1e-14


@dataclass(frozen=True)
class Factor:
    """One polynomial on one sample.

    `mean` is subtracted from the basis of a normalized polynomial. `transform` takes the
    coordinates in use to Bernstein coefficients. `weighted` is the design at the sample's unmasked
    bins or quadrature nodes, times the square root of the yield there. If `exponential`, the
    factor on the sample is exp(s).
    """

    name: str
    sample: Sample
    coefficients: slice
    orders: tuple[int, ...]
    domain: tuple[tuple[float, float], ...]
    mean: Floats | None
    weighted: Floats
    modifier: Json = field(repr=False)
    transform: Floats | None = None

    @property
    def exponential(self) -> bool:
        """Whether the polynomial stands in an exponent."""
        return bool(self.modifier["data"].get("exponential"))

    @property
    def coordinates(self) -> list[str]:
        """The expressions for its variables, if they are not the axes themselves."""
        return self.modifier["data"].get("coordinates", [])

    @property
    def offset(self) -> float:
        """The value of s where all coefficients are 0."""
        return float(self.mean is not None)

    def design(self, full_basis: Floats) -> Floats:
        """Turn basis values, (basis functions, ...), into ds/dx, (coefficients, ...)."""
        out = full_basis
        if self.mean is not None:  # where a function equals its mean, a fit would use the round-off
            centred = full_basis.T - self.mean
            out = np.where(np.abs(centred) > _ROUND_OFF * np.abs(self.mean), centred, 0).T[1:]
        return out if self.transform is None else np.tensordot(self.transform.T, out, 1)

    @cached_property
    def basis_in_bins(self) -> Floats:
        """The Bernstein basis at the centres of all bins, masked ones too."""
        return basis_in_bins(self.sample.channel.spec, self.modifier)

    def with_same_basis(self, **changes: Any) -> "Factor":
        """Return a copy with other fields, which shares the basis if that has been computed."""
        changed = replace(self, **changes)
        if "basis_in_bins" in vars(self):
            vars(changed)["basis_in_bins"] = self.basis_in_bins
        return changed

    def at_bins(self) -> Floats:
        """Return the design at the centres of all bins, masked ones too."""
        return self.design(self.basis_in_bins)

    def at_points(self, x: Floats) -> Floats:
        """Return the design of a one-axis polynomial at any points."""
        if self.coordinates:
            points = coordinates_at(self.sample.channel.spec, self.coordinates, [x])
            return self.design(basis_at_points(self.orders, points, self.domain))
        ((lo, hi),) = self.domain
        return self.design(basis(self.orders[0], (x - lo) / (hi - lo)))


def bins_with_yield(sample: Sample) -> Bools:
    """Mark the bins, masked ones too, in which a binned sample has a yield or can get one."""
    has_yield = (sample.nominal != 0) | ("shape" in sample.spec)
    if not has_yield.all():
        for modifier in (m for m in sample.spec["modifiers"] if m["type"] == "histosys"):
            for side in ("lo_data", "hi_data"):
                has_yield |= np.array(modifier["data"][side]) != 0
    return has_yield


def _factor(sample: Sample, modifier: Json, layout: Layout, parameters: Parameters) -> Factor:
    name, data, channel = modifier["name"], modifier["data"], sample.channel
    orders = tuple(int(order) for order in np.atleast_1d(data["order"]))
    domain = tuple((lo, hi) for lo, hi in polynomial_domain(channel.spec, modifier))
    factor = Factor(
        name, sample, parameters.sets[name], orders, domain, None, np.empty(0), modifier
    )
    if channel.unbinned:
        shape, starts = start_arguments(sample.spec, channel.spec, layout.starts)
        lo, hi = channel.edges[0]
        x, yields = weighted_nodes(shape, starts, lo, hi, pieces=32 if factor.coordinates else 4)
        yields *= sample.total / yields.sum()
        values, kept = factor.at_points(x), np.arange(len(yields))
    else:
        values, yields, kept = factor.at_bins(), sample.nominal, channel.kept
    if data.get("normalized"):
        total = yields.sum()
        mean = values @ yields / total if total else values.mean(axis=1)
        factor = factor.with_same_basis(mean=mean)
    sizes = np.abs(yields)
    has_yield = channel.unbinned or bins_with_yield(sample)
    sizes = np.where(has_yield, np.maximum(sizes, 1e-10 * (sizes.max() or 1)), 0)
    return factor.with_same_basis(weighted=(factor.design(values) * np.sqrt(sizes))[:, kept])


def polynomial_factors(layout: Layout, parameters: Parameters) -> list[Factor]:
    """Return every use of a polynomial that has coefficients."""
    factors = (_factor(*use, layout, parameters) for use in layout.uses["bernstein"])
    return [factor for factor in factors if len(factor.weighted)]


def conditioning(factors: list[Factor], loose: Bools) -> tuple[list[Factor], Transform | None]:
    """Return the factors in well-conditioned coordinates u, and T with x = T u, if they need any.

    At order 20 the normal equations of the Bernstein basis have lost every digit, though the basis
    itself has not. Only `loose` coefficients, free and unbounded, are mixed. A combination that
    changes no bin gets a design of exact zeros, or a fit would make use of its round-off.
    """
    uses = defaultdict(list)
    for factor in factors:
        uses[factor.name].append(factor)
    blocks, effects = [], {}
    for name, same_name in uses.items():
        where = same_name[0].coefficients
        members: Ints = np.flatnonzero(loose[where])
        design = np.hstack([factor.weighted for factor in same_name])[members]
        if len(members) < 2 or not design.any():
            continue
        norms = np.linalg.norm(design, axis=1)
        norms[norms == 0] = 1
        design /= norms[:, None]
        _, values, axes = np.linalg.svd(np.linalg.qr(design.T, mode="r"))
        values = np.append(values, np.zeros(len(members) - len(values)))
        if values[-1] * _WELL_CONDITIONED < values[0]:
            live = values > _ROUND_OFF * values[0]
            values[~live] = values[0]
            matrix = np.linalg.norm(norms) / norms[:, None] * axes.T / values
            blocks.append((where.start + members, matrix))
            effects[name] = np.eye(where.stop - where.start)
            effects[name][np.ix_(members, members)] = matrix * live
    if not blocks:
        return factors, None
    conditioned = [f.with_same_basis(transform=effects.get(f.name)) for f in factors]
    return conditioned, Transform(tuple(blocks))


def rebase(values: Floats, transform: Transform | None, inverse: bool = False) -> Floats:
    """Take a batch of points from u to x, or back."""
    if transform is None:
        return values
    return transform.coordinates(values) if inverse else transform.parameters(values)
