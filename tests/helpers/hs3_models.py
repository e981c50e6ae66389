"""Small workspaces that between them have every shape and function, in bins and as events."""

import json

import numpy as np

from helpers.morphed_models import morphed_workspace

TAILS = {"alpha_lo": "a_lo", "n_lo": "N", "alpha_hi": 1.8, "n_hi": 1}
PEAK = {"mean": "m0", "sigma": "gamma"}
SECOND = {"shift2": -1, "sigma2": "wide", "fraction2": "share"}
TABLE = {"of": "m0", "at": [120, 124, 125.2, 130], "values": [1.5, 1.6, 1.8, 1.7]}
SHAPES = {
    "uniform": {},
    "gaussian": {"mean": {"expr": "m0 * (1 + 0.003 * scale)"}, "sigma": TABLE},
    "exponential": {"slope": "flat"},
    "power_law": {"exponent": "p2"},
    "dijet": {"sqrt_s": 1000, "p1": "p1", "p2": "p2", "p3": -0.1},
    "voigtian": PEAK | {"width": "wide"},
    "crystal_ball": PEAK | TAILS,
    "crystal_ball_lo": PEAK | {"alpha": "a_lo", "n": "N"},
    "double_gaussian": PEAK | SECOND,
    "triple_gaussian": PEAK | SECOND | {"shift3": 2, "sigma3": 6, "fraction3": 0.1},
    "formula": {"expr": "1/2 * (1 + erf((x - m0) / 9)) * x**p2 + 1e-7 * exp(-(m - 140)**2 / 8)"},
}
STARTS = {"m0": 125, "gamma": 1.5, "wide": 3, "share": 0.3, "a_lo": 1.2, "N": 3, "flat": 0}
STARTS |= {"p1": 8, "p2": -3, "slope": -0.03, "c": 0.1}
POLYNOMIALS = {
    "plain": {"order": 3},
    "normalized": {"order": 2, "normalized": True, "domain": [[90, 170]]},
    "exponential": {"order": 2, "exponential": True},
    "coordinates": {"order": 2, "coordinates": ["log(m)"]},
}


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def spectrum(kind="gaussian", polynomial=None, *, binned=True, **keys):
    """A signal of some shape on an exponential. Loose constraints keep its fit well defined."""
    rng = np.random.default_rng(1)
    events = np.append(100 + rng.exponential(33, 500), rng.normal(125, 2, 50)).round(2)
    events, edges = events[events < 160], [100, 108, 115, 120, 123, 125, 127, 130, 138, 150, 160]
    signal = {
        "name": "signal, 1",
        "shape": {"type": kind, **SHAPES[kind]},
        "yield": TABLE | {"values": [40, 44, 45, 43]} if kind == "gaussian" else 40,
        "modifiers": [
            modifier("mu", "normfactor"),
            modifier("scale", "normsys", {"lo": 0.8, "hi": 1.1}),
            modifier("eft", "factor", {"expr": "1 + 0.3*c - -c**2/10"}),
        ],
    }
    extra = modifier("shape", "bernstein", POLYNOMIALS[polynomial]) if polynomial else None
    background = {
        "name": "continuum",
        "shape": {"type": "exponential", "slope": -0.03 if extra else "slope"},
        "yield": 420,
        "modifiers": [extra or modifier("2 norm", "normfactor")],
    }
    axis = {"name": "m", "edges": edges} if binned else {"name": "m", "range": [100, 160]}
    seen = (
        {"data": np.histogram(events, edges)[0].tolist()} if binned else {"events": events.tolist()}
    )
    settings = [
        {"name": name, "inits": [x], "auxdata": [x], "sigmas": [min(abs(x) / 10, 0.5) or 0.02]}
        for name, x in STARTS.items()
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": "mass", "axes": [axis], "samples": [signal, background], **keys}],
        "observations": [{"name": "mass", **seen}],
        "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": settings}}],
    }


