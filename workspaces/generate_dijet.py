"""Write dijet.csv, a simulated dijet spectrum with a modest peak, and dijet_theory.csv."""

from pathlib import Path

import numpy as np
from scipy.special import ndtr

SQRT_S, BACKGROUND = 13_000, 4_500_000
SIGNAL, MASS, RELATIVE_WIDTH = 750, 4000, 0.05

#: Bins widen from 5% to 3.5% of the mass, as a detector's resolution improves.
EDGES = np.round(1500 * np.cumprod([1, *(1 + np.linspace(0.05, 0.035, 42))])).astype(int)


def expected_counts():
    """Return a four-parameter dijet function, integrated over each bin, plus a Gaussian peak."""
    x = np.linspace(EDGES[:-1], EDGES[1:], 101) / SQRT_S
    falling = np.trapezoid((1 - x) ** 8.5 / x ** (5.3 + 0.05 * np.log(x)), x, axis=0)
    peak = np.diff(ndtr((EDGES - MASS) / (RELATIVE_WIDTH * MASS)))
    return BACKGROUND * falling / falling.sum() + SIGNAL * peak


def write(name, header, rows):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    Path(__file__).with_name(name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    counts = np.random.default_rng(1).poisson(expected_counts())
    bins = zip(EDGES[:-1], EDGES[1:], counts, strict=True)
    write("dijet.csv", "mass low [GeV],mass high [GeV],events", bins)
    theory = [(m, f"{400 * np.exp(-(m - 2000) / 520):.3g}") for m in range(1500, 8001, 500)]
    write("dijet_theory.csv", "mass [GeV],cross-section [fb]", theory)
