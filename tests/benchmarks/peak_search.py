"""Whether a fit finds a peak wherever it starts, against a brute-force scan."""

from helpers import bumps
from measure import table

import bernhf

_FIRST_SEED = 1000  # far from those that the tests use
_DATASETS = 100


def _row(binned):
    tried, found, seed = 0, 0, _FIRST_SEED
    while tried < _DATASETS:
        spec, events, sigma = bumps.hunt(seed := seed + 1, binned)
        position, q0 = bumps.brute_force(events, binned, sigma)
        if q0 <= 25:
            continue
        result = bernhf.fit(spec)
        ours = bernhf.fit(result.model, fixed={"mu": 0}).twice_nll - result.twice_nll
        tried += 1
        found += result.valid and ours > q0 - 1e-4 and abs(result.values["m"] - position) < sigma
    return ["binned" if binned else "unbinned", tried, int(found)]


def peaks():
    rows = [_row(binned) for binned in (True, False)]
    table("Peaks of over 5 sigma, from a random start", ["data", "datasets", "found"], rows)
