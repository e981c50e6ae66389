"""`compile` and `to_pyhf`: the compiler, with all that needs a fit decided first."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from bernhf import defaults
from bernhf.compiler import Compilation, compile_workspace
from bernhf.compiler.compilation import refuse_what_pyhf_lacks
from bernhf.compiler.settings import Bounds, by_name
from bernhf.compiler.templates import Templates
from bernhf.errors import ResultError
from bernhf.infer.minimization.datasets import blinded, make_fitter
from bernhf.infer.minimization.fitter import Fitter
from bernhf.infer.options import Settings
from bernhf.interop.pyhf_bounds import reach
from bernhf.interop.pyhf_mapping import Modes
from bernhf.interop.pyhf_tuning import tuned
from bernhf.keywords import public
from bernhf.results import join_names, to_jsonable
from bernhf.spec import Workspace, is_unbinned

if TYPE_CHECKING:
    import pyhf


@dataclass(frozen=True, repr=False)
class Export(Compilation):
    """A compilation with the bounds that stock pyhf needs. `bounds` has those that were widened.

    `approximation` says what was frozen or binned, if anything, and `source` is the workspace after
    that. In the bins `on_edge`, a fit by stock pyhf would make the yield negative. `modes` has, by
    polynomial, the parameters that stand for coefficients which are not in `names`.
    """

    bounds: dict[str, tuple[float, float]]
    approximation: str | None
    on_edge: list[str]
    modes: dict[str, Modes]
    source: Workspace = field(repr=False)

    def name_map(self) -> dict[str, Any]:
        """Return, as JSON, where pyhf has our parameters and bins, and any labels and groups."""
        keys = ["names", "bins", "constraints", "constants"]
        if self.modes:
            keys.append("modes")
        config = self.source.measurement(self.measurement)["config"]
        extras = {"labels": self.source.get("labels"), "groups": config.get("groups")}
        entries = {key: getattr(self, key) for key in keys}
        return to_jsonable(entries | {key: value for key, value in extras.items() if value})


def _best_shapes(fitter: Fitter) -> dict[str, float]:
    """Return the best fit of the parameters that stock pyhf cannot hold where they stand."""
    parameters, workspace = fitter.model.parameters, fitter.model.workspace
    settings = by_name(dict(workspace.measurement(fitter.model.measurement)))
    obstacles = Templates(workspace["channels"], settings).obstacles()
    varying = sorted({parameters.index(name) for name, _ in obstacles})
    if not varying:
        return {}
    try:
        best = blinded(fitter).valid_best_fit().values
    except ResultError as error:
        raise ResultError(f"the shapes cannot be frozen, because {error}") from error
    return {parameters.names[i]: float(best[i]) for i in varying}


def _approximated(
    workspace: Workspace, freeze_shapes: bool, bin_events: int | None, settings: Settings
) -> tuple[Workspace, str | None]:
    changes, source = [], workspace
    unbinned = [channel["name"] for channel in workspace["channels"] if is_unbinned(channel)]
    if bin_events is not None and unbinned:
        source = source.bin_events(bin_events)
        changes.append(
            f"the events of {join_names(unbinned)} are counted in {bin_events} equal bins"
        )
    if freeze_shapes and (
        values := _best_shapes(make_fitter(workspace, settings, weighted_events=True))
    ):
        source = source.freeze_shapes(values)
        changes.append(
            f"the shape parameters {join_names(list(values))} are frozen at their best fit"
        )
    return source, f"This is an approximation: {'; '.join(changes)}." if changes else None


@public
def compile(
    workspace: Mapping[str, Any],
    *,
    measurement: str | None = None,
    poi: str | None = None,
    freeze_shapes: bool = False,
    bin_events: int | None = None,
    test_poi: float = 1.0,
    cl: float = defaults.LIMIT_CL,
    tune: bool = True,
) -> Export:
    """Rewrite a workspace for stock pyhf, with bounds in which pyhf can reach our results.

    Parameters
    ----------
    workspace
        A workspace, in any mapping.
    freeze_shapes
        Hold free shape parameters, which pyhf cannot have, at their best fit: an approximation.
    bin_events
        Count unbinned events in this many equal bins: an approximation.
    test_poi
        The bounds hold the fit, and CLs at this value of the POI.
    cl
        They also hold the limits at this confidence level.
    tune
        Where pyhf's optimisers need it, start at the best fit, and give a polynomial uncorrelated
        modes in place of its coefficients. The likelihood is the same.

    Returns
    -------
    Export
        The pyhf workspace is `.spec`. Read `.notes`.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> sorted(bernhf.compile(w).spec)
    ['channels', 'measurements', 'observations', 'version']
    """
    settings = Settings(measurement=measurement, poi=poi)
    workspace = settings.with_poi(workspace)
    refuse_what_pyhf_lacks(workspace, measurement)
    source, approximation = _approximated(workspace, freeze_shapes, bin_events, settings)
    compiled = compile_workspace(source, measurement=measurement, note=approximation)
    reached = reach(make_fitter(source, settings), test_poi, cl)
    if reached.bounds:
        compiled = compile_workspace(
            source, measurement=measurement, bounds=reached.bounds, note=approximation
        )
    compiled, modes = tuned(source, compiled, reached) if tune else (compiled, {})
    parts = {one.name: getattr(compiled, one.name) for one in fields(compiled) if one.init}
    parts["notes"] = (*compiled.notes, *reached.notes)
    return Export(
        **parts,
        bounds=reached.bounds,
        approximation=approximation,
        on_edge=reached.on_edge,
        modes=modes,
        source=source,
    )


@public
def to_pyhf(
    workspace: Mapping[str, Any],
    *,
    measurement: str | None = None,
    bounds: Bounds | None = None,
    tune: bool = True,
) -> tuple["pyhf.Model", list[float]]:
    """Return a real `pyhf.Model` with our likelihood, and its data.

    Parameters
    ----------
    workspace
        A workspace, in any mapping.
    bounds
        Our names of parameters, each with (lo, hi). The others have the bounds that `compile`
        gives.
    tune
        As for `compile`. A coefficient that has `bounds` stays a parameter.

    Returns
    -------
    tuple of pyhf.Model and list of float
        The model, and its data with the auxiliary data.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> model, data = bernhf.to_pyhf(w)
    >>> model.config.poi_name
    'mu'
    """
    # Compiling first refuses what pyhf cannot hold before any fit is spent on it.
    compiled = compile_workspace(workspace, measurement=measurement, bounds=bounds)
    reached = reach(make_fitter(workspace, Settings(measurement=measurement)))
    if reached.bounds.keys() - (bounds or {}).keys():
        wanted = {**reached.bounds, **(bounds or {})}
        compiled = compile_workspace(workspace, measurement=measurement, bounds=wanted)
    if tune:
        compiled, _ = tuned(Workspace(workspace), compiled, reached, kept=bounds or ())
    return compiled.pyhf_model_and_data()
