"""The part of a bundle that needs stock pyhf alone."""

from collections.abc import Iterator
from typing import Any

from bernhf.errors import BernhfError, InputError
from bernhf.jobs import progress
from bernhf.publishing.blinding import reissued
from bernhf.publishing.export import Export, compile
from bernhf.publishing.recipe import Recipe
from bernhf.spec import Workspace
from bernhf.spec.editing.difference import diff
from bernhf.spec.patchsets import PatchSet

Json = dict[str, Any]


def exported(workspace: Workspace, recipe: Recipe) -> Export:
    """Compile a workspace as a bundle's settings say."""
    return compile(
        workspace,
        measurement=recipe.measurement,
        freeze_shapes=recipe.freeze_shapes,
        bin_events=recipe.bin_events,
        test_poi=recipe.test_poi,
        cl=recipe.cl,
    )


def _floored(measurement: Json, taken: set[str]) -> list[Json]:
    """Return a copy in which the POI's lower bound is 0, if it is not: pyhf's qtilde needs that."""
    config = measurement["config"]
    setting = next((s for s in config["parameters"] if s["name"] == config["poi"]), {})
    ((lower, upper), *_) = setting.get("bounds", [(0, 10)])
    if lower == 0 or upper <= 0 or setting.get("fixed"):
        return []
    start = min(max(setting.get("inits", [1])[0], 0), upper)
    floored = setting | {"bounds": [[0, upper]], "inits": [start]}
    parameters = [floored if other is setting else other for other in config["parameters"]]
    name = f"{measurement['name']}_cls"
    while name in taken:
        name += "_"
    return [{"name": name, "config": config | {"parameters": parameters}}]


def stock_workspace(export: Export) -> Json:
    """Return the compiled workspace, led by the measurement with which `pyhf cls` gives our CLs."""
    measurements = sorted(
        export.spec["measurements"], key=lambda m: m["name"] != export.measurement
    )
    floored = _floored(measurements[0], {measurement["name"] for measurement in measurements})
    return export.spec | {"measurements": floored + measurements}


def _share_samples(background: Json, patched: Json) -> Json:
    """Make equal samples one object, which `diff` passes over without a look at each number."""
    known = {(c["name"], s["name"]): s for c in background["channels"] for s in c["samples"]}
    for channel in patched["channels"]:
        twins = ((known.get((channel["name"], s["name"])), s) for s in channel["samples"])
        channel["samples"] = [old if old == new else new for old, new in twins]
    return patched


def stock_patchset(
    workspace: Workspace, patchset: PatchSet, background: Json, recipe: Recipe
) -> tuple[Json, dict[str, Json]]:
    """Return the patchset that turns the compiled `background` into each point's compilation.

    With it come the caveats of the points that have any.
    """
    caveats = {}

    def patches() -> Iterator[list[Json]]:
        with progress("compiling points", len(patchset)) as advance:
            for point in patchset:
                try:
                    export = exported(workspace.patch(point.operations), recipe)
                except BernhfError as error:
                    raise InputError(f"with patch {point.name!r}, {error}") from error
                if export.approximation or export.on_edge:
                    caveats[point.name] = {
                        "approximation": export.approximation,
                        "on_edge": export.on_edge,
                    }
                yield diff(background, _share_samples(background, stock_workspace(export)))
                advance(1)

    return reissued(patchset, background, patches()), caveats
