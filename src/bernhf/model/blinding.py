"""What a workspace's masks hide from a fit."""

import numpy as np

from bernhf.model.core import Model


def hides_signal(model: Model) -> bool:
    """Say whether masks hide most of what the POI adds to the yields."""
    if model.poi is None or model.unmasked is model:
        return False
    seen, whole = (
        np.abs(one.expected({model.poi: 1}) - one.expected({model.poi: 0})).sum()
        + sum(abs(s.spec["yield"]) for s in one.signal_samples if s.channel.unbinned)
        for one in (model, model.unmasked)
    )
    return model.parameters.kinds[model.poi_index()] == "normfactor" and bool(seen < whole / 2)
