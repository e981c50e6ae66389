"""Edits to what was observed: counts, masks, and binning events."""

from collections.abc import Mapping, Sequence
from itertools import compress
from math import prod
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.keywords import public
from bernhf.spec.editing.base import (
    Editable,
    Names,
    Part,
    as_list,
    each,
    each_config,
    names_of,
    replaced,
    unknown,
)
from bernhf.spec.editing.parameters import components_of
from bernhf.spec.geometry import (
    axis_edges,
    bin_count,
    blinded_bins,
    in_masked_ranges,
    is_unbinned,
    masked_ranges,
)
from bernhf.spec.locations import refuse
from bernhf.spec.nominal import Starts, nominal_total, yields_at_start
from bernhf.spec.observed import count_weights, seen_events
from bernhf.spec.size_limits import MAX_BINS

Bins = int | ArrayLike

#: Where this many events are expected, the chance of none is below 1e-13.
_SURELY_SOME = 30


def _channel_error(channel: Part, cause: str, remedy: str = "") -> InputError:
    return InputError(Problem(f"channel {channel['name']!r}", cause, remedy))


def _numbers(channel: Part, values: Any, what: str) -> Floats:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise _channel_error(channel, f"{what} must be an array of numbers") from error
    if np.isnan(numbers).any():
        raise _channel_error(channel, f"{what} must hold no NaN")
    return numbers


def _flat(channel: Part, values: Any, what: str) -> Any:
    """Flatten an array that has the channel's two axes. A transposed one must not get through."""
    if np.ndim(values) < 2:
        return values if isinstance(values, list | tuple) else np.asarray(values).tolist()
    shape = tuple(len(axis.get("edges", ())) - 1 for axis in channel.get("axes", ()))
    if np.shape(values) != shape:
        raise _channel_error(channel, f"{what} of shape {np.shape(values)} does not match its axes")
    return np.ravel(values).tolist()


def observation_for(channel: Part, values: ArrayLike, **beside: ArrayLike | None) -> Part:
    """Return the observation of a channel's counts or events, with any variances or weights."""
    _numbers(channel, values, "an observation")
    key = "events" if is_unbinned(channel) else "data"
    observation = {"name": channel["name"], key: _flat(channel, values, "an observation")}
    for key, given in beside.items():
        if given is not None:
            _numbers(channel, given, key)
            observation[key] = _flat(channel, given, key)
    return observation


def _overlapping(channel: Part, ranges: Any) -> list[bool]:
    """Mark the bins that overlap a range on the first axis, or {axis name: range}."""
    edges = axis_edges(channel)
    names = [axis.get("name", "") for axis in channel.get("axes", ())]
    if isinstance(ranges, Mapping):
        if not ranges:
            raise _channel_error(
                channel, "a mask is one boolean per bin, or names at least one axis"
            )
        refuse(unknown("axis", ranges, names))
        by_axis = {names.index(name): pair for name, pair in ranges.items()}
    elif len(edges) == 1:
        by_axis = {0: ranges}
    else:
        raise _channel_error(channel, "has two axes", f"Name one: {{{names[0]!r}: (lo, hi)}}.")
    hit = [np.ones(len(axis) - 1, dtype=bool) for axis in edges]
    for k, pair in by_axis.items():
        ends, slack = _numbers(channel, pair, "a range"), 1e-9 * np.diff(edges[k])
        if ends.shape != (2,) or not ends[0] < ends[1]:
            raise _channel_error(
                channel, "a mask is one boolean per bin, or a range (lo, hi) with lo < hi"
            )
        hit[k] = (edges[k][1:] - slack > ends[0]) & (edges[k][:-1] + slack < ends[1])
        if not hit[k].any():
            span = f"[{edges[k][0]:g}, {edges[k][-1]:g}]"
            raise _channel_error(channel, f"the range {ends.tolist()} misses its axis, {span}")
    return (hit[0] if len(hit) == 1 else np.outer(*hit).ravel()).tolist()


def _ranges_for(channel: Part, mask: Any) -> list[list[float]]:
    """Return the mask of an unbinned channel, from one range, several, or {axis name: those}."""
    if isinstance(mask, Mapping) and mask:
        refuse(unknown("axis", mask, [channel["axes"][0].get("name", "")]))
        (mask,) = mask.values()
    ranges = np.atleast_2d(_numbers(channel, mask, "a mask"))
    if ranges.shape[1:] != (2,) or np.asarray(mask).dtype == bool:
        raise _channel_error(channel, "is unbinned, so a mask is a range (lo, hi), or several")
    return np.where(np.isinf(ranges), ranges.clip(*axis_edges(channel)[0]), ranges).tolist()


def _mask_for(channel: Part, mask: Any) -> list[Any]:
    if is_unbinned(channel):
        return _ranges_for(channel, mask)
    if not isinstance(mask, Mapping):
        numbers = _numbers(channel, mask, "a mask")
        if np.asarray(mask).dtype == bool:
            return _flat(channel, mask, "a mask")
        if bin_count(channel) == 2 and np.isin(numbers, (0, 1)).all():
            cause = f"the mask {mask!r} could be flags or a range"
            raise _channel_error(channel, cause, "Give True and False.")
    return _overlapping(channel, mask)


