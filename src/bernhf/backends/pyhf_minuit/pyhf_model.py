"""The compiled pyhf model as a function of our parameters."""

from collections.abc import Sequence

import numpy as np

from bernhf.arrays import Floats
from bernhf.compiler import Compilation
from bernhf.errors import InputError, Problem

MAX_BATCH = 64
BATCH_CELLS = 500_000  # pyhf holds arrays of modifiers x samples x batch x bins


class CompiledModel:
    """pyhf's expected data at points whose columns are `names`.

    A term is one entry of pyhf's data: a bin, or an auxiliary datum. `terms` says what each is:
    (channel, bin), or the name of the parameter that it constrains. `sigmas` holds the width of a
    Gaussian term and 0 for a Poisson term. `curved` marks the parameters of normsys and histosys;
    the expected data are linear in each of the others.
    """

    def __init__(self, compilation: Compilation, names: Sequence[str]) -> None:
        import pyhf

        if pyhf.get_backend()[0].precision != "64b":
            remedy = "Call pyhf.set_backend with precision='64b'."
            raise InputError(
                Problem("", "pyhf is set to 32-bit numbers, too few for a fit", remedy)
            )
        self._single = compilation.pyhf_model()
        config = self._single.config
        cells = len(config.modifiers) * len(config.samples) * config.nmaindata
        self._batch_size = max(1, min(MAX_BATCH, 2 * config.npars, BATCH_CELLS // cells))
        self._batched = compilation.pyhf_model(self._batch_size)
        self._start = np.array(config.suggested_init(), dtype=float)

        self._ours = [i for i, name in enumerate(names) if name in compilation.names]
        places = [compilation.names[names[i]] for i in self._ours]
        self._theirs = [config.par_slice(group).start + index for group, index in places]
        curved = {name for name, kind in config.modifiers if kind in ("normsys", "histosys")}
        self.curved = np.array([name in curved for name in names], dtype=bool)

        self.terms: list[tuple[str, int] | str] = []
        for name in config.channels:
            channel, bins = compilation.bins.get(name, ("", ()))
            self.terms += compilation.constraints.get(name) or [(channel, i) for i in bins]
        sigmas = [0.0] * config.nmaindata
        ours = {place: name for name, place in compilation.names.items()}
        for name in config.auxdata_order:
            group = config.param_set(name)
            self.terms += [ours[name, i] for i in range(group.n_parameters)]
            sigmas += group.width() if group.pdf_type == "normal" else [0.0] * group.n_parameters
        self.sigmas = np.array(sigmas, dtype=float)

    def expected(self, points: Floats) -> Floats:
        """Return the expected data, (points, terms)."""
        size = self._batch_size
        rows = np.tile(self._start, (len(points) + -len(points) % size, 1))
        rows[: len(points), self._theirs] = points[:, self._ours]
        with np.errstate(all="ignore"):
            if len(points) == 1:
                return np.array(self._single.expected_data(rows[0]))[None]
            parts = [
                self._batched.expected_data(rows[i : i + size]) for i in range(0, len(rows), size)
            ]
        return np.concatenate(parts)[: len(points)]
