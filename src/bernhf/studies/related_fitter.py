"""The fitter of an edited workspace, for the data and the settings of the original's fitter."""

from collections.abc import Collection
from dataclasses import replace

from bernhf.infer.minimization.fitter import Fitter
from bernhf.model.model import restricted, translated
from bernhf.spec import Workspace


def own_measurement(fitter: Fitter) -> Workspace:
    """Return a fitter's workspace without its other measurements."""
    workspace = fitter.model.workspace
    if len(workspace["measurements"]) == 1:
        return workspace
    return Workspace(
        {**workspace, "measurements": [workspace.measurement(fitter.model.measurement)]}
    )


def related_fitter(
    base: Fitter,
    workspace: Workspace,
    renewed: Collection[str] | None = (),
    *,
    unmasked: bool = False,
) -> Fitter:
    """Return the fitter of a workspace that has all of the base's channels, or some of them.

    Each parameter keeps the start, the bounds and the fixed value that it has in `base`. The
    coefficients of the `renewed` polynomials take theirs from the workspace instead, and with None
    all parameters do. An `unmasked` fitter has the blinded bins too, and serves for generated data.
    """
    source = base.model.unmasked if unmasked else base.model
    model = source
    if workspace is not source.workspace:
        model = base.model.relative(workspace, masks=source.masks)
    if source is not base.model:
        data = model.data
    elif len(model.layout.channels) == len(source.layout.channels):
        data = translated(base.data, source, model)
    else:
        data = restricted(base.data, source, model)
    places, known = model.parameters.positions, source.parameters.positions
    stated = {
        name: value
        for name, value in (base.settings.fixed or {}).items()
        if name in places or name in model.parameters.sets
    }
    fitter = Fitter.of(model, data, replace(base.settings, fixed=stated))
    if renewed is None:
        return fitter
    kept = [name for name in places if name in known and name.partition("[")[0] not in renewed]
    new, old = [places[name] for name in kept], [known[name] for name in kept]
    columns = {key: getattr(fitter, key).copy() for key in ("start", "fixed", "lower", "upper")}
    for key, column in columns.items():
        column[new] = getattr(base, key)[old]
    return replace(fitter, tolerance=base.tolerance, **columns)
