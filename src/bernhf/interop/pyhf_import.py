"""Rebuild a pyhf model as one of ours, or refuse it if that cannot be done exactly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyhf

from bernhf.arrays import Floats
from bernhf.backends import make_backend
from bernhf.errors import InputError, Problem
from bernhf.interop.pyhf_mapping import RELATIVE, Counterpart, as_array, scattered
from bernhf.model import Data, Model
from bernhf.spec.locations import refuse

OTHERWISE = "Use one of pyhf's own optimizers for it."
_CODES = {"histosys": "code4p", "normsys": "code4"}


def _obstacles(pdf: Any) -> Iterator[str]:
    if not isinstance(pdf, pyhf.Model):
        yield f"is a {type(pdf).__name__}, not a pyhf.Model"
        return
    if pdf.batch_size is not None:
        yield "is batched"
    main = pdf.main_model
    if main.clip_sample_data is not None or main.clip_bin_data is not None:
        yield "clips its yields"
    for kind in sorted({kind for _, kind in pdf.config.modifiers}):
        stock = pyhf.modifiers.histfactory_set.get(kind, (None, None))[1]
        if type(main.modifiers_appliers[kind]) is not stock:
            yield f"has the custom modifier type {kind!r}"
    if pyhf.get_backend()[0].precision != "64b":
        yield "is evaluated with 32-bit numbers"


def _workspace(pdf: pyhf.Model) -> dict[str, Any]:
    """Return the model's spec with empty observations, and its channels in pyhf's order."""
    channels = sorted(pdf.spec["channels"], key=lambda c: pdf.config.channels.index(c["name"]))
    sizes = pdf.config.channel_nbins
    config = {"poi": "", "parameters": pdf.spec.get("parameters", [])}
    return {
        "version": "1.0.0",
        "channels": channels,
        "observations": [{"name": name, "data": [0] * size} for name, size in sizes.items()],
        "measurements": [{"name": "pyhf", "config": config}],
    }


class Adopted(Counterpart):
    """Our model of a pyhf model, checked against it, with its Newton backend."""

    def __init__(self, pdf: pyhf.Model) -> None:
        refuse(Problem("the pyhf model", cause, OTHERWISE) for cause in _obstacles(pdf))
        model, config = Model(_workspace(pdf)), pdf.config
        parameters = model.parameters
        names = {
            member: (name, i)
            for name, members in parameters.sets.items()
            for i, member in enumerate(parameters.names[members])
        }
        super().__init__(model, pdf, names)
        self.backend = make_backend(model, "newton")
        every = np.arange(config.npars)
        constrained = [i for name in config.auxdata_order for i in every[config.par_slice(name)]]
        place = {i: config.nmaindata + k for k, i in enumerate(constrained)}
        self._aux = [place[i] for i in self.index[parameters.constrained]]
        self.data_size = config.nmaindata + config.nauxdata
        self._check(pdf)

    def data(self, theirs: Floats) -> Data:
        """Return pyhf's data, auxiliary data included, as a dataset of ours."""
        counts, aux = theirs[: self.model.layout.n_rows], theirs[self._aux]
        rounding = (counts < 0) & (counts > -RELATIVE * self.model.likelihood.sizes[: len(counts)])
        counted = self.model.likelihood.constraints.counted
        if not np.isfinite(aux).all() or (aux[counted] < 0).any():
            cause = "the auxiliary data must be finite, and those of a shapesys not negative"
            raise InputError(Problem("data", cause))
        return self.model.dataset(Data(np.where(rounding, 0, counts)[None], aux[None]))

    def _check(self, pdf: pyhf.Model) -> None:
        """Compare the yields far from the start, and then the whole likelihood."""
        model, rng = self.model, np.random.default_rng(0)
        start, wide = model.parameters.start, []
        for spread in (0.5, 1.0):
            point = scattered(model, start, spread, rng)
            ours = model.expected(point)
            gap = np.abs(as_array(pdf.expected_actualdata(self.theirs(point))) - ours)
            size = np.abs(ours) + model.likelihood.sizes[: len(ours)]
            wide.append(not (gap <= RELATIVE * size).all())
        counts = model.expected(start).clip(0)
        data = np.concatenate([np.where(counts > 1e-50, counts, 0), pdf.config.auxdata])
        gaps = self.gaps(pdf, data, self.data(data), start, 1)
        if any(wide) or any(gap > allowed for gap, allowed in gaps):
            raise InputError(Problem("the pyhf model", _why_different(pdf), OTHERWISE))


def _why_different(pdf: pyhf.Model) -> str:
    used = sorted({kind for _, kind in pdf.config.modifiers} & _CODES.keys())
    codes = {kind: pdf.main_model.modifiers_appliers[kind].interpcode for kind in used}
    other = [f"{k} by {code}, not {_CODES[k]}" for k, code in codes.items() if code != _CODES[k]]
    if other:
        return f"interpolates {' and '.join(other)}"
    return "does not have the likelihood that its spec describes"
