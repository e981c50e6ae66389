"""Edits to measurements and metadata, and freezing shape parameters."""

from collections.abc import Callable, Mapping, Sized
from types import EllipsisType
from typing import Any, Self

from numpy.typing import ArrayLike

from bernhf.bernstein import coefficient_names
from bernhf.errors import InputError, Problem
from bernhf.keywords import public
from bernhf.results import to_jsonable
from bernhf.spec.editing.base import (
    Editable,
    Part,
    each_config,
    each_sample,
    names_of,
    replaced,
    unknown,
)
from bernhf.spec.editing.parameters import (
    Components,
    components_of,
    named_parameters,
    owner,
    update_settings,
)
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import with_substitutes

Setting = ArrayLike | EllipsisType | None


def _spelt_out(key: str, value: Any, size: int) -> Any:
    """Repeat one number, or one pair of bounds, for every component."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if key == "fixed":
        return value
    is_list = isinstance(value, list | tuple)
    is_one = not is_list or (key == "bounds" and not any(isinstance(v, Sized) for v in value))
    return [value] * max(size, 1) if is_one else value


class MeasurementEdits(Editable):
    """Edits to settings. `measurement` defaults to all of them."""

    @public
    def with_parameter(
        self,
        name: str,
        *,
        measurement: str | None = None,
        inits: Setting = ...,
        bounds: Setting = ...,
        fixed: bool | EllipsisType | None = ...,
        auxdata: Setting = ...,
        sigmas: Setting = ...,
        factors: Setting = ...,
    ) -> Self:
        """Change a parameter's settings. None removes one, and those that are not named stay.

        Parameters
        ----------
        name
            A parameter, a set of them, or one coefficient, such as `shape[0]`.
        measurement
            The measurement to change; by default all of them.
        inits, bounds
            Start values and `(lo, hi)` pairs. One applies to every component.
        fixed
            Holds the parameter at its start.
        auxdata, sigmas, factors
            The constraints' observed values, Gaussian widths and Poisson scales.

        Returns
        -------
        Workspace

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/peak_search.json")
        >>> bounded = workspace.with_parameter("mu", bounds=(0, 5))
        >>> settings = bounded.measurement()["config"]["parameters"]
        >>> [entry["bounds"] for entry in settings if entry["name"] == "mu"]
        [[[0, 5]]]
        """
        given = {
            "inits": inits,
            "bounds": bounds,
            "fixed": fixed,
            "auxdata": auxdata,
            "sigmas": sigmas,
            "factors": factors,
        }
        settings = {key: value for key, value in given.items() if value is not ...}
        components = components_of(self)
        pois = [m["config"]["poi"] for m in self["measurements"] if m["config"]["poi"]]
        if name not in pois:
            refuse(self._absent(name, components))
        size = len(components.get(name, ()))
        values = {key: _spelt_out(key, v, size) for key, v in settings.items() if v is not None}

        def update(config: Part) -> Part:
            old = next((s for s in config["parameters"] if s["name"] == name), {"name": name})
            new = {
                key: v for key, v in {**old, **values}.items() if settings.get(key, v) is not None
            }
            if name in names_of(config["parameters"]) and len(new) > 1:
                return replaced(config, "parameters", new)
            others = [s for s in config["parameters"] if s["name"] != name]
            return {**config, "parameters": [*others, new] if len(new) > 1 else others}

        return self._configured(measurement, update)

    @public
    def with_poi(self, name: str | None, *, measurement: str | None = None) -> Self:
        """Choose the parameter of interest.

        Parameters
        ----------
        name
            A parameter. None or "" leaves the measurement without one.
        measurement
            The measurement to change; by default all of them.

        Returns
        -------
        Workspace

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/multi_channel.json")
        >>> workspace.with_poi("jet_scale").measurement()["config"]["poi"]
        'jet_scale'
        """
        if name:
            refuse(self._absent(name, components_of(self)))
        return self._configured(measurement, lambda config: {**config, "poi": name or ""})

    def with_metadata(self, entries: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """Add entries to the free-form metadata.

        Parameters
        ----------
        entries, **more
            The entries, as a mapping or as keywords. None removes one.

        Returns
        -------
        Workspace

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/peak_search.json")
        >>> workspace.with_metadata(year=2016)["metadata"]["year"]
        2016
        """
        given = {**(entries or {}), **more}
        merged = {**self.get("metadata", {}), **given}
        kept = {key: value for key, value in merged.items() if given.get(key, True) is not None}
        return self._rebuilt({**self, "metadata": kept})

    def freeze_shapes(self, values: Mapping[str, float]) -> Self:
        """Make the named shape parameters constants, and drop their settings and constraints.

        They become constants in yields and factors too. A modifier of the same name stays free.
        """
        refuse(unknown("shape parameter", values, named_parameters(self)))
        constants = to_jsonable(values)
        for name, value in constants.items():
            if isinstance(value, bool) or not isinstance(value, int | float):
                cause = f"{values[name]!r} is not a finite number"
                raise InputError(Problem(f"shape parameter {name!r}", cause))

        frozen = each_sample(self, lambda c, sample: with_substitutes(sample, c, constants))
        return self._rebuilt(update_settings(frozen, components_of(self)))

    def _absent(self, name: str, components: Components) -> list[Problem]:
        """Report a name that is neither a parameter, a set of them, nor a member of a set."""
        stem = owner(name, components)
        if stem == name or stem not in components:
            return unknown("parameter", [name], components)
        if (polynomial := self.polynomials.get(stem)) is None:
            size = len(components[stem])
            members = [f"{stem}[{k}]" for k in range(size)] if size > 1 else [stem]
        elif polynomial.orders is None:
            return []
        else:
            members = coefficient_names(stem, polynomial.orders, polynomial.normalized)
        return unknown("parameter", [name], members)

    def _configured(self, measurement: str | None, edit: Callable[[Part], Part]) -> Self:
        if measurement is not None:
            refuse(unknown("measurement", [measurement], names_of(self["measurements"])))
        return self._rebuilt(
            each_config(self, lambda name, c: edit(c) if measurement in (None, name) else c)
        )