def spectra(binned):
    form = "bins" if binned else "events"
    found = {f"{kind}_{form}": spectrum(kind, binned=binned) for kind in SHAPES}
    found |= {f"{p}_polynomial_{form}": spectrum(polynomial=p, binned=binned) for p in POLYNOMIALS}
    return found


def masked_and_weighted():
    """Spectra with masks, with weights, and without the extended term."""
    rng, ranges = np.random.default_rng(2), [[100, 104], [130, 141]]
    found = {
        "masked_bins": spectrum(polynomial="plain", mask=[i in (0, 7, 8) for i in range(10)]),
        "masked_events": spectrum(polynomial="normalized", binned=False, mask=ranges),
        "not_extended": spectrum(binned=False, extended=False),
        "not_extended_masked": spectrum(binned=False, extended=False, mask=ranges),
        "weighted_bins": spectrum(polynomial="plain"),
        "weighted_events": spectrum(binned=False, mask=ranges),
    }
    (seen,) = found["weighted_bins"]["observations"]
    seen["variances"] = (seen["data"] * rng.uniform(0.5, 3, len(seen["data"]))).tolist()
    (seen,) = found["weighted_events"]["observations"]
    seen["weights"] = rng.uniform(0.5, 1.5, len(seen["events"])).tolist()
    return found


def with_format_3():
    """Workspaces that between them have all of format 3 that HS3 can hold."""
    table = {"of": "c", "at": [-0.02, 0.095, 0.11, 0.2], "values": [1.0, 1.1, 1.3, 0.9]}
    definitions = {
        "level": table | {"interpolation": "step"},
        "line": table | {"interpolation": "linear", "beyond": "hold"},
        "inner": {"expr": "c * line"},
        "curve": table | {"of": "inner", "interpolation": "monotone"},
        "rest": {"expr": "abs(c) + sign(c) * atan(c) + tanh(c) + erfc(c) + lgamma(2 + c)"},
        "more": {"expr": "log1p(c) + expm1(c) + log10(3 + c) + floor(c) + ceil(c) + max(c, 0.3)"},
    }
    made = {f"morphed_{seed}": morphed_workspace(seed) for seed in range(3)}
    for form in ("bins", "events"):
        made[f"defined_{form}"] = workspace = spectrum("formula", binned=form == "bins")
        signal = workspace["channels"][0]["samples"][0]
        of_x = {"of": "x", "at": [100, 120, 125, 160], "values": [1.0, 2.0, 2.2, 0.5]}
        signal["definitions"] = definitions | {"shoulder": of_x}
        signal["shape"]["expr"] = "shoulder * exp(-(x - m0)**2 / 50 * curve)"
        factor = "where(c >= 0.05, rest, level) + (c < 0.5) * more + level"
        signal["modifiers"][2]["data"] = {"expr": factor}
    bins = [1.0, "c", {"expr": "1 + inner"}, table, "curve"] * 2
    made["defined_bins"]["channels"][0]["samples"][0]["modifiers"].append(
        modifier("each", "factor", {"bins": bins})
    )
    for name, polynomial in {"centres": None, "centres_polynomial": "plain"}.items():
        made[name] = workspace = spectrum("crystal_ball", polynomial)
        for sample in workspace["channels"][0]["samples"]:
            sample["in_bins"] = "centre"
    made["constraints"] = workspace = spectrum(polynomial="normalized")
    workspace["channels"][0]["samples"][1]["modifiers"] += [
        modifier("sideband", "normfactor"),
        modifier("free", "normsys", {"lo": 0.9, "hi": 1.2}),
    ]
    workspace["measurements"][0]["config"]["parameters"] += [
        {"name": "scale", "auxdata": [0], "sigmas": [1], "sigmas_below": [0.4]},
        {"name": "shape", "auxdata": [0.1, 0], "covariance": [[0.04, 0.03], [0.03, 0.09]]},
        {"name": "sideband", "constraint": "poisson", "auxdata": [30], "factors": [32]},
        {"name": "free", "constraint": "none", "bounds": [[-1, 1]]},
    ]
    made["negative_weights"] = workspace = spectrum(polynomial="plain")
    (seen,) = workspace["observations"]
    seen["variances"], seen["data"][-1] = [3.0 * count for count in seen["data"]], -2.0
    return made


