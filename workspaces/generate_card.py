"""Write peak_card.root, the histograms of peak_card.txt. The data are simulated."""

from pathlib import Path

import hist
import numpy as np
import uproot

EDGES = np.linspace(100, 160, 31)
MASS = (EDGES[1:] + EDGES[:-1]) / 2


def peak(mean=125.0, width=2.5):
    shape = np.exp(-0.5 * ((MASS - mean) / width) ** 2)
    return 120 * shape / shape.sum()


def continuum(slope=-0.025):
    shape = np.exp(slope * MASS)
    return 12_000 * shape / shape.sum()


def histogram(contents, weight=1.0):
    out = hist.Hist(hist.axis.Variable(EDGES, label="m [GeV]"), storage=hist.storage.Weight())
    out[...] = np.transpose([contents, weight * contents])
    return out


def main():
    x = (MASS - 130) / 30
    bend = 0.9 + 0.15 * x + 0.25 * x**2  # which the simulation lacks
    data = np.random.default_rng(0).poisson(bend * continuum() + peak()).astype(float)
    with uproot.recreate(Path(__file__).with_name("peak_card.root")) as file:
        file["data_obs"] = histogram(data)
        file["signal125"] = histogram(peak(), weight=0.01)
        file["signal125_scaleUp"] = histogram(peak(mean=125.4))
        file["signal125_scaleDown"] = histogram(peak(mean=124.6))
        file["continuum"] = histogram(continuum(), weight=0.05)
        file["continuum_slopeUp"] = histogram(continuum(slope=-0.024))
        file["continuum_slopeDown"] = histogram(continuum(slope=-0.026))


if __name__ == "__main__":
    main()
