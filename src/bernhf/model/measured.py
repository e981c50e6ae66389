"""The parameters that a measurement is about, in the order in which results list them."""

from typing import NamedTuple

from bernhf.model.model import Model


class Measured(NamedTuple):
    """Names of unconstrained parameters: the signals' `strengths`, and those of their `shapes`."""

    poi: str | None
    strengths: list[str]
    shapes: list[str]

    @property
    def names(self) -> list[str]:
        """The POI, the other strengths, and then such parameters as a mass."""
        return list(dict.fromkeys(filter(None, [self.poi, *self.strengths, *self.shapes])))


def measured_parameters(model: Model) -> Measured:
    """Find what is measured of every signal, and not only of the one that the POI scales."""
    parameters, signals = model.parameters, model.signal.with_other_signals
    strengths = [
        index
        for index, strength in model.strengths.items()
        if all(sample.index in signals for sample in strength.samples)
    ]
    shapes = [
        index
        for formula in model.formulas
        if formula.sample.index in signals
        for index in formula.indices
    ]

    def names(indices: list[int]) -> list[str]:
        free = (i for i in indices if not (parameters.is_constrained[i] or parameters.fixed[i]))
        return sorted(
            dict.fromkeys(parameters.names[i] for i in free), key=lambda n: n != model.poi
        )

    return Measured(model.poi, names(strengths), names(shapes))
