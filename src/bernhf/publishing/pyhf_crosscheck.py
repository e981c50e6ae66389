"""Check a bundle's files for pyhf, read by pyhf itself, against our likelihood."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pyhf

from bernhf.infer.minimization.datasets import make_fitter
from bernhf.infer.options import Settings
from bernhf.interop.pyhf_mapping import Counterpart, Modes
from bernhf.publishing import contents
from bernhf.publishing.pyhf_files import exported
from bernhf.publishing.pyhf_trials import sampled_points
from bernhf.publishing.settings import BundleSettings
from bernhf.spec import Workspace
from bernhf.spec.frozen import thaw
from bernhf.spec.geometry import Json

_POINTS = 4


def _pairs(files: Mapping[str, Any]) -> Iterator[tuple[str, Workspace, pyhf.Workspace]]:
    """Yield the workspace both ways, and then with the first, middle and last of any patches."""
    ours, theirs = Workspace(files[contents.WORKSPACE]), pyhf.Workspace(thaw(files[contents.STOCK]))
    yield contents.STOCK, ours, theirs
    if (patchset := files.get(contents.STOCK_PATCHSET)) is not None:
        for i, name, patched in sampled_points(files, patchset["patches"]):
            original = files[contents.PATCHSET]["patches"][i]["patch"]
            yield f"{contents.STOCK_PATCHSET}, point {name}", ours.patch(original), patched


def _gaps(
    ours: Workspace, theirs: pyhf.Workspace, settings: BundleSettings, names: Json | None
) -> list[tuple[float, float]]:
    if names is None:
        export = exported(ours, settings)
        ours, names = export.source, export.name_map()
    fitter = make_fitter(ours, Settings(measurement=settings.measurement))
    pdf = theirs.model(measurement_name=settings.measurement, poi_name=None)
    centre = fitter.best.values if fitter.best.converged else fitter.start
    modes = [Modes(**thaw(one)) for one in names.get("modes", {}).values()]
    pair = Counterpart(fitter.model, pdf, names["names"], modes)
    return pair.gaps(pdf, theirs.data(pdf), None, centre, _POINTS)


def against_pyhf(
    files: Json, settings: BundleSettings, names: Json | None = None
) -> tuple[int, list[str]]:
    """Return at how many points -2 ln L was compared, and the disagreements.

    With a stored map of `names`, the workspace is not compiled again, and no patch is tried.
    """
    count, failures = 0, []
    try:
        for place, ours, theirs in islice(_pairs(files), None if names is None else 1):
            gaps = _gaps(ours, theirs, settings, names)
            count += len(gaps)
            if not gaps:
                failures.append(f"{place}: no point was found at which to compare the likelihood")
            elif wide := [pair for pair in gaps if pair[0] > pair[1]]:
                gap, allowed = max(wide)
                failures.append(
                    f"{place}: pyhf's -2 ln L is {gap:.3g} from ours; rounding allows {allowed:.3g}"
                )
    except Exception as error:  # pyhf's exceptions have no common root
        failures.append(f"pyhf cannot use the files: {type(error).__name__}: {str(error)[:300]}")
    return count, failures
