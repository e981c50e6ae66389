"""The likelihood written out bin by bin, sharing no code with bernhf: an oracle for binned models.

Parameter values go by our scalar names: `mu`, `staterror_SR[3]`, `shape[0]`, `shape[1,2]`.
"""

from collections import defaultdict
from itertools import pairwise, product

import numpy as np
from scipy import integrate, special, stats

DENSITIES = {
    "uniform": lambda x: 1.0,
    "exponential": lambda x, slope: np.exp(slope * x),
    "power_law": lambda x, exponent: x**exponent,
    "gaussian": lambda x, mean, sigma: np.exp(-0.5 * ((x - mean) / sigma) ** 2),
}


def twice_nll(workspace, values, measurement=0):
    """Return -2 ln L with pyhf's constants. Every parameter must be in `values`."""
    counts = {entry["name"]: entry["data"] for entry in workspace["observations"]}
    total = 0.0
    for name, (bins, rates) in expected(workspace, values, measurement).items():
        total += _log_poisson(np.array(counts[name])[bins], rates).sum()
    for name, (kind, aux, width) in _constraints(workspace, measurement).items():
        if kind == "poisson":
            total += _log_poisson(aux, values[name] * width)
        else:
            total += stats.norm.logpdf(aux, values[name], width)
    return -2 * float(total)


def expected(workspace, values, measurement=0):
    """Return {channel: (its unmasked bins, their total yields)}."""
    out = {}
    for channel, sample, nominal, bins, offsets in _samples(workspace, measurement):
        shifted, factor = nominal.copy(), np.ones(len(bins))
        for modifier in sample["modifiers"]:
            name, kind, data = modifier["name"], modifier["type"], modifier["data"]
            if kind == "histosys":
                up, down = data["hi_data"] - nominal, nominal - data["lo_data"]
                shifted += _code4p(values[name], up, down)
            elif kind == "normsys":
                factor *= _code4(values[name], data["hi"], data["lo"])
            elif kind == "bernstein":
                factor *= _polynomial(channel, modifier, nominal, values)[bins]
            elif kind in ("normfactor", "lumi"):
                factor *= values[name]
            else:
                factor *= [values[f"{name}[{offsets[name] + i}]"] for i in bins]
        if "shape" in sample:
            shifted = sample["yield"] * _shares(channel, sample["shape"], values)
        so_far = out.get(channel["name"], (bins, 0))[1]
        out[channel["name"]] = (bins, so_far + shifted[bins] * factor)
    return out


def _log_poisson(n, rate):
    return special.xlogy(n, rate) - rate - special.gammaln(n + 1)


def _settings(workspace, measurement):
    parameters = workspace["measurements"][measurement]["config"]["parameters"]
    return defaultdict(dict, {setting["name"]: setting for setting in parameters})


def _edges(channel):
    if "axes" in channel:
        return [np.array(axis["edges"], dtype=float) for axis in channel["axes"]]
    return [np.linspace(0, 1, 1 + next(len(s["data"]) for s in channel["samples"] if "data" in s))]


def _shares(channel, shape, values):
    numbers = tuple(
        values[v] if isinstance(v, str) else v
        for v in (shape[key] for key in ("slope", "exponent", "mean", "sigma") if key in shape)
    )
    (edges,) = _edges(channel)
    areas = [
        integrate.quad(DENSITIES[shape["type"]], lo, hi, numbers, epsabs=0, epsrel=1e-12)[0]
        for lo, hi in pairwise(edges)
    ]
    return np.array(areas) / sum(areas)


