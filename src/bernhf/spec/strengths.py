"""Strengths: the parameters at whose 0 a sample vanishes, however the workspace writes that.

A `normfactor` named mu, the factor {"expr": "mu"} and the yield {"expr": "250 * mu"} all make mu a
strength. That is found by evaluating the sample's functions, so equal models get equal answers.
"""

import numpy as np

from bernhf.shapes.quantities import Quantity, names_in, value_of
from bernhf.spec.geometry import Json
from bernhf.spec.nominal import Starts, scale_functions

#: The values at which a function of one parameter is compared with a power law.
_PROBES = np.array([0.0, 1.0, 2.0, 0.3])
#: Stands in for another parameter's start of 0, which would hide what this parameter does.
_NOT_ZERO = 0.37


@np.errstate(all="ignore")
def _probed(quantity: Quantity, starts: Starts) -> dict[str, np.ndarray]:
    """Return a function's values at the probes of each of its parameters in turn."""
    names = names_in(quantity)
    centre = np.nan_to_num([starts[name] or _NOT_ZERO for name in names], nan=_NOT_ZERO)
    points = np.where(np.eye(len(names), dtype=bool)[:, :, None], _PROBES, centre[:, None, None])
    values = value_of(quantity, dict(zip(names, points.reshape(len(names), -1), strict=True))).value
    values = np.broadcast_to(values, len(names) * len(_PROBES))
    return dict(zip(names, values.reshape(len(names), -1), strict=True))


@np.errstate(all="ignore")
def strengths_of(sample: Json, starts: Starts) -> dict[str, float]:
    """Return each strength of a sample, with the power of it to which the yield is proportional.

    The power is 1 for a signal strength, 2 for a coupling, and NaN if there is no such power.
    """
    yields = {m["name"]: _PROBES for m in sample["modifiers"] if m["type"] == "normfactor"}
    powers = dict.fromkeys(yields, 1.0)
    probed = {}
    for quantity in filter(names_in, scale_functions(sample)):
        for name, values in _probed(quantity, starts).items():
            probed[name] = yields[name] = yields.get(name, 1.0) * values
    for name, (at_zero, at_one, at_two, at_last) in probed.items():
        if at_zero == 0 and (at_one or at_two or at_last):
            power = round(float(np.log2(at_two / at_one)), 9)
            is_power_law = abs(at_last / at_one / _PROBES[-1] ** power - 1) < 1e-6
            powers[name] = power if is_power_law else np.nan
    return powers