def as_root_writes():
    """An HS3 model in ROOT's idiom, with two analyses on the data and one on Asimov data."""

    def gaussian(name, x, mean, sigma):
        return {"name": name, "type": "gaussian_dist", "x": x, "mean": mean, "sigma": sigma}

    def analysis(name, likelihood, poi, *domains):
        keys = {"likelihood": likelihood, "parameters_of_interest": [poi], "domains": list(domains)}
        return {"name": name, **keys}

    def domain(name, **ranges):
        axes = [{"name": key, "min": lo, "max": hi} for key, (lo, hi) in ranges.items()]
        return {"name": name, "type": "product_domain", "axes": axes}

    axes = [{"name": "obs_x_sr", "min": 0.0, "max": 2.0, "nbins": 2}]
    lumi = {"name": "Lumi", "type": "normfactor", "constraint_name": "lumiConstraint"}
    stat = {"name": "staterror", "type": "staterror", "parameters": ["g0", "g1"]}
    rate = {"name": "xs", "type": "normsys", "parameter": "alpha_xs", "constraint_name": "xsTerm"}
    ends = {"lo": {"contents": [18, 11]}, "hi": {"contents": [23, 9]}}
    own = {"name": "ss", "type": "shapesys", "constraint_type": "Gauss", "data": {"vals": [0.1, 0]}}
    samples = {
        "signal": ({"contents": [2, 6]}, [lumi, {"name": "mu", "type": "normfactor"}]),
        "top": (
            {"contents": [30, 10], "errors": [3, 0.6]},
            [stat, rate | {"data": {"lo": 0.9, "hi": 1.2}, "interpolation": 5}],
        ),
        "wz": (
            {"contents": [20, 10], "errors": [4, 0.8]},
            [stat, {"name": "jes", "type": "histosys", "data": ends}, own],
        ),
        "fakes": ({"contents": [5, 5]}, [{"name": "rate", "type": "custom"}]),
    }
    listed = [{"name": n, "data": data, "modifiers": m} for n, (data, m) in samples.items()]
    values = {"mu": 1, "Lumi": 1, "alpha_xs": 0, "g0": 1, "k": 0.5}
    constants = {"nominalLumi": 1.01, "nom_alpha_xs": 0.25, "g1": 1}
    parameters = [{"name": name, "value": x} for name, x in values.items()]
    parameters += [{"name": name, "value": x, "const": True} for name, x in constants.items()]
    counts = {"asimovData": [57, 31], "obsData": [60, 35]}
    document = {
        "metadata": {"hs3_version": "0.2"},
        "analyses": [
            analysis("expected", "asimovData", "mu"),
            analysis("fit", "obsData", "mu"),
            analysis("narrow", "obsData", "k", "near"),
        ],
        "likelihoods": [
            {"name": n, "distributions": ["model_sr"], "data": [f"{n}_sr"]} for n in counts
        ],
        "data": [
            {"name": f"{n}_sr", "type": "binned", "axes": axes, "contents": c}
            for n, c in counts.items()
        ],
        "distributions": [
            {"name": "model_sr", "type": "histfactory_dist", "axes": axes, "samples": listed},
            gaussian("lumiConstraint", "Lumi", "nominalLumi", 0.02),
            gaussian("xsTerm", "alpha_xs", "nom_alpha_xs", 1.0),
        ],
        "functions": [
            {"name": "rate", "type": "generic_function", "expression": "1+pow(k,2)-k^3/4"}
        ],
        "domains": [
            domain(
                "default_domain", mu=(-2, 9), Lumi=(0, 10), alpha_xs=(-5, 5), g0=(0, 1.5), k=(0, 2)
            ),
            domain("near", k=(0.4, 0.6)),
        ],
        "parameter_points": [{"name": "default_values", "parameters": parameters}],
    }
    return json.loads(json.dumps(document))
