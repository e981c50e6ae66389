"""Write the example workspaces: `python generate.py [FOLDER]`. All the data are simulated."""

import json
import re
import sys
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from bernhf.bernstein import basis_at_centres


def generator(seed):
    """NumPy promises that the legacy generator's stream never changes."""
    return np.random.RandomState(seed)


def rounded(values):
    return np.round(np.asarray(values, dtype=float), 4).tolist()


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, yields, *modifiers):
    return {"name": name, "data": rounded(yields), "modifiers": list(modifiers)}


def formula(name, shape, total, *modifiers):
    return {"name": name, "shape": shape, "yield": total, "modifiers": list(modifiers)}


def channel(name, axes, *samples):
    return {"name": name, "axes": axes, "samples": list(samples)}


def counts(name, expected, rng):
    return {"name": name, "data": rng.poisson(expected).tolist()}


def workspace(description, truth, channels, observations, poi="", parameters=()):
    return {
        "version": "1.0.0",
        "bernhf": 1,
        "metadata": {"description": description, "truth": truth},
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "fit", "config": {"poi": poi, "parameters": list(parameters)}}],
    }


def curve(coefficients, *edges):
    """The Bernstein polynomial with these coefficients, at the bin centres."""
    orders = [size - 1 for size in np.shape(coefficients)]
    domain = [(axis[0], axis[-1]) for axis in edges]
    return np.ravel(coefficients) @ basis_at_centres(orders, edges, domain)


def gaussian(edges, mean, sigma):
    shares = np.diff(ndtr((np.asarray(edges) - mean) / sigma))
    return shares / shares.sum()


def exponential(edges, slope):
    shares = np.diff(np.exp(slope * (np.asarray(edges) - edges[0])))
    return shares / shares.sum()


def note_example(seed=2):
    edges, beta = np.linspace(0, 1, 51), [1, 0.5, 1.5]
    template = 9000 * gaussian(edges, 0.38, 0.24)
    background = sample("background", template, modifier("shape", "bernstein", {"order": 2}))
    return workspace(
        "A reconstruction of the example in the note 'Likelihood ratio test to determine number "
        "of parameters'. The note's template and data are not public: these are simulated.",
        {"shape": beta},
        [channel("spectrum", [{"name": "x", "edges": rounded(edges)}], background)],
        [counts("spectrum", template * curve(beta, edges), generator(seed))],
    )


def peak_search(seed=116):
    edges, beta = np.arange(100, 161), [1.2, 0.8, 1.05]
    template = 60000 * exponential(edges, -0.025)
    peak = {"type": "gaussian", "mean": 125, "sigma": 1.7}
    expected = template * curve(beta, edges) + 250 * gaussian(edges, 125, 1.7)
    spectrum = channel(
        "spectrum",
        [{"name": "m", "unit": "GeV", "edges": edges.tolist()}],
        sample("continuum", template, modifier("shape", "bernstein", {"order": 2})),
        formula("signal", peak, 250, modifier("mu", "normfactor")),
    )
    return workspace(
        "A simulated search for a narrow peak on a falling spectrum.",
        {"mu": 1, "shape": beta},
        [spectrum],
        [counts("spectrum", expected, generator(seed))],
        poi="mu",
        parameters=[{"name": "mu", "inits": [1], "bounds": [[-10, 10]]}],
    )


def region(name, edges, totals, beta, rng):
    """One channel of `multi_channel`, and its observation. Both span 200 to 1000 GeV."""
    top, diboson, fakes, signal = (
        totals[0] * exponential(edges, -0.004),
        totals[1] * exponential(edges, -0.002),
        totals[2] * exponential(edges, -0.006),
        totals[3] * gaussian(edges, 600, 80),
    )
    tilt = np.linspace(-0.04, 0.06, len(top))
    lumi, stat = modifier("lumi", "lumi"), f"staterror_{name}"
    shifts = {"hi_data": rounded(top * (1 + tilt)), "lo_data": rounded(top * (1 - 0.8 * tilt))}
    samples = [
        sample(
            "top",
            top,
            modifier("shape", "bernstein", {"order": 1}),
            modifier("jet_scale", "histosys", shifts),
            modifier(stat, "staterror", rounded(0.3 * np.sqrt(top))),
        ),
        sample(
            "diboson",
            diboson,
            lumi,
            modifier("diboson_xsec", "normsys", {"hi": 1.1, "lo": 0.92}),
            modifier(stat, "staterror", rounded(0.3 * np.sqrt(diboson))),
        ),
        sample("fakes", fakes, modifier(f"fakes_{name}", "shapesys", rounded(0.25 * fakes))),
        sample("signal", signal, modifier("mu", "normfactor"), lumi),
    ]
    expected = top * curve(beta, edges) + diboson + fakes + signal
    axes = [{"name": "m", "unit": "GeV", "edges": edges}]
    return channel(name, axes, *samples), counts(name, expected, rng)


