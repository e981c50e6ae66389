"""Write the histograms of the pass/fail search in docs/pass-fail.md. It needs uproot and hist.

Jets of mass m and transverse momentum pt pass or fail a tagger. The multijet background passes at a
rate that the simulation gets wrong by a slope in rho = 2 ln(m / pt).
"""

from pathlib import Path

import hist
import numpy as np
import uproot
from scipy import stats

M_EDGES, PT_EDGES = np.arange(40, 202, 7.0), np.array([450.0, 500, 600, 800, 1200])
M, PT = np.meshgrid(M_EDGES[:-1] + 3.5, PT_EDGES[:-1] + 0.3 * np.diff(PT_EDGES), indexing="ij")
RHO = 2 * np.log(M / PT)
PT_SHARES = -np.diff(PT_EDGES**-4.5) / (PT_EDGES[0] ** -4.5 - PT_EDGES[-1] ** -4.5)
SIMULATION_WEIGHT = 0.5


def peak(mean: float, total: float) -> np.ndarray:
    """Return a resonance with a resolution of 8%."""
    return total * np.outer(np.diff(stats.norm.cdf(M_EDGES, mean, 0.08 * mean)), PT_SHARES)


def histogram(values: np.ndarray, variances: np.ndarray) -> hist.Hist:
    """Return a histogram that ROOT can store."""
    axes = hist.Hist.new.Variable(M_EDGES, label="m [GeV]").Variable(PT_EDGES, label="pt [GeV]")
    filled = axes.Weight()
    filled[...] = np.stack([values, variances], axis=-1)
    return filled


def main() -> None:
    """Draw the data and the simulation."""
    rng = np.random.default_rng(0)
    failing = 160_000 * PT_SHARES * np.exp(-M / 110) / (1 + np.exp(4 * (RHO + 1.9)))
    simulated_rate = 0.010 * (1 + 0.08 * (RHO + 4)) * (1 + (PT - 500) / 2000)
    true_rate = 1.1 * simulated_rate * (1 + 0.06 * (RHO + 4))
    resonances = {"fail": {"Z": 4000, "H": 100}, "pass": {"Z": 900, "H": 200}}
    with uproot.recreate(Path(__file__).parent / "boosted" / "histograms.root") as file:
        for region, totals in resonances.items():
            expected = failing * (true_rate if region == "pass" else 1)
            for name, mass in (("Z", 91), ("H", 125)):
                expected = expected + peak(mass, totals[name])
                for suffix, shift in (("", 1), ("_up", 1.02), ("_down", 0.98)):
                    template = peak(mass * shift, totals[name])
                    file[f"{region}/{name}{suffix}"] = histogram(template, 0 * template)
            counts = rng.poisson(expected)
            file[f"{region}/data"] = histogram(counts, counts)
            rate = simulated_rate if region == "pass" else 1
            simulated = rng.poisson(failing * rate / SIMULATION_WEIGHT) * SIMULATION_WEIGHT
            file[f"{region}/multijet"] = histogram(simulated, simulated * SIMULATION_WEIGHT)


if __name__ == "__main__":
    main()
