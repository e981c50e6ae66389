"""The fitter of an edited workspace, for the data and the settings of the original's fitter."""

from collections.abc import Collection

from bernhf.errors import InputError
from bernhf.infer.minimization.fitter import Fitter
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
    if unmasked and (source := base.model.unmasked) is not base.model:
        model = source
        if workspace is not source.workspace:
            model = base.model.relative(workspace, masks=False)
        base = Fitter.of(source, source.data, base.settings)
    else:
        model = base.model if workspace is base.model.workspace else base.model.relative(workspace)
    bins = {channel.name: len(channel.kept) for channel in base.model.layout.channels}
    if any(bins.get(c.name, len(c.kept)) != len(c.kept) for c in model.layout.channels):
        raise InputError("a patch changes the number of bins, so the models cannot be compared")
    return base.for_model(model, model.parameters.sets if renewed is None else renewed)
