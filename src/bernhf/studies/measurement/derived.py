"""A function of the parameters, such as a ratio or an efficiency, as one more parameter.

The model gains a free parameter t, and one bin of very many events whose yield ties t to the
function f: it adds ((f - t) / tie)^2 to -2 ln L. So the profile of t is that of f, widened by the
tie in quadrature. The fit at each end of t's interval is exactly the profile's fit at its own value
of f, and that value is quoted. Every fitter, bound and test then serves as it does for a parameter.
"""

from dataclasses import replace

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem, ResultError, suggest
from bernhf.infer.curvature.covariance import covariance_at
from bernhf.infer.curvature.identifiability import flatness
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.profiling.profile import Interval
from bernhf.shapes.quantities import names_in, value_of
from bernhf.spec import Workspace
from bernhf.spec.problems import within
from bernhf.studies.measurement.settings import STOPPED_BY_BOUND, TIE, TIE_EVENTS
from bernhf.studies.related_fitter import related_fitter


class Derived:
    """A named `expression`. `fitter` has it as the parameter `index`."""

    def __init__(self, base: Fitter, name: str, expression: str) -> None:
        self.name, self._quantity = name, {"expr": expression}
        with within(f"derived quantity {name!r}"):
            self._check_names(base)
            best = base.valid_best_fit().values
            value = float(self._at(base, best[None])[0])
            if not np.isfinite(value):
                raise ResultError(f"{name} = {expression} is not finite at the best fit")
            self._tie = TIE * self._rough_error(base)
            fitter = related_fitter(base, self._tied(base, value))
        self.index = fitter.model.parameters.index(name)
        fitted = dict(zip(base.model.parameters.names, best.tolist(), strict=True))
        self.fitter = replace(fitter, start=fitter.model.vector(fitted | {name: value}))
        # The tie adds nothing at the best fit, so there is no other minimum to look for.
        self.fitter.best = self.fitter.solve(warm=True).member(0)

    def _check_names(self, base: Fitter) -> None:
        parameters = base.model.parameters
        if not self.name.isidentifier() or self.name in {*parameters.sets, *parameters.positions}:
            raise InputError("its name must be one word that no parameter has")
        if not (names := names_in(self._quantity)):
            raise InputError("it depends on no parameter")
        if unknown := [name for name in names if name not in parameters.positions]:
            remedy = suggest(unknown[0], parameters.names[: parameters.n_global])
            raise InputError(Problem("", f"there is no parameter {unknown[0]!r}", remedy))
        if all(base.fixed[parameters.index(name)] for name in names):
            raise InputError("all its parameters are fixed")

    @np.errstate(all="ignore")
    def _at(self, fitter: Fitter, points: Floats) -> Floats:
        index = fitter.model.parameters.index
        values = {name: points[:, index(name)] for name in names_in(self._quantity)}
        return value_of(self._quantity, values).value

    def _rough_error(self, base: Fitter) -> float:
        """Return the function's error, from steps of a tenth of each independent error."""
        best = base.valid_best_fit().values
        anchors = flatness(base, best, fitted=True).anchors
        covariance = covariance_at(base, best[None], anchors)
        steps = np.diag(base.model.parameters.scale[: base.model.parameters.n_global])
        steps = np.pad(steps, [(0, 0), (0, len(best) - len(steps))])
        if covariance.ok[0]:
            steps = covariance.modes[0].T.clip(-1e3 * np.abs(best) - 1e3, 1e3 * np.abs(best) + 1e3)
        changes = [self._at(base, best + side * steps) for side in (-0.1, 0.1)]
        slopes = np.fmin(*np.abs(changes - self._at(base, best[None]))) / 0.1
        return float(np.sqrt(np.nansum(slopes**2))) or 1e-3

    def _tied(self, base: Fitter, value: float) -> Workspace:
        workspace, name = base.model.workspace, self.name
        taken = [channel["name"] for channel in workspace["channels"]]
        channel = f"{name} tied to its function".ljust(max(map(len, taken)) + 1, ".")
        slope = 1 / (self._tie * TIE_EVENTS**0.5)
        factor = {"expr": f"1 + {slope!r} * (({self._quantity['expr']}) - {name})"}
        modifiers = [{"name": channel, "type": "factor", "data": factor}]
        samples = [{"name": channel, "data": [TIE_EVENTS], "modifiers": modifiers}]
        measurement = workspace.measurement(base.model.measurement)
        start = float(self._at(base, base.model.parameters.start[None])[0])
        starts = {name: start}
        if not np.isfinite(start):  # a workspace must be finite at its starts
            best, index = base.valid_best_fit().values, base.model.parameters.index
            starts = {one: float(best[index(one)]) for one in names_in(self._quantity)} | {
                name: value
            }
        settings = {setting["name"]: setting for setting in measurement["config"]["parameters"]}
        for one, start in starts.items():
            settings[one] = {**settings.get(one, {"name": one}), "inits": [start]}
        config = {**measurement["config"], "parameters": list(settings.values())}
        parts = {
            "channels": [*workspace["channels"], {"name": channel, "samples": samples}],
            "observations": [*workspace["observations"], {"name": channel, "data": [TIE_EVENTS]}],
            "measurements": [{**measurement, "config": config}],
        }
        return Workspace({**workspace, **parts})

    def converted(self, interval: Interval) -> Interval:
        """Turn a chi-square interval of t into the function's own."""
        assert interval.fits is not None
        value, *ends = self._at(self.fitter, interval.fits).tolist()
        changes: dict[str, object] = {"value": value}
        for side, end in zip(("lower", "upper"), ends, strict=True):
            if (t := getattr(interval, side)) is not None:
                changes[side] = end
                if abs(t - end) > STOPPED_BY_BOUND * self._tie:
                    changes[f"{side}_end"] = "bound"
        return replace(interval, **changes)  # type: ignore[arg-type]
