"""`compile` and `to_pyhf`: the compiler, with all that needs a fit decided first."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bernhf import compiler
from bernhf.compiler import Compilation, compile_workspace
from bernhf.compiler.settings import Bounds
from bernhf.errors import ResultError
from bernhf.infer.datasets import blinded, make_fitter
from bernhf.infer.fit_display import listed
from bernhf.infer.fitter import Fitter
from bernhf.infer.options import Options
from bernhf.interop.pyhf_bounds import reach
from bernhf.spec import Workspace, is_unbinned

if TYPE_CHECKING:
    import pyhf


@dataclass(frozen=True, repr=False)
class Export(Compilation):
    """A compilation with the bounds that stock pyhf needs. `bounds` has those that were widened.

    `approximation` says what was frozen or binned, if anything, and `source` is the workspace after
    that. In the bins `on_edge`, a fit by stock pyhf would make the yield negative.
    """

    bounds: dict[str, tuple[float, float]]
    approximation: str | None
    on_edge: list[str]
    source: Workspace = field(repr=False)

    def name_map(self) -> dict[str, Any]:
        """Return, as JSON, where pyhf has each of our parameters and bins."""
        whole = self.to_dict()
        return {key: whole[key] for key in ("names", "bins", "constraints", "constants")}


def _best_shapes(fitter: Fitter) -> dict[str, float]:
    """Return the best fit of the shape parameters that are not constants."""
    parameters = fitter.model.parameters
    varying = [
        i
        for i, kind in enumerate(parameters.kinds)
        if kind == "shape" and (parameters.sigma[i] or not parameters.fixed[i])
    ]
    if not varying:
        return {}
    try:
        best = blinded(fitter).trusted().values
    except ResultError as error:
        raise ResultError(f"the shapes cannot be frozen, because {error}") from error
    return {parameters.names[i]: float(best[i]) for i in varying}


def _approximated(
    workspace: Workspace, freeze_shapes: bool, bin_events: int | None, options: Options
) -> tuple[Workspace, str | None]:
    changes, source = [], workspace
    unbinned = [channel["name"] for channel in workspace["channels"] if is_unbinned(channel)]
    if bin_events is not None and unbinned:
        source = source.bin_events(bin_events)
        changes.append(f"the events of {listed(unbinned)} are counted in {bin_events} equal bins")
    if freeze_shapes and (values := _best_shapes(make_fitter(workspace, options))):
        source = source.freeze_shapes(values)
        changes.append(f"the shape parameters {listed(list(values))} are frozen at their best fit")
    return source, f"This is an approximation: {'; '.join(changes)}." if changes else None


def compile(
    workspace: Mapping[str, Any],
    *,
    measurement: str | None = None,
    freeze_shapes: bool = False,
    bin_events: int | None = None,
    test_poi: float = 1.0,
    cl: float = 0.95,
) -> Export:
    """Rewrite a workspace for stock pyhf, with bounds in which pyhf can reach our results.

    Those are the fit, CLs at `test_poi` and the limits at `cl`. The workspace is `.spec`; read
    `.notes`. `freeze_shapes` and `bin_events` remove what pyhf cannot hold, as approximations.
    """
    options: Options = {"measurement": measurement}
    source, approximation = _approximated(Workspace(workspace), freeze_shapes, bin_events, options)
    compiled = compile_workspace(source, measurement=measurement, note=approximation)
    fitter = make_fitter(source, options)
    found = reach(fitter, test_poi, cl)
    if found.bounds:
        compiled = compile_workspace(
            source, measurement=measurement, bounds=found.bounds, note=approximation
        )
    parts: dict[str, Any] = vars(compiled) | {"notes": (*compiled.notes, *found.notes)}
    return Export(
        **parts,
        bounds=found.bounds,
        approximation=approximation,
        on_edge=found.on_edge,
        source=source,
    )


def to_pyhf(
    workspace: Mapping[str, Any], *, measurement: str | None = None, bounds: Bounds | None = None
) -> tuple["pyhf.Model", list[float]]:
    """Return a real `pyhf.Model` with our likelihood, and its data, auxiliary data included.

    It has the bounds that `compile` gives, but for the parameters in `bounds`.
    """
    export = compile(workspace, measurement=measurement)
    wanted = {**export.bounds, **(bounds or {})}
    return compiler.to_pyhf(export.source, measurement=measurement, bounds=wanted)
