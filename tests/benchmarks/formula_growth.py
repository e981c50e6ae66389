"""How a fit's cost grows with categories, small channels, expressions, and bins that are those.

Run as a script with some sizes, such as `formula_growth.py 2 4`, it makes a quick table of them.
"""

import sys

import numpy as np
from measure import agree, clock, table

import bernhf

_UNIT = {"inits": [0], "auxdata": [0], "sigmas": [1]}
_MU = {"name": "mu", "type": "normfactor", "data": None}


def _workspace(channels, observations, settings):
    parameters = [{"name": name, **setting} for name, setting in settings.items()]
    measurement = {"name": "fit", "config": {"poi": "mu", "parameters": parameters}}
    parts = {"channels": channels, "observations": observations, "measurements": [measurement]}
    return {"version": "1.0.0", **parts}


def _peaks(count, bins=None, events=3000, factors=0):
    """Return equal categories, each with its own slope and resolution. With no `bins`, events."""
    rng = np.random.default_rng(1)
    x = np.append(100 + rng.exponential(30, 2 * events), rng.normal(125, 2, int(3 * events**0.5)))
    x, edges = x[x < 160], np.linspace(100, 160, (bins or 1) + 1)
    axis = {"edges": edges.tolist()} if bins else {"range": [100, 160]}
    seen = {"data": np.histogram(x, edges)[0].tolist()} if bins else {"events": x.tolist()}
    scaling = [
        {"name": f"f{k}", "type": "factor", "data": {"expr": f"exp(0.01 * t{k})"}}
        for k in range(factors)
    ]
    channels, settings = [], {"MH": {"inits": [125], "bounds": [[122, 128]]}}
    for k in range(count):
        falling = {"type": "exponential", "slope": f"slope{k}"}
        peak = {"type": "gaussian", "mean": "MH", "sigma": {"expr": f"2 * 1.05**res{k}"}}
        samples = [
            {
                "name": "b",
                "shape": falling,
                "yield": len(x),
                "modifiers": [_MU | {"name": f"b{k}"}],
            },
            {"name": "s", "shape": peak, "yield": 3 * events**0.5, "modifiers": [_MU, *scaling]},
        ]
        channels.append({"name": f"c{k}", "axes": [axis], "samples": samples})
        settings |= {f"slope{k}": {"inits": [-0.03]}, f"res{k}": _UNIT}
    settings |= {f"t{k}": _UNIT for k in range(factors)}
    return _workspace(channels, [{"name": c["name"], **seen} for c in channels], settings)


def _free_bins(count):
    """Return a fail region with a free yield in each of 20 x count bins, and a pass region."""
    rng, u = np.random.default_rng(1), np.tile(np.linspace(0, 1, 20), count)
    fail, peak = 2000 * np.exp(-2 * u), 30 * np.exp(-0.5 * ((u - 0.5) / 0.05) ** 2)
    counts = [np.tile(rng.poisson(rates[:20]), count).tolist() for rates in (fail, fail / 9 + peak)]
    definitions = {f"fail{k}": {"expr": f"{n} * 1.02**free{k}"} for k, n in enumerate(fail)}

    def qcd(texts):
        bins = {"name": "bins", "type": "factor", "data": {"bins": [{"expr": t} for t in texts]}}
        return {
            "name": "qcd",
            "data": [1] * len(u),
            "definitions": definitions,
            "modifiers": [bins],
        }

    passing = qcd(f"fail{k} * (a + b * {place})" for k, place in enumerate(u))
    signal = {"name": "signal", "data": peak.tolist(), "modifiers": [_MU]}
    regions = {"fail": [qcd(definitions)], "pass": [passing, signal]}
    settings = {"a": {"inits": [0.1]}, "b": {"inits": [0]}}
    return _workspace(
        [{"name": name, "samples": samples} for name, samples in regions.items()],
        [{"name": name, "data": data} for name, data in zip(regions, counts, strict=True)],
        settings | {f"free{k}": {"inits": [0]} for k in range(len(u))},
    )


#: Each of these repeats its data as it grows, so the fitted strength must stay the same.
_MODELS = {
    "categories of 120 bins": lambda count: _peaks(count, bins=120),
    "unbinned channels of about 40 events": lambda count: _peaks(count, events=20),
    "factors that are expressions": lambda count: _peaks(1, bins=120, factors=count),
    "runs of 20 bins, each with an expression and a parameter": _free_bins,
}


def _rows(sizes):
    for name, make in _MODELS.items():
        cells, strengths = [name], []
        for size in sizes:
            model = bernhf.Model(make(size))
            # Other data each time, or a fit would find its last point and its errors remembered.
            rng = np.random.default_rng(0)
            datasets = [model.sample(None, 1, rng) for _ in range(8)]

            def fit_all(model=model, datasets=datasets):
                return [bernhf.fit(model, data=data, toys=0).errors for data in datasets]

            cells.append(1e3 * clock(fit_all, 0.5)[0] / len(datasets))
            strengths.append(bernhf.fit(model, toys=0).values["mu"])
            agree(f"mu with {size} {name}", strengths[-1], strengths[0], 1e-3)
        yield [*cells, cells[-1] / cells[-2] * sizes[-2] / sizes[-1]]


def formula_growth(sizes=(1, 10, 100)):
    columns = ["so many", *map(str, sizes), "last step, over linear growth"]
    table("A fit with errors, as a model grows (milliseconds)", columns, _rows(sizes))


if __name__ == "__main__":
    formula_growth([int(size) for size in sys.argv[1:]] or (1, 10, 100))
