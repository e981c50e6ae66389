"""What a workspace's masks hide from a fit.

A parameter is hidden if it has no constraint, the samples that it acts on lie mostly in masked
bins, and the other bins cannot measure it. The last condition keeps a background free that has a
wide window or a small control region. A signal strength is hidden without it.

A polynomial is judged as a whole: the sidebands measure its middle coefficients too.
"""

from collections import defaultdict

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.model.layout import Sample
from bernhf.model.model import Model

#: The unmasked bins measure a yield if they give it a relative error below this.
_MEASURED = 0.5


class _Yields:
    """A model's yields at the start values, in the unmasked bins and in all."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._cells, self._all_cells = _cells(model), _cells(model.unmasked)
        rates = np.bincount(model.layout.cell_row, self._cells, model.layout.n_rows)
        # The counts set the precision where a normalisation starts far too low.
        self._precision = np.maximum(model.data.counts[0], rates) / np.maximum(rates, 1e-100) ** 2

    def mostly_masked(self, samples: list[Sample]) -> bool:
        """Say whether masks hide over half of the yield of some samples."""
        everywhere = self._model.unmasked.layout.samples
        seen = sum(self._cells[sample.cells].sum() for sample in samples)
        whole = sum(self._all_cells[everywhere[sample.index].cells].sum() for sample in samples)
        events = _unbinned_yield(samples)
        return bool(seen + events < (whole + events) / 2)

    def measured(self, samples: list[Sample]) -> bool:
        """Say whether the unmasked bins measure the summed yield of some samples."""
        rates = np.zeros(len(self._precision))
        for sample in samples:
            rates[sample.channel.rows] += self._cells[sample.cells]
        return bool(rates**2 @ self._precision + _unbinned_yield(samples) > _MEASURED**-2)


def _unbinned_yield(samples: list[Sample]) -> float:
    return sum(abs(sample.spec["yield"]) for sample in samples if sample.channel.unbinned)


@np.errstate(all="ignore")
def _cells(model: Model) -> Floats:
    """Return the size of each cell at the start, with any normfactor that starts at 0 set to 1."""
    parameters = model.parameters
    switched_off = (np.array(parameters.kinds) == "normfactor") & (parameters.start == 0)
    values = np.where(switched_off, 1, parameters.start)
    return np.abs(model.likelihood.cells.at(values[None]).cells[0])


def _scaled_samples(model: Model, modifier_type: str) -> dict[str, list[Sample]]:
    found = defaultdict(list)
    for sample, modifier in model.layout.uses[modifier_type]:
        found[modifier["name"]].append(sample)
    return found


def _shaped_samples(model: Model) -> dict[str, list[Sample]]:
    """Return the samples of each polynomial and of each shape parameter."""
    found = defaultdict(list, _scaled_samples(model, "bernstein"))
    for formula in model.formulas:
        for index in formula.indices:
            name = model.parameters.names[index]
            found[name].append(formula.sample)
    return found


def hidden_parameters(model: Model) -> Bools:
    """Say which parameters the masks hide. Masked counts play no part in the answer."""
    parameters, hidden = model.parameters, np.zeros(len(model.parameters), dtype=bool)
    if model.unmasked is model:
        return hidden
    yields = _Yields(model)
    unscaled: set[int] = set()
    for name, samples in _scaled_samples(model, "normfactor").items():
        if yields.mostly_masked(samples) and (name == model.poi or not yields.measured(samples)):
            hidden[parameters.sets[name]] = True
            if not parameters.fixed[parameters.index(name)]:
                unscaled.update(sample.index for sample in samples)
    for name, samples in _shaped_samples(model).items():
        # A sample that may not be there at all says nothing about its own shape.
        present = [sample for sample in samples if sample.index not in unscaled]
        hidden[parameters.sets[name]] = yields.mostly_masked(samples) and not yields.measured(
            present
        )
    hidden[parameters.constrained] = False
    return hidden