def multi_channel(seed=0):
    rng, beta = generator(seed), [1.15, 0.75]
    edges = [200, 260, 340, 440, 560, 680, 820, 1000]
    control, in_control = region(
        "control", [200, 240, 290, 350, 430, 530, 650, 800, 1000], [6000, 500, 150, 5], beta, rng
    )
    search, in_search = region("signal_region", edges, [900, 150, 40, 50], beta, rng)
    # A sideband measures the multijet yield of the signal region, bin by bin.
    per_bin, multijet = modifier("multijet_yield", "shapefactor"), 800 * exponential(edges, -0.004)
    sideband = channel("sideband", search["axes"], sample("multijet", multijet, per_bin))
    search["samples"].append(sample("multijet", 0.1 * multijet, per_bin))
    in_search["data"] = (in_search["data"] + rng.poisson(0.1 * multijet)).tolist()
    lumi = {"auxdata": [1], "sigmas": [0.02], "inits": [1], "bounds": [[0.8, 1.2]]}
    return workspace(
        "Simulated control and signal regions, with every pyhf modifier and a shared polynomial.",
        {"mu": 1, "shape": beta},
        [control, sideband, search],
        [in_control, counts("sideband", multijet, rng), in_search],
        poi="mu",
        parameters=[{"name": "lumi", **lumi}],
    )


def transfer_factor(seed=3):
    rng, beta = generator(seed), [[1.5, 0.9], [0.7, 0.5], [1.0, 1.1]]
    mass, pt = np.arange(50, 201, 15), np.array([450, 500, 560, 650, 800, 1000])
    axes = [
        {"name": "m", "unit": "GeV", "edges": mass.tolist()},
        {"name": "pt", "unit": "GeV", "edges": pt.tolist()},
    ]
    multijet = 400000 * np.outer(exponential(mass, -0.008), exponential(pt, -0.005)).ravel()
    signal = 300 * np.outer(gaussian(mass, 125, 10), exponential(pt, -0.003)).ravel()
    actual = multijet * curve([[1.05, 0.95], [0.9, 1.1]], mass, pt)
    per_bin, mu = modifier("multijet_yield", "shapefactor"), modifier("mu", "normfactor")
    transfer = modifier("transfer", "bernstein", {"order": [2, 1]})
    failing = [sample("multijet", multijet, per_bin), sample("signal", 0.5 * signal, mu)]
    passing = [sample("multijet", 0.05 * multijet, per_bin, transfer), sample("signal", signal, mu)]
    return workspace(
        "Simulated fail and pass regions, tied by a transfer factor in mass and pt.",
        {"mu": 1, "transfer": beta},
        [channel("fail", axes, *failing), channel("pass", axes, *passing)],
        [
            counts("fail", actual + 0.5 * signal, rng),
            counts("pass", 0.05 * actual * curve(beta, mass, pt) + signal, rng),
        ],
        poi="mu",
        parameters=[{"name": "mu", "inits": [1], "bounds": [[-10, 10]]}],
    )


def unbinned_peak(seed=0):
    rng, lo, hi = generator(seed), 2.5, 3.5
    truth = {"s": 200, "b": 800, "mean": 3.1, "sigma": 0.04, "slope": -1.5}
    peak = rng.normal(truth["mean"], truth["sigma"], rng.poisson(truth["s"]))
    quantiles = rng.uniform(size=rng.poisson(truth["b"]))
    continuum = lo + np.log1p(quantiles * np.expm1(truth["slope"] * (hi - lo))) / truth["slope"]
    spectrum = channel(
        "spectrum",
        [{"name": "m", "unit": "GeV", "range": [lo, hi]}],
        formula(
            "signal",
            {"type": "gaussian", "mean": "mean", "sigma": "sigma"},
            1,
            modifier("s", "normfactor"),
        ),
        formula(
            "background", {"type": "exponential", "slope": "slope"}, 1, modifier("b", "normfactor")
        ),
    )
    return workspace(
        "A simulated Gaussian peak on an exponential, for an extended unbinned fit.",
        truth,
        [spectrum],
        [{"name": "spectrum", "events": rounded(np.sort(np.append(peak, continuum)))}],
        poi="s",
        parameters=[
            {"name": "s", "inits": [100], "bounds": [[0, 5000]]},
            {"name": "b", "inits": [1000], "bounds": [[0, 5000]]},
            {"name": "mean", "inits": [3.08], "bounds": [[2.9, 3.3]]},
            {"name": "sigma", "inits": [0.06], "bounds": [[0.015, 0.1]]},
            {"name": "slope", "inits": [-1]},
        ],
    )


def as_text(document):
    """Indented JSON, with each list of numbers on one line."""
    text = json.dumps(document, indent=2)
    return re.sub(r"\[[-+.,\de\s]+\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for build in (note_example, peak_search, multi_channel, transfer_factor, unbinned_peak):
        (folder / f"{build.__name__}.json").write_text(as_text(build()), encoding="utf-8")
