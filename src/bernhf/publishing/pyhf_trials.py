"""Run pyhf's commands on a bundle's files, so that its README recommends only those that work."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bernhf.infer.minimization.datasets import blind_values, make_fitter
from bernhf.infer.options import Settings
from bernhf.model import Model
from bernhf.publishing import contents
from bernhf.spec.frozen import thaw
from bernhf.spec.geometry import Json

#: The options of pyhf's commands that are tried, each with its optimiser and that one's settings.
_OPTIMIZERS: dict[str, tuple[str, dict[str, int]]] = {
    "": ("scipy", {}),
    " --optimizer minuit": ("minuit", {}),
    " --optimizer minuit --optconf strategy=2": ("minuit", {"strategy": 2}),
}
#: pyhf's fits take derivatives one parameter at a time. Beyond these sizes they take minutes.
_MOST_PARAMETERS = 100
_MOST_YIELDS = 20_000
#: CLs must agree to this fraction, or to this difference.
_CLS_RELATIVE, _CLS_ABSOLUTE = 0.01, 1e-4
#: A fit must end this close to our -2 ln L, which is a tenth of an error in any parameter.
_MINIMUM = 0.01


class Trial(NamedTuple):
    """The first `options` with which a command gave the recorded numbers, if it was `tried`."""

    tried: bool
    options: str | None = None


class _TooLarge(Exception):
    """pyhf would take too long."""


@contextmanager
def _using(optimizer: str, settings: dict[str, int]) -> Iterator[None]:
    """Set pyhf up as its command line does, and keep it quiet."""
    import pyhf

    before, logger = pyhf.get_backend(), logging.getLogger("pyhf")
    level = logger.level
    try:
        logger.setLevel(logging.CRITICAL)
        chosen = getattr(pyhf.optimize, f"{optimizer}_optimizer")(**settings)
        pyhf.set_backend("numpy", chosen, precision="64b")
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        pyhf.set_backend(*before)
        logger.setLevel(level)


def _model_and_data(spec: Json, measurement: str | None = None) -> tuple[Any, Any]:
    import pyhf

    samples = (sample for channel in spec["channels"] for sample in channel["samples"])
    if sum(len(sample["data"]) for sample in samples) > _MOST_YIELDS:
        raise _TooLarge
    workspace = pyhf.Workspace(thaw(spec))
    model = workspace.model(measurement_name=measurement)
    if model.config.npars > _MOST_PARAMETERS:
        raise _TooLarge
    return model, workspace.data(model)


def _gives_cls(spec: Json, test_poi: float, recorded: Json) -> bool:
    import pyhf

    model, data = _model_and_data(spec)
    observed, expected = pyhf.infer.hypotest(test_poi, data, model, return_expected_set=True)
    ours = [recorded["asymptotic"]["CLs_obs"], *recorded["asymptotic"]["CLs_exp"]]
    return np.allclose([observed, *expected], ours, rtol=_CLS_RELATIVE, atol=_CLS_ABSOLUTE)


def _gives_minimum(spec: Json, measurement: str, twice_nll: float) -> bool:
    import pyhf

    model, data = _model_and_data(spec, measurement)
    _, found = pyhf.infer.mle.fit(data, model, return_fitted_val=True)
    return bool(abs(found - twice_nll) < _MINIMUM)


def sampled_points(files: Json, patches: Sequence[Json]) -> Iterator[tuple[int, str, Any]]:
    """Have pyhf apply the first, middle and last of some patches. Yield index, name and result."""
    import pyhf

    for i in sorted({0, len(patches) // 2, len(patches) - 1}):
        name = patches[i]["metadata"]["name"]
        patchset = pyhf.PatchSet(thaw({**files[contents.STOCK_PATCHSET], "patches": [patches[i]]}))
        yield i, name, patchset.apply(thaw(files[contents.STOCK]), name)


def _gives_grid(files: Json, test_poi: float, recorded: Json) -> bool:
    """Try some of the points that have a result."""
    patches = files[contents.STOCK_PATCHSET]["patches"]
    sound = [patch for patch in patches if not recorded[patch["metadata"]["name"]]["failure"]]
    points = sampled_points(files, sound)
    return all(_gives_cls(patched, test_poi, recorded[name]) for _, name, patched in points)


def _try(works: Callable[[], bool]) -> Trial:
    for options, optimizer in _OPTIMIZERS.items():
        try:
            with _using(*optimizer):
                if works():
                    return Trial(tried=True, options=options)
        except _TooLarge:
            return Trial(tried=False)
        except Exception:  # pyhf's exceptions have no common root
            continue
    return Trial(tried=True)


def _is_blinded(files: Json, measurement: str) -> bool:
    """Say whether the recorded fit holds parameters that masks hide, which pyhf would free."""
    fitter = make_fitter(files[contents.WORKSPACE], Settings(measurement=measurement))
    return bool(blind_values(fitter))


def lacks_poi(files: Json, record: Json) -> bool:
    """Say whether the workspace is a background, whose POI only a signal patch will bring."""
    model = Model(files[contents.WORKSPACE], record["settings"]["measurement"])
    return bool(model.stated_poi) and model.poi is None


def trials(files: Json, record: Json) -> dict[str, Trial]:
    """Try the command that goes with each recorded step. Return the outcomes by step."""
    if record["pyhf"] is None:
        return {}
    spec, results, settings = files[contents.STOCK], record["results"], record["settings"]
    exact, test_poi, found = not record["pyhf"]["approximation"], settings["test_poi"], {}
    fitted = "fit" in results and "fit" not in record["failed"]
    if exact and fitted and not _is_blinded(files, settings["measurement"]):
        minimum = results["fit"]["twice_nll"]
        name = spec["measurements"][-1]["name"] if lacks_poi(files, record) else None
        found["fit"] = _try(lambda: _gives_minimum(spec, name or settings["measurement"], minimum))
    if (step := "cls" if exact else "approximate_cls") in results:
        found[step] = _try(lambda: _gives_cls(spec, test_poi, results[step]))
    if contents.STOCK_PATCHSET in files and "grid" in results:
        found["grid"] = _try(lambda: _gives_grid(files, test_poi, results["grid"]["results"]))
    return found