def _edges_for(channel: Part, bins: Bins) -> Floats:
    lo, hi = axis_edges(channel)[0]
    if isinstance(bins, Integral) and not isinstance(bins, bool) and 0 < int(bins) <= MAX_BINS:
        return np.linspace(lo, hi, int(bins) + 1)
    edges = _numbers(channel, bins, "bin edges").copy()
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise _channel_error(
            channel, f"bins must be a count from 1 to {MAX_BINS:,}, or increasing edges"
        )
    if not np.allclose(edges[[0, -1]], [lo, hi], rtol=0, atol=1e-9 * (hi - lo)):
        cause = f"edges from {edges[0]:g} to {edges[-1]:g} do not span its range, [{lo:g}, {hi:g}]"
        raise _channel_error(
            channel, cause, "Its yields are normalised over that range: keep both ends."
        )
    edges[[0, -1]] = lo, hi
    return edges


def _with_free_total(workspace: Part, channel: Part, count: float) -> Part:
    """Give all of a channel's samples one normfactor: profiling it leaves the multinomial."""
    name = f"{channel['name']}_total"
    if name in components_of(workspace):
        raise _channel_error(
            channel, f"binning it needs the parameter name {name!r}", "Rename the other."
        )

    def with_start(_: str, config: Part) -> Part:
        starts = Starts(workspace["channels"], config["parameters"])
        total = sum(
            nominal_total(s, starts)
            * prod(starts.get(m["name"], 1) for m in s["modifiers"] if m["type"] == "normfactor")
            for s in channel["samples"]
        )
        start = max(count, 1) / total if total > 0 else 1.0
        setting = {"name": name, "inits": [start], "bounds": [[0, 1e6 * start]]}
        return {**config, "parameters": [*config["parameters"], setting]}

    free = {"name": name, "type": "normfactor", "data": None}
    scaled = each(channel, "samples", lambda s: {**s, "modifiers": [*s["modifiers"], free]})
    return each_config(replaced(workspace, "channels", scaled), with_start)


def _binned(channel: Part, observation: Part, edges: Floats) -> tuple[Part, Part]:
    """Return an unbinned channel and its observation in bins. Any that a mask touches is masked."""
    axis = {key: value for key, value in channel["axes"][0].items() if key != "range"}
    new = {key: value for key, value in channel.items() if key != "extended"}
    new["axes"] = [{**axis, "edges": edges.tolist()}]
    events = np.array(observation["events"], dtype=float)
    bins = np.searchsorted(edges[1:-1], events, side="right")
    if ranges := masked_ranges(channel):
        # Rounded edges must neither mask one more bin, nor let a masked event into an open one.
        mask = np.any([_overlapping(new, pair) for pair in ranges], axis=0)
        new["mask"], hidden = mask.tolist(), in_masked_ranges(channel, events)
        masked = np.flatnonzero(mask)
        halfway = (edges[masked[:-1] + 1] + edges[masked[1:]]) / 2
        bins[hidden] = masked[np.searchsorted(halfway, events[hidden], side="right")]
    size = len(edges) - 1
    if "weights" not in observation:
        return new, observation_for(new, np.bincount(bins, minlength=size))
    sums, squares = (np.bincount(bins, np.power(observation["weights"], k), size) for k in (1, 2))
    return new, observation_for(new, sums, variances=squares)


def _refuse_erased(channel: Part, observation: Part, starts: Starts) -> None:
    """Refuse blinded bins with no event at all, where the other bins say that there are many."""
    if is_unbinned(channel):
        ends = np.union1d(masked_ranges(channel), axis_edges(channel)[0])
        channel, observation = _binned(channel, observation, ends)
    counts, weights = np.array(observation["data"]), count_weights(channel, observation)
    if not (blinded := blinded_bins(channel)).any() or counts[blinded].any():
        return
    seen = ~np.array(channel["mask"])
    # A signal's nominal size says nothing of the data, so only samples that are mostly seen count.
    samples = (yields_at_start(sample, channel, starts) for sample in channel["samples"])
    yields = sum((y for y in samples if y[seen].sum() > y[blinded].sum()), np.zeros(len(seen)))
    effective = (yields if weights is None else yields / weights)[blinded].sum()
    if effective * counts[seen].sum() > _SURELY_SOME * yields[seen].sum() > 0:
        cause = "its blinded counts are all 0, so they were erased, as in a bundle"
        raise _channel_error(channel, cause, "Unblind the workspace that still has them.")


