"""The keys of a format 1 record. Results have gained others since, which such a record lacks.

This table is complete and final: no release writes format 1 any more.
"""

from collections.abc import Iterator, Mapping
from typing import Any

#: Stands for each entry of a list, or of a mapping whose keys are the user's names.
_EACH = "*"

Shape = dict[str, "Shape"]


def _keys(names: str, **nested: Shape) -> Shape:
    return {name: {} for name in names.split()} | nested


def _each(names: str, **nested: Shape) -> Shape:
    return {_EACH: _keys(names, **nested)}


_TOYS = _keys("p lower upper n above failed")
_INTERVAL = _keys("value lower upper lower_end upper_end")
_CLS = _keys("CLs_obs CLs_exp CLsb CLb poi test_poi test_stat toys notes")
#: The one key that a record could lack: a selection that chose nothing.
_OPTIONAL = "selected"
_SELECTION = _keys(
    "selected modifiers rule p_cut max_order seed poi poi_held notes reasons",
    ladder=_each(
        "order n_par deviance dof p_gof pearson q q_dof p p_toys criterion poi poi_error "
        "low_counts",
        toys=_TOYS,
    ),
    decisions=_each("model against statistic dof p cut rejected close", toys=_TOYS),
)
_PLAN = _keys(
    "seed toys standard_errors skip reviewed truths signals",
    selection=_keys("modifier max_order p_cut rule toys max_toys"),
    envelope=_keys("models alternatives penalty cl limit_cl points"),
    spurious=_keys("models truths signals max_to_error max_to_expected expected"),
    bias=_keys("models truths signals injections injection_sigmas toys max_pull"),
    coverage=_keys("truths injections injection_sigmas toys cl method resolution"),
    absorption=_keys("models cl"),
)
_REVIEW = _keys(
    "verdict reviewed left_out notes reasons toy_fits",
    criteria=_each("name verdict detail value error threshold"),
    plan=_PLAN,
    selection=_SELECTION,
    envelope=_keys(
        "poi penalty best cl p0 z limit_cl observed_limit expected_limit values delta winners "
        "notes",
        interval=_INTERVAL,
        models=_each("name n_par value minimum delta"),
    ),
    spurious=_keys(
        "poi reviewed verdict lowest adopted max_to_error max_to_expected expected signals "
        "parameter values notes",
        models=_each("name n_par size to_error to_expected signal truth failed verdict"),
        curves=_each("model truth tested fitted error"),
    ),
    bias=_keys(
        "poi reviewed verdict max_pull toys seed toy_fits signals truths models notes",
        cells=_each(
            "signal truth injected model mean_pull mean_pull_error median_pull pull_width "
            "mean_fit mean_fit_error failed verdict"
        ),
        linearity=_each("signal truth model slope slope_error offset offset_error"),
    ),
    coverage=_keys(
        "poi reviewed method verdict cl toys seed toy_fits notes",
        cells=_each("truth injected method coverage error chosen unselected failed verdict"),
    ),
    absorption=_keys(
        "poi reviewed cl notes", rows=_each("model n_par error absorbed expected_limit")
    ),
)

#: By the name of a step, or of another part of the record.
SHAPES: Shape = {
    "selection": _SELECTION,
    "fit": _keys(
        "valid converged reasons twice_nll poi flat_directions on_edge negative_polynomials",
        parameters=_each("value error fixed at_bound"),
        goodness_of_fit=_keys("deviance dof p_value pearson p_pearson low_counts event_bins toys"),
    ),
    "interval": _keys("cl", parameters={_EACH: _INTERVAL}),
    "cls": _CLS,
    "approximate_cls": _CLS,
    "limit": _keys("observed expected poi cl test_stat toys notes"),
    "significance": _keys("p0 z q0 poi best toys notes"),
    "grid": _keys(
        "labels limits test_poi cl test_stat toys",
        results=_each("values CLs_obs CLs_exp notes failure"),
    ),
    "review": _REVIEW,
    "settings": _keys(
        "measurement seed restarts rule p_cut max_order toys test_poi cl freeze_shapes bin_events",
        plan=_PLAN,
    ),
}


def cut_to(shape: Shape, document: Any) -> Any:
    """Return a part of a replay without the keys that format 1 did not have."""
    if _EACH in shape and isinstance(document, list):
        return [cut_to(shape[_EACH], entry) for entry in document]
    if not shape or not isinstance(document, Mapping):
        return document
    if _EACH in shape:
        return {key: cut_to(shape[_EACH], entry) for key, entry in document.items()}
    return {key: cut_to(shape[key], entry) for key, entry in document.items() if key in shape}


def lacking(shape: Shape, document: Any, place: str) -> Iterator[str]:
    """Yield the places of the keys that format 1 always wrote, and that a record's part lacks."""
    if _EACH in shape and isinstance(document, list | Mapping):
        for key, entry in enumerate(document) if isinstance(document, list) else document.items():
            yield from lacking(shape[_EACH], entry, f"{place}/{key}")
    elif isinstance(document, Mapping):
        for key in shape:
            if key in document:
                yield from lacking(shape[key], document[key], f"{place}/{key}")
            elif key != _OPTIONAL:
                yield f"{place}/{key}"
