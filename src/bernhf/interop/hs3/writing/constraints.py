"""The constraints on parameters, as distributions of auxiliary data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import kl_div

from bernhf.interop.hs3.writing.components import Components, Json
from bernhf.interop.hs3.writing.mixtures import is_mixture
from bernhf.model import Model
from bernhf.model.layout import Sample

#: ROOT takes the logarithm of a constraint's value, which underflows at 38 sigma. A Poisson
#: constraint that starts more than this far off becomes a bin, whose term ROOT has in logarithms.
_FAR_SIGMAS = 20


class Constraints:
    """`written` has each parameter's distribution, and `implied` those that a modifier implies.

    Readers give a `normsys` or `histosys` a unit Gaussian at 0, whatever else the file says. So
    only the systematics that have that constraint can be written as such modifiers.
    """

    def __init__(self, out: Components, model: Model) -> None:
        self._out, self._parameters = out, model.parameters
        p = model.parameters
        #: The axis in a domain of each auxiliary datum.
        self.auxiliary: list[Json] = []
        #: The parameters whose Poisson constraints are channels of one bin.
        self.as_counts = np.flatnonzero(
            (p.tau > 0) & (2 * kl_div(p.aux, p.tau * p.start) > _FAR_SIGMAS**2)
        )
        apart = np.concatenate([self.as_counts, *(members for members, _ in p.correlated)])
        self.written = {p.names[i]: self._single(i) for i in np.setdiff1d(p.constrained, apart)}
        for members, cholesky in p.correlated:
            self.written |= self._uncorrelated(members, cholesky)
        self._is_unit = (p.sigma == 1) & (p.aux == 0) & (p.sigma_below == 0)
        self.implied = {
            modifier["name"]: self.written[modifier["name"]]
            for kind in ("normsys", "histosys")
            for sample, modifier in model.layout.uses[kind]
            if self.is_standard(sample, modifier)
        }

    def _is_plain(self, modifier: Mapping[str, Any]) -> bool:
        data, i = modifier["data"], self._parameters.index(modifier["name"])
        return bool(
            self._is_unit[i] and "interpolation" not in data and data.get("smoothing", 1) == 1
        )

    def is_standard(self, sample: Sample, modifier: Mapping[str, Any]) -> bool:
        """Say whether a systematic on a sample is what readers take a modifier of its type for."""
        spec = sample.spec
        if not len(sample.channel.kept) or is_mixture(sample.channel.spec):
            return False
        if modifier["type"] == "histosys" and spec.get("morphing"):
            return False
        if modifier["type"] == "histosys" and spec.get("clip"):  # ROOT clips their whole sum
            return all(self._is_plain(m) for m in spec["modifiers"] if m["type"] == "histosys")
        return self._is_plain(modifier)

    def _single(self, i: int) -> str:
        out, parameters = self._out, self._parameters
        name = out.names[parameters.names[i]]
        aux, wish = out.constant(f"nom_{name}", parameters.aux[i]), f"{name}_constraint"
        if parameters.tau[i] > 0:
            self.auxiliary.append({"name": aux, "min": 0.0})
            tau = out.constant(f"{name}_tau", parameters.tau[i])
            mean = out.product(f"{name}_mean", [name, tau])
            return out.distribution(wish, "poisson_dist", x=aux, mean=mean, integer=False)
        self.auxiliary.append({"name": aux})
        sigma = out.constant(f"{name}_sigma", parameters.sigma[i])
        if not parameters.sigma_below[i]:
            return out.distribution(wish, "gaussian_dist", x=aux, mean=name, sigma=sigma)
        # The datum is to the left of the parameter where the parameter is above the datum.
        below = out.constant(f"{name}_sigma_below", parameters.sigma_below[i])
        sides = {"sigmaL": sigma, "sigmaR": below}
        return out.distribution(wish, "bifurkated_gaussian_dist", x=aux, mean=name, **sides)

    def _uncorrelated(self, members: np.ndarray, cholesky: np.ndarray) -> dict[str, str]:
        """Write correlated parameters as unit Gaussians on combinations that are independent."""
        out, names = self._out, [self._parameters.names[i] for i in members]
        whitening, written = np.linalg.inv(cholesky), {}
        for k, ours in enumerate(names):
            stem, weights = f"{out.names[ours]}_combination", whitening[k, : k + 1]
            aux = out.constant(f"nom_{stem}", weights @ self._parameters.aux[members[: k + 1]])
            self.auxiliary.append({"name": aux})
            mean = out.function(stem, out.linear(0, weights, names[: k + 1]))
            keys = {"x": aux, "mean": mean, "sigma": out.constant(f"{stem}_sigma", 1)}
            written[ours] = out.distribution(f"{stem}_constraint", "gaussian_dist", **keys)
        return written
