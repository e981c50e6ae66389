"""Seeded small valid workspaces that between them use every binned feature of the format."""

from dataclasses import dataclass
from math import prod

import numpy as np

from bernhf.bernstein import coefficient_names
from bernhf.shapes import bin_fractions

RANGES = [[100, 160], [-1, 2]]
WIDE_DOMAIN = [[90, 180], [-2, 2.5]]
FORMULAS = [
    {"type": "uniform"},
    {"type": "exponential", "slope": -0.02},
    {"type": "power_law", "exponent": -2},
    {"type": "gaussian", "mean": 125, "sigma": 30},
]


@dataclass(frozen=True)
class Switches:
    """Feature families. With polynomials, masks and shapes off, a workspace is plain pyhf."""

    polynomials: bool = True
    masks: bool = True
    shapes: bool = True  # constant formula shapes
    two_axes: bool = True
    normalized: bool = True
    null_orders: bool = True
    systematics: bool = True  # normsys, histosys and lumi
    per_bin: bool = True  # staterror and shapesys
    shapefactors: bool = True
    dead_bins: bool = True
    overrides: bool = True  # settings in the measurement, beyond those that lumi needs


def random_workspace(seed, **switches):
    """Return a workspace as a dict. Its POI is `mu`, and every total yield starts above zero.

    It is made to test the likelihood: it may have more free parameters than its bins can fix.
    """
    return _Generator(np.random.default_rng(seed), Switches(**switches)).workspace()


def _modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


