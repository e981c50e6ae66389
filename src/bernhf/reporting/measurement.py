"""What a report measures beyond the POI's interval, where the model has it to measure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bernhf.errors import BernhfError
from bernhf.infer.estimation.yield_errors import prefit_values, sample_stacks
from bernhf.infer.goodness.goodness_of_fit import event_edges
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.contours import contour
from bernhf.model.measured import measured_parameters
from bernhf.reporting.request import Request
from bernhf.results import Result
from bernhf.studies.limits_and_intervals import interval

_MOST_PARAMETERS, _MOST_CHANNELS = 10, 60
_CONTOUR_POINTS = 24
#: A channel measures the signal if its sum of s^2 / (s + b) is this share of the best channel's.
_LEAST_INFORMATION = 0.1


@dataclass(frozen=True)
class Measurement:
    """The studies that suit a `fitter`'s model. Each takes a model and the shared keywords."""

    fitter: Fitter
    request: Request

    def _free(self, names: list[str]) -> list[str]:
        return [n for n in names if not self.fitter.fixed[self.fitter.model.parameters.index(n)]]

    @cached_property
    def _has_systematics(self) -> bool:
        return bool((self.fitter.model.parameters.is_constrained & ~self.fitter.fixed).any())

    def intervals(self, model: Any, **shared: Any) -> Result:
        """Profile every strength and the signals' masses, each with its two parts if it has them.

        If one of the others cannot be measured, the POI is given alone.
        """
        names = self._free(measured_parameters(model).names)[:_MOST_PARAMETERS] if model.poi else []
        shared |= {"breakdown": self._has_systematics, "derived": self.request.derived}
        run = partial(interval, model, toys=self.request.test_toys, **shared)
        try:
            return run(parameters=names or None)
        except BernhfError:
            if len(names) < 2:
                raise
        return run()

    def further(self) -> dict[str, Callable[..., Result]]:
        """Return the POI by channel and the contour of two strengths, where they apply."""
        studies: dict[str, Callable[..., Result]] = {}
        if 1 < self._measuring_channels() <= _MOST_CHANNELS:
            parts = self._has_systematics
            studies["channels"] = partial(interval, per_channel=True, breakdown=parts, toys=0)
        if len(strengths := self._free(measured_parameters(self.fitter.model).strengths)) > 1:
            first, second, *_ = strengths
            studies["contour"] = partial(
                contour, first=first, second=second, points=_CONTOUR_POINTS
            )
        return studies

    def _measuring_channels(self) -> int:
        """Count the channels that are more than control regions, blinded bins included."""
        model = self.fitter.model.unmasked
        if len(model.layout.channels) < 2:
            return 1
        fitter = Fitter.of(model, model.data, self.fitter.settings)
        point, signals = (
            prefit_values(fitter),
            model.signal.indices or model.signal.with_other_signals,
        )
        if (strength := model.signal.strength) is not None:
            point[strength] = point[strength] or 1.0
        is_signal = iter([sample.index in signals for sample in model.layout.samples])
        information = []
        for (stack,) in sample_stacks(fitter, point[None], event_edges(model)):
            signal, total = stack[[next(is_signal) for _ in stack]].sum(axis=0), stack.sum(axis=0)
            information.append((signal[total > 0] ** 2 / total[total > 0]).sum())
        return int((np.array(information) > _LEAST_INFORMATION * max(information)).sum())
