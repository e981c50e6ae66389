"""The polynomials of all channels: their names, their domains and their starting orders."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from bernhf.building.channels import CONTINUUM, Draft
from bernhf.building.samples import Json, modifier
from bernhf.spec.problems import input_error, quote, within

_DOMAIN_MARGIN = 1e-9  # of its width: rounding must not put a bin outside
#: The order that a polynomial has until one is selected, and for which `parameters` may set starts.
_FIRST_ORDER = 2


class Polynomials:
    """Each channel's polynomial. Channels with one `polynomial_name` share its coefficients."""

    def __init__(self, drafts: list[Draft]) -> None:
        self._names = {
            d.name: d.options.polynomial_name or (f"shape_{d.name}" if len(drafts) > 1 else "shape")
            for d in drafts
        }
        self._channels: dict[str, list[Draft]] = defaultdict(list)
        for draft in drafts:
            if draft.carriers:
                self._channels[self._names[draft.name]].append(draft)
        #: The channels whose polynomial is on their continuum and on nothing else.
        self.continuum_alone = {
            first.name
            for first, *others in self._channels.values()
            if not others and first.carriers == {CONTINUUM}
        }
        #: The polynomials whose order no channel states.
        self.unstated = [
            name
            for name, channels in self._channels.items()
            if all(draft.options.order is None for draft in channels)
        ]
        self._domains = {name: domain_of(channels) for name, channels in self._channels.items()}

    def added_to(self, draft: Draft) -> Draft:
        """Put a channel's polynomial on its carriers.

        Whatever was fitted to the data and frozen gets its freedom back: the shape by at least
        `min_order` orders, and the yield by a normfactor unless the polynomial's level is one.
        """
        name, alone = self._names[draft.name], draft.name in self.continuum_alone
        needs_free_yield = draft.min_order is not None and (draft.options.normalized or not alone)
        if carriers := draft.carriers:
            added = modifier(name, "bernstein", self._data(draft, name, alone))

            def modified(samples: list[Json]) -> list[Json]:
                return [
                    s | {"modifiers": [added, *s["modifiers"]]} if s["name"] in carriers else s
                    for s in samples
                ]

            draft = replace(
                draft, backgrounds=modified(draft.backgrounds), signals=modified(draft.signals)
            )
        return draft.with_free_yield() if needs_free_yield else draft

    def _data(self, draft: Draft, name: str, alone: bool) -> Json:
        least = draft.min_order if alone else None
        stated = (other.options.order for other in (draft, *self._channels[name]))
        orders = [max(order, least or 0) for order in next(filter(None, stated), (_FIRST_ORDER,))]
        data: dict[str, Any] = {
            "order": [orders[0], orders[-1]] if len(draft.observed.axes) == 2 else orders[0]
        }
        if least is not None:
            data["min_order"] = least
        if draft.options.normalized:
            data["normalized"] = True
        if draft.options.coordinates:
            data["coordinates"] = list(draft.options.coordinates)
        if self._domains[name] is not None:
            data["domain"] = self._domains[name]
        if draft.observed.bin_position:
            data["bin_position"] = list(draft.observed.bin_position)
        return data


def domain_of(channels: list[Draft]) -> list[list[float]] | None:
    """Return each variable's range over the channels of one polynomial, or None for the default."""
    spans = []
    for draft in channels:
        with within(f"channel {quote(draft.name)}, coordinates"):
            spans.append(_spans(draft))
    if len({len(span) for span in spans}) > 1:
        names = ", ".join(quote(draft.name) for draft in channels)
        cause = f"{names} share a polynomial, but differ in their number of axes"
        raise input_error(cause, "Give each its own.", "polynomial_name")
    if not any(d.options.coordinates for d in channels) and all(s == spans[0] for s in spans):
        return None
    ends = np.array(spans)  # (channels, axes, 2)
    return np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)]).tolist()


def _spans(draft: Draft) -> list[list[float]]:
    """Return each variable's range. Blinded bins count: unblinding must not change it."""
    observed, coordinates = draft.observed, draft.options.coordinates
    if not coordinates:
        return [axis.edges[[0, -1]].tolist() for axis in observed.axes]
    if len(coordinates) != len(observed.axes):
        raise input_error(f"the data have {len(observed.axes)} axes", "Give one for each.")
    spans = []
    for text in coordinates:
        values = observed.kept_values(text)
        if not np.isfinite(values).all() or values.min() == values.max():
            cause = "it must have a value in every bin that is kept, and not be constant"
            raise input_error(cause, "Leave bins out with 'keep' or 'range'.", quote(text))
        margin = _DOMAIN_MARGIN * np.ptp(values)
        spans.append([float(values.min() - margin), float(values.max() + margin)])
    return spans
