"""Write diphoton/: simulated data and signal samples for a measurement in two categories."""

import gzip
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("diphoton")
LUMINOSITY = 138  # 1/fb
MASS = 125.4  # of the signal in the data, where both strengths are 1
SIMULATED_MASSES = (120, 125, 130)
SIMULATED_EVENTS = 3000
#: For each category: background events, their slope, the relative resolution and scale error.
CATEGORIES = {"untagged": (20_000, 0.03, 0.012, 0.002), "dijet": (1200, 0.02, 0.014, 0.003)}
#: Cross section times efficiency at 125 GeV, in fb.
RATES = {
    "ggH": {"untagged": 4.0, "dijet": 0.15},
    "VBF": {"untagged": 0.25, "dijet": 0.45},
}


def peak(rng, mass, resolution, size):
    """Draw masses from a Gaussian, of which a fifth have lost energy."""
    loss = rng.exponential(2 * resolution, size) * (rng.random(size) < 0.2)
    return mass * (1 + resolution * rng.standard_normal(size) - loss)


def rate(process, category, mass):
    return RATES[process][category] * (mass / 125) ** -1.5


def write(name, header, columns, formats):
    rows = [",".join(map(format, row, formats)) for row in zip(*columns, strict=True)]
    text = "\n".join([header, *rows, ""])
    (FOLDER / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def write_category(rng, category):
    background, slope, resolution, scale = CATEGORIES[category]
    events = [100 + rng.exponential(1 / slope, rng.poisson(background))]
    for process in RATES:
        number = rng.poisson(LUMINOSITY * rate(process, category, MASS))
        events.append(peak(rng, MASS, resolution, number))
        for mass in SIMULATED_MASSES:
            m = peak(rng, mass, resolution, SIMULATED_EVENTS)
            weights = rng.choice([1, 1.5, -0.5], len(m), p=[0.7, 0.25, 0.05])
            weights *= rate(process, category, mass) / weights.sum()
            header, columns, formats = "m,weight", [m, weights], [".2f", ".4g"]
            if mass == 125:
                header += ",m_up,m_down"
                columns += [m * (1 + scale), m * (1 - scale)]
                formats += [".2f", ".2f"]
            write(f"{process}_{mass}_{category}.csv.gz", header, columns, formats)
    m = np.sort(np.concatenate(events))
    write(f"data_{category}.csv.gz", "m", [m[m < 180]], [".3f"])


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for name in CATEGORIES:
        write_category(generator, name)