class _Generator:
    def __init__(self, rng, on):
        self.rng, self.on = rng, on
        self.sets = {}  # name -> (type, number of parameters)
        self.polynomials = {}  # name -> the modifier's data
        self.spanning = self.chance(0.4)  # one staterror name for all channels
        self.has_staterror = {
            name: on.per_bin and self.chance(0.7) for name in ("top", "fakes", "signal")
        }

    def chance(self, p):
        return bool(self.rng.random() < p)

    def uniform(self, lo, hi, size=None):
        return np.round(self.rng.uniform(lo, hi, size), 3).tolist()

    def workspace(self):
        names = self.rng.permutation(["SR", "CR", "VR"])[: self.rng.integers(1, 4)].tolist()
        channels, observations = zip(*map(self.channel, names), strict=True)
        settings = [s for name in self.sets for s in self.settings(name, *self.sets[name])]
        settings += [s for name in self.polynomials for s in self.coefficient_settings(name)]
        return {
            "version": "1.0.0",
            "channels": list(channels),
            "observations": list(observations[::-1]),
            "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": settings}}],
        }

    def edges(self, bins, lo, hi):
        widths = np.cumsum(self.rng.uniform(1, 3, bins))
        return [lo, *np.round(lo + (hi - lo) * widths[:-1] / widths[-1], 3).tolist(), hi]

    def channel(self, name):
        two_axes = self.on.polynomials and self.on.two_axes and self.chance(0.25)
        sizes = [3, 2] if two_axes else [int(self.rng.choice([1, 4, 6, 6, 6]))]
        edges = [self.edges(size, *RANGES[i]) for i, size in enumerate(sizes)]
        samples = [self.sample(name, sample, edges) for sample in self.has_staterror]
        channel = {"name": name, "samples": [sample for sample, _ in samples]}
        bins = prod(sizes)
        if self.on.polynomials or self.on.shapes:
            channel["axes"] = [{"name": "xy"[i], "edges": e} for i, e in enumerate(edges)]
        if self.on.masks and bins > 1 and self.chance(0.5):
            channel["mask"] = (self.rng.permutation(bins) < self.rng.integers(1, 3)).tolist()
        if self.spanning and any(self.has_staterror.values()):
            self.sets["mc"] = ("staterror", self.sets.get("mc", (None, 0))[1] + bins)
        counts = self.rng.poisson(sum(nominal for _, nominal in samples))
        return channel, {"name": name, "data": counts.tolist()}

    def sample(self, channel, name, edges):
        bins = prod(len(axis) - 1 for axis in edges)
        if self.on.shapes and len(edges) == 1 and self.chance(0.2):
            formula = dict(FORMULAS[self.rng.integers(len(FORMULAS))])
            sample = {"name": name, "shape": formula, "yield": self.uniform(20 * bins, 60 * bins)}
            constants = {key: value for key, value in formula.items() if key != "type"}
            nominal = sample["yield"] * bin_fractions(formula["type"], constants, edges[0])
        else:
            nominal = np.array(self.uniform(*((2, 15) if name == "signal" else (30, 120)), bins))
            if self.on.dead_bins and name != "top" and bins > 1 and self.chance(0.3):
                nominal[self.rng.integers(bins)] = 0
            sample = {"name": name, "data": nominal.tolist()}
        modifiers = [
            *self.factors(name, bins),
            *self.systematics(nominal, template="data" in sample),
            *self.uncertainties(channel, name, nominal),
            *self.bernsteins(name, len(edges)),
        ]
        sample["modifiers"] = [modifiers[i] for i in self.rng.permutation(len(modifiers))]
        return sample, nominal

    def declare(self, name, kind, size=1, data=None):
        self.sets[name] = (kind, size)
        return _modifier(name, kind, data)

    def factors(self, sample, bins):
        if sample == "signal":
            yield self.declare("mu", "normfactor")
        elif self.chance(0.2):
            yield self.declare(f"norm_{sample}", "normfactor")
        if self.on.shapefactors and sample == "fakes" and self.chance(0.4):
            yield self.declare(f"free_{bins}", "shapefactor", bins)

    def systematics(self, nominal, template):
        if not self.on.systematics:
            return
        if self.chance(0.4):
            yield self.declare("lumi", "lumi")
        for name in ("jes", "theory"):
            if self.chance(0.4):
                data = {"lo": self.uniform(0.8, 1.02), "hi": self.uniform(0.98, 1.25)}
                yield self.declare(name, "normsys", data=data)
        for name in ("jes", "pileup"):
            if template and self.chance(0.4):
                lo, hi = np.round(nominal * self.rng.uniform(0.85, 1.15, (2, len(nominal))), 3)
                data = {"lo_data": lo.tolist(), "hi_data": hi.tolist()}
                yield self.declare(name, "histosys", data=data)

    def errors(self, nominal):
        errors = np.round((nominal + 1) * self.rng.uniform(0.03, 0.15, len(nominal)), 3)
        if self.on.dead_bins and self.chance(0.4):
            errors[0] = 0
        return errors.tolist()

    def uncertainties(self, channel, sample, nominal):
        if self.has_staterror[sample] and self.spanning:
            yield _modifier("mc", "staterror", self.errors(nominal))
        elif self.has_staterror[sample]:
            name = f"staterror_{channel}"
            yield self.declare(name, "staterror", len(nominal), self.errors(nominal))
        if self.on.per_bin and self.chance(0.3):
            name = f"shapesys_{channel}_{sample}"
            yield self.declare(name, "shapesys", len(nominal), self.errors(nominal))

    def bernsteins(self, sample, axes):
        if not self.on.polynomials:
            return
        odds = {"top": (0.9, 0.25), "fakes": (0.3, 0.2), "signal": (0.05, 0.05)}[sample]
        names = ("shape", "tilt") if axes == 1 else ("plane", "twist")
        for name, p in zip(names, odds, strict=True):
            if self.chance(p):
                if name not in self.polynomials:
                    self.polynomials[name] = self.polynomial(axes)
                yield _modifier(name, "bernstein", dict(self.polynomials[name]))

    def polynomial(self, axes):
        orders = self.rng.integers(0, 4 if axes == 1 else 2, axes).tolist()
        data = {"order": orders[0] if axes == 1 else orders}
        if self.on.null_orders and self.chance(0.1):
            data["order"] = None
        if self.on.normalized and self.chance(0.35):
            data["normalized"] = True
        if self.chance(0.3):
            data["domain"] = [list(pair) for pair in WIDE_DOMAIN[:axes]]
        return data

    def settings(self, name, kind, size):
        setting = {}
        if kind == "lumi":
            setting = {"inits": [1.0], "bounds": [[0.5, 1.5]], "sigmas": self.uniform(0.01, 0.1, 1)}
            setting["auxdata"] = self.uniform(0.97, 1.03, 1)
        centre = 0 if kind in ("normsys", "histosys") else 1
        choices = {
            "inits": self.uniform(centre - 0.1, centre + 0.1, size),
            "bounds": [[-3 if centre == 0 else 0.1, hi] for hi in self.uniform(3, 6, size)],
            "fixed": self.chance(0.5),
        }
        if kind in ("normsys", "histosys", "staterror"):
            choices["auxdata"] = self.uniform(centre - 0.1, centre + 0.1, size)
        if kind == "staterror":
            choices["sigmas"] = self.uniform(0.03, 0.2, size)
        if kind == "shapesys":
            choices["auxdata"], choices["factors"] = self.uniform(80, 120, (2, size))
        if name == "mu":
            del choices["fixed"], choices["bounds"]
        if self.on.overrides:
            setting |= {key: value for key, value in choices.items() if self.chance(0.25)}
        return [{"name": name, **setting}] if setting else []

    def coefficient_settings(self, name):
        data = self.polynomials[name]
        normalized = data.get("normalized", False)
        names = coefficient_names(name, np.atleast_1d(data["order"] or 0), normalized)
        if not (self.on.overrides and names) or data["order"] is None:
            return
        start = 0 if normalized else 1
        if self.chance(0.3):
            inits = self.uniform(start - 0.2, start + 0.2, len(names))
            bounds = {"bounds": [[-4, 6] for _ in names]} if self.chance(0.5) else {}
            yield {"name": name, "inits": inits, **bounds}
        if self.chance(0.3):
            one = [{"fixed": True}, {"inits": [start + 0.1]}, {"bounds": [[-2, 3]]}]
            yield {"name": names[self.rng.integers(len(names))], **one[self.rng.integers(3)]}
