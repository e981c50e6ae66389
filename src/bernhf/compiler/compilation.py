"""The compiler's entry point and its result."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bernhf.compiler.layout import PyhfLayout
from bernhf.compiler.lowering import constraint_features, lower, obstacles
from bernhf.compiler.naming import Json
from bernhf.compiler.settings import (
    Bounds,
    by_name,
    compile_settings,
    poisson_constraint,
    poisson_names,
)
from bernhf.compiler.templates import Templates, shape_constants
from bernhf.errors import InputError, Problem, suggest
from bernhf.keywords import public
from bernhf.results import Result, Table
from bernhf.spec import Workspace
from bernhf.spec.forms import refuse_forms
from bernhf.spec.locations import refuse

if TYPE_CHECKING:
    import pyhf

NOTE_PREFIX = "bernhf note: "


@dataclass(frozen=True, repr=False)
class Compilation(Result):
    """A stock pyhf workspace, `spec`, and how its parts correspond to ours.

    `names` takes each of our scalar parameters to its pyhf parameter set and its index there.
    `bins` takes a compiled channel to our channel and the bins of it that it holds. `constraints`
    takes each other compiled channel to the per-bin parameters whose auxiliary data it holds.
    `constants` are the fixed shape parameters that went into templates. They, and the
    auxiliary data, are those of `measurement`.
    """

    spec: dict[str, Any]
    measurement: str
    names: dict[str, tuple[str, int]]
    bins: dict[str, tuple[str, tuple[int, ...]]]
    constraints: dict[str, tuple[str, ...]]
    constants: dict[str, float]
    notes: tuple[str, ...]

    def pyhf_model_and_data(self) -> tuple["pyhf.Model", list[float]]:
        """Build the pyhf model, and its data with the auxiliary data."""
        model = self.pyhf_model()
        counts = {entry["name"]: entry["data"] for entry in self.spec["observations"]}
        main = [count for channel in model.config.channels for count in counts[channel]]
        return model, main + model.config.auxdata

    def pyhf_model(self, batch_size: int | None = None) -> "pyhf.Model":
        """Build the pyhf model of `measurement`. It has no POI unless that is a set of one."""
        import pyhf

        measurements = self.spec["measurements"]
        config = next(m["config"] for m in measurements if m["name"] == self.measurement)
        sizes = Counter(name for name, _ in self.names.values())
        return pyhf.Model(
            {"channels": self.spec["channels"], "parameters": config["parameters"]},
            poi_name=config["poi"] if sizes[config["poi"]] == 1 else None,
            modifier_settings={
                "histosys": {"interpcode": "code4p"},
                "normsys": {"interpcode": "code4"},
            },
            batch_size=batch_size,
            validate=False,
        )

    def tables(self) -> list[Table]:
        """List the parameters that pyhf knows by another name or index."""
        rows = [
            (ours, name, index)
            for ours, (name, index) in self.names.items()
            if ours not in (name, f"{name}[{index}]")
        ]
        title = f"Stock pyhf workspace with {len(self.names)} parameters"
        return [Table(title, ("parameter", "pyhf parameter set", "index"), rows, self.notes)]


def _built_in(layout: PyhfLayout, measurement: Json) -> tuple[Any, ...]:
    """Return what a measurement puts into the channels, which all measurements must share."""
    settings = by_name(measurement)
    constraints = [poisson_constraint(group, settings) for group in layout.constraints.values()]
    constants = shape_constants(layout.source["channels"], settings)
    lacking = constraint_features(layout.source["channels"], settings)
    return constants, constraints, poisson_names(settings) & layout.gone, lacking


def _measurement(layout: PyhfLayout, measurement: Json, bounds: Bounds, extra: list[Json]) -> Json:
    settings, poi = by_name(measurement), measurement["config"]["poi"]
    gone = layout.gone | shape_constants(layout.source["channels"], settings).keys()
    parameters = list(compile_settings(settings, layout.sets, gone, bounds, layout.scales()))
    parameters += map(dict, extra)
    named = [group for group in layout.sets if group.source == poi or poi in group.members]
    if len(named) == 1 and len(named[0].members) == 1:
        poi = named[0].name
    return {"name": measurement["name"], "config": {"poi": poi, "parameters": parameters}}


def _add_parameter_if_none(layout: PyhfLayout, channels: list[Json]) -> list[Json]:
    """pyhf refuses a model without parameters, so give it a factor that is fixed at 1."""
    if layout.sets:
        return []
    name = layout.name_parameter("one")
    channels[0]["samples"][0]["modifiers"].append(
        {"name": name, "type": "normfactor", "data": None}
    )
    return [{"name": name, "fixed": True}]


def _check_names(bounds: Bounds, known: Mapping[str, Any]) -> None:
    if unknown := [name for name in bounds if name not in known]:
        cause = "bounds are given, but there is no such parameter"
        raise InputError(*(Problem(f"parameter {n!r}", cause, suggest(n, known)) for n in unknown))


def refuse_what_pyhf_lacks(workspace: Workspace, measurement: str | None) -> None:
    """Refuse the features that neither frozen shapes nor binned events would take away."""
    refuse_forms(workspace, "pyhf has no discrete parameter to choose among them")
    if workspace.get("bernhf", 1) >= 3:
        refuse(obstacles(workspace["channels"], by_name(dict(workspace.measurement(measurement)))))


@public
def compile_workspace(
    workspace: Mapping[str, Any],
    *,
    measurement: str | None = None,
    bounds: Bounds | None = None,
    note: str | None = None,
) -> Compilation:
    """Rewrite a workspace as a stock pyhf workspace with the same likelihood, constants included.

    This is the compiler alone, which never fits; `compile` also finds the bounds that pyhf needs.

    Parameters
    ----------
    workspace
        A workspace, in any mapping.
    measurement
        By default the first. Every other is compiled too, unless it would need other channels than
        this one does; the result's `notes` then say so.
    bounds
        Our names of parameters, each with (lo, hi) in `measurement`. An infinite end becomes a wide
        finite one.
    note
        Text to write into each measurement, as the name of a setting for no parameter, which pyhf
        accepts and ignores.

    Returns
    -------
    Compilation
        The pyhf workspace is `.spec`, and `.names` says where it has each of our parameters.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.compile_workspace(w).names["mu"]
    ('mu', 0)
    """
    workspace = Workspace(workspace)
    refuse_what_pyhf_lacks(workspace, measurement)
    source, chosen_name = workspace.to_dict(), workspace.measurement(measurement)["name"]
    lower(source)
    chosen = next(m for m in source["measurements"] if m["name"] == chosen_name)
    settings = by_name(chosen)
    templates = Templates(source["channels"], settings)
    templates.fill()
    constants = templates.constants

    layout = PyhfLayout(workspace, source, poisson_names(settings))
    names = {ours: (g.name, i) for g in layout.sets for i, ours in enumerate(g.members)}
    _check_names(bounds or {}, {**names, **constants})
    channels = layout.channels(settings)
    extra = _add_parameter_if_none(layout, channels)
    extra += [{"name": layout.name_parameter(NOTE_PREFIX + note)}] if note else []
    measurements, notes = [], [note] if note else []
    notes += [
        f"Channel {name!r} is weighted: its data and yields are in effective counts."
        for name in layout.count_weights
    ]
    for other in source["measurements"]:
        if _built_in(layout, other) == _built_in(layout, chosen):
            wanted = bounds if bounds and other is chosen else {}
            measurements.append(_measurement(layout, other, wanted, extra))
        else:
            notes.append(
                f"Measurement {other['name']!r} is left out: its shape parameters or "
                f"constraints differ from those of {chosen_name!r}. Compile it by its name."
            )
    if "labels" in source or "groups" in chosen["config"]:
        notes.append("pyhf's format has no labels or groups. The map of names keeps them.")
    spec = {
        "channels": channels,
        "observations": list(layout.observations(settings)),
        "measurements": measurements,
        "version": "1.0.0",
    }
    bins = {segment.name: (segment.channel, segment.bins) for segment in layout.segments}
    constraints = {name: group.members for name, group in layout.constraints.items()}
    return Compilation(spec, chosen_name, names, bins, constraints, constants, tuple(notes))