def _samples(workspace, measurement):
    """Yield each sample with its nominal yields, unmasked bins and first parameter indices."""
    settings = _settings(workspace, measurement)
    starts = {name: setting["inits"][0] for name, setting in settings.items() if "inits" in setting}
    offsets = defaultdict(int)
    for channel in sorted(workspace["channels"], key=lambda channel: channel["name"]):
        for sample in channel["samples"]:
            if "shape" in sample:
                nominal = sample["yield"] * _shares(channel, sample["shape"], starts)
            else:
                nominal = np.array(sample["data"], dtype=float)
            bins = np.flatnonzero(np.logical_not(channel.get("mask", 0 * nominal)))
            yield channel, sample, nominal, bins, offsets
        modifiers = [m for sample in channel["samples"] for m in sample["modifiers"]]
        for name in {m["name"] for m in modifiers if m["type"] == "staterror"}:
            offsets[name] += len(nominal)


def _code4p(a, up, down):
    if abs(a) > 1:
        return a * (up if a > 0 else down)
    return a * ((up + down) / 2 + a * (up - down) / 16 * (15 - 10 * a**2 + 3 * a**4))


def _code4(a, hi, lo):
    if abs(a) >= 1:
        return hi**a if a > 0 else lo**-a
    k = np.arange(1, 7)
    rows = [r for x in (1.0, -1.0) for r in (x**k, k * x ** (k - 1), k * (k - 1) * x ** (k - 2))]
    up, down = np.log(hi), -np.log(lo)
    ends = [hi - 1, hi * up, hi * up**2, lo - 1, lo * down, lo * down**2]
    return 1 + np.linalg.solve(rows, ends) @ a**k


def _polynomial(channel, modifier, nominal, values):
    data, edges = modifier["data"], _edges(channel)
    if data["order"] is None:
        return np.ones(len(nominal))
    domain = np.reshape(data.get("domain", [(e[0], e[-1]) for e in edges]), (-1, 2))
    centres = [
        ((e[1:] + e[:-1]) / 2 - lo) / (hi - lo) for e, (lo, hi) in zip(edges, domain, strict=True)
    ]
    points, orders = np.array(list(product(*centres))), np.atleast_1d(data["order"])
    normalized = data.get("normalized", False)
    curve = np.full(len(nominal), float(normalized))
    for index in list(product(*(range(m + 1) for m in orders)))[normalized:]:
        term = stats.binom.pmf(index, orders, points).prod(axis=1)
        if normalized:
            term -= np.average(term, weights=nominal if nominal.sum() else None)
        curve += values[f"{modifier['name']}[{','.join(map(str, index))}]"] * term
    return curve


def _constraints(workspace, measurement):
    """Return {parameter: (distribution, auxiliary datum, sigma or tau)}."""
    settings, out = _settings(workspace, measurement), {}
    sums = defaultdict(lambda: np.zeros(2))

    def add(kind, parameter, name, index, aux, width):
        setting, key = settings[name], "factors" if kind == "poisson" else "sigmas"
        aux = setting["auxdata"][index] if "auxdata" in setting else aux
        out[parameter] = (kind, aux, setting[key][index] if key in setting else width)

    for _, sample, nominal, bins, offsets in _samples(workspace, measurement):
        for name in sample.get("shape", {}).values():
            if isinstance(name, str) and "sigmas" in settings[name]:
                add("normal", name, name, 0, None, None)
        for modifier in sample["modifiers"]:
            name, kind, errors = modifier["name"], modifier["type"], modifier["data"]
            if kind in ("normsys", "histosys", "lumi"):
                add("normal", name, name, 0, 0.0, 1.0)
            for i in bins if kind == "staterror" else ():
                sums[name, offsets[name] + i] += nominal[i], errors[i] ** 2
            for i in bins if kind == "shapesys" else ():
                tau = (nominal[i] / errors[i]) ** 2 if min(nominal[i], errors[i]) > 0 else 1.0
                add("poisson", f"{name}[{i}]", name, i, tau, tau)
    for (name, i), (nominal, variance) in sums.items():
        sigma = variance**0.5 / nominal if min(nominal, variance) > 0 else 1.0
        add("normal", f"{name}[{i}]", name, i, 1.0, sigma)
    return out
