"""Random workspaces with format 3's interpolations and bin errors, and their yields written out."""

import numpy as np
from scipy import stats

from helpers.counting import modifier, polynomial

BINS = 5
SYSTEMATICS = ("a", "b", "c")


def morphed_workspace(seed, channels=2, polynomials=True):
    rng = np.random.default_rng(seed)
    made = [_channel(rng, f"ch{i}", polynomials) for i in range(channels)]
    return {
        "version": "1.0.0",
        "channels": made,
        "observations": [{"name": c["name"], "data": rng.poisson(90, BINS).tolist()} for c in made],
        "measurements": [
            {"name": "m", "config": {"poi": "mu", "parameters": [{"name": "t", "inits": [0.3]}]}}
        ],
    }


def _channel(rng, name, polynomials):
    kinds = rng.integers(3, size=BINS)  # one shift for the bin, one for each sample, or counts
    samples = [_sample(rng, name, i, kinds, polynomials) for i in range(3)]
    channel = {"name": name, "samples": samples}
    if rng.random() < 0.5:
        channel["mask"] = (np.arange(BINS) == rng.integers(BINS)).tolist()
    return channel


def _sample(rng, channel, i, kinds, polynomials):
    nominal = rng.uniform(20, 40, BINS)
    nominal[rng.integers(BINS)] = rng.choice([-0.5, 0.0, 0.5]) if i else 30
    modifiers = [modifier("mu")] if i == 1 else []
    for name in SYSTEMATICS:
        if rng.random() < 0.7:
            lo, hi = nominal + rng.uniform(-3, 3, (2, BINS))
            data = {"lo_data": lo.tolist(), "hi_data": hi.tolist()}
            data |= {"smoothing": rng.uniform(0.3, 1)} if rng.random() < 0.5 else {}
            modifiers.append(modifier(name, "histosys", data))
        if rng.random() < 0.7:
            lo, hi = rng.uniform(0.7, 1.4, 2)
            data = {"lo": lo, "hi": hi, "interpolation": "logarithmic"}
            modifiers.append(modifier(name, "normsys", data))
    if rng.random() < 0.4:
        modifiers.append(modifier("f", "factor", {"expr": "1 + t**2 + 0.1 * mu"}))
    if polynomials and i == 0:
        modifiers.append(polynomial(1, f"p_{channel}"))
    errors = rng.uniform(1, 3, BINS) * (rng.random(BINS) < 0.8)
    modifiers += [
        modifier(f"all_{channel}", "binshift", (errors * (kinds == 0)).tolist()),
        modifier(f"one_{channel}_{i}", "binshift", (errors * (kinds == 1)).tolist()),
        modifier(f"count_{channel}_{i}", "bincount", (10 * errors * (kinds == 2)).tolist()),
    ]
    morphing = {key: bool(rng.random() < 0.5) for key in ("logarithmic", "normalized")}
    morphing |= {"floor": 0.2} if rng.random() < 0.7 else {}
    return {"name": f"s{i}", "data": nominal.tolist(), "morphing": morphing, "modifiers": modifiers}


def smooth_step(u):
    return u * (15 - 10 * u**2 + 3 * u**4) / 8 if abs(u) < 1 else np.sign(u)


def _template(sample, values):
    nominal, morphing = np.array(sample["data"]), sample["morphing"]
    shift = np.zeros(BINS)
    for m in (m for m in sample["modifiers"] if m["type"] == "histosys"):
        up, down = (np.array(m["data"][side]) for side in ("hi_data", "lo_data"))
        if morphing["logarithmic"]:
            up, down = (
                np.array([np.log(v / n) if min(v, n) > 0 else 0 for v, n in zip(side, nominal)])  # noqa: B905
                for side in (up, down)
            )
        else:
            up, down = up - nominal, down - nominal
        t = values[m["name"]]
        shift += t / 2 * (up - down + (up + down) * smooth_step(t / m["data"].get("smoothing", 1)))
    raw = nominal.clip(0) * np.exp(shift) if morphing["logarithmic"] else nominal + shift
    kept = raw.clip(morphing.get("floor", -np.inf))
    return kept * nominal.sum() / kept.sum() if morphing["normalized"] else kept


def _scale(sample, values):
    scale, centres = np.ones(BINS), (np.arange(BINS) + 0.5) / BINS
    for m in sample["modifiers"]:
        name, data = m["name"], m["data"]
        if m["type"] == "normsys":
            t, lo, hi = values[name], data["lo"], data["hi"]
            scale *= np.exp(t / 2 * (np.log(hi / lo) + smooth_step(2 * t) * np.log(hi * lo)))
        elif m["type"] == "normfactor":
            scale *= values[name]
        elif m["type"] == "factor":
            scale *= 1 + values["t"] ** 2 + 0.1 * values["mu"]
        elif m["type"] == "bernstein":
            scale *= values[f"{name}[0]"] * (1 - centres) + values[f"{name}[1]"] * centres
        elif m["type"] == "bincount":
            scale *= [values.get(f"{name}[{i}]", 1) for i in range(BINS)]
    return scale


def written_out_yields(workspace, values):
    """Return the yields of all unmasked bins."""
    out = []
    for channel in workspace["channels"]:
        total, variances = np.zeros(BINS), {}
        for sample in channel["samples"]:
            scale = _scale(sample, values)
            total += scale * _template(sample, values)
            for m in (m for m in sample["modifiers"] if m["type"] == "binshift"):
                variances[m["name"]] = variances.get(m["name"], 0) + (scale * m["data"]) ** 2
        for name, variance in variances.items():
            total += np.sqrt(variance) * [values.get(f"{name}[{i}]", 0) for i in range(BINS)]
        out += total[np.logical_not(channel.get("mask", [False] * BINS))].tolist()
    return np.array(out)


def written_out_twice_nll(workspace, values):
    seen = [
        count
        for channel, observation in zip(
            workspace["channels"], workspace["observations"], strict=True
        )
        for count, masked in zip(observation["data"], channel.get("mask", [0] * BINS), strict=True)
        if not masked
    ]
    total = stats.poisson.logpmf(seen, written_out_yields(workspace, values)).sum()
    pulls = [v for n, v in values.items() if n in SYSTEMATICS or n.startswith(("all_", "one_"))]
    total += stats.norm.logpdf(pulls).sum()
    modifiers = (m for c in workspace["channels"] for s in c["samples"] for m in s["modifiers"])
    for m in (m for m in modifiers if m["type"] == "bincount"):
        for i, count in enumerate(m["data"]):
            if (name := f"{m['name']}[{i}]") in values:  # a gamma density is a Poisson term
                total += stats.gamma.logpdf(count * values[name], count + 1)
    return -2 * total
