"""Make a hard compilation one that pyhf's optimisers fit with their default settings.

An easy one is left as it is, with the user's own parameters and starts.
"""

import json
import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bernhf.arrays import Floats
from bernhf.compiler import Compilation
from bernhf.compiler.naming import Json
from bernhf.compiler.settings import by_name
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.minimization.datasets import blind_values
from bernhf.interop.pyhf_bounds import Reach
from bernhf.interop.pyhf_mapping import Modes, round_off
from bernhf.interop.pyhf_modes import needed_modes, rewrite
from bernhf.modifiers import MODIFIERS
from bernhf.results import join_names
from bernhf.spec import Workspace

#: MIGRAD begins to fail where the coefficients' correlations have a condition number of 1,000,
#: which is about order 6. With some 300,000 events, round-off lets either optimiser fail sooner.
_WORST_CONDITION, _WORST_CONDITION_IF_NOISY = 500.0, 30.0
#: SciPy's SLSQP differences over this step, whatever a parameter's scale is.
_SLSQP_STEP = 1.5e-8
#: It may stop short if the bound on round-off, over that step, is this slope of -2 ln L per error.
_NOISY_SLOPE = 3.0
#: Its first step takes every error to be 1, and may then gain too little to go on.
_LARGE_ERROR = 100.0
#: MINUIT cannot leave a start that is on a bound, so it moves inside by this much of an error.
_INSIDE = 1e-3
#: From the very minimum MIGRAD returns at once, and leaves HESSE steps so small that round-off
#: spoils the errors. So polynomials start this much too high.
_OFFSET = 1.01


def _too_coarse_for_scipy(fit: FitResult, noise: float) -> list[str]:
    """Return the free parameters whose slope SLSQP cannot tell from round-off, or from 0."""
    errors = np.nan_to_num(fit.error_vector, posinf=0)
    coarse = (errors * noise / _SLSQP_STEP > _NOISY_SLOPE) | (errors > _LARGE_ERROR)
    return [fit.names[i] for i in np.flatnonzero(coarse)]


def _start_at_best_fit(settings: dict[str, Json], compiled: Compilation, fit: FitResult) -> None:
    """Move the start of each free parameter in `compiled.names`, within its bounds."""
    parameters, fitter = fit.model.parameters, fit.fitter
    errors = np.nan_to_num(fit.error_vector, posinf=0)
    sets: dict[str, dict[int, int]] = {}
    for ours, (name, slot) in compiled.names.items():
        sets.setdefault(name, {})[slot] = parameters.index(ours) if ours in fit.values else -1
    for name, slots in sets.items():
        members = [slots[slot] for slot in sorted(slots)]
        if min(members) < 0 or fitter.fixed[members].all():
            continue
        setting = settings.setdefault(name, {"name": name})
        bounds = setting.get("bounds") or [MODIFIERS[parameters.kinds[members[0]]].pyhf_bounds]
        lower, upper = np.transpose(bounds)
        gap = _INSIDE * np.minimum(errors[members], upper - lower)  # 0 if it is fixed
        setting["inits"] = np.clip(fit.best.values[members], lower + gap, upper - gap).tolist()


def _narrow(settings: list[Json], visited: Floats) -> None:
    """Start some terms of a polynomial, and centre on them bounds that hold all our fits.

    `visited` is (terms, fits), with the best fit first. Far wider bounds make MINUIT fail.
    """
    best = visited[:, :1]
    needed = 2 * max(2 * np.abs(visited - best).max(), np.abs(best).max(), 1)
    room = 10.0 ** math.ceil(math.log10(needed))
    for setting, start in zip(settings, (_OFFSET * best[:, 0]).tolist(), strict=True):
        setting.update(inits=[start], bounds=[[start - room, start + room]])


def _start_polynomials(
    settings: dict[str, Json],
    compiled: Compilation,
    modes: Collection[Modes],
    fit: FitResult,
    ends: Floats,
    kept: Collection[str],
) -> None:
    """Give starts and bounds to the modes, and to the free coefficients that have no bounds."""
    parameters, fitter = fit.model.parameters, fit.fitter
    for one in modes:
        visited = ends[:, [parameters.index(name) for name in one.coefficients]].T
        _narrow([settings[name] for name in one.names], one.values(visited))
    unbounded = np.isinf(fitter.lower) & np.isinf(fitter.upper) & ~fitter.fixed
    for polynomial in fit.model.workspace.polynomials.keys() & parameters.sets.keys():
        members = [
            i
            for i in range(len(unbounded))[parameters.sets[polynomial]]
            if unbounded[i] and fit.names[i] in compiled.names and fit.names[i] not in kept
        ]
        if members:
            entries = [settings[compiled.names[fit.names[i]][0]] for i in members]
            _narrow(entries, ends[:, members].T)


def tuned(
    workspace: Workspace, compiled: Compilation, reached: Reach, kept: Collection[str] = ()
) -> tuple[Compilation, dict[str, Modes]]:
    """Return the compilation as pyhf can fit it, and its modes by polynomial.

    The coefficients `kept` stay parameters.
    """
    noise = round_off(np.concatenate([entry["data"] for entry in compiled.spec["observations"]]))
    # A fit to sidebands says nothing of what the masks hide, so it is no place to start.
    fit = None if reached.fit is None or blind_values(reached.fit.fitter) else reached.fit
    worst = _WORST_CONDITION_IF_NOISY if noise > _SLSQP_STEP else _WORST_CONDITION
    modes = dict(needed_modes(workspace, compiled, kept, worst))
    replaced = {name for one in modes.values() for name in one.coefficients}
    coarse = [n for n in _too_coarse_for_scipy(fit, noise) if n not in replaced] if fit else []
    if not modes and not coarse:
        return compiled, {}
    spec, notes = json.loads(json.dumps(compiled.spec)), list(compiled.notes)
    rewrite(spec, compiled, modes.values())
    names = {ours: place for ours, place in compiled.names.items() if ours not in replaced}
    compiled = replace(compiled, spec=spec, names=names)
    if modes:
        notes.append(
            f"The coefficients of {join_names(list(modes))} are too correlated for pyhf, so it "
            "gets uncorrelated modes of them: `modes` in the map of names has the matrix."
        )
    if fit is not None:
        measurement = next(m for m in spec["measurements"] if m["name"] == compiled.measurement)
        settings = by_name(measurement)
        _start_at_best_fit(settings, compiled, fit)
        _start_polynomials(settings, compiled, modes.values(), fit, reached.ends, kept)
        measurement["config"]["parameters"] = list(settings.values())
        notes.append("For pyhf's optimisers, the free parameters start at or near our best fit.")
    if coarse:
        notes.append(
            f"pyhf's default optimiser may not move {join_names(coarse)} from its start, since its "
            "steps are too small for that scale. For CLs, limits or other data, give pyhf "
            "`--optimizer minuit --optconf strategy=2`. If round-off spoils a fit, try strategy=1."
        )
    return replace(compiled, notes=tuple(notes)), modes
