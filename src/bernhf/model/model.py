"""The model: a workspace as arrays, with its observed data."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from bernhf.arrays import NO_YIELD, Bools, Floats
from bernhf.errors import InputError, Problem, ResultError
from bernhf.linalg.arrowhead import Arrow
from bernhf.linalg.transform import Transform
from bernhf.model.column_groups import ColumnGroups, column_groups_of
from bernhf.model.data import Data, Events
from bernhf.model.forms import Forms
from bernhf.model.formula import Formula
from bernhf.model.functions import Function, functions_of
from bernhf.model.layout import Channel, Layout, lay_out
from bernhf.model.likelihood import Likelihood
from bernhf.model.norm_factors import Scalars
from bernhf.model.parameters import gather_parameters
from bernhf.model.poisson import poisson_counts
from bernhf.model.polynomials import Factor, conditioning, polynomial_factors, rebase
from bernhf.model.positive_polynomials import PositivePolynomials
from bernhf.model.signal import Signal, Strength, strengths_in
from bernhf.spec import Workspace
from bernhf.spec.geometry import is_blinded
from bernhf.spec.observed import seen_events

#: Parameter values: a vector in the model's order, or some of them by name.
Values = Mapping[str, float] | ArrayLike | None
#: About as many numbers as stay in a processor's cache while a batch is worked on.
_CACHED_NUMBERS = 64_000
#: A model is large beyond this many (sample, bin) cells. With many channels that is so sooner,
#: since studies keep a hundred relatives of it and then work on one category at a time.
_MANY_CELLS, _MANY_CHANNELS, _MANY_CELLS_IN_THOSE = 200_000, 20, 5000


class Model:
    """The likelihood of one measurement of a workspace.

    `parameters` has names, starts and bounds; `data` is the observed dataset; `poi` is the name
    of the parameter of interest, or None if the model has none. With `masks=False` blinded bins
    and ranges are part of the model, and are empty: that serves for generated data alone.

    Of samples with alternative `forms` a model has one combination, by default the stored one.
    Fits look through the others too.
    """

    def __init__(
        self,
        workspace: Mapping[str, Any],
        measurement: str | None = None,
        *,
        masks: bool = True,
        forms: Forms | None = None,
    ) -> None:
        self.workspace = workspace if isinstance(workspace, Workspace) else Workspace(workspace)
        chosen = self.workspace.measurement(measurement)
        self.masks = masks
        self.measurement: str = chosen["name"]
        self.forms = forms or Forms(self.workspace, chosen)
        #: Its relatives, and the large ones among them. All of them share these sets.
        self._relatives: WeakSet[Model] = WeakSet()
        self._large: WeakSet[Model] = WeakSet()
        if not any(channel.unbinned or len(channel.kept) for channel in self.layout.channels):
            raise InputError(Problem("workspace", "every bin is masked", "Unmask some."))
        with np.errstate(all="ignore"):
            self.parameters = gather_parameters(self.layout, chosen["config"].get("groups"))
            self._scalars = Scalars(self.layout, self.parameters)
        self.stated_poi: str = chosen["config"]["poi"]
        try:
            self.poi: str | None = self.parameters.names[self.parameters.index(self.stated_poi)]
        except InputError:
            self.poi = None

    @cached_property
    @np.errstate(all="ignore")
    def layout(self) -> Layout:
        """The channels and samples, as cells."""
        for other in self._large if self in self._large else ():
            other.release()
        measurement = self.workspace.measurement(self.measurement)
        return lay_out(self.forms.document(), measurement, self.masks)

    @cached_property
    @np.errstate(all="ignore")
    def factors(self) -> list[Factor]:
        """Each use of a polynomial."""
        return polynomial_factors(self.layout, self.parameters)

    @cached_property
    @np.errstate(all="ignore")
    def positive_polynomials(self) -> PositivePolynomials:
        """The places at which polynomials must not be negative."""
        return PositivePolynomials.of(self.factors)

    @cached_property
    def _column_groups(self) -> ColumnGroups:
        return column_groups_of(self.layout, self.parameters)

    @cached_property
    @np.errstate(all="ignore")
    def likelihood(self) -> Likelihood:
        """-ln L and its derivatives, by the parameters themselves."""
        parts = self.layout, self.parameters, self._scalars, self.factors, self._column_groups
        return Likelihood(*parts)

    @cached_property
    def _variants(self) -> dict[Any, tuple[Likelihood, Transform | None]]:
        return {}

    @cached_property
    def _free_coefficients(self) -> Bools:
        """The coefficients that may be mixed. A constraint is on the coefficients themselves."""
        return (np.array(self.parameters.kinds) == "bernstein") & ~self.parameters.is_constrained

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """What inference has worked out from the model alone. It goes with the arrays."""
        return {}

    @cached_property
    def data(self) -> Data:
        """The observed dataset."""
        return self._observed(self.workspace)

    def relative(self, workspace: Workspace, *, masks: bool | None = None) -> "Model":
        """Return this measurement's model of an edited workspace, by default with the same masks.

        Of large relatives, only the one that was last made or rebuilt holds its arrays.
        """
        forms = self.forms.carried_to(workspace, self.measurement) if self.forms else None
        masks = self.masks if masks is None else masks
        model = Model(workspace, self.measurement, masks=masks, forms=forms)
        model._relatives, model._large, layout = self._relatives, self._large, model.layout
        self._relatives.add(model)
        many_channels = len(layout.channels) > _MANY_CHANNELS
        if layout.n_cells > (_MANY_CELLS_IN_THOSE if many_channels else _MANY_CELLS):
            for other in self._large:
                other.release()
            self._large.add(model)
        return model

    def with_forms(self, indices: Mapping[str, float], *, held: bool = False) -> "Model":
        """Return the model with other forms, given by choice. Fits keep those that are `held`."""
        forms = self.forms.at(indices, held=held)
        if (forms.indices, forms.held) == (self.forms.indices, self.forms.held):
            return self
        return Model(self.workspace, self.measurement, masks=self.masks, forms=forms)

    def release_relatives(self) -> None:
        """If any relative is large, free the arrays of all: hundreds of small ones add up too."""
        for other in self._relatives if self._large else ():
            other.release()

    def release(self) -> None:
        """Free all arrays that grow with the bins. They are made again when they are needed."""
        for name, attribute in vars(Model).items():
            if isinstance(attribute, cached_property):
                vars(self).pop(name, None)

    def __repr__(self) -> str:
        sizes = f"{len(self.layout.channels)} channels, {self.layout.n_rows} bins"
        return f"<Model: {sizes}, {len(self.parameters)} parameters, POI {self.poi!r}>"

    def _sums_in(self, workspace: Workspace) -> Floats:
        """Return a workspace's counts, or sums of weights, in this model's rows."""
        counts = {o["name"]: o["data"] for o in workspace["observations"] if "data" in o}
        parts = [np.empty(0)]
        for channel in (channel for channel in self.layout.channels if not channel.unbinned):
            seen = np.array(counts[channel.name], dtype=float)
            parts.append(np.where(channel.spec.get("mask", False), 0, seen)[channel.kept])
        return np.concatenate(parts)

    def _observed(self, workspace: Workspace) -> Data:
        observations, events = {o["name"]: o for o in workspace["observations"]}, []
        for channel in self.unbinned_channels:
            x, weights = seen_events(channel.spec, observations[channel.name])
            events.append(Events(x[None], weights[None], bool((weights != 1).any())))
        aux = self.parameters.aux[self.parameters.constrained]
        return Data(self._counts_of(self._sums_in(workspace))[None], aux[None], tuple(events))

    def _counts_of(self, sums: Floats) -> Floats:
        """Turn the sums of weights in all rows into a dataset's effective counts."""
        shifted, scales = sums.copy(), self.layout.count_scales
        for channel in (channel for channel in self.layout.channels if channel.name in scales):
            shifted[channel.rows] = scales[channel.name].shifted(sums[channel.rows], channel.kept)
        return self.layout.effective(shifted)

    def sums_of_weights(self, counts: Floats) -> Floats:
        """Turn a dataset's effective counts, or the rates, into sums of weights in all rows."""
        if not self.layout.count_scales:
            return counts
        if np.array_equal(counts, self.data.counts[0]):  # some negative sums may have been moved
            return self._sums_in(self.workspace)
        pedestal = self.layout.pedestal
        return self.layout.weighted(counts if pedestal is None else counts - pedestal)

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel as the workspace, and be built anew."""
        build = partial(Model, masks=self.masks, forms=self.forms)
        return build, (self.workspace, self.measurement)

    @cached_property
    def formulas(self) -> list[Formula]:
        """The formula of each sample that has one."""
        return [Formula(s, self.parameters) for s in self.layout.samples if "shape" in s.spec]

    @cached_property
    def functions(self) -> list[Function]:
        """The function of each sample that has `factor` modifiers, or a yield that varies."""
        return functions_of(self.layout.samples, self.parameters)

    @cached_property
    def shape_parameters_under_polynomial(self) -> list[int]:
        """The shape parameters of formulas that a polynomial multiplies."""
        multiplied = {factor.sample.index for factor in self.factors}
        return sorted({i for f in self.formulas if f.sample.index in multiplied for i in f.indices})

    @cached_property
    def resolution(self) -> Floats:
        """A change too small to matter: a millionth of a parameter's scale, or of an event."""
        events = np.ones(len(self.parameters))
        for index, strength in self.strengths.items():
            sizes = (sample.total or np.abs(sample.nominal).sum() for sample in strength.samples)
            events[index] = max(1, *sizes)
        return 1e-6 * self.parameters.scale / events

    @cached_property
    def unmasked(self) -> "Model":
        """The model with the blinded bins and ranges too, for generated data."""
        if self.masks and any(is_blinded(c.spec) for c in self.layout.channels):
            return Model(self.workspace, self.measurement, masks=False, forms=self.forms)
        return self

    @property
    def unbinned_channels(self) -> list[Channel]:
        """The channels that `Data.events` has an entry for, in its order."""
        return [channel for channel in self.layout.channels if channel.unbinned]

    @property
    def tail_powers(self) -> Bools:
        """Which parameters are unconstrained powers of tails, and so may grow without limit."""
        return self.likelihood.powers

    @cached_property
    def strengths(self) -> dict[int, Strength]:
        """Each parameter at whose 0 some samples vanish, by its index."""
        return strengths_in(self.layout, self.parameters)

    @cached_property
    def signal(self) -> Signal:
        """What the POI scales."""
        poi = None if self.poi is None else self.poi_index()
        return Signal(self.parameters, poi, self.strengths, self.formulas, self.functions)

    def poi_index(self) -> int:
        """Return the index of the POI, or say what to do about having none."""
        if self.poi is not None:
            return self.parameters.index(self.poi)
        if self.stated_poi in self.parameters.sets:
            cause = f"the POI {self.stated_poi!r} is a set of parameters, not one"
            remedy = f"Name one of them, such as '{self.stated_poi}[0]'."
        elif self.stated_poi:
            cause = f"no sample has the POI {self.stated_poi!r}, so a signal patch is missing"
            remedy = "Add the signal with -p PATCH, or name another parameter in config.poi."
        else:
            cause = "there is no POI, and this needs one"
            remedy = "Name one in config.poi, or add the missing signal patch with -p PATCH."
        raise InputError(Problem(f"measurement {self.measurement!r}", cause, remedy))

    def is_of_other_forms(self, name: str) -> bool:
        """Say whether a name is that of a choice, or of a parameter that only other forms have."""
        known = name in self.parameters.positions or name in self.parameters.sets
        return not known and self.forms.knows(name)

    def vector(self, values: Values = None) -> Floats:
        """Return values in the model's order. What a mapping leaves out is at its start."""
        out = self.parameters.start.copy()
        if isinstance(values, Mapping):
            for name, value in values.items():
                if not self.is_of_other_forms(name):
                    out[self.parameters.index(name)] = value
        elif values is not None:
            out = np.array(values, dtype=float)
        if out.shape != self.parameters.start.shape or not np.isfinite(out).all():
            raise InputError(f"expected {len(self.parameters)} finite parameter values")
        return out

    def dataset(self, data: Data | Mapping[str, ArrayLike] | ArrayLike | None) -> Data:
        """Return one dataset: the observed one, or other counts with its auxiliary data.

        Counts are given by channel name (events for an unbinned channel), or as one vector over
        the unmasked bins in the workspace's order. In a weighted channel they are sums of weights,
        and each bin keeps the weight that the workspace gives it.
        """
        if data is None:
            return self.data
        if isinstance(data, Mapping):
            workspace = self.workspace
            for name, seen in data.items():
                workspace = workspace.with_observation(name, np.asarray(seen).tolist())
            return self._observed(workspace)
        if not isinstance(data, Data):
            try:
                counts = np.array(data, dtype=float, ndmin=2)
            except (TypeError, ValueError) as error:
                raise InputError(Problem("data", f"must be numbers ({error})")) from None
            fits = counts.shape == self.data.counts.shape
            data = self.data._replace(counts=self._counts_of(counts[0])[None] if fits else counts)
        shapes = (data.counts.shape, data.aux.shape, len(data.events))
        if shapes != (self.data.counts.shape, self.data.aux.shape, len(self.data.events)):
            expected = f"expected one dataset with {self.layout.n_rows} counts"
            remedy = "Give the unmasked bins, without auxiliary data."
            raise InputError(Problem("data", f"{expected}, got {data.counts.shape}", remedy))
        if not (np.isfinite(data.counts) & (data.counts >= 0)).all():
            raise InputError(Problem("data", "counts must be finite and not negative"))
        return data

    def variant(
        self, loose: Bools | None = None, lowest: Floats | None = None, inverse_powers: bool = False
    ) -> tuple[Likelihood, Transform | None]:
        """Return the likelihood as one problem needs it, and the T of its coordinates, if any.

        The `loose` coefficients are replaced by well-conditioned coordinates u, with x = T u.
        Unbinned channels get positivity points if the `lowest` that a factor may be is negative.
        With `inverse_powers`, the likelihood takes 1/n for each of its `powers`.
        """
        negative = False
        if self.data.events and lowest is not None:
            negative = bool((lowest[..., : self._scalars.n_linear] < 0).any())
        mixed = None
        if self.factors and loose is not None:
            mixed = loose & self._free_coefficients
        key = (negative, inverse_powers, None if mixed is None else mixed.tobytes())
        if key not in self._variants:
            factors, transform = self.factors, None
            if mixed is not None:
                factors, transform = conditioning(self.factors, mixed)
            likelihood = self.likelihood
            if negative or inverse_powers or transform is not None:
                parameters = self.parameters
                if inverse_powers:
                    parameters = parameters.with_inverses(likelihood.powers)
                likelihood = Likelihood(
                    self.layout, parameters, self._scalars, factors, self._column_groups, negative
                )
            self._variants[key] = likelihood, transform
        return self._variants[key]

    def twice_nll(self, values: Values = None, data: Any = None) -> float:
        """Return -2 ln L with pyhf's constants.

        It is infinite where a bin's yield, a density or a polynomial is negative. With alternative
        forms it is that of this model's, or of those that `values` names, and has their penalty.
        """
        if isinstance(values, Mapping) and (other := self.with_forms(values)) is not self:
            return other.twice_nll(values, restricted(self.dataset(data), self, other))
        data = self.dataset(data)
        deviance = self.deviances(self.vector(values)[None], data)
        return float((deviance + self.deviance_offset(data))[0])

    @np.errstate(all="ignore")
    def deviances(self, points: Floats, data: Data, held: Bools | None = None) -> Floats:
        """Return the deviance at a batch of points, for one dataset or for one each.

        It is quicker the more is `held` alike.
        """
        likelihood, _ = self.variant(lowest=points)
        if held is not None:
            likelihood = likelihood.specialised(points, held[None])
        deviances = 2 * likelihood.at(points, likelihood.observe(data)).value
        return np.where(self.positive_polynomials.negative(points), np.inf, deviances)

    @np.errstate(all="ignore")
    def deviance_offset(self, data: Data) -> Floats:
        """Return, for each dataset, -2 ln L less the deviance that a backend reports."""
        return 2 * self.likelihood.constant(data) + self.forms.penalty

    def constraint_deviance(self, points: Floats, data: Data) -> Floats:
        """Return the constraint terms' part of the deviance, for a batch of points."""
        constraints = self.likelihood.constraints
        return 2 * constraints.value(points, constraints.prepare(data.aux))

    def expected_aux(self, points: Floats) -> Floats:
        """Return the mean auxiliary data, (points, constrained parameters)."""
        return self.likelihood.constraints.expected(points)

    def aux_variance(self, points: Floats) -> Floats:
        """Return the variance of the auxiliary data, (points, constrained parameters)."""
        widths = self.parameters.width[self.parameters.constrained]
        return np.where(self.likelihood.constraints.counted, self.expected_aux(points), widths**2)

    def constraint_centres(self, data: Data) -> Floats:
        """Return the value that each auxiliary datum prefers, in the shape of `data.aux`."""
        return self.likelihood.constraints.centres(data.aux)

    @property
    def has_systematics(self) -> bool:
        """Whether a binned sample has a `normsys` or a `histosys`."""
        return self.likelihood.cells.has_systematics

    @property
    def is_linear(self) -> bool:
        """Whether all yields are linear in the parameters, so that -ln L is convex."""
        return self.likelihood.linear

    def rates_with_held(self, points: Floats, held: Bools) -> Floats:
        """Return the expected counts, (points, bins). They are quicker the more is `held` alike."""
        return self.likelihood.specialised(points, held[None]).bin_rates(points)

    def gradient(self, values: Values = None, data: Any = None) -> Floats:
        """Return the gradient of -2 ln L."""
        return self.gradients(self.vector(values)[None], self.dataset(data))[0]

    @np.errstate(all="ignore")
    def gradients(self, points: Floats, data: Data) -> Floats:
        """Return the gradient of -2 ln L at a batch of points, for one dataset or for one each."""
        likelihood, observed = self.likelihood, self.likelihood.observe(data)
        return 2 * likelihood.gradient_at(likelihood.at(points, observed), observed)

    @np.errstate(all="ignore")
    def expected(self, values: Values = None) -> Floats:
        """Return the expected count, or sum of weights, in each unmasked bin."""
        return self.sums_of_weights(self.likelihood.cells.at(self.vector(values)[None]).rates[0])

    @property
    def hessian_size(self) -> int:
        """How many second derivatives by global parameters a fit works with."""
        return self._column_groups.columns.n_groups * self._column_groups.columns.width**2

    def batch_size(self, data: Data, *, hessians: bool = True) -> int:
        """Return how many datasets like these are best worked on at once, with or without those."""
        likelihood = self.likelihood
        size = len(likelihood.sizes) + (self.hessian_size if hessians else len(self.parameters)) + 1
        if not likelihood.linear_bins:
            size += likelihood.binned.footprint(hessians) // 2
        if likelihood.terms:
            size += likelihood.terms.footprint(data.events) // 4
        return max(1, _CACHED_NUMBERS // size)

    def bin_label(self, row: int) -> str:
        """Name a row for people."""
        channel = next(channel for channel in self.layout.channels if row < channel.rows.stop)
        return f"{channel.name}[{channel.kept[row - channel.rows.start]}]"

    def _rates(self, x: Floats, counts: Floats | None = None) -> Floats:
        """Return yields that data can be generated from."""
        rates = (
            self.likelihood.cells.at(x[None], values_only=True).rates[0]
            if counts is None
            else counts
        )
        allowed = -1e-9 * self.likelihood.sizes[: len(rates)] - 1e-12
        if len(bad := np.flatnonzero(~(rates >= allowed))):
            where = f"bin {self.bin_label(bad[0])} has a yield of {rates[bad[0]]:.4g}"
            raise ResultError(f"no data can be generated at this point: {where}")
        return np.where(rates > NO_YIELD, rates, 0)

    @np.errstate(all="ignore")
    def asimov(self, values: Values = None, counts: Floats | None = None) -> Data:
        """Return the expected dataset at a point. A backend may bring its own expected counts."""
        x, likelihood = self.vector(values)[None], self.likelihood
        pairs = zip(likelihood.unbinned, self._event_counts(x, self.data), strict=True)
        events = tuple(term.expected(x, count) for term, count in pairs)
        if any(
            nodes.weight.min(initial=0) < -1e-4 * nodes.weight.max(initial=0) for nodes in events
        ):
            raise ResultError("no data can be generated at this point: the density is negative")
        events = tuple(Events(nodes.x, nodes.weight.clip(0)) for nodes in events)
        return Data(self._rates(x[0], counts)[None], likelihood.constraints.expected(x), events)

    @np.errstate(all="ignore")
    def sample(
        self, values: Values, size: int, rng: np.random.Generator, like: Data | None = None
    ) -> Data:
        """Return random datasets at a point: counts, auxiliary data and events.

        A channel that is not extended gets as many events as it has in `like`, or as observed.
        """
        x, likelihood = self.vector(values)[None], self.likelihood
        counts = poisson_counts(self._rates(x[0]), size, rng)
        aux = likelihood.constraints.draw(x, size, rng)
        pairs = zip(likelihood.unbinned, self._event_counts(x, like or self.data), strict=True)
        return Data(counts, aux, tuple(term.draw(x, count, size, rng) for term, count in pairs))

    def _event_counts(self, x: Floats, like: Data) -> list[float]:
        """Return how many events to generate in each unbinned channel, if it is not extended."""
        self.refuse_weighted_events(like)
        pairs = zip(self.likelihood.unbinned, like.events, strict=True)
        return [term.count_like(x, events) for term, events in pairs]

    def refuse_weighted_events(self, data: Data) -> None:
        """Refuse data for which only a fit and its errors can be right."""
        for channel, events in zip(self.unbinned_channels, data.events, strict=True):
            if events.weighted:
                cause = (
                    "its events are weighted, so likelihood ratios are not chi-square, and the "
                    "model cannot give toys or Asimov data their weights"
                )
                remedy = (
                    "`fit` and `yields` give right errors. For all else bin the events, with "
                    "`build` or `Workspace.bin_events`: bins take weights in every verb."
                )
                raise InputError(Problem(f"channel {channel.name!r}", cause, remedy))

    def information(
        self, values: Floats, fixed: Bools, seen: Data | None = None
    ) -> tuple[Arrow, Transform | None]:
        """Return a matrix with the null space of the Fisher information, and its coordinates.

        Yields near 0 are taken as somewhat larger, so that no one bin outweighs all others. With
        data that were `seen`, their events stand in for all: that can only widen the null space.
        The last answer is kept, since several checks of one fit ask for it. Do not write to it.
        """
        seen = seen if self.data.events else None
        key, last = values.tobytes() + fixed.tobytes(), self.memo.get(Model.information)
        if not last or last[0] != key or last[1] is not seen:
            last = self.memo[Model.information] = key, seen, self._information(values, fixed, seen)
        return last[2]

    @np.errstate(all="ignore")
    def _information(
        self, values: Floats, fixed: Bools, seen: Data | None
    ) -> tuple[Arrow, Transform | None]:
        likelihood, transform = self.variant(~fixed)
        if seen is None:
            events = tuple(term.probes(values[None]) for term in self.likelihood.unbinned)
            # With no events, a fit may have ended with all yields at 0.
            if any(nodes.weight.sum() < 1e-4 for nodes in events):
                values = np.where(fixed, values, self.parameters.start)
                events = tuple(term.probes(values[None]) for term in self.likelihood.unbinned)
            seen = self.data._replace(events=events)
        observed = likelihood.observe(seen)
        point = likelihood.at(rebase(values[None], transform, inverse=True), observed)
        point = point._replace(rates=np.abs(point.rates) + 1e-3 * likelihood.sizes + NO_YIELD**0.5)
        derivatives = likelihood.first_derivatives(point)
        return likelihood.hessian(point, derivatives, observed, count_ratio=None)[0], transform


def translated(data: Data, source: Model, target: Model) -> Data:
    """Return one model's datasets for another that has the same bins.

    Auxiliary data go by name. Those that only the target has keep their stated values.
    """
    if source.layout.n_rows != target.layout.n_rows:
        raise InputError("a patch changes the number of bins, so the models cannot be compared")
    return data._replace(aux=_auxiliary_data(data, source, target))


def restricted(data: Data, source: Model, target: Model) -> Data:
    """Return one model's datasets for another that has some of its channels, in the same order.

    A binned channel that only the target has keeps its observed counts.
    """
    wanted = {channel.name for channel in target.layout.channels}
    known = {channel.name: data.counts[:, channel.rows] for channel in source.layout.channels}
    counts = [
        known[c.name] if c.name in known else target.data.counts[:, c.rows].repeat(data.size, 0)
        for c in target.layout.channels
    ]
    pairs = zip(source.unbinned_channels, data.events, strict=True)
    events = tuple(seen for channel, seen in pairs if channel.name in wanted)
    return Data(np.hstack(counts), _auxiliary_data(data, source, target), events)


def _auxiliary_data(data: Data, source: Model, target: Model) -> Floats:
    have, want = source.parameters.aux_positions, target.parameters.aux_positions
    if have == want:
        return data.aux
    aux, shared = target.data.aux.repeat(data.size, 0), [name for name in want if name in have]
    aux[:, [want[name] for name in shared]] = data.aux[:, [have[name] for name in shared]]
    return aux