class ObservationEdits(Editable):
    """Edits to observations and masks."""

    @public
    def with_observation(
        self,
        channel: str,
        values: ArrayLike,
        *,
        variances: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Replace what a channel observed.

        Parameters
        ----------
        channel
            The channel's name.
        values
            Its counts or, if it is unbinned, its events.
        variances
            For weighted counts, the sum of the squared weights in each bin.
        weights
            For weighted events, the weight of each.

        Returns
        -------
        Workspace

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/peak_search.json")
        >>> workspace.with_observation("spectrum", [7] * 60)["observations"][0]["data"][:3]
        [7, 7, 7]
        """
        own = self._channel(channel)
        observation = observation_for(own, values, variances=variances, weights=weights)
        return self._rebuilt(replaced(self, "observations", observation))

    @public
    def with_mask(
        self, channel: str, mask: ArrayLike | Mapping[str, Sequence[float]] | None
    ) -> Self:
        """Replace a channel's mask.

        Parameters
        ----------
        channel
            The channel's name.
        mask
            One boolean per bin, true to leave the bin out; or a range `(lo, hi)` or `{axis name:
            (lo, hi)}`, which masks every bin that overlaps it; or None, to unblind.
            The bins of a `kinematic_mask` stay masked. An unbinned channel takes a range, or a
            list of them.

        Returns
        -------
        Workspace

        Examples
        --------
        >>> import bernhf
        >>> workspace = bernhf.load("workspaces/peak_search.json")
        >>> sum(workspace.with_mask("spectrum", (120, 130))["channels"][0]["mask"])
        10
        """
        old = self._channel(channel)
        new = {key: value for key, value in old.items() if key != "mask"}
        if mask is not None:
            new["mask"] = _mask_for(old, mask)
        if kinematic := old.get("kinematic_mask"):
            flags: Any = new.get("mask", kinematic)
            if len(flags) == len(kinematic):  # validation reports any other length
                new["mask"] = np.logical_or(flags, kinematic).tolist()
        return self._rebuilt(replaced(self, "channels", new))

    def unblind(self, channels: Names | None = None) -> Self:
        """Lift the masks of some channels, by default of all. Kinematic masks stay."""
        observations = {o["name"]: o for o in self["observations"]}
        starts = Starts(self["channels"], self.measurement()["config"]["parameters"])
        chosen = as_list(channels) or names_of(self["channels"])
        refuse(unknown("channel", chosen, names_of(self["channels"])))

        def lifted(channel: Part) -> Part:
            if channel["name"] not in chosen or "mask" not in channel:
                return channel
            _refuse_erased(channel, observations[channel["name"]], starts)
            if "kinematic_mask" in channel:
                return {**channel, "mask": channel["kinematic_mask"]}
            return {key: value for key, value in channel.items() if key != "mask"}

        return self._rebuilt(each(self, "channels", lifted))

    def blinded(self) -> Self:
        """Erase the masked counts and events, and keep the masks: the likelihood is the same."""
        masked = {c["name"]: c for c in self["channels"] if any(c.get("mask", ()))}

        def blind(observation: Part) -> Part:
            if (channel := masked.get(observation["name"])) is None:
                return observation
            lists = {key: values for key, values in observation.items() if key != "name"}
            if is_unbinned(channel):
                seen = ~in_masked_ranges(channel, np.array(observation["events"], dtype=float))
                kept = {k: list(compress(v, seen)) for k, v in lists.items()}
            else:
                pairs = {k: zip(v, channel["mask"], strict=True) for k, v in lists.items()}
                kept = {k: [0 if hidden else n for n, hidden in v] for k, v in pairs.items()}
            # Weights of 1 go too: they would tell that some masked event has another weight.
            if set(kept.get("weights", ())) <= {1} and kept.get("variances") in (
                None,
                kept.get("data"),
            ):
                kept = {k: v for k, v in kept.items() if k not in ("weights", "variances")}
            return {"name": observation["name"], **kept}

        erased = dict(each(self, "observations", blind))
        if erased.get("bernhf", 1) > 1:
            del erased["bernhf"]  # it is stated again if something still needs it
        return self._rebuilt(erased)

    def bin_events(self, bins: Bins | Mapping[str, Bins]) -> Self:
        """Turn unbinned channels into binned ones.

        `bins` is a number of equal bins or their edges, for every unbinned channel, or else
        {channel: bins} for some. A channel that is not extended gains a free normfactor,
        `<channel>_total`, so that the number of its events still carries no information.
        Weights become variances, and every bin that overlaps a masked range is masked.
        """
        unbinned = names_of(filter(is_unbinned, self["channels"]))
        chosen = bins if isinstance(bins, Mapping) else dict.fromkeys(unbinned, bins)
        refuse(unknown("unbinned channel", chosen, unbinned))
        observations = {o["name"]: o for o in self["observations"]}
        edited: Part = self
        for name, choice in chosen.items():
            old = self._channel(name)
            new, counts = _binned(old, observations[name], _edges_for(old, choice))
            edited = replaced(replaced(edited, "channels", new), "observations", counts)
            if not old.get("extended", True):
                seen = seen_events(old, observations[name])[1].sum()
                edited = _with_free_total(edited, new, float(seen))
        return self._rebuilt(edited)
