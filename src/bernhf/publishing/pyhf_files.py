"""The part of a bundle that needs stock pyhf alone."""

from collections.abc import Iterator

from bernhf.compiler.naming import Json, Namer
from bernhf.compiler.settings import by_name
from bernhf.errors import BernhfError, InputError
from bernhf.interop.pyhf_export import Export, compile
from bernhf.parallel import progress
from bernhf.publishing.blinding import reissued
from bernhf.publishing.settings import BundleSettings
from bernhf.spec import Workspace
from bernhf.spec.json_patch import diff
from bernhf.spec.nominal import modifier_kinds
from bernhf.spec.patchset import PatchSet


def exported(workspace: Workspace, settings: BundleSettings) -> Export:
    """Compile a workspace as a bundle's settings say."""
    return compile(
        workspace,
        measurement=settings.measurement,
        freeze_shapes=settings.freeze_shapes,
        bin_events=settings.bin_events,
        test_poi=settings.test_poi,
        cl=settings.cl,
        tune=settings.format > 1,
    )


def _poi_setting(spec: Json, measurement: Json) -> Json:
    """Return the POI's start and bounds, with pyhf's defaults for those that are not stated."""
    poi = measurement["config"]["poi"]
    samples = (sample for channel in spec["channels"] for sample in channel["samples"])
    kinds = {m["type"] for sample in samples for m in sample["modifiers"] if m["name"] == poi}
    start, bounds = (0, [-5, 5]) if kinds & {"normsys", "histosys"} else (1, [0, 10])
    return {"name": poi, "inits": [start], "bounds": [bounds]} | by_name(measurement).get(poi, {})


def _floored(spec: Json, measurement: Json) -> list[Json]:
    """Return a copy in which the POI's lower bound is 0, if it is not: pyhf's qtilde needs that."""
    config = measurement["config"]
    setting = _poi_setting(spec, measurement)
    ((lower, upper), *others) = setting["bounds"]
    if lower == 0 or upper <= 0 or others or setting.get("fixed"):
        return []
    setting |= {"bounds": [[0, upper]], "inits": [max(setting["inits"][0], 0)]}
    parameters = list((by_name(measurement) | {config["poi"]: setting}).values())
    name = Namer(other["name"] for other in spec["measurements"])(f"{measurement['name']}_cls")
    return [{"name": name, "config": config | {"parameters": parameters}}]


def _without_poi(spec: Json, measurement: Json) -> list[Json]:
    """Return a copy with no POI, if no sample has it yet: pyhf refuses to fit a background else."""
    config = measurement["config"]
    if not config["poi"] or config["poi"] in modifier_kinds(spec["channels"]):
        return []
    name = Namer(other["name"] for other in spec["measurements"])(f"{measurement['name']}_no_poi")
    return [{"name": name, "config": config | {"poi": ""}}]


def stock_workspace(export: Export) -> Json:
    """Return the compiled workspace, led by the measurement with which `pyhf cls` gives our CLs.

    A background-only workspace ends with the measurement with which `pyhf fit` gives our fit.
    """
    spec = export.spec
    measurements = sorted(spec["measurements"], key=lambda m: m["name"] != export.measurement)
    first, last = _floored(spec, measurements[0]), _without_poi(spec, measurements[0])
    return spec | {"measurements": first + measurements + last}


def _share_samples(background: Json, patched: Json) -> Json:
    """Make equal samples one object, which `diff` passes over without a look at each number."""
    known = {(c["name"], s["name"]): s for c in background["channels"] for s in c["samples"]}
    for channel in patched["channels"]:
        twins = ((known.get((channel["name"], s["name"])), s) for s in channel["samples"])
        channel["samples"] = [old if old == new else new for old, new in twins]
    return patched


def stock_patchset(
    workspace: Workspace, patchset: PatchSet, background: Json, settings: BundleSettings
) -> tuple[Json, dict[str, Json]]:
    """Return the patchset that turns the compiled `background` into each point's compilation.

    With it come the caveats of the points that have any.
    """
    caveats = {}

    def patches() -> Iterator[list[Json]]:
        with progress("compiling points", len(patchset)) as advance:
            for point in patchset:
                try:
                    export = exported(workspace.patch(point.operations), settings)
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
